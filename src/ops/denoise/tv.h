/* The total-variation solver as a march along z.
 *
 * Passes alternate between two rings of state, each trailing the one before by its number of stages. A pass
 * thus overwrites only planes that the pass two before it, in this stride and the next, is done with. So the
 * rings carry all iterations from stride to stride, and no plane is computed twice along the way. */
#ifndef LAM_OPS_TV_H
#define LAM_OPS_TV_H

#include "ops/denoise/tv_math.h"
#include "stream/op.h"

/* A whole number of passes. One that does not start the solver takes f and the state as its input's channels,
 * and one that does not end it gives them. */
typedef struct lam_tv {
    const tv_stage *stages;
    int64_t count;
    bool starts, ends, is_stack;
    int64_t size[3];
} lam_tv;

int64_t lam_tv_stage_count(int64_t iterations);

/* Fills lam_tv_stage_count(iterations) stages, for data that varies along `dimensions` axes. */
void lam_tv_schedule(tv_stage *stages, int64_t iterations, double weight, int dimensions);

lam_box lam_tv_need(const lam_tv *tv, lam_box out);
int64_t lam_tv_scratch(const lam_tv *tv, const lam_march *march);
double lam_tv_cost(const lam_tv *tv, const lam_march *march, const lam_device_info *device);
lam_status lam_tv_load(lam_device *device, lam_error *err);
lam_status lam_tv_run(const lam_tv *tv, const lam_call *call, lam_error *err);

/* One way to run a pass. */
typedef struct tv_variant {
    lam_kernel kernel;

    int tile_width, tile_height; /* the most that a block writes */
} tv_variant;

extern const tv_variant lam_tv_cpu;

#endif
