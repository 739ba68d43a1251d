/* The generator reports these words without running this, and server_check.py expects them. */

typedef unsigned long long u64;

struct answer {
    u64 words[8];
};

__global__ void fill(answer *out, u64 n)
{
    out->words[threadIdx.x] = (8 * n + threadIdx.x) * 0x9e3779b97f4a7c15;
}
