/* Total-variation denoising at one voxel, shared by every back end.
 *
 * The solver is Chambolle and Pock's accelerated primal-dual method (2011, algorithm 2) for
 * min |u - f|^2 / 2 + w TV(u). Its state is the dual field p, with |p| <= 1, and `sum`, which is u - f
 * scaled so that an update only adds to it. A stage updates `sum`, extrapolates u, and at once spends that on
 * p, so the extrapolated value is never stored. A pass is several stages, fused. */
#ifndef LAM_OPS_TV_MATH_H
#define LAM_OPS_TV_MATH_H

#include "gpu/view.h"

/* Stages a pass. With fewer it is bound by memory; more leave too little of a tile once that fits a GPU's
 * registers or a core's cache. */
#define TV_FUSED 4

/* The state's channels. */
#define TV_PX 0
#define TV_PY 1
#define TV_PZ 2
#define TV_SUM 3
#define TV_CHANNELS 4

/* All zero is a stage that leaves the zero state as it is. */
typedef struct tv_stage {
    float gain;               /* of div p, into `sum` */
    float from_sum, from_div; /* into the extrapolated u */
    float step;               /* of its gradient, into p */
} tv_stage;

/* Distances in a window, in bytes, so that a GPU need only add them. */
typedef struct tv_steps {
    int64_t plane, wrap;         /* to the next slot; from the last slot to the first */
    int64_t row[TV_CHANNELS][2]; /* to each channel's first two rows */
} tv_steps;

/* Span 0 is f, span 1 the state before the pass, span 2 the state after it or, in the last pass, u. The
 * first two hold the same rows and columns. */
typedef struct tv_pass {
    tv_steps input_steps, from_steps, to_steps;
    lam_view input, from, to;
    lam_region out;
    int32_t nx, ny, nz;
    int32_t is_stack; /* planes are independent */
    int32_t is_first; /* the state is zero, and span 1 is not read */
    int32_t is_last;  /* write u */

    /* Tiles cover `out` from column x0, row by row. Those from `whole_tiles` on are cut into `pieces` along
     * z, each a block of its own. */
    int32_t x0, tile_width, tile_height, tiles_across, whole_tiles, pieces;
    tv_stage stages[TV_FUSED];
} tv_pass;

/* What a block writes. Only along x can it reach outside `out`, to keep its vectors aligned. */
LAM_INLINE lam_region tv_block_region(const tv_pass *pass, int32_t block)
{
    lam_region region = pass->out;
    int32_t tile = block;
    if (block >= pass->whole_tiles) {
        const int32_t extra = block - pass->whole_tiles, piece = extra % pass->pieces;
        const int64_t planes = pass->out.z1 - pass->out.z0;
        tile = pass->whole_tiles + extra / pass->pieces;
        region.z0 = pass->out.z0 + (int32_t)(planes * piece / pass->pieces);
        region.z1 = pass->out.z0 + (int32_t)(planes * (piece + 1) / pass->pieces);
    }
    region.x0 = pass->x0 + tile % pass->tiles_across * pass->tile_width;
    region.y0 = pass->out.y0 + tile / pass->tiles_across * pass->tile_height;
    if (region.x1 > region.x0 + pass->tile_width)
        region.x1 = region.x0 + pass->tile_width;
    if (region.y1 > region.y0 + pass->tile_height)
        region.y1 = region.y0 + pass->tile_height;
    return region;
}

/* Backward differences; p is zero before each axis's first index. */
LAM_INLINE float tv_divergence(float px, float px_before, float py, float py_before, float pz,
                               float pz_before)
{
    return ((px - px_before) + (py - py_before)) + (pz - pz_before);
}

LAM_INLINE float tv_accumulate(tv_stage stage, float sum, float divergence)
{
    return lam_fma(stage.gain, divergence, sum);
}

LAM_INLINE float tv_extrapolate(tv_stage stage, float f, float sum, float divergence)
{
    return lam_fma(stage.from_div, divergence, lam_fma(stage.from_sum, sum, f));
}

/* One component of p plus the forward difference of u; `step` is zero at an axis's last index. */
LAM_INLINE float tv_ascend(float p, float step, float u, float u_after)
{
    return lam_fma(step, u_after - u, p);
}

/* The factor that takes q back to the unit ball. If |q|^2 overflows it is not finite, nor then is u. */
LAM_INLINE float tv_shrink(float qx, float qy, float qz)
{
    return lam_fmin(lam_rsqrt(lam_fma(qz, qz, lam_fma(qy, qy, qx * qx))), 1.0F);
}

#endif
