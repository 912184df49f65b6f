/* The executor: runs a plan's sweeps in turn, each on all workers. */
#ifndef LAM_STREAM_EXECUTE_H
#define LAM_STREAM_EXECUTE_H

#include <pthread.h>

#include "core/trace.h"
#include "io/sink.h"
#include "stream/plan.h"
#include "stream/survey.h"
#include "stream/worker.h"

/* What all the work of one job has in common, from its first inquiry to its last sweep. */
typedef struct lam_run {
    lam_worker *workers; /* as many as the budget says */
    lam_team *crew;      /* a lane for each */
    lam_budget budget;
    lam_ranks *ranks;        /* NULL for a process on its own */
    lam_fleet fleet;         /* empty likewise */
    int64_t ring_bytes;      /* pinned memory that a worker may have */
    double timeout_seconds;  /* for one wait; 0 leaves it to the plan */
    const char *scratch_dir; /* for spills that outgrow memory */
    lam_source *input;       /* NULL if the first operation has none */
    lam_nan nan;
    bool must_fit_u8;       /* the result is u8, though the format may store it as u16 */
    lam_gather_mode gather; /* as it was asked for */
    atomic_bool *stop;      /* set by whoever cancels, and by a worker that fails */
    lam_trace *trace;
    lam_notices notices;

    pthread_mutex_t lock; /* over the progress */
    void (*on_progress)(void *user, double fraction);
    void *user;
    double done, share; /* fractions of the job: what is behind it, and what the next plan stands for */
    double plan_seconds;

    atomic_bool saw_nonfinite;
    _Atomic int64_t resumed_voxels, units_taken;
    int64_t peak_device_bytes;               /* the most that a worker's pools held */
    int64_t solver_boxes, solver_host_bytes; /* what no plan shows beforehand */
} lam_run;

/* Loads the goal's kernels on every worker. */
lam_status lam_run_load(lam_run *run, const lam_goal *goal, lam_error *err);

/* Loads the kernels that a store needs, and refuses a gather mode that a worker cannot run. */
lam_status lam_run_load_outlets(lam_run *run, lam_error *err);

/* Writes every voxel of the sink, and does not commit it. After a failure, close the workers. Only
 * run->input is held to the rule for values that are not finite. With no source, the first window is
 * undefined. Ranks each write some of the voxels, and return once all have been. */
lam_status lam_run_plan(lam_run *run, const lam_plan *plan, lam_source *source, lam_sink *sink,
                        lam_error *err);

/* A stash on the device, whose bytes have been taken out of the budget. After a failure of a plan that uses
 * it, drop the worker's queues before releasing it. */
lam_status lam_run_create_resident(lam_run *run, lam_box box, struct lam_stash *stash, lam_error *err);

/* A stash in host memory or, if `keep` says so, in a file. Creating that is a meeting. */
lam_status lam_run_create_stash(const lam_run *run, lam_box box, int channels, lam_keep keep,
                                struct lam_stash *stash, lam_error *err);

/* A deal in which each worker of each rank has a number to start with. */
lam_deal lam_run_deal(const lam_run *run);

/* Scans a box of the input. Ranks share that out, so this is a meeting. */
lam_status lam_run_survey(lam_run *run, lam_box box, lam_survey *survey, lam_error *err);

/* Fails with the position of the first value in `box` of the input that is not finite. */
lam_status lam_run_refuse_nonfinite(lam_run *run, lam_box box, lam_error *err);

/* The size of a transfer's chunks. */
int64_t lam_run_chunk_bytes(const lam_run *run, const lam_tiling *tiling);

/* The same, or 0 where a worker needs no ring. */
int64_t lam_run_lane_bytes(const lam_run *run, const lam_tiling *tiling, int worker);

/* Counts work as done, in the plan's seconds. */
void lam_run_advance(lam_run *run, double seconds);

/* The same in fractions of the job, on rank 0. */
void lam_run_show_progress(lam_run *run, double fraction);

#endif
