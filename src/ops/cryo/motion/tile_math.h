/* The one shape of motion correction's kernels. A block takes a tile of an image or a spectrum and evaluates
 * a term at each point. The term may write that point, and may yield numbers, of which the block's sums go to
 * the last span. No two points' terms touch what the other writes. */
#ifndef LAM_OPS_CRYO_MOTION_TILE_MATH_H
#define LAM_OPS_CRYO_MOTION_TILE_MATH_H

#include "core/exact.h"

#define MOTION_THREADS 128
#define MOTION_MOST_SUMS 6

/* Every kernel's parameters start with one. */
typedef struct motion_grid {
    int32_t width, height;
    int32_t tile_width, tile_height;
    int32_t across; /* tiles in a row */
} motion_grid;

typedef struct motion_tile {
    int32_t x0, y0, x1, y1;
} motion_tile;

#define MOTION_TERM(name, params)                                                                         \
    LAM_INLINE void motion_##name(const params *p, LAM_GLOBAL float *span0, LAM_GLOBAL float *span1,      \
                                  LAM_GLOBAL float *span2, LAM_GLOBAL float *span3, int32_t x, int32_t y, \
                                  float *sums)
/* Few terms need all that they are given. */
#define MOTION_UNUSED (void)span0, (void)span1, (void)span2, (void)span3, (void)sums

LAM_INLINE int32_t motion_clamp(int32_t value, int32_t least, int32_t most)
{
    return value < least ? least : value > most ? most : value;
}

LAM_INLINE float motion_abs(float value)
{
    return lam_bits_float(lam_float_bits(value) & 0x7fffffffU);
}

LAM_INLINE motion_tile motion_tile_at(const motion_grid *grid, int32_t block)
{
    motion_tile tile;
    tile.x0 = block % grid->across * grid->tile_width;
    tile.y0 = block / grid->across * grid->tile_height;
    tile.x1 = motion_clamp(tile.x0 + grid->tile_width, 0, grid->width);
    tile.y1 = motion_clamp(tile.y0 + grid->tile_height, 0, grid->height);
    return tile;
}

#endif
