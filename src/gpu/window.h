/* The host's side of gpu/view.h: a window's layout, together with its memory. */
#ifndef LAM_GPU_WINDOW_H
#define LAM_GPU_WINDOW_H

#include "core/box.h"
#include "gpu/device.h"
#include "gpu/view.h"

typedef struct lam_window {
    lam_view view;
    lam_span span;
} lam_window;

/* The layout that holds the rows and columns of `box`, and `depth` of its planes at a time. */
static inline lam_view lam_view_over(lam_box box, int64_t depth, int channels)
{
    const int64_t x0 = lam_round_down(box.lo[LAM_X], LAM_VIEW_ALIGN);
    return (lam_view){
        .x0 = (int32_t)x0,
        .y0 = (int32_t)box.lo[LAM_Y],
        .pitch = (int32_t)lam_round_up(box.hi[LAM_X] - x0, LAM_VIEW_ALIGN),
        .rows = (int32_t)lam_box_extent(box, LAM_Y),
        .depth = (int32_t)lam_min(depth, lam_box_extent(box, LAM_Z)),
        .channels = channels,
    };
}

static inline int64_t lam_view_bytes(lam_view view)
{
    return lam_view_plane(view) * view.depth * view.channels * (int64_t)sizeof(float);
}

static inline lam_region lam_region_of(lam_box box)
{
    return (lam_region){(int32_t)box.lo[0], (int32_t)box.lo[1], (int32_t)box.lo[2],
                        (int32_t)box.hi[0], (int32_t)box.hi[1], (int32_t)box.hi[2]};
}

/* Enqueues a copy of `box` in channel 0. */
lam_status lam_window_copy(lam_queue *queue, lam_window to, lam_window from, lam_box box, lam_error *err);
extern const lam_kernel lam_window_copy_kernel;

#endif
