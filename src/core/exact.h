/* Arithmetic that gives the same bits in C, CUDA and OpenCL.
 *
 * Contraction is off in all three, so every fused operation is written out. Denormals are kept. Nothing
 * here divides or calls a maths library, whose last bit differs from one vendor to the next. */
#ifndef LAM_CORE_EXACT_H
#define LAM_CORE_EXACT_H

#if defined(__OPENCL_VERSION__)
#pragma OPENCL FP_CONTRACT OFF
typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define LAM_INLINE static inline __attribute__((always_inline))
#define LAM_GLOBAL __global
#define LAM_LOCAL __local
#define lam_fma fma
#define lam_fmin fmin
#define lam_fmax fmax
#define lam_rint rint
#define lam_float_bits as_uint
#define lam_bits_float as_float

#elif defined(__CUDACC__)
#include <stdint.h>
#define LAM_INLINE static __device__ __forceinline__
#define lam_fma __fmaf_rn
#define lam_fmin fminf
#define lam_fmax fmaxf
#define lam_rint rintf
#define lam_float_bits __float_as_uint
#define lam_bits_float __uint_as_float

#else
#include <stdbool.h>
#include <stdint.h>
#define LAM_INLINE static inline __attribute__((always_inline))
#define lam_fma __builtin_fmaf
#define lam_rint __builtin_rintf

/* As fmin() and fmax() where `b` is a number, in the form that compilers turn into one instruction. */
LAM_INLINE float lam_fmin(float a, float b)
{
    return a < b ? a : b;
}

LAM_INLINE float lam_fmax(float a, float b)
{
    return a > b ? a : b;
}

LAM_INLINE uint32_t lam_float_bits(float value)
{
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

LAM_INLINE float lam_bits_float(uint32_t bits)
{
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
#endif

/* Where a pointer leads, to device or to shared memory, matters to OpenCL alone. */
#ifndef LAM_GLOBAL
#define LAM_GLOBAL
#define LAM_LOCAL
#endif

/* Before a loop that a GPU should unroll whole, or not at all, to save registers or code. */
#if defined(__OPENCL_VERSION__) || defined(__CUDACC__)
#define LAM_UNROLL _Pragma("unroll")
#define LAM_ROLLED _Pragma("unroll 1")
#else
#define LAM_UNROLL
#define LAM_ROLLED
#endif

LAM_INLINE bool lam_is_finite(float value)
{
    return (lam_float_bits(value) & 0x7fffffffU) < 0x7f800000U;
}

/* 1 / sqrt(x) within 1e-6 for normal x > 0, and over 1e18 below that. Halving the exponent's bits gives a
 * guess y within 3.5%; a minimax cubic in x y^2 - 1 corrects it. */
LAM_INLINE float lam_rsqrt(float x)
{
    const float y = lam_bits_float(0x5f3759dfU - (lam_float_bits(x) >> 1));
    const float e = lam_fma(x * y, y, -1.0F);
    return y * lam_fma(lam_fma(lam_fma(-0.313082755F, e, 0.376278877F), e, -0.500000358F), e, 0.999999225F);
}

/* Exact, and keeps a NaN's payload. */
LAM_INLINE float lam_half_to_float(uint32_t half_bits)
{
    const uint32_t sign = (half_bits & 0x8000U) << 16, rest = (half_bits & 0x7fffU) << 13;
    const uint32_t normal = rest + (rest >= 0x0f800000U ? 0x70000000U : 0x38000000U);
    const uint32_t tiny = lam_float_bits((float)(int32_t)(half_bits & 0x3ffU) * 0x1p-24F);
    return lam_bits_float(sign | (rest < 0x00800000U ? tiny : normal));
}

/* Rounds to nearest even; 65520 and above become infinity. */
LAM_INLINE uint32_t lam_float_to_half(float value)
{
    const uint32_t sign = (lam_float_bits(value) >> 16) & 0x8000U, rest = lam_float_bits(value) & 0x7fffffffU;
    const uint32_t payload = (rest >> 13) & 0x3ffU;
    const uint32_t nan_bits = 0x7c00U | (payload ? payload : 0x200U);
    const uint32_t normal = (rest - 0x38000000U + 0xfffU + ((rest >> 13) & 1U)) >> 13;
    /* Adding 0.5 leaves the multiples of 2^-24, rounded, in the low bits. */
    const uint32_t tiny = lam_float_bits(lam_bits_float(rest) + 0.5F) - 0x3f000000U;
    const uint32_t large = rest > 0x7f800000U ? nan_bits : 0x7c00U;
    return sign | (rest >= 0x47800000U ? large : rest < 0x38800000U ? tiny : normal);
}

#endif
