/* A batch of a window's lines along one axis, and the rows in which they are transformed. */
#ifndef LAM_OPS_BIN_FOURIER_MATH_H
#define LAM_OPS_BIN_FOURIER_MATH_H

#include "ops/bin/grid.h"

/* A block moves this many lines, and on a GPU this many samples of each. The spare column of its shared
 * memory keeps the lanes in separate banks. */
#define FOURIER_TILE BIN_LANES
#define FOURIER_SHARED_FLOATS (FOURIER_TILE * (FOURIER_TILE + 1))

#define FOURIER_LEVEL_SAMPLES 16

/* Lines are numbered by the other two axes, u and then v, in the order x, y, z. */
typedef struct fourier_params {
    lam_view view;
    bin_axis along;
    int32_t axis;
    int32_t u0, width;   /* the range of u */
    int32_t skipped, v0; /* the batch starts at u0 + skipped, v0 */
    int32_t lines, pitch;
    int32_t lo, hi, block_samples; /* the samples to move */
    int32_t is_outward;            /* from the rows to the window */
    int32_t has_levels, new_length;
    float scale;
} fourier_params;

LAM_INLINE int32_t fourier_u(const fourier_params *p, int32_t line)
{
    return p->u0 + (p->skipped + line) % p->width;
}

LAM_INLINE int32_t fourier_v(const fourier_params *p, int32_t line)
{
    return p->v0 + (p->skipped + line) / p->width;
}

LAM_INLINE int64_t fourier_line(const fourier_params *p, int32_t line)
{
    const int32_t u = fourier_u(p, line), v = fourier_v(p, line);
    return bin_line(p->view, p->axis, u, p->axis == 0 ? u : v, v);
}

/* A line's level is a rough mean. It is taken out for the transforms, so that a constant stays itself and a
 * large offset costs no accuracy, and waits in its row's last float. */
LAM_INLINE float fourier_level(const fourier_params *p, LAM_GLOBAL const float *line)
{
    if (!p->has_levels)
        return 0.0F;
    const float share = 1.0F / FOURIER_LEVEL_SAMPLES;
    float sum = 0.0F;
    for (int32_t i = 1; i < FOURIER_LEVEL_SAMPLES; i++)
        sum += line[bin_along(p->along, i * p->hi / FOURIER_LEVEL_SAMPLES)] * share - line[0] * share;
    return line[0] + sum;
}

LAM_INLINE int32_t fourier_level_at(const fourier_params *p, int32_t line)
{
    return (line + 1) * p->pitch - 1;
}

/* Scaling first keeps the bins within float's range. */
LAM_INLINE float fourier_inward(const fourier_params *p, float voxel, float level)
{
    return voxel * p->scale - level * p->scale;
}

/* A block's lines as y, and its samples as x. */
LAM_INLINE lam_region fourier_tile(const fourier_params *p, int32_t block)
{
    const int32_t down = (p->lines + FOURIER_TILE - 1) / FOURIER_TILE;
    const int32_t line = block % down * FOURIER_TILE, sample = p->lo + block / down * p->block_samples;
    const lam_region tile = {
        sample, line, 0, bin_min(sample + p->block_samples, p->hi), bin_min(line + FOURIER_TILE, p->lines),
        1};
    return tile;
}

#endif
