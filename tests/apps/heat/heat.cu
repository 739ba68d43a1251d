/* Inputs, a large output, swaps, a 2D launch, a template, shared memory and barriers. */
#include <cuda_runtime.h>

struct Summary {
    unsigned hottest;
    double mean;
};

__global__ void spread(float *next, const float *now, int size)
{
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const int left = max(x - 1, 0), right = min(x + 1, size - 1);
    const int up = max(y - 1, 0), down = min(y + 1, size - 1);

    next[y * size + x] = 0.2f * (now[y * size + x] + now[y * size + left] + now[y * size + right] +
                                 now[up * size + x] + now[down * size + x]);
}

template <int THREADS>
__global__ void summarise(Summary *summary, const float *now, int size)
{
    __shared__ double sums[THREADS];
    __shared__ unsigned hottest[THREADS];
    const unsigned me = threadIdx.x;

    sums[me] = 0;
    hottest[me] = me;
    for (int i = me; i < size * size; i += THREADS) {
        sums[me] += now[i];
        if (now[i] > now[hottest[me]])
            hottest[me] = i;
    }
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (me < half) {
            sums[me] += sums[me + half];
            if (now[hottest[me + half]] > now[hottest[me]])
                hottest[me] = hottest[me + half];
        }
    }
    if (me == 0)
        *summary = {hottest[0], sums[0] / (size * size)};
}
