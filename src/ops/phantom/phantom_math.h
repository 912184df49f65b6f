/* The phantom at one voxel, shared by every back end. A voxel depends on nothing but its position. */
#ifndef LAM_OPS_PHANTOM_MATH_H
#define LAM_OPS_PHANTOM_MATH_H

#include "gpu/view.h"

#define PHANTOM_ELLIPSOIDS 10

/* A block fills this much of one plane. */
#define PHANTOM_BLOCK_COLUMNS 2048
#define PHANTOM_BLOCK_ROWS 8
#define PHANTOM_THREADS 256

/* With d measured from the centre, the inside is (dx + shear dy)^2 <= width2 - fall_y dy^2 - fall_z dz^2. */
typedef struct phantom_ellipsoid {
    float x, y, z;
    float shear, width2, fall_y, fall_z;
    int32_t tenths; /* integers, so that 1 - 0.8 - 0.2 is zero */
} phantom_ellipsoid;

/* Span 0 is the output. */
typedef struct phantom_params {
    phantom_ellipsoid ellipsoids[PHANTOM_ELLIPSOIDS];
    int32_t size[3];
    float per_size[3]; /* 1 / size */
    float sigma;
    uint32_t seed_low, seed_high;
    lam_view view;
    lam_region out;
} phantom_params;

LAM_INLINE int32_t phantom_blocks_across(lam_region out)
{
    return (out.x1 - out.x0 + PHANTOM_BLOCK_COLUMNS - 1) / PHANTOM_BLOCK_COLUMNS;
}

LAM_INLINE int32_t phantom_blocks_down(lam_region out)
{
    return (out.y1 - out.y0 + PHANTOM_BLOCK_ROWS - 1) / PHANTOM_BLOCK_ROWS;
}

LAM_INLINE lam_region phantom_block_region(lam_region out, int32_t block)
{
    const int32_t across = phantom_blocks_across(out), down = phantom_blocks_down(out);
    const int32_t x = out.x0 + block % across * PHANTOM_BLOCK_COLUMNS;
    const int32_t y = out.y0 + block / across % down * PHANTOM_BLOCK_ROWS, z = out.z0 + block / across / down;
    const int32_t x1 = x + PHANTOM_BLOCK_COLUMNS, y1 = y + PHANTOM_BLOCK_ROWS;
    const lam_region part = {x, y, z, x1 < out.x1 ? x1 : out.x1, y1 < out.y1 ? y1 : out.y1, z + 1};
    return part;
}

/* ---- Shapes ---- */

/* The voxels of an axis tile -1 to 1, so a lone plane is the central section. */
LAM_INLINE float phantom_position(int32_t index, int32_t size, float per_size)
{
    return (float)(2 * index + 1 - size) * per_size;
}

/* Where a row crosses an ellipsoid. A negative `half_length2` means that it misses. */
typedef struct phantom_chord {
    float middle, half_length2;
    int32_t tenths;
} phantom_chord;

LAM_INLINE phantom_chord phantom_cross(phantom_ellipsoid e, float y, float z)
{
    const float dy = y - e.y, dz = z - e.z;
    const phantom_chord chord = {lam_fma(-e.shear, dy, e.x),
                                 lam_fma(-e.fall_z * dz, dz, lam_fma(-e.fall_y * dy, dy, e.width2)),
                                 e.tenths};
    return chord;
}

LAM_INLINE int32_t phantom_tenths(phantom_chord chord, float x)
{
    const float dx = x - chord.middle;
    return dx * dx <= chord.half_length2 ? chord.tenths : 0;
}

LAM_INLINE float phantom_density(int32_t tenths)
{
    return (float)tenths * 0.1F;
}

/* ---- Noise ---- */

typedef struct phantom_bits {
    uint32_t a, b;
} phantom_bits;

LAM_INLINE phantom_bits phantom_mix(phantom_bits s, int turn)
{
    s.a += s.b;
    s.b = (s.b << turn | s.b >> (32 - turn)) ^ s.a;
    return s;
}

