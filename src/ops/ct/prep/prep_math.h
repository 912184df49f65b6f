/* The functions that preparation needs, with the same bits on every back end, and how its kernels share out a
 * box. */
#ifndef LAM_OPS_CT_PREP_PREP_MATH_H
#define LAM_OPS_CT_PREP_PREP_MATH_H

#include "gpu/view.h"

/* A GPU's thread takes one column, and has arrays only where their loops are unrolled. A CPU's takes a vector
 * of columns. */
#ifdef LAM_KERNEL
#define PREP_LANES 1
#define PREP_EACH_LANE(lane) LAM_UNROLLED (lane, 1)
#else
#define PREP_LANES 32
#define PREP_EACH_LANE(lane) _Pragma("omp simd") for (int lane = 0; lane < PREP_LANES; lane++)
#define LAM_UNROLLED(index, count) _Pragma("GCC unroll 1") for (int index = 0; index < (count); index++)
#endif

#define PREP_THREADS 128

LAM_INLINE int32_t prep_min(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

LAM_INLINE int32_t prep_max(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

LAM_INLINE float prep_abs(float value)
{
    return lam_bits_float(lam_float_bits(value) & 0x7fffffffU);
}

LAM_INLINE float prep_clamp(float value, float lo, float hi)
{
    return lam_fmin(lam_fmax(value, lo), hi);
}

LAM_INLINE float prep_lerp(float a, float b, float t)
{
    return lam_fma(t, b - a, a);
}

/* 1 / x within an ulp, from 1e-37 to 1e37. Negating the exponent's bits gives a guess within 5%. */
LAM_INLINE float prep_reciprocal(float x)
{
    const float guess = lam_bits_float(0x7ef311c7U - lam_float_bits(x)), e = lam_fma(-x, guess, 1.0F);
    const float better = lam_fma(guess, lam_fma(e, e, e), guess);
    return lam_fma(better, lam_fma(-x, better, 1.0F), better);
}

/* -log(x) within 2 ulps, for normal x > 0, which is 2^n (1 + f) with |f| <= 1/3. The polynomial is minimax.
 */
LAM_INLINE float prep_minus_log(float x)
{
    const uint32_t shifted = lam_float_bits(x) + (0x3f800000U - 0x3f2aaaabU);
    const float f = lam_bits_float((shifted & 0x007fffffU) + 0x3f2aaaabU) - 1.0F;
    float sum = lam_fma(lam_fma(lam_fma(0.143742114F, f, -0.153727233F), f, 0.139209017F), f, -0.164193541F);
    sum = lam_fma(lam_fma(lam_fma(sum, f, 0.200160608F), f, -0.250075996F), f, 0.333331048F);
    sum = lam_fma(lam_fma(sum, f, -0.499999404F) * f, f, f);
    return lam_fma((float)(127 - (int32_t)(shifted >> 23)), 0.693147182F, -sum);
}

/* exp(x) within 2 ulps for |x| < 87. Adding 1.5 * 2^23 rounds the power of two, and leaves it in the low
 * bits. */
LAM_INLINE float prep_exp(float x)
{
    const float shifted = lam_fma(x, 1.44269502F, 0x1.8p23F), n = shifted - 0x1.8p23F;
    const float f = lam_fma(n, 1.90465421e-09F, lam_fma(n, -0.693147182F, x));
    float sum =
        lam_fma(lam_fma(lam_fma(0.00139517046F, f, 0.00836959016F), f, 0.0416661873F), f, 0.166665137F);
    sum = lam_fma(lam_fma(lam_fma(sum, f, 0.5F), f, 1.0F), f, 1.0F);
    return sum * lam_bits_float((lam_float_bits(shifted) << 23) + 0x3f800000U);
}

/* A box in tiles, one to a block. A tile lies in one plane. */
typedef struct prep_grid {
    lam_region box;
    int32_t width, height; /* of a tile */
    int32_t across, down;  /* the tiles in a plane */
} prep_grid;

LAM_INLINE lam_region prep_tile(const prep_grid *grid, uint32_t block)
{
    const uint32_t line = block / (uint32_t)grid->across;
    lam_region tile;
    tile.x0 = grid->box.x0 + (int32_t)(block % (uint32_t)grid->across) * grid->width;
    tile.y0 = grid->box.y0 + (int32_t)(line % (uint32_t)grid->down) * grid->height;
    tile.z0 = grid->box.z0 + (int32_t)(line / (uint32_t)grid->down);
    tile.x1 = prep_min(tile.x0 + grid->width, grid->box.x1);
    tile.y1 = prep_min(tile.y0 + grid->height, grid->box.y1);
    tile.z1 = tile.z0 + 1;
    return tile;
}

/* How a GPU's kernel starts: with its tile and its thread's column. */
#define PREP_START(tile, x)                                \
    const lam_region tile = prep_tile(&p.grid, LAM_BLOCK); \
    const int32_t x = (tile).x0 + LAM_THREAD;              \
    if ((x) >= (tile).x1)                                  \
    return

/* A thread loads its column in all of the tile's views before it works on any, to keep the memory busy.
 * `value` is an expression in i, the view within the tile. */
#define PREP_LOAD(values, views, value)                 \
    LAM_UNROLLED (slot, views) {                        \
        const int i = min(slot, tile.y1 - tile.y0 - 1); \
        (values)[slot] = (value);                       \
    }
#define PREP_STORE(to, pitch, views, value) \
    LAM_UNROLLED (i, views)                 \
        if (tile.y0 + i < tile.y1)          \
    (to)[i * (pitch)] = (value)

#endif
