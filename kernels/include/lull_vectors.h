/* CUDA's vector types, with its sizes and alignments, and their make_ functions. */
#pragma once

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LULL_VECTOR_OF_4(name, T, alignment)                                                       \
    struct alignas(alignment) name {                                                               \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    constexpr name make_##name(T x, T y, T z, T w)                                                 \
    {                                                                                              \
        return {x, y, z, w};                                                                       \
    }

#define LULL_VECTORS(name, T)                                                                      \
    struct name##1                                                                                 \
    {                                                                                              \
        T x;                                                                                       \
    };                                                                                             \
    struct alignas(2 * sizeof(T)) name##2                                                          \
    {                                                                                              \
        T x, y;                                                                                    \
    };                                                                                             \
    struct name##3                                                                                 \
    {                                                                                              \
        T x, y, z;                                                                                 \
    };                                                                                             \
    constexpr name##1 make_##name##1(T x)                                                          \
    {                                                                                              \
        return {x};                                                                                \
    }                                                                                              \
    constexpr name##2 make_##name##2(T x, T y)                                                     \
    {                                                                                              \
        return {x, y};                                                                             \
    }                                                                                              \
    constexpr name##3 make_##name##3(T x, T y, T z)                                                \
    {                                                                                              \
        return {x, y, z};                                                                          \
    }                                                                                              \
    LULL_VECTOR_OF_4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define LULL_WIDE_VECTORS(name, T)                                                                 \
    LULL_VECTORS(name, T)                                                                          \
    LULL_VECTOR_OF_4(name##4_16a, T, 16)                                                           \
    LULL_VECTOR_OF_4(name##4_32a, T, 32)
/* NOLINTEND(bugprone-macro-parentheses) */

LULL_VECTORS(char, signed char)
LULL_VECTORS(uchar, unsigned char)
LULL_VECTORS(short, short)
LULL_VECTORS(ushort, unsigned short)
LULL_VECTORS(int, int)
LULL_VECTORS(uint, unsigned)
LULL_VECTORS(float, float)
LULL_WIDE_VECTORS(long, long)
LULL_WIDE_VECTORS(ulong, unsigned long)
LULL_WIDE_VECTORS(longlong, long long)
LULL_WIDE_VECTORS(ulonglong, unsigned long long)
LULL_WIDE_VECTORS(double, double)
#undef LULL_VECTOR_OF_4
#undef LULL_VECTORS
#undef LULL_WIDE_VECTORS

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }

    constexpr dim3(uint3 from) : x(from.x), y(from.y), z(from.z)
    {
    }

    constexpr operator uint3() const
    {
        return {x, y, z};
    }
};
