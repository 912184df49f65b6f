/* The host's side of prep_grid. */
#ifndef LAM_OPS_CT_PREP_GRID_H
#define LAM_OPS_CT_PREP_GRID_H

#include "ops/ct/prep/prep_math.h"
#include "stream/op.h"

#define PREP_CPU_COLUMNS 1024

/* How a CPU's kernel starts: with its tile, and a copy of its params, which no store can alias. */
#define PREP_CPU_START(type, p, tile)            \
    const type p = *(const type *)block->params; \
    const lam_region tile = prep_tile(&(p).grid, (uint32_t)block->index)

static inline prep_grid lam_prep_grid_of(lam_box box, int64_t width, int64_t height)
{
    return (prep_grid){lam_region_of(box), (int32_t)width, (int32_t)height,
                       (int32_t)lam_div_up(lam_box_extent(box, LAM_X), width),
                       (int32_t)lam_div_up(lam_box_extent(box, LAM_Y), height)};
}

/* Tiles are as wide as a block's threads, or on a CPU PREP_CPU_COLUMNS. */
static inline prep_grid lam_prep_grid(lam_box box, int64_t height, const lam_device_info *device)
{
    return lam_prep_grid_of(box, device->runs_cpu_kernels ? PREP_CPU_COLUMNS : PREP_THREADS, height);
}

/* Launches a block for each tile. `params` starts with a prep_grid. The spans are the call's input, its
 * output, its scratch and its table. */
static inline lam_status lam_prep_launch(const lam_call *call, const lam_kernel *kernel, const void *params,
                                         size_t params_bytes, lam_error *err)
{
    const prep_grid *grid = params;
    const lam_launch launch = {
        .kernel = kernel,
        .blocks = (int64_t)grid->across * grid->down * (grid->box.z1 - grid->box.z0),
        .params = params,
        .params_bytes = params_bytes,
        .args = {{call->input.span, LAM_READ},
                 {call->output.span, LAM_WRITE},
                 {call->scratch.bytes ? call->scratch : (lam_span){0}, LAM_READ | LAM_WRITE},
                 {call->table.bytes ? call->table : (lam_span){0}, LAM_READ}},
    };
    return lam_queue_launch(call->queue, &launch, err);
}

#endif
