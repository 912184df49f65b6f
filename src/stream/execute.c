#include "stream/execute.h"

#include <inttypes.h>
#include <math.h>

#include "core/host.h"
#include "io/spill.h"
#include "stream/pipeline.h"

/* Large enough that a copy's fixed cost is lost in it, and small enough to stay in a core's cache. */
#define CHUNK_BYTES (2 << 20)

int64_t lam_run_chunk_bytes(const lam_run *run, const lam_tiling *tiling)
{
    const int64_t allowed = lam_min(CHUNK_BYTES, run->ring_bytes / lam_team_lanes(run->workers[0].team));
    return lam_max(tiling->least_chunk_bytes, lam_min(allowed, lam_max(tiling->in_bytes, tiling->out_bytes)));
}

void lam_run_advance(lam_run *run, double seconds)
{
    if (!run->on_progress)
        return;
    pthread_mutex_lock(&run->lock);
    run->done += seconds;
    run->on_progress(run->user, fmin(run->done / run->total, 1));
    pthread_mutex_unlock(&run->lock);
}

lam_status lam_run_load(lam_run *run, const lam_goal *goal, lam_error *err)
{
    for (int worker = 0; worker < run->budget.workers; worker++)
        for (int i = 0; i < goal->count; i++) {
            const lam_op *op = goal->ops[i];
            const lam_status status = op->type->load(op, run->workers[worker].device, err);
            if (status) {
                lam_error_prefix(err, "%s", op->type->name);
                return status;
            }
        }
    return LAM_OK;
}

lam_status lam_run_survey(lam_run *run, lam_box box, lam_survey *survey, lam_error *err)
{
    const lam_survey_params params = {run->workers[0].team, run->stop,
                                      .stops_at_nonfinite = run->nan == LAM_NAN_ERROR};
    return lam_survey_source(run->input, box, &params, survey, err);
}

lam_status lam_run_refuse_nonfinite(lam_run *run, lam_box box, lam_error *err)
{
    lam_survey survey;
    LAM_TRY(lam_run_survey(run, box, &survey, err));
    if (!survey.nonfinite)
        return lam_fail(err, LAM_ERR_IO,
                        "%s: a value that was not finite has since changed; is it being written to?",
                        run->input->name);
    return lam_fail(err, LAM_ERR_DATA,
                    "%s: the value at x %" PRId64 ", y %" PRId64 ", z %" PRId64
                    " is %s; --nan zero reads such values as 0",
                    run->input->name, survey.first[LAM_X], survey.first[LAM_Y], survey.first[LAM_Z],
                    isnan(survey.first_value) ? "NaN"
                    : survey.first_value > 0  ? "infinity"
                                              : "-infinity");
}

typedef struct crew_task {
    lam_sweep_run shared;
    int64_t pool_bytes;
    lam_error error; /* of the worker that raised the stop flag */
} crew_task;

static lam_status work(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    crew_task *task = context;
    lam_run *run = task->shared.run;
    lam_worker *worker = &run->workers[index];

    double clock = lam_host_seconds();
    lam_status status = lam_worker_reserve(worker, task->pool_bytes,
                                           lam_run_chunk_bytes(run, &task->shared.sweep->tiling), err);
    lam_trace_lap((lam_track){run->trace, (int)index, 0}, "allocate", &clock);
    if (status)
        lam_error_prefix(err, "allocating memory");
    else
        status = lam_pipeline_run(&task->shared, (int)index, err);

    /* The others end as cancelled, which must not hide the cause. */
    if (status && !atomic_exchange(run->stop, true))
        task->error = *err;
    return status;
}

static lam_status run_sweep(crew_task *task, lam_error *err)
{
    lam_run *run = task->shared.run;
    const lam_status status = lam_team_run(run->crew, run->budget.workers, work, task, err);
    for (int i = 0; !status && i < run->budget.workers; i++)
        run->peak_device_bytes = lam_max(run->peak_device_bytes, lam_pool_peak(run->workers[i].pool));
    if (!status || !task->error.status)
        return status;

    atomic_store(run->stop, false);
    if (run->nan == LAM_NAN_ERROR && atomic_load(&run->saw_nonfinite))
        return lam_run_refuse_nonfinite(run, task->shared.sweep->chain.region[0], err);
    if (err)
        *err = task->error;
    return task->error.status;
}

static lam_status create_spill(const lam_run *run, const lam_sweep *sweep, lam_spill **out, lam_error *err)
{
    const lam_chain *chain = &sweep->chain;
    const lam_box box = chain->region[chain->count];
    const int64_t size[3] = {lam_box_extent(box, LAM_X), lam_box_extent(box, LAM_Y),
                             lam_box_extent(box, LAM_Z) * lam_chain_channels(chain, chain->count)};
    return lam_spill_create(size, sweep->keep == LAM_KEEP_FILE ? run->scratch_dir : NULL, out, err);
}

lam_status lam_run_plan(lam_run *run, const lam_plan *plan, lam_sink *sink, lam_error *err)
{
    run->done = run->total = 0;
    for (int i = 0; i < plan->count; i++)
        run->total += plan->sweeps[i].tiling.seconds;

    lam_status status = LAM_OK;
    lam_spill *before = NULL;
    for (int i = 0; i < plan->count && !status; i++) {
        const lam_sweep *sweep = &plan->sweeps[i];
        lam_spill *after = NULL;
        if (sweep->keep != LAM_KEEP_OUTPUT)
            status = create_spill(run, sweep, &after, err);
        if (!status) {
            crew_task task = {
                .shared = {run, sweep, before ? lam_spill_source(before) : run->input,
                           after ? lam_spill_sink(after) : sink, .reads_input = !before},
                .pool_bytes = plan->pool_bytes,
            };
            for (int axis = 0; before && axis < 3; axis++)
                task.shared.source_origin[axis] = sweep->chain.region[0].lo[axis];
            status = run_sweep(&task, err);
        }
        lam_spill_destroy(before);
        before = after;
    }
    lam_spill_destroy(before);
    return status;
}
