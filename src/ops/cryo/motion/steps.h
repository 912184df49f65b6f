/* Motion correction's kernels, for the host to launch. */
#ifndef LAM_OPS_CRYO_MOTION_STEPS_H
#define LAM_OPS_CRYO_MOTION_STEPS_H

#include "core/box.h"
#include "gpu/device.h"
#include "ops/cryo/motion/steps_math.h"

typedef struct lam_motion_step {
    lam_kernel kernel;
    size_t params_bytes;
    int sums; /* floats that each tile yields */
    lam_access access[LAM_MAX_SPANS];
} lam_motion_step;

#define MOTION_DECLARE(name, ...) extern const lam_motion_step lam_step_##name;
MOTION_STEPS(MOTION_DECLARE)
MOTION_DECLARE(warp, )

lam_status lam_motion_load_steps(lam_device *device, lam_error *err);

static inline motion_grid lam_motion_tiles(int64_t width, int64_t height, int64_t tile_width,
                                           int64_t tile_height)
{
    return (motion_grid){(int32_t)width, (int32_t)height, (int32_t)tile_width, (int32_t)tile_height,
                         (int32_t)lam_div_up(width, tile_width)};
}

static inline int64_t lam_motion_tile_count(const motion_grid *grid)
{
    return grid->across * lam_div_up(grid->height, grid->tile_height);
}

/* Tiles that suit the device: for any step where their shape does not matter, and for the warp. */
motion_grid lam_motion_grid(const lam_device_info *device, int64_t width, int64_t height);
motion_grid lam_motion_warp_grid(const lam_device_info *device, int64_t width, int64_t height);

lam_status lam_queue_motion_step(lam_queue *queue, const lam_motion_step *step, const void *params,
                                 const lam_span spans[LAM_MAX_SPANS], lam_error *err);

#endif
