/* CUDA's intrinsics for integers and their bits. */
#pragma once

#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
inline int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

inline int __popcll(unsigned long long bits)
{
    return __builtin_popcountll(bits);
}

inline int __clz(unsigned bits)
{
    return bits ? __builtin_clz(bits) : 32;
}

inline int __clzll(unsigned long long bits)
{
    return bits ? __builtin_clzll(bits) : 64;
}

inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

inline int __ffsll(long long bits)
{
    return __builtin_ffsll(bits);
}

inline unsigned __umulhi(unsigned a, unsigned b)
{
    return unsigned(uint64_t(a) * b >> 32);
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return uint64_t(static_cast<unsigned __int128>(a) * b >> 64);
}

inline int __mulhi(int a, int b)
{
    return int(int64_t(a) * b >> 32);
}

inline long long __mul64hi(long long a, long long b)
{
    return int64_t(static_cast<__int128>(a) * b >> 64);
}

inline int __mul24(int a, int b)
{
    return (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8);
}

inline unsigned __umul24(unsigned a, unsigned b)
{
    return (a & 0xffffff) * (b & 0xffffff);
}

inline int __hadd(int a, int b)
{
    return int((int64_t(a) + b) >> 1);
}

inline int __rhadd(int a, int b)
{
    return int((int64_t(a) + b + 1) >> 1);
}

inline unsigned __uhadd(unsigned a, unsigned b)
{
    return unsigned((uint64_t(a) + b) >> 1);
}

inline unsigned __urhadd(unsigned a, unsigned b)
{
    return unsigned((uint64_t(a) + b + 1) >> 1);
}

inline unsigned __sad(int a, int b, unsigned sum)
{
    return sum + (a < b ? unsigned(b) - unsigned(a) : unsigned(a) - unsigned(b));
}

inline unsigned __usad(unsigned a, unsigned b, unsigned sum)
{
    return sum + (a < b ? b - a : a - b);
}

inline unsigned long long __brevll(unsigned long long bits)
{
    bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
    bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
    return __builtin_bswap64((bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f));
}

inline unsigned __brev(unsigned bits)
{
    return unsigned(__brevll(bits) >> 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors)
{
    const uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned chosen = 0;

    for (unsigned i = 0; i < 4; i++)
        chosen |= unsigned(bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return chosen;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t(high) << 32 | low) << (shift & 31) >> 32);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t(high) << 32 | low) >> (shift & 31));
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t(high) << 32 | low) << (shift < 32 ? shift : 32) >> 32);
}

inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift)
{
    return unsigned((uint64_t(high) << 32 | low) >> (shift < 32 ? shift : 32));
}

inline int __dp4a(int a, int b, int sum)
{
    for (unsigned shift = 0; shift < 32; shift += 8)
        sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum)
{
    for (unsigned shift = 0; shift < 32; shift += 8)
        sum += uint8_t(a >> shift) * uint8_t(b >> shift);
    return sum;
}
/* NOLINTEND(bugprone-reserved-identifier) */
