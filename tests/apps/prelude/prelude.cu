/* The sum is seed * rounds, so long as one unit has the variables and one salt serves throughout.
 */

typedef unsigned long long u64;

__device__ u64 arena[16];
__device__ u64 *total;

__global__ void prepare(u64 *salt)
{
    total = arena + 4;
    *salt = (u64)arena >> 12;
}

__global__ void add(const u64 *salt, unsigned seed)
{
    *total += *salt + seed;
}

__global__ void finish(u64 *sum, const u64 *salt, unsigned rounds)
{
    *sum = *total - *salt * rounds;
}