LAM_INLINE phantom_bits phantom_add(phantom_bits s, uint32_t a, uint32_t b)
{
    s.a += a;
    s.b += b;
    return s;
}

LAM_INLINE phantom_bits phantom_rounds(phantom_bits s, int first, int second, int third, int fourth)
{
    return phantom_mix(phantom_mix(phantom_mix(phantom_mix(s, first), second), third), fourth);
}

/* Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). It only adds, rotates and xors 32-bit
 * words, which every vector unit does well. */
LAM_INLINE phantom_bits phantom_random(uint64_t counter, uint32_t key0, uint32_t key1)
{
    const uint32_t key2 = key0 ^ key1 ^ 0x1bd11bdaU;
    phantom_bits s = {(uint32_t)counter + key0, (uint32_t)(counter >> 32) + key1};
    s = phantom_add(phantom_rounds(s, 13, 15, 26, 6), key1, key2 + 1);
    s = phantom_add(phantom_rounds(s, 17, 29, 16, 24), key2, key0 + 2);
    s = phantom_add(phantom_rounds(s, 13, 15, 26, 6), key0, key1 + 3);
    s = phantom_add(phantom_rounds(s, 17, 29, 16, 24), key1, key2 + 4);
    return phantom_add(phantom_rounds(s, 13, 15, 26, 6), key2, key0 + 5);
}

/* -2 ln u, for normal u <= 1. With u = 2^e (1 + t) and 1 + t within a factor sqrt(2) of 1, the polynomial
 * interpolates -2 ln(1 + t) / t at Chebyshev's nodes, to 2e-7. */
LAM_INLINE float phantom_minus_2_log(float u)
{
    const uint32_t lifted = lam_float_bits(u) + (0x3f800000U - 0x3f3504f3U);
    const float e = (float)((int32_t)(lifted >> 23) - 127);
    const float t = lam_bits_float((lifted & 0x007fffffU) + 0x3f3504f3U) - 1.0F;
    float sum = lam_fma(0.197907015F, t, -0.322524958F);
    sum = lam_fma(lam_fma(lam_fma(sum, t, 0.345564121F), t, -0.398266958F), t, 0.499378139F);
    sum = lam_fma(lam_fma(lam_fma(sum, t, -0.66669212F), t, 1.0000075F), t, -1.99999994F);
    return lam_fma(e, -1.38629436F, sum * t);
}

/* sin(s pi / 2) for |s| <= 1, made likewise. */
LAM_INLINE float phantom_quarter_sine(float s)
{
    const float q = s * s;
    const float sum = lam_fma(lam_fma(0.000151671704F, q, -0.00467414384F), q, 0.0796899183F);
    return s * lam_fma(lam_fma(sum, q, -0.64596376F), q, 1.57079632F);
}

/* Box and Muller's transform. The radius gets 40 of the bits, which carries the tails out to 7.5 sigma. */
LAM_INLINE float phantom_gaussian(phantom_bits bits)
{
    const float fine =
        lam_fma((float)(int32_t)((bits.a & 0xffffU) << 8 | (bits.b & 0xffU)), 0x1p-40F, 0x1p-41F);
    const float radius2 = phantom_minus_2_log(lam_fma((float)(int32_t)(bits.a >> 16), 0x1p-16F, fine));
    const float s = lam_fma((float)((int32_t)(bits.b >> 8) - 0x800000), 0x1p-23F, 0x1p-24F);
    return radius2 * lam_rsqrt(lam_bits_float(lam_float_bits(radius2) & 0x7fffffffU)) *
           phantom_quarter_sine(s);
}

/* The random counter is the voxel's index in the whole volume. */
LAM_INLINE uint64_t phantom_row_index(int32_t y, int32_t z, int32_t columns, int32_t rows)
{
    return ((uint64_t)z * rows + y) * columns;
}

#endif
