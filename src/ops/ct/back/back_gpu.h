/* A tile on a GPU, for any geometry. The including file defines the kernel's BACK_NAME, a BACK_SHAPE from
 * back_shapes.h, and BACK_IS_UPRIGHT if neither a voxel's column nor its w depends on z.
 *
 * A thread keeps the sums of a few pillars of voxels in registers. While it adds one view from shared memory,
 * the tile's shadow in the next is on its way there. Four reads of shared memory a voxel set the pace. */
#include "gpu/kernel.h"
#include "ops/ct/back/back_math.h"
#include "ops/ct/back/back_shapes.h"

#if defined(LAM_OPENCL_SHARED_BYTES)
#define STAGE_ROWS BACK_STAGE_ROWS(LAM_OPENCL_SHARED_BYTES)
#else
#define STAGE_ROWS BACK_STAGE_ROWS(49152)
#endif
#define STAGE_VECTORS (BACK_PITCH / 4 * STAGE_ROWS)

/* A warp covers 8 by 4 voxels, so that its shadow is small from every side. Warps stand two abreast. */
#define ACROSS (BACK_SHAPE(BACK_WIDTH_OF) / 16)
#define PILLAR_X(n) (int32_t)(SELF % 8 + SELF / 32 % 2 * 8 + (n) % ACROSS * 16)
#define PILLAR_Y(n) (int32_t)(SELF / 8 % 4 + SELF / 64 * 4 + (n) / ACROSS * (THREADS / 16))
#include "ops/ct/back/pillars_gpu.h"

/* ---- Coordinates ----
 *
 * Conversions to integers are slow. With BIAS added, all coordinates in a stage share one exponent, and a
 * mask takes their floor. */
#define BIAS 256.0F
#define FRACTION_BITS 15

LAM_INLINE float floor_of(float biased)
{
    return lam_bits_float(lam_float_bits(biased) >> FRACTION_BITS << FRACTION_BITS);
}

/* A spot counts bytes from the start of a stage. */
#if defined(__CUDACC__)
/* A small integer has the bits of a denormal float. So one fused multiply-add, which is exact there, turns a
 * floor into an address. */
typedef float spot;
#define SPOT_OF(whole) ((whole)*0x1p-147F)
#define BYTES_OF lam_float_bits

LAM_INLINE spot move(spot from, float whole, int floats)
{
    return lam_fma(whole, SPOT_OF((float)floats), from);
}
#else
typedef int32_t spot;
#define SPOT_OF(whole) ((int32_t)(lam_float_bits(whole) >> FRACTION_BITS) * 4)
#define BYTES_OF

LAM_INLINE spot move(spot from, float whole, int floats)
{
    return from + SPOT_OF(whole) * floats;
}
#endif

LAM_INLINE spot spot_of_column(float u)
{
    return move(-SPOT_OF(BIAS) * (BACK_PITCH + 1), floor_of(u), 1);
}

/* The lower left of the four pixels around a place. */
LAM_INLINE LAM_LOCAL const float *pixels_at(LAM_LOCAL const float4 *stage, spot column, float v)
{
    return (LAM_LOCAL const float *)((LAM_LOCAL const char *)stage +
                                     BYTES_OF(move(column, floor_of(v), BACK_PITCH)));
}

LAM_INLINE float reciprocal(float w)
{
#if defined(__CUDACC__)
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(w));
    return result;
#elif defined(LAM_OPENCL_NVIDIA)
    return native_recip(w);
#else
    return 1.0F / w; /* other vendors' native_recip() may be too coarse to stay within the shadow */
#endif
}

/* ---- One view ---- */

LAM_INLINE bool fits_stage(back_shadow shadow)
{
    return shadow.width <= BACK_PITCH && shadow.height <= STAGE_ROWS;
}

/* Starts to copy a shadow, with zeros for the pixels that the pass does not have. */
LAM_INLINE void fetch(LAM_LOCAL float4 *stage, const back_pass *p, LAM_GLOBAL const float *input,
                      int32_t view, back_shadow shadow)
{
    LAM_ROLLED
    for (int32_t c = SELF % 16; 4 * c < shadow.width; c += 16) {
        const int32_t column = shadow.column + 4 * c, left = column < 0 ? 0 : p->in.x1 - column;
        const int32_t first = shadow.row + (int32_t)(SELF / 16), end = shadow.row + shadow.height;
        LAM_LOCAL float4 *to = stage + SELF / 16 * (BACK_PITCH / 4) + c;
        if (left > 0 && left < 4) { /* the window's padding may hold anything */
            LAM_ROLLED
            for (int32_t row = first; row < end; row += THREADS / 16, to += THREADS / 16 * (BACK_PITCH / 4))
                *to = lam_float4(back_pixel(p, input, view, column, row),
                                 back_pixel(p, input, view, column + 1, row),
                                 back_pixel(p, input, view, column + 2, row), 0.0F);
        } else {
            LAM_ROLLED
            for (int32_t row = first; row < end; row += THREADS / 16, to += THREADS / 16 * (BACK_PITCH / 4))
                lam_async_copy(to,
                               (LAM_GLOBAL const float4 *)(input + column + back_row_offset(p, view, row)),
                               left > 0 && back_has_row(p, row));
        }
    }
}

