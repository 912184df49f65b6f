/* Voxels between floats and their stored types, with all of their bits or only the leading ones. */
#ifndef LAM_CODEC_VOXEL_MATH_H
#define LAM_CODEC_VOXEL_MATH_H

#include "core/exact.h"

/* The values of lam_dtype, which kernels cannot include. */
#define VOXEL_U8 1
#define VOXEL_I8 2
#define VOXEL_U16 3
#define VOXEL_I16 4
#define VOXEL_F16 5
#define VOXEL_F32 6
#define VOXEL_U8_IN_U16 7 /* for a format that has no unsigned bytes */

LAM_INLINE int32_t voxel_round(float value)
{
    return (int32_t)lam_rint(value);
}

/* Expands EACH(dtype, stored type, to float, from float) for the type in `dtype`. */
#define VOXEL_DISPATCH(dtype, EACH)                                     \
    switch (dtype) {                                                    \
    case VOXEL_U8:                                                      \
        EACH(VOXEL_U8, uint8_t, (float), voxel_round)                   \
        break;                                                          \
    case VOXEL_U8_IN_U16:                                               \
        EACH(VOXEL_U8, uint16_t, (float), voxel_round)                  \
        break;                                                          \
    case VOXEL_I8:                                                      \
        EACH(VOXEL_I8, int8_t, (float), voxel_round)                    \
        break;                                                          \
    case VOXEL_U16:                                                     \
        EACH(VOXEL_U16, uint16_t, (float), voxel_round)                 \
        break;                                                          \
    case VOXEL_I16:                                                     \
        EACH(VOXEL_I16, int16_t, (float), voxel_round)                  \
        break;                                                          \
    case VOXEL_F16:                                                     \
        EACH(VOXEL_F16, uint16_t, lam_half_to_float, lam_float_to_half) \
        break;                                                          \
    default:                                                            \
        EACH(VOXEL_F32, float, (float), (float))                        \
    }

/* The nearest integer, and then the nearest with `bits` from its leading one on; halves go away from zero. */
LAM_INLINE float voxel_keep_integer(float value, int32_t bits, float least, float most)
{
    const uint32_t half_step = 1U << (23 - bits);
    const float kept = lam_bits_float((lam_float_bits(lam_rint(value)) + half_step) & ~(2 * half_step - 1));
    return lam_fmax(lam_fmin(kept, most), least);
}

/* To nearest even, but down where that would reach `limit`. This is the only rounding that a half gets: below
 * its normal numbers the step stays that of the smallest, which adding and taking away `coarse` brings about.
 */
LAM_INLINE float voxel_keep_float(float value, int32_t bits, bool is_half)
{
    const uint32_t sign = lam_float_bits(value) & 0x80000000U, rest = lam_float_bits(value) ^ sign;
    const uint32_t dropped = (1U << (23 - bits)) - 1, limit = is_half ? 0x47800000U : 0x7f800000U;
    const uint32_t nearest = (rest + (dropped >> 1) + (rest >> (23 - bits) & dropped & 1)) & ~dropped;
    const float coarse = lam_bits_float((uint32_t)(127 - 14 + 23 - bits) << 23);
    const uint32_t tiny = lam_float_bits(lam_bits_float(rest) + coarse - coarse);
    const uint32_t kept = is_half && rest < 0x38800000U ? tiny : nearest < limit ? nearest : rest & ~dropped;
    return rest < 0x7f800000U ? lam_bits_float(sign | kept) : value;
}

/* Rounds a value that fits `dtype` to 1 to 23 `bits`, or leaves it for 0. Storing it then changes it no more.
 * `dtype` is a constant wherever this is inlined. */
LAM_INLINE float voxel_keep(float value, int dtype, int32_t bits)
{
    if (!bits)
        return value;
    switch (dtype) {
    case VOXEL_U8:
        return voxel_keep_integer(value, bits, 0.0F, 255.0F);
    case VOXEL_I8:
        return voxel_keep_integer(value, bits, -128.0F, 127.0F);
    case VOXEL_U16:
        return voxel_keep_integer(value, bits, 0.0F, 65535.0F);
    case VOXEL_I16:
        return voxel_keep_integer(value, bits, -32768.0F, 32767.0F);
    case VOXEL_F16:
        return voxel_keep_float(value, bits < 10 ? bits : 10, true);
    default:
        return voxel_keep_float(value, bits, false);
    }
}

#endif
