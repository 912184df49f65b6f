/* How a kernel finds a voxel in a window: a ring of float planes that moves along z.
 *
 * Coordinates are the whole volume's. Column x0 is a multiple of LAM_VIEW_ALIGN, as is the pitch, so four
 * columns from a multiple of 4 are one aligned vector in every window. The columns that this adds to a row
 * may be read and written, and mean nothing. */
#ifndef LAM_GPU_VIEW_H
#define LAM_GPU_VIEW_H

#include "core/exact.h"

#define LAM_VIEW_ALIGN 16

typedef struct lam_view {
    int32_t x0, y0;      /* the first column and row held */
    int32_t pitch, rows; /* how many are held */
    int32_t depth;       /* plane z lies in slot z mod depth */
    int32_t channels;    /* a slot holds one plane of each */
} lam_view;

/* In floats, from one channel's plane to the next. */
LAM_INLINE int64_t lam_view_plane(lam_view view)
{
    return (int64_t)view.pitch * view.rows;
}

/* In floats, to channel 0 of a voxel with z >= 0. */
LAM_INLINE int64_t lam_view_offset(lam_view view, int32_t x, int32_t y, int32_t z)
{
    const int64_t slot = (uint32_t)z % (uint32_t)view.depth;
    return (slot * view.channels * view.rows + (y - view.y0)) * view.pitch + (x - view.x0);
}

/* A half-open box, as kernels take it. */
typedef struct lam_region {
    int32_t x0, y0, z0, x1, y1, z1;
} lam_region;

/* For lam_window_copy(): a block takes a row. */
#define LAM_COPY_THREADS 128

typedef struct lam_copy_params {
    lam_view to, from;
    lam_region box;
} lam_copy_params;

#endif
