#include <cstdio>

typedef unsigned long long u64;

struct Halving {
    u64 left;
    bool bad;
};

struct Seen {
    u64 sum;
    unsigned passes;
    signed char narrow;
    float scaled;
    struct {
        unsigned char prime;
        unsigned squares[2];
    } tables;
    unsigned variables[4];
};

/* One of each linkage: all must start afresh for each unit. */
__device__ unsigned plain = 10;
static __device__ unsigned internal = 20;
namespace
{
__device__ unsigned unnamed;
}

__global__ void make_squares(unsigned *squares)
{
    squares[threadIdx.x] = threadIdx.x * threadIdx.x;
    atomicAdd(&unnamed, 2);
}

extern "C" __global__ void misbehave(volatile Halving *halving, u64 n, unsigned char trouble)
{
    halving->left = n;
    halving->bad = trouble == 1;
    if (trouble == 1)
        printf("a kernel says hello\n");
    if (trouble == 2)
        halving[u64(1) << 40].left = 1;
    while (trouble == 3 && !halving->bad)
        continue;
}

static __global__ void add_up(Seen *seen, u64 first, unsigned length)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < length)
        atomicAdd(&seen->sum, first + i);
}

__global__ void halve(Seen *seen, Halving *halving, int pass)
{
    halving->left /= 2;
    seen->passes = pass + 1;
}

namespace inner
{
__global__ void look(Seen *seen, const unsigned char *primes, const unsigned *squares,
                     unsigned nine, signed char narrow, float scale)
{
    static unsigned local = 40;

    seen->narrow = narrow;
    seen->scaled = 2 * scale;
    seen->tables = {primes[0], {squares[15], nine}};
    seen->variables[0] = ++plain;
    seen->variables[1] = ++internal;
    seen->variables[2] = ++unnamed;
    seen->variables[3] = ++local;
}
} // namespace inner
