/* The elements of a caller's array, of any lam_dtype, as little-endian words. Shared by C, CUDA and OpenCL.
 */
#ifndef LAM_CODEC_ELEMENT_MATH_H
#define LAM_CODEC_ELEMENT_MATH_H

#include "codec/voxel_math.h"

#if defined(__OPENCL_VERSION__)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

/* The values of lam_dtype beyond VOXEL_F32. */
#define ELEMENT_U32 7
#define ELEMENT_I32 8
#define ELEMENT_U64 9
#define ELEMENT_I64 10
#define ELEMENT_F64 11
#define ELEMENT_BF16 12
#define ELEMENT_BOOL 13

typedef union element_double {
    uint64_t word;
    double value;
} element_double;

/* Processors differ in what they make of a NaN, so its payload is moved by hand, here and below. */
LAM_INLINE float element_narrow(uint64_t word)
{
    element_double wide;
    wide.word = word;
    const uint32_t nan_bits =
        (uint32_t)(word >> 63 << 31) | 0x7fc00000U | ((uint32_t)(word >> 29) & 0x7fffffU);
    return wide.value == wide.value ? (float)wide.value : lam_bits_float(nan_bits);
}

LAM_INLINE uint64_t element_widen(float value)
{
    const uint64_t bits = lam_float_bits(value);
    element_double wide;
    wide.value = (double)value;
    return value == value ? wide.word : bits >> 31 << 63 | (uint64_t)0xfff << 51 | (bits & 0x7fffffU) << 29;
}

/* To nearest even. */
LAM_INLINE float element_to_float(uint64_t word, int dtype)
{
    switch (dtype) {
    case VOXEL_U8:
    case VOXEL_U16:
    case ELEMENT_U32:
        return (float)(uint32_t)word;
    case VOXEL_I8:
        return (float)(int8_t)word;
    case VOXEL_I16:
        return (float)(int16_t)word;
    case VOXEL_F16:
        return lam_half_to_float((uint32_t)word);
    case ELEMENT_I32:
        return (float)(int32_t)word;
    case ELEMENT_U64:
        return (float)word;
    case ELEMENT_I64:
        return (float)(int64_t)word;
    case ELEMENT_F64:
        return element_narrow(word);
    case ELEMENT_BF16:
        return lam_bits_float((uint32_t)word << 16);
    case ELEMENT_BOOL:
        return word ? 1.0F : 0.0F;
    default:
        return lam_bits_float((uint32_t)word);
    }
}

/* Whether a finite element has become this infinite float. */
LAM_INLINE bool element_overflows(uint64_t word, int dtype, float value)
{
    return dtype == ELEMENT_F64 && !lam_is_finite(value) && (word >> 52 & 0x7ff) != 0x7ff;
}

/* Whether rounding to nearest even gives a value of a type beyond VOXEL_F32. What is not finite fits a float.
 */
LAM_INLINE bool element_fits(float value, int dtype)
{
    switch (dtype) {
    case ELEMENT_U32:
        return value >= -0.5F && value < 0x1p32F;
    case ELEMENT_I32:
        return value >= -0x1p31F && value < 0x1p31F;
    case ELEMENT_U64:
        return value >= -0.5F && value < 0x1p64F;
    case ELEMENT_I64:
        return value >= -0x1p63F && value < 0x1p63F;
    case ELEMENT_BF16:
        return (lam_float_bits(value) & 0x7fffffffU) < 0x7f7f8000U || !lam_is_finite(value);
    default:
        return true;
    }
}

/* For a value that fits. Bits above the element's own mean nothing. */
LAM_INLINE uint64_t element_from_float(float value, int dtype)
{
    const uint32_t bits = lam_float_bits(value);
    switch (dtype) {
    case VOXEL_F16:
        return lam_float_to_half(value);
    case VOXEL_F32:
        return bits;
    case ELEMENT_U32:
    case ELEMENT_U64:
        return (uint64_t)lam_rint(value);
    case ELEMENT_I64:
        return (uint64_t)(int64_t)lam_rint(value);
    case ELEMENT_F64:
        return element_widen(value);
    case ELEMENT_BF16:
        return value == value ? (bits + 0x7fffU + (bits >> 16 & 1)) >> 16 : bits >> 16 | 0x40;
    default:
        return (uint32_t)voxel_round(value);
    }
}

#endif
