/* CUDA's complex numbers. */
#pragma once

#include <math.h>

#include "lull_vectors.h"

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LULL_COMPLEX(Complex, Real, f)                                                             \
    constexpr Complex make_##Complex(Real real, Real imaginary)                                    \
    {                                                                                              \
        return {real, imaginary};                                                                  \
    }                                                                                              \
    inline Real cuCreal##f(Complex a)                                                              \
    {                                                                                              \
        return a.x;                                                                                \
    }                                                                                              \
    inline Real cuCimag##f(Complex a)                                                              \
    {                                                                                              \
        return a.y;                                                                                \
    }                                                                                              \
    inline Real cuCabs##f(Complex a)                                                               \
    {                                                                                              \
        return hypot##f(a.x, a.y);                                                                 \
    }                                                                                              \
    inline Complex cuConj##f(Complex a)                                                            \
    {                                                                                              \
        return {a.x, -a.y};                                                                        \
    }                                                                                              \
    inline Complex cuCadd##f(Complex a, Complex b)                                                 \
    {                                                                                              \
        return {a.x + b.x, a.y + b.y};                                                             \
    }                                                                                              \
    inline Complex cuCsub##f(Complex a, Complex b)                                                 \
    {                                                                                              \
        return {a.x - b.x, a.y - b.y};                                                             \
    }                                                                                              \
    inline Complex cuCmul##f(Complex a, Complex b)                                                 \
    {                                                                                              \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                     \
    }                                                                                              \
    inline Complex cuCfma##f(Complex a, Complex b, Complex c)                                      \
    {                                                                                              \
        return cuCadd##f(cuCmul##f(a, b), c);                                                      \
    }                                                                                              \
    inline Complex cuCdiv##f(Complex a, Complex b)                                                 \
    {                                                                                              \
        const Real length = cuCabs##f(b);                                                          \
        const Complex turned = cuCmul##f(a, {b.x / length, -b.y / length});                        \
        return {turned.x / length, turned.y / length};                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

LULL_COMPLEX(cuFloatComplex, float, f)
LULL_COMPLEX(cuDoubleComplex, double, )
#undef LULL_COMPLEX

constexpr cuComplex make_cuComplex(float real, float imaginary)
{
    return {real, imaginary};
}

inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a)
{
    return {a.x, a.y};
}

inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a)
{
    return {float(a.x), float(a.y)};
}
