// counting CELLS STEPS: at each step adds the step's number to every cell on the GPU, where cell i
// began as i. Prints a line for every 100 steps, and last the cells' sum.
#include <cstdio>
#include <cstdlib>

typedef unsigned long long count;

__global__ void add(count *cells, count size, count step)
{
    const count i = blockIdx.x * (count)blockDim.x + threadIdx.x;

    if (i < size)
        cells[i] = step ? cells[i] + step : i;
}

__global__ void sum(const count *cells, count size, count *total)
{
    count part = 0;

    for (count i = threadIdx.x; i < size; i += blockDim.x)
        part += cells[i];
    atomicAdd(total, part);
}

static void check(cudaError_t result)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "failed: %s\n", cudaGetErrorString(result));
    exit(1);
}

int main(int, char **argv)
{
    const count size = atoll(argv[1]), steps = atoll(argv[2]);
    count *cells, *total, *pinned;

    check(cudaMalloc(&cells, size * sizeof *cells));
    check(cudaMalloc(&total, sizeof *total));
    check(cudaMallocHost(&pinned, sizeof *pinned));
    check(cudaMemset(total, 0, sizeof *total));
    for (count step = 0; step <= steps; step++) {
        add<<<(size + 255) / 256, 256>>>(cells, size, step);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        if (step % 100 == 0)
            printf("step %llu\n", step);
    }
    sum<<<1, 1024>>>(cells, size, total);
    check(cudaMemcpy(pinned, total, sizeof *total, cudaMemcpyDeviceToHost));
    printf("sum %llu\n", *pinned);
}
