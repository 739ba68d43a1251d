struct Star {
    int id;
    double mass;
    float at[2];
};

__global__ void weigh(double *mass, const Star *stars, int count)
{
    for (int i = 0; i < count; i++)
        *mass += stars[i].mass;
}
