/* The Ising model as lull's first release computed it. kernels/ising must give the same bits, and
 * the benchmarks of leaving and of checkpoints use this for its large state.
 *
 * The site (x, y) has the colour (x + y) % 2, and is byte x / 2 of row y in that colour's buffer:
 * 0 for up and 1 for down. Rows are padded with zeros to whole strips of 16 bytes. A thread takes
 * one strip, and works on its spins side by side in one wide integer.
 *
 * A spin's random number depends only on the seed, the sweep and its site, and all sums are of
 * integers. So neither the order of threads nor the pieces of a split can change the result. */

typedef unsigned long long u64;
typedef unsigned __int128 Strip;

constexpr unsigned STRIP_SPINS = sizeof(Strip);
constexpr u64 BYTE_ONES = 0x0101010101010101;

/* Nothing overflows: there are at most 2^33 bonds, and fewer than 2^29 measured sweeps. */
struct Tally {
    u64 broken; /* bonds between unlike spins, over the measured sweeps */
    u64 down;   /* spins, in this sweep */
    u64 excess; /* |up - down|, over the measured sweeps */
};

struct Averages {
    double energy, magnetisation;
};

struct Words {
    unsigned at[4];
};

/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011). */
__device__ __forceinline__ Words philox(Words words, u64 key)
{
    unsigned low = unsigned(key), high = unsigned(key >> 32);

#pragma unroll
    for (int round = 0; round < 10; round++, low += 0x9E3779B9, high += 0xBB67AE85) {
        const u64 a = u64(words.at[0]) * 0xD2511F53, b = u64(words.at[2]) * 0xCD9E8D57;

        words = {{unsigned(b >> 32) ^ words.at[1] ^ low, unsigned(b),
                  unsigned(a >> 32) ^ words.at[3] ^ high, unsigned(a)}};
    }
    return words;
}

/* 2^32 / exp(cost / temperature), for the flips that cost 4 and 8. Libraries' exp() differ, so this
 * sums the series. No product is added to anything, so no compiler can fuse the two. */
__global__ void make_thresholds(unsigned *thresholds, double temperature)
{
    const double cost = 4 * (threadIdx.x + 1);
    double term = 1, sum = 1;

    for (int n = 1; n <= 200; n++) {
        term = term * cost / (n * temperature);
        sum += term;
    }
    thresholds[threadIdx.x] = unsigned(0x1p32 / sum);
}

/* For each spin of a strip, how many of the two thresholds its random number is below. */
__device__ __forceinline__ Strip draw_luck(const unsigned *thresholds, u64 seed, unsigned column,
                                           unsigned y, unsigned sweep, unsigned colour)
{
    Strip luck = 0;

#pragma unroll
    for (unsigned quarter = 0; quarter < 4; quarter++) {
        const Words random = philox({{4 * column + quarter, y, sweep, colour}}, seed);
        unsigned four = 0;

#pragma unroll
        for (int i = 0; i < 4; i++)
            four += ((random.at[i] < thresholds[0]) + (random.at[i] < thresholds[1])) << 8 * i;
        luck |= Strip(four) << 32 * quarter;
    }
    return luck;
}

__device__ __forceinline__ unsigned sum_of_bytes(Strip strip)
{
    return unsigned((u64(strip) + u64(strip >> 64)) * BYTE_ONES >> 56);
}

/* Returns the strip's broken bonds, in the high half, and the down spins of both colours there. */
__device__ __forceinline__ unsigned update_strip(Strip *own, const Strip *other,
                                                 const unsigned *thresholds, unsigned size,
                                                 u64 seed, unsigned sweep, unsigned colour,
                                                 unsigned strip)
{
    const unsigned row_spins = size / 2, row_strips = (row_spins + STRIP_SPINS - 1) / STRIP_SPINS;
    const unsigned y = strip / row_strips, column = strip % row_strips;
    const unsigned start = column * STRIP_SPINS, end = min(start + STRIP_SPINS, row_spins);
    const Strip real = ~Strip(0) >> 8 * (start + STRIP_SPINS - end); /* leaves out the padding */
    const Strip ones = (Strip(BYTE_ONES) << 64 | BYTE_ONES) & real;

    /* Three neighbours have a spin's own index. The fourth has the next or the one before. */
    const unsigned char *row = reinterpret_cast<const unsigned char *>(other + y * row_strips);
    const Strip above = other[(y == 0 ? size - 1 : y - 1) * row_strips + column];
    const Strip below = other[(y == size - 1 ? 0 : y + 1) * row_strips + column];
    const Strip level = other[strip];
    const Strip beside = (y + colour) % 2
                             ? level >> 8 | Strip(row[end == row_spins ? 0 : end])
                                                << 8 * (end - start - 1)
                             : (level << 8 | row[(start == 0 ? row_spins : start) - 1]) & real;
    const auto unlike = [=](Strip spins) {
        return (spins ^ above) + (spins ^ below) + (spins ^ level) + (spins ^ beside);
    };

    /* A flip costs 8 - 4 * unlike, so it is taken if unlike + luck >= 2: adding 6 sets bit 3. */
    Strip spins = own[strip];
    const Strip luck = draw_luck(thresholds, seed, column, y, sweep, colour);
    spins ^= (unlike(spins) + luck + 6 * ones) >> 3 & ones;
    own[strip] = spins;
    return sum_of_bytes(unlike(spins)) << 16 | sum_of_bytes(spins + level);
}

/* Updates the strips [first, first + length) of one colour. Every bond has one end of each colour,
 * so the second colour's update sees the whole lattice as the sweep leaves it. */
__global__ void update(unsigned char *__restrict__ own, const unsigned char *__restrict__ other,
                       Tally *tally, const unsigned *__restrict__ thresholds, unsigned size,
                       u64 seed, unsigned sweep, unsigned colour, bool measures, unsigned first,
                       unsigned length)
{
    __shared__ unsigned block_counts;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned counts = 0;

    if (i < length)
        counts =
            update_strip(reinterpret_cast<Strip *>(own), reinterpret_cast<const Strip *>(other),
                         thresholds, size, seed, sweep, colour, first + i);
    if (!measures)
        return;
    if (threadIdx.x == 0)
        block_counts = 0;
    __syncthreads();
    atomicAdd(&block_counts, counts);
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&tally->broken, u64(block_counts >> 16));
        atomicAdd(&tally->down, u64(block_counts & 0xFFFF));
    }
}

__global__ void end_sweep(Tally *tally, unsigned size)
{
    const u64 down = tally->down, up = u64(size) * size - down;

    tally->excess += max(up, down) - min(up, down);
    tally->down = 0;
}

/* There are two bonds to a spin, each of energy -1, or 1 if it is broken. */
__global__ void finish(Averages *averages, const Tally *tally, unsigned size, unsigned measured)
{
    const long long spins = 1LL * size * size * measured, broken = tally->broken;

    averages->energy = double(2 * (broken - spins)) / double(spins);
    averages->magnetisation = double(tally->excess) / double(spins);
}
