/* Collatz delays: the steps from n to 1, where 3n + 1 and n / 2 each count one.
 *
 * The low 13 bits of n decide its next 13 halvings. If they hold c triplings, then
 * n = a * 2^13 + b arrives at a * 3^c + d, where c and d depend on b alone. So one look-up makes
 * 13 + c steps, and a second table finishes each path once it is below 2^20. */

typedef unsigned long long u64;
typedef unsigned __int128 u128;

constexpr unsigned JUMP_BITS = 13;
constexpr unsigned JUMP_COUNT = 1U << JUMP_BITS;
constexpr u64 DELAY_COUNT = 1U << 20;
/* Below this, a jump stays within 64 bits: 2^(56 - 13) * 3^13 < 2^64. */
constexpr u64 NARROW_END = 1ULL << 56;
constexpr unsigned BLOCK_STARTS = 16384;
constexpr unsigned TAIL_STARTS = BLOCK_STARTS / 4;
constexpr u64 OFFSET_MASK = (1ULL << 48) - 1;

struct Tally {
    u64 leader; /* the delay, above the inverted offset: the greatest is the longest and first */
    u64 total;
    unsigned overflowed;
};

struct Record {
    u64 best;
    unsigned delay;
    u64 total;
};

__device__ unsigned power_of_three(unsigned exponent)
{
    unsigned power = 1;

    while (exponent--)
        power *= 3;
    return power;
}

/* Fills each jump with d * 16 + c, and the delays that are too near 1 for a jump. */
__global__ void make_jumps(unsigned *jumps, unsigned short *delays)
{
    const unsigned low_bits = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned n = low_bits, triplings = 0, delay = 0;

    for (unsigned i = 0; i < JUMP_BITS; i++) {
        triplings += n & 1;
        n = n & 1 ? (3 * n + 1) / 2 : n / 2;
    }
    jumps[low_bits] = n << 4 | triplings;
    for (u64 m = low_bits; m > 1; delay++)
        m = m & 1 ? 3 * m + 1 : m / 2;
    delays[low_bits] = delay;
}

__global__ void make_delays(unsigned short *delays, const unsigned *jumps)
{
    const unsigned start = JUMP_COUNT + blockIdx.x * blockDim.x + threadIdx.x;
    unsigned delay = 0;
    u64 n = start;

    while (n >= JUMP_COUNT) {
        const unsigned jump = jumps[n % JUMP_COUNT];

        n = (n >> JUMP_BITS) * power_of_three(jump & 15) + (jump >> 4);
        delay += JUMP_BITS + (jump & 15);
    }
    delays[start] = delay + delays[n];
}

/* Follows a path in 128 bits until it is narrow again. */
__device__ u64 descend(u128 n, unsigned &delay, const unsigned *jumps, const unsigned *powers,
                       Tally *tally)
{
    while (n >= NARROW_END) {
        const unsigned jump = jumps[unsigned(n) % JUMP_COUNT], power = powers[jump & 15];
        const u128 above = n >> JUMP_BITS;

        if (above >> 107 && above > (~u128(0) - (jump >> 4)) / power) {
            tally->overflowed = 1;
            return 1;
        }
        n = above * power + (jump >> 4);
        delay += JUMP_BITS + (jump & 15);
    }
    return u64(n);
}

__device__ __forceinline__ unsigned delay_of(u64 n, const unsigned *jumps, const unsigned *powers,
                                             const unsigned short *delays, Tally *tally)
{
    unsigned delay = 0;

    for (;;) {
        /* One comparison tests both ends. */
        while (n - DELAY_COUNT < NARROW_END - DELAY_COUNT) {
            const unsigned jump = jumps[unsigned(n) % JUMP_COUNT];

            n = (n >> JUMP_BITS) * powers[jump & 15] + (jump >> 4);
            delay += JUMP_BITS + (jump & 15);
        }
        if (n < DELAY_COUNT)
            return delay + delays[n];
        n = descend(n, delay, jumps, powers, tally);
    }
}

/* Where a block's starts begin. The GPU idles while a launch's last blocks finish, so those are
 * made short: each 3 blocks that the grid has to spare cut one more of the last into quarters. */
__device__ u64 begin_of(unsigned block, u64 length)
{
    const unsigned needed = unsigned((length + BLOCK_STARTS - 1) / BLOCK_STARTS);
    const unsigned whole = min(block, needed - (gridDim.x - needed) / 3);

    return min(u64(whole) * BLOCK_STARTS + u64(block - whole) * TAIL_STARTS, length);
}

/* The blocks share the starts [start + first, start + first + length). */
__global__ void search(Tally *tally, const unsigned *__restrict__ all_jumps,
                       const unsigned short *__restrict__ delays, u64 start, u64 first, u64 length)
{
    __shared__ unsigned jumps[JUMP_COUNT], powers[16], block_leader, block_total;
    const u64 offset = first + begin_of(blockIdx.x, length);
    const unsigned starts = unsigned(first + begin_of(blockIdx.x + 1, length) - offset);
    unsigned leader = 0, total = 0;

    if (starts == 0)
        return;
    for (unsigned i = threadIdx.x; i < JUMP_COUNT; i += blockDim.x)
        jumps[i] = all_jumps[i];
    if (threadIdx.x <= JUMP_BITS)
        powers[threadIdx.x] = power_of_three(threadIdx.x);
    if (threadIdx.x == 0)
        block_leader = block_total = 0;
    __syncthreads();

    for (unsigned i = threadIdx.x; i < starts; i += blockDim.x) {
        const unsigned delay = delay_of(start + offset + i, jumps, powers, delays, tally);

        leader = max(leader, delay * BLOCK_STARTS + (BLOCK_STARTS - 1 - i));
        total += delay;
    }
    atomicMax(&block_leader, leader);
    atomicAdd(&block_total, total);
    __syncthreads();

    if (threadIdx.x == 0) {
        const u64 best = offset + (BLOCK_STARTS - 1 - block_leader % BLOCK_STARTS);

        atomicMax(&tally->leader, u64(block_leader / BLOCK_STARTS) << 48 | (OFFSET_MASK - best));
        atomicAdd(&tally->total, u64(block_total));
    }
}

__global__ void finish(Record *record, const Tally *tally, u64 start)
{
    record->best = start + (OFFSET_MASK - (tally->leader & OFFSET_MASK));
    record->delay = unsigned(tally->leader >> 48);
    record->total = tally->total;
}