#if defined(BACK_IS_UPRIGHT)
LAM_INLINE void add_to_pillar(float sums[DEPTH], LAM_LOCAL const float4 *stage, back_matrix m, float i,
                              float j)
{
    const float magnification = reciprocal(back_apply_flat(m.w, i, j));
    const float u = lam_fma(back_apply_flat(m.column, i, j), magnification, BIAS);
    const float foot = lam_fma(back_apply_flat(m.row, i, j), magnification, BIAS);
    const float rise = m.row.z * magnification, weight = magnification * magnification;
    const float right = (u - floor_of(u)) * weight, left = weight - right;
    const spot column = spot_of_column(u);
    LAM_UNROLLED (k, DEPTH) {
        const float v = k ? lam_fma(rise, (float)k, foot) : foot, rest = v - floor_of(v);
        LAM_LOCAL const float *at = pixels_at(stage, column, v);
        sums[k] = lam_fma(back_lerp(at[0], at[BACK_PITCH], rest), left, sums[k]);
        sums[k] = lam_fma(back_lerp(at[1], at[BACK_PITCH + 1], rest), right, sums[k]);
    }
}
#else
LAM_INLINE void add_to_pillar(float sums[DEPTH], LAM_LOCAL const float4 *stage, back_matrix m, float i,
                              float j)
{
    LAM_UNROLLED (k, DEPTH) {
        const float magnification =
            reciprocal(k ? back_apply(m.w, i, j, (float)k) : back_apply_flat(m.w, i, j));
        const float u = lam_fma(k ? back_apply(m.column, i, j, (float)k) : back_apply_flat(m.column, i, j),
                                magnification, BIAS);
        const float v = lam_fma(k ? back_apply(m.row, i, j, (float)k) : back_apply_flat(m.row, i, j),
                                magnification, BIAS);
        LAM_LOCAL const float *at = pixels_at(stage, spot_of_column(u), v);
        const float lower = back_lerp(at[0], at[1], u - floor_of(u)),
                    upper = back_lerp(at[BACK_PITCH], at[BACK_PITCH + 1], u - floor_of(u));
        sums[k] = lam_fma(back_lerp(lower, upper, v - floor_of(v)), magnification * magnification, sums[k]);
    }
}
#endif

/* ---- All views ---- */

BACK_KERNEL(BACK_NAME)
{
    LAM_SHARED(float4, stages, BACK_SHARED_VECTORS(STAGE_ROWS));
    LAM_LOCAL back_shadow *const shadows = (LAM_LOCAL back_shadow *)(stages + 2 * STAGE_VECTORS);
    LAM_GLOBAL const float *input = LAM_SPAN(float, 0);
    LAM_GLOBAL const back_matrix *matrices = LAM_SPAN(back_matrix, 1) + p.in.y0;

    const back_place tile = back_tile_at(&p, LAM_BLOCK);
    const int32_t views = back_is_in_field(&p, tile.x, tile.y, p.tile.x, p.tile.y) ? p.in.y1 - p.in.y0 : 0;
    float sums[PILLARS][DEPTH];
    start_sums(sums, &p, LAM_SPAN(float, 3), tile);

    /* A view's shadow is cast at least two steps before the view is added, and fetched one step before. */
    for (int32_t view = -2; view < views; view++) {
        const int32_t cast = view + 2 + LAM_THREAD;
        if (((view + 2) & (BACK_BATCH - 1)) == 0 && LAM_THREAD < BACK_BATCH && cast < views)
            shadows[cast & (2 * BACK_BATCH - 1)] = back_cast(&p, matrices[cast], tile);
        if (view >= -1 && view + 1 < views) {
            const back_shadow next = shadows[(view + 1) & (2 * BACK_BATCH - 1)];
            if (fits_stage(next))
                fetch(stages + (~view & 1) * STAGE_VECTORS, &p, input, p.in.y0 + view + 1, next);
        }
        if (view >= 0) {
            const back_shadow shadow = shadows[view & (2 * BACK_BATCH - 1)];
            if (!fits_stage(shadow)) {
                LAM_ROLLED
                for (int k = 0; k < DEPTH; k++)
                    LAM_UNROLLED (n, PILLARS)
                        push(sums[n],
                             back_add_directly(&p, input, p.in.y0 + view, &shadow, (float)PILLAR_X(n),
                                               (float)PILLAR_Y(n), (float)k, sums[n][0]));
            } else if (shadow.width > 0) {
                LAM_UNROLLED (n, PILLARS)
                    add_to_pillar(sums[n], stages + (view & 1) * STAGE_VECTORS, shadow.matrix,
                                  (float)PILLAR_X(n), (float)PILLAR_Y(n));
            }
        }
        lam_async_wait();
        lam_barrier();
    }

    store_sums(sums, &p, LAM_SPAN(float, 2), tile);
}
