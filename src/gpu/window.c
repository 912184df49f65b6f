#include "gpu/window.h"

#include <string.h>

extern const lam_module lam_module_window;

static void copy_row(const lam_block *block)
{
    const lam_copy_params *p = block->params;
    const int32_t height = p->box.y1 - p->box.y0;
    const int32_t y = p->box.y0 + (int32_t)(block->index % height),
                  z = p->box.z0 + (int32_t)(block->index / height);
    memcpy((float *)block->spans[0] + lam_view_offset(p->to, p->box.x0, y, z),
           (const float *)block->spans[1] + lam_view_offset(p->from, p->box.x0, y, z),
           (p->box.x1 - p->box.x0) * sizeof(float));
}

const lam_kernel lam_window_copy_kernel = {"lam_copy_rows", &lam_module_window, LAM_COPY_THREADS,
                                           .cpu = {copy_row}};

lam_status lam_window_copy(lam_queue *queue, lam_window to, lam_window from, lam_box box, lam_error *err)
{
    const lam_copy_params params = {to.view, from.view, lam_region_of(box)};
    const lam_launch launch = {
        .kernel = &lam_window_copy_kernel,
        .blocks = lam_box_extent(box, LAM_Y) * lam_box_extent(box, LAM_Z),
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{to.span, LAM_WRITE}, {from.span, LAM_READ}},
    };
    return lam_queue_launch(queue, &launch, err);
}
