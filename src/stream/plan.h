/* The planner. A job is one sweep over the data where that is quickest; else it is several, and what one
 * sweep writes waits on the host for the next. Planning reads no voxels and touches no device. */
#ifndef LAM_STREAM_PLAN_H
#define LAM_STREAM_PLAN_H

#include "stream/tiling.h"

typedef struct lam_goal {
    const lam_op *const *ops; /* prepared; they must outlive the plan */
    int count;
    lam_dtype in_dtype, out_dtype;
    lam_box out;                    /* of the last operation's output, or of the input if there is none */
    int64_t grain[2];               /* the sink's */
    bool swaps_input, swaps_output; /* the source or the sink has y and z exchanged */
    int keep_bits;
    const lam_pyramid *pyramid; /* NULL unless the sink is a store */
    bool wants_gather;          /* a mode was asked for, so the device is to encode all that it has room to */
} lam_goal;

static inline bool lam_goal_uses_fft(const lam_goal *goal)
{
    bool uses_fft = false;
    for (int i = 0; i < goal->count; i++)
        uses_fft = uses_fft || goal->ops[i]->uses_fft;
    return uses_fft;
}

/* Whether the last bits depend on the device. */
static inline bool lam_goal_varies(const lam_goal *goal)
{
    bool varies = lam_goal_uses_fft(goal);
    for (int i = 0; i < goal->count; i++)
        varies = varies || goal->ops[i]->varies;
    return varies;
}

typedef enum lam_keep {
    LAM_KEEP_OUTPUT,
    LAM_KEEP_MEMORY,
    LAM_KEEP_FILE,
    LAM_KEEP_DEVICE, /* only between phases */
} lam_keep;

static inline lam_keep lam_budget_keep(const lam_budget *budget, int64_t bytes)
{
    return bytes <= budget->spill_bytes ? LAM_KEEP_MEMORY : LAM_KEEP_FILE;
}

typedef struct lam_sweep {
    lam_chain chain;
    lam_tiling tiling;
    lam_op *part; /* owned: the chain's last operation, where that is a part of one */
    const lam_op *whole;
    int part_index, parts;
    lam_keep keep;
    int64_t keep_bytes; /* unless it is the output */
} lam_sweep;

/* Whether the sweep carries on the sums of the one before, and reads what that one read. */
static inline bool lam_sweep_resumes(const lam_sweep *sweep)
{
    return sweep->part && sweep->part->type->accumulates && sweep->part_index > 0;
}

typedef struct lam_plan {
    lam_sweep *sweeps;
    int count;
    int64_t device_bytes, pool_bytes; /* for each worker: in all, and less its textures */
    int64_t spill_bytes;              /* the most host memory that is held between sweeps */
    int64_t file_bytes;               /* the same for scratch files */
    double seconds;                   /* an estimate */
} lam_plan;

/* On failure `plan` is empty; for LAM_ERR_BUDGET the message names the smallest budget that works. */
lam_status lam_plan_create(lam_plan *plan, const lam_goal *goal, const lam_budget *budget, lam_error *err);
void lam_plan_release(lam_plan *plan);

/* The smallest budget for which lam_plan_create() succeeds; INT64_MAX if there is none. */
lam_status lam_plan_least_bytes(const lam_goal *goal, const lam_budget *budget, int64_t *bytes,
                                lam_error *err);

/* LAM_ERR_BUDGET, in words that name `least_bytes`. */
lam_status lam_plan_refuse(const lam_budget *budget, int64_t least_bytes, lam_error *err);

/* Parts are copies of their operation; this brings them what it has measured since. */
void lam_plan_refresh(lam_plan *plan);

#endif
