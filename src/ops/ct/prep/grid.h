/* The host's side of prep_grid. */
#ifndef LAM_OPS_CT_PREP_GRID_H
#define LAM_OPS_CT_PREP_GRID_H

#include "ops/ct/prep/prep_math.h"
#include "stream/op.h"

#define PREP_CPU_COLUMNS 1024

/* Tiles are as wide as a block's threads, or on a CPU PREP_CPU_COLUMNS. */
static inline prep_grid lam_prep_grid(lam_box box, int64_t height, const lam_device_info *device)
{
    const int32_t width = device->runs_cpu_kernels ? PREP_CPU_COLUMNS : PREP_THREADS;
    return (prep_grid){lam_region_of(box), width, (int32_t)height,
                       (int32_t)lam_div_up(lam_box_extent(box, LAM_X), width),
                       (int32_t)lam_div_up(lam_box_extent(box, LAM_Y), height)};
}

static inline int64_t lam_prep_blocks(const prep_grid *grid)
{
    return (int64_t)grid->across * grid->down * (grid->box.z1 - grid->box.z0);
}

#endif
