/* The maths functions that CUDA has beyond C's, and its intrinsics for reals. Those whose rounding
 * CUDA defines give the GPU's bits. The fast approximations give the accurate value instead. */
#pragma once

#include <fenv.h>
#include <math.h>

#include "lull_warp.h"

/* As on the GPU, a NaN loses to a number. */
template <typename A, typename B, typename T = std::common_type_t<A, B>>
inline std::enable_if_t<std::is_arithmetic<decltype(+T())>::value, T> min(A a, B b)
{
    return T(b) < T(a) || a != a ? T(b) : T(a);
}

template <typename A, typename B, typename T = std::common_type_t<A, B>>
inline std::enable_if_t<std::is_arithmetic<decltype(+T())>::value, T> max(A a, B b)
{
    return T(a) < T(b) || a != a ? T(b) : T(a);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the names are CUDA's. */
#define LULL_FUNCTION(Result, name, parameters, value)                                             \
    inline Result name parameters                                                                  \
    {                                                                                              \
        return value;                                                                              \
    }

/* These must win over std::min and std::max, which treat a NaN otherwise. */
LULL_FUNCTION(float, min, (float a, float b), b < a || a != a ? b : a)
LULL_FUNCTION(float, max, (float a, float b), a < b || a != a ? b : a)
LULL_FUNCTION(double, min, (double a, double b), b < a || a != a ? b : a)
LULL_FUNCTION(double, max, (double a, double b), a < b || a != a ? b : a)
LULL_FUNCTION(unsigned, umin, (unsigned a, unsigned b), a < b ? a : b)
LULL_FUNCTION(unsigned, umax, (unsigned a, unsigned b), a > b ? a : b)
LULL_FUNCTION(long long, llmin, (long long a, long long b), a < b ? a : b)
LULL_FUNCTION(long long, llmax, (long long a, long long b), a > b ? a : b)
LULL_FUNCTION(unsigned long long, ullmin, (uint64_t a, uint64_t b), a < b ? a : b)
LULL_FUNCTION(unsigned long long, ullmax, (uint64_t a, uint64_t b), a > b ? a : b)

/* The C library has the first of these names, or its newer versions do, with other declarations. */
#define rsqrt lull_rsqrt
#define rsqrtf lull_rsqrtf
#define sinpi lull_sinpi
#define sinpif lull_sinpif
#define cospi lull_cospi
#define cospif lull_cospif
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf lull_fast_powf

namespace lull
{

/* Of pi * x + pi / 2 * quarters. Whole quarter turns are taken out exactly, so zeros are exact. */
inline double sine_of_turn(double x, int quarters)
{
    int whole = 0;
    const double rest = M_PI * remquo(x, 0.5, &whole);

    if (rest == 0 && !((whole + quarters) & 1))
        return quarters ? 0.0 : copysign(0.0, x);
    const double value = (whole + quarters) & 1 ? cos(rest) : sin(rest);
    return (whole + quarters) & 2 ? -value : value;
}

/* Beyond 25, erfc underflows, and its asymptotic series has converged. */
inline double scaled_erfc(double x)
{
    double sum = 1, term = 1;

    if (!(x > 25))
        return x < -27 ? INFINITY : exp(x * x) * (1 + fma(x, x, -x * x)) * erfc(x);
    for (int n = 1; n < 10; n++)
        sum += term *= (0.5 - n) / (x * x);
    return sum * (M_2_SQRTPI / 2) / x;
}

/* By Newton's method on log erfc, which is concave, for 0 < y <= 1/2. */
inline double inverse_of_small_erfc(double y)
{
    double x = sqrt(-log(y));

    for (int i = 0; i < 8; i++) {
        const double scaled = scaled_erfc(x);

        x += (log(scaled) - x * x - log(y)) * scaled / M_2_SQRTPI;
    }
    return x;
}

/* For |y| <= 1/2. */
inline double inverse_of_small_erf(double y)
{
    double x = y / M_2_SQRTPI;

    for (int i = 0; i < 5 && y != 0; i++)
        x -= (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
    return x;
}

inline double inverse_erfc(double y)
{
    if (y == 0 || y == 2)
        return y == 0 ? INFINITY : -INFINITY;
    if (y >= 0.5 && y <= 1.5)
        return inverse_of_small_erf(1 - y);
    return y < 1 ? inverse_of_small_erfc(y) : -inverse_of_small_erfc(2 - y);
}

/* The operands pass through memory so that the compiler keeps the operation inside the mode. */
template <typename Result, typename T, typename Operation>
inline Result rounded(int mode, Operation operation, T a, T b = 0, T c = 0)
{
    if (mode == FE_TONEAREST)
        return operation(a, b, c);
    const volatile T x = a, y = b, z = c;
    fesetround(mode);
    const volatile Result result = operation(x, y, z);
    fesetround(FE_TONEAREST);
    return result;
}

/* A GPU's conversions saturate, and give a NaN a value that depends on the two types. */
template <typename Integer, typename Real>
inline Integer saturated(Real whole)
{
    constexpr Integer top_bit = Integer(uint64_t(1) << (8 * sizeof(Integer) - 1));
    constexpr Integer least = std::is_signed<Integer>::value ? top_bit : 0, greatest = ~least;

    if (whole != whole)
        return sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0;
    return whole <= Real(least) ? least : whole >= Real(greatest) ? greatest : Integer(whole);
}

} // namespace lull

/* For double, for float under both names, and for integers. */
#define LULL_REAL_FUNCTION(name, float_name, formula)                                              \
    LULL_FUNCTION(double, name, (double x), formula)                                               \
    LULL_FUNCTION(float, float_name, (float x), float(name(double(x))))                            \
    LULL_FUNCTION(float, name, (float x), float_name(x))                                           \
    template <typename T, typename = std::enable_if_t<std::is_integral<T>::value>>                 \
    LULL_FUNCTION(double, name, (T x), name(double(x)))

LULL_FUNCTION(double, rsqrt, (double x), 1 / sqrt(x))
LULL_FUNCTION(float, rsqrtf, (float x), 1 / sqrtf(x))
LULL_FUNCTION(float, rsqrt, (float x), rsqrtf(x))
template <typename T, typename = std::enable_if_t<std::is_integral<T>::value>>
LULL_FUNCTION(double, rsqrt, (T x), rsqrt(double(x)))
LULL_REAL_FUNCTION(rcbrt, rcbrtf, 1 / cbrt(x)) LULL_REAL_FUNCTION(sinpi, sinpif,
                                                                  lull::sine_of_turn(x, 0))
    LULL_REAL_FUNCTION(cospi, cospif, lull::sine_of_turn(x, 1))
        LULL_REAL_FUNCTION(erfcx, erfcxf,
                           lull::scaled_erfc(x)) LULL_REAL_FUNCTION(erfcinv, erfcinvf,
                                                                    lull::inverse_erfc(x))
            LULL_REAL_FUNCTION(erfinv, erfinvf,
                               fabs(x) <= 0.5 ? lull::inverse_of_small_erf(x)
                                              : copysign(lull::inverse_erfc(1 - fabs(x)), x))
                LULL_REAL_FUNCTION(normcdf, normcdff, erfc(-M_SQRT1_2 *x) / 2)
                    LULL_REAL_FUNCTION(normcdfinv, normcdfinvf, -M_SQRT2 *lull::inverse_erfc(2 * x))

#define LULL_NORMS(T, f)                                                                           \
    LULL_FUNCTION(T, rhypot##f, (T x, T y), T(1 / hypot(double(x), double(y))))                    \
    LULL_FUNCTION(T, norm3d##f, (T x, T y, T z), T(hypot(hypot(double(x), double(y)), double(z)))) \
    LULL_FUNCTION(T, norm4d##f, (T x, T y, T z, T w), T(hypot(norm3d(x, y, z), double(w))))        \
    LULL_FUNCTION(T, rnorm3d##f, (T x, T y, T z), T(1 / norm3d(x, y, z)))                          \
    LULL_FUNCTION(T, rnorm4d##f, (T x, T y, T z, T w), T(1 / norm4d(x, y, z, w)))

                        LULL_NORMS(double, ) LULL_NORMS(float, f)

                            LULL_FUNCTION(void, sincospi, (double x, double *s, double *c),
                                          void((*s = sinpi(x), *c = cospi(x))))
                                LULL_FUNCTION(void, sincospif, (float x, float *s, float *c),
                                              void((*s = sinpi(x), *c = cospi(x))))
                                    LULL_FUNCTION(void, sincospi, (float x, float *s, float *c),
                                                  sincospif(x, s, c))
                                        LULL_FUNCTION(void, sincos, (float x, float *s, float *c),
                                                      sincosf(x, s, c))
                                            LULL_FUNCTION(float, fdividef, (float x, float y),
                                                          x / y)
    /* These two keep the limits of the GPU's: a huge divisor gives 0, and a negative base a NaN. */
    LULL_FUNCTION(float, __fdividef, (float x, float y),
                  fabsf(y) > 0x1p126F ? x * copysignf(0, y) : x / y)
        LULL_FUNCTION(float, __powf, (float x, float y), float(exp2(y *log2(double(x)))))
            LULL_FUNCTION(float, __saturatef, (float x),
                          x > 1   ? 1
                          : x > 0 ? x
                                  : 0) LULL_FUNCTION(float, __frsqrt_rn, (float x),
                                                     float(1 / sqrt(double(x))))

/* These are templates only so that the compiler spends no time on those that are not used. */
#define LULL_ROUNDED(Result, name, mode, T, parameters, value, ...)                                \
    template <typename = void>                                                                     \
    LULL_FUNCTION(                                                                                 \
        Result, name, parameters,                                                                  \
        (lull::rounded<Result, T>(                                                                 \
            mode, [](T a, T b, T c) { return (void)b, (void)c, Result(value); }, __VA_ARGS__)))

#define LULL_ARITHMETIC(T, f, r, mode)                                                             \
    LULL_ROUNDED(T, __##f##add_##r, mode, T, (T x, T y), a + b, x, y)                              \
    LULL_ROUNDED(T, __##f##sub_##r, mode, T, (T x, T y), a - b, x, y)                              \
    LULL_ROUNDED(T, __##f##mul_##r, mode, T, (T x, T y), a *b, x, y)                               \
    LULL_ROUNDED(T, __##f##div_##r, mode, T, (T x, T y), a / b, x, y)                              \
    LULL_ROUNDED(T, __##f##rcp_##r, mode, T, (T x), 1 / a, x)                                      \
    LULL_ROUNDED(T, __##f##sqrt_##r, mode, T, (T x), sqrt(a), x)

#define LULL_CONVERSIONS(Integer, name, r, mode, to_whole)                                         \
    template <typename = void>                                                                     \
    LULL_FUNCTION(Integer, __float2##name##_##r, (float x), lull::saturated<Integer>(to_whole(x))) \
    template <typename = void>                                                                     \
    LULL_FUNCTION(Integer, __double2##name##_##r, (double x),                                      \
                  lull::saturated<Integer>(to_whole(x)))                                           \
    LULL_ROUNDED(float, __##name##2float_##r, mode, Integer, (Integer x), a, x)                    \
        LULL_ROUNDED(double, __##name##2double_##r, mode, Integer, (Integer x), a, x)

#define LULL_ROUNDING(r, mode, to_whole)                                                           \
    LULL_ARITHMETIC(float, f, r, mode)                                                             \
    LULL_ARITHMETIC(double, d, r, mode)                                                            \
    LULL_ROUNDED(float, __fmaf_##r, mode, float, (float x, float y, float z), fmaf(a, b, c), x, y, \
                 z)                                                                                \
    LULL_ROUNDED(double, __fma_##r, mode, double, (double x, double y, double z), fma(a, b, c), x, \
                 y, z)                                                                             \
    LULL_ROUNDED(float, __double2float_##r, mode, double, (double x), a, x)                        \
    LULL_CONVERSIONS(int, int, r, mode, to_whole)                                                  \
    LULL_CONVERSIONS(unsigned, uint, r, mode, to_whole)                                            \
    LULL_CONVERSIONS(long long, ll, r, mode, to_whole)                                             \
    LULL_CONVERSIONS(unsigned long long, ull, r, mode, to_whole)

                LULL_ROUNDING(rn, FE_TONEAREST, rint) LULL_ROUNDING(rz, FE_TOWARDZERO, trunc)
                    LULL_ROUNDING(ru, FE_UPWARD, ceil) LULL_ROUNDING(rd, FE_DOWNWARD, floor)

                        LULL_FUNCTION(int, __float_as_int, (float x), lull::bits_as<int>(x))
                            LULL_FUNCTION(unsigned, __float_as_uint, (float x),
                                          lull::bits_as<unsigned>(x))
                                LULL_FUNCTION(float, __int_as_float, (int x),
                                              lull::bits_as<float>(x))
                                    LULL_FUNCTION(float, __uint_as_float, (unsigned x),
                                                  lull::bits_as<float>(x))
                                        LULL_FUNCTION(long long, __double_as_longlong, (double x),
                                                      lull::bits_as<long long>(x))
                                            LULL_FUNCTION(double, __longlong_as_double,
                                                          (long long x), lull::bits_as<double>(x))
                                                LULL_FUNCTION(int, __double2hiint, (double x),
                                                              int(__double_as_longlong(x) >> 32))
                                                    LULL_FUNCTION(int, __double2loint, (double x),
                                                                  int(__double_as_longlong(x)))
                                                        LULL_FUNCTION(double, __hiloint2double,
                                                                      (int high, int low),
                                                                      lull::bits_as<double>(
                                                                          uint64_t(high) << 32 |
                                                                          unsigned(low)))

#undef LULL_FUNCTION
#undef LULL_REAL_FUNCTION
#undef LULL_NORMS
#undef LULL_ROUNDED
#undef LULL_ARITHMETIC
#undef LULL_CONVERSIONS
#undef LULL_ROUNDING
    /* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
