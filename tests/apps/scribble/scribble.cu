__global__ void scribble(unsigned *seen, unsigned *data, unsigned step)
{
    __shared__ volatile unsigned fixed[8192];
    extern __shared__ volatile unsigned dynamic[];

    data[0] += step;
    fixed[8192 - step] = data[0];
    dynamic[8192 - step] = fixed[8192 - step];
    *seen = dynamic[8192 - step];
}
