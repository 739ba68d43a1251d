/* Every buffer, variable and name in the plan feeds one sum. Each kernel but the first adds to what
 * is there, so a launch that is run twice shows as surely as one that is left out. */

typedef unsigned long long u64;

constexpr u64 BLOCK_WORDS = 4096; /* of the cargo */

__device__ u64 key, total;
__device__ u64 *total_pointer = &total;

/* A step of SplitMix64. */
__device__ u64 mix(u64 x)
{
    x += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

__device__ unsigned thread_number()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void begin(u64 *now, u64 seed)
{
    const unsigned i = thread_number();

    now[i] = mix(mix(seed) + i);
    if (i == 0) {
        key = mix(~seed);
        total = seed;
    }
}

__global__ void load(u64 *cargo, u64 first, u64 end)
{
    const u64 start = first + blockIdx.x * BLOCK_WORDS;

    for (u64 i = start + threadIdx.x; i < min(start + BLOCK_WORDS, end); i += blockDim.x)
        cargo[i] += mix(key + i);
}

__global__ void stir(u64 *stirred, const volatile u64 *now, unsigned first_block, u64 salt,
                     unsigned spins, unsigned char trouble)
{
    const unsigned i = first_block * blockDim.x + thread_number();
    const u64 before = now[i];
    u64 x = before + key + salt;

    if (trouble == 1)
        stirred[u64(1) << 41] = x;
    while (trouble == 2 && now[i] == before)
        continue;
    for (unsigned spin = 0; spin < spins; spin++)
        x = mix(x);
    stirred[i] = x;
    atomicAdd(total_pointer, x);
}

__global__ void fold(u64 *next, const u64 *stirred, u64 *cargo, u64 cargo_words, u64 salt)
{
    const unsigned i = thread_number(), threads = gridDim.x * blockDim.x;

    next[i] = mix(next[i] + stirred[threads - 1 - i] + total);
    if (i != 0)
        return;
    key = mix(key + total + salt);
    if (cargo_words) {
        u64 &word = cargo[key % cargo_words];

        key = word = mix(word + key);
    }
}

__global__ void weigh(u64 *sum, const u64 *cargo, u64 first, u64 end)
{
    const u64 start = first + blockIdx.x * BLOCK_WORDS;
    u64 weight = 0;

    for (u64 i = start + threadIdx.x; i < min(start + BLOCK_WORDS, end); i += blockDim.x)
        weight += mix(cargo[i] + i);
    atomicAdd(sum, weight);
}

__global__ void finish(u64 *sum, const u64 *now, const u64 *next)
{
    const unsigned i = thread_number();

    atomicAdd(sum, mix(mix(mix(now[i] + key) + next[i] + total) + i));
}
