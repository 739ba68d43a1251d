/* The 2D Ising model by checkerboard Metropolis, with the same bits on every device.
 *
 * The site (x, y) has the colour (x + y) % 2, and is bit x / 2 of row y in that colour's buffer:
 * 0 for up and 1 for down. Rows are padded with zeros to whole words. A thread takes a strip, one
 * word wide and a few rows tall, and works on a word's spins side by side.
 *
 * A spin's random number depends only on the seed, the sweep and its site, and all sums are of
 * integers. So neither the order of threads nor the pieces of a split can change the result. */

typedef unsigned long long u64;

constexpr unsigned WORD_SPINS = 32;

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

/* nvcc 13 follows each product of the plain form with an addition of zero. */
__device__ __forceinline__ u64 wide_product(unsigned a, unsigned b)
{
#ifdef LULL_CPU
    return u64(a) * b;
#else
    u64 product;

    asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
    return product;
#endif
}

/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011). */
__device__ __forceinline__ Words philox(Words words, u64 key)
{
    unsigned low = unsigned(key), high = unsigned(key >> 32);

#pragma unroll
    for (int round = 0; round < 10; round++, low += 0x9E3779B9, high += 0xBB67AE85) {
        /* Much of the first three rounds is the same for every row, which the compiler sees only
         * in the plain form. */
        const auto times = [=](unsigned a, unsigned b) {
            return round < 3 ? u64(a) * b : wide_product(a, b);
        };
        const u64 a = times(words.at[0], 0xD2511F53), b = times(words.at[2], 0xCD9E8D57);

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

/* A bit for each spin of a word: whether its random number allows a flip that costs 4, or 8. */
struct Luck {
    unsigned for_4, for_8;
};

/* One comparison and one predicated instruction. From the plain form, nvcc makes three. */
__device__ __forceinline__ void set_if_below(unsigned &bits, unsigned bit, unsigned number,
                                             unsigned threshold)
{
#ifdef LULL_CPU
    bits |= number < threshold ? bit : 0;
#else
    asm("{ .reg .pred p; setp.lt.u32 p, %1, %2; @p or.b32 %0, %0, %3; }"
        : "+r"(bits)
        : "r"(number), "r"(threshold), "r"(bit));
#endif
}

__device__ __forceinline__ Luck draw_luck(Luck thresholds, u64 seed, unsigned column, unsigned y,
                                          unsigned sweep, unsigned colour)
{
    Luck luck = {};

#pragma unroll
    for (unsigned eighth = 0; eighth < 8; eighth++) {
        const Words random = philox({{8 * column + eighth, y, sweep, colour}}, seed);

#pragma unroll
        for (unsigned i = 0; i < 4; i++) {
            set_if_below(luck.for_4, 1u << (4 * eighth + i), random.at[i], thresholds.for_4);
            set_if_below(luck.for_8, 1u << (4 * eighth + i), random.at[i], thresholds.for_8);
        }
    }
    return luck;
}

/* Each of a to d marks the spins that are unlike one neighbour. A flip costs 8, less 4 for each. */
__device__ __forceinline__ unsigned flips(unsigned a, unsigned b, unsigned c, unsigned d, Luck luck)
{
    const unsigned one_or_more = a | b | c | d;
    const unsigned two_or_more = (a & b) | (c & d) | ((a | b) & (c | d));

    return two_or_more | (one_or_more & luck.for_4) | luck.for_8;
}

struct Counts {
    unsigned broken, down; /* the second is of both colours */
};

/* Walking down a column lets the compiler keep the part of Philox that depends on x alone. */
template <bool measures>
__device__ __forceinline__ Counts update_strip(unsigned *own, const unsigned *other,
                                               Luck thresholds, unsigned size, unsigned height,
                                               u64 seed, unsigned sweep, unsigned colour,
                                               unsigned strip)
{
    const unsigned width = (size / 2 + WORD_SPINS - 1) / WORD_SPINS;
    const unsigned column = strip % width, top = strip / width * height;
    const unsigned left = (column == 0 ? width : column) - 1;
    const unsigned right = column == width - 1 ? 0 : column + 1;
    const unsigned row_end = (size / 2 - 1) % WORD_SPINS; /* the last word's last bit */
    const unsigned end = right == 0 ? row_end : WORD_SPINS - 1;
    const unsigned left_end = column == 0 ? row_end : WORD_SPINS - 1;
    const unsigned real = ~0u >> (WORD_SPINS - 1 - end); /* leaves out the padding */
    unsigned above = other[((top == 0 ? size : top) - 1) * width + column];
    unsigned level = other[top * width + column];
    Counts counts = {};

#pragma unroll 1
    for (unsigned y = top; y < min(top + height, size); y++) {
        /* Three neighbours have a spin's own index. The fourth has the next or the one before. */
        const bool is_next = (y + colour) % 2;
        const unsigned below = other[(y == size - 1 ? 0 : y + 1) * width + column];
        const unsigned edge = other[y * width + (is_next ? right : left)];
        unsigned spins = own[y * width + column];
        const Luck luck = draw_luck(thresholds, seed, column, y, sweep, colour);
        const unsigned beside =
            (is_next ? level >> 1 | edge << end : level << 1 | edge >> left_end) & real;

        spins ^= flips(spins ^ above, spins ^ below, spins ^ level, spins ^ beside, luck) & real;
        own[y * width + column] = spins;
        if (measures) {
            counts.broken += __popc(spins ^ above) + __popc(spins ^ below) + __popc(spins ^ level) +
                             __popc(spins ^ beside);
            counts.down += __popc(spins) + __popc(level);
        }
        above = level;
        level = below;
    }
    return counts;
}

/* Updates the strips [first, first + length) of one colour. Every bond has one end of each colour,
 * so the second colour's update sees the whole lattice as the sweep leaves it. */
__global__ void __launch_bounds__(128, 4)
    update(unsigned *__restrict__ own, const unsigned *__restrict__ other, Tally *tally,
           const unsigned *__restrict__ thresholds, unsigned size, unsigned height, u64 seed,
           unsigned sweep, unsigned colour, bool measures, unsigned first, unsigned length)
{
    __shared__ Counts of_block;
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const Luck limits = {thresholds[0], thresholds[1]};
    Counts counts = {};

    if (!measures) {
        if (i < length)
            update_strip<false>(own, other, limits, size, height, seed, sweep, colour, first + i);
        return;
    }
    if (threadIdx.x == 0)
        of_block = {};
    __syncthreads();
    if (i < length)
        counts =
            update_strip<true>(own, other, limits, size, height, seed, sweep, colour, first + i);
    atomicAdd(&of_block.broken, counts.broken);
    atomicAdd(&of_block.down, counts.down);
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&tally->broken, u64(of_block.broken));
        atomicAdd(&tally->down, u64(of_block.down));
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
