/* A program as it was before lull: it has a main, structs by value, and variables that the host
 * sets. One of them points into a buffer. */
#include <cstdio>

#include "grid.h"

struct Window {
    unsigned long long *start;
    unsigned length;
};

static __constant__ float c_weights[8];
__constant__ int c_bias;
__device__ Window d_window;
namespace tally
{
__device__ unsigned long long passes;
}

__global__ void read_header(Header *header, unsigned count, const int *optional)
{
    header->count = optional ? 0 : count;
}

template <typename T, int times>
__global__ void advance(Grid grid, int2 range, unsigned spins)
{
    const int i = range.x + threadIdx.x;

    if (i >= range.y)
        return;
    T value = grid.cells[i];
#pragma unroll 1
    for (unsigned spin = 0; spin < spins; spin++)
        value = value * 6364136223846793005ULL + 1;
    grid.cells[i] = value +
                    times * T(grid.rule.scale * grid.weights[i % 4] * c_weights[1 + i % 4]) +
                    grid.rule.step + grid.offsets[i % 2] + c_bias + SALT;
    if (i == 0)
        tally::passes++;
}

extern "C" __global__ void fold(unsigned long long *sum, unsigned last)
{
    extern __shared__ unsigned long long staged[];

    if (threadIdx.x < d_window.length)
        staged[last - threadIdx.x] = d_window.start[threadIdx.x];
    __syncthreads();
    for (unsigned i = 0; threadIdx.x == 0 && i < d_window.length; i++)
        *sum += staged[last - i];
}

int main()
{
    Header *header;
    const int bias = 3;

    cudaMalloc(&header, sizeof *header);
    cudaMemcpyToSymbol(c_bias, &bias, sizeof bias);
    read_header<<<1, 1>>>(header, 4, nullptr);
    printf("%d\n", int(cudaDeviceSynchronize()));
}
