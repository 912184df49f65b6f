#include "stream/execute.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/host.h"
#include "io/stamp.h"
#include "stream/coarse.h"
#include "stream/pipeline.h"
#include "stream/stash.h"

/* Large enough that a copy's fixed cost is lost in it, and small enough to stay in a core's cache. */
#define CHUNK_BYTES (2 << 20)

int64_t lam_run_chunk_bytes(const lam_run *run, const lam_tiling *tiling)
{
    const int64_t allowed = lam_min(CHUNK_BYTES, run->ring_bytes / lam_team_lanes(run->workers[0].team));
    return lam_max(tiling->least_chunk_bytes, lam_min(allowed, lam_max(tiling->in_bytes, tiling->out_bytes)));
}

int64_t lam_run_lane_bytes(const lam_run *run, const lam_tiling *tiling, int worker)
{
    const bool needs_ring = !run->budget.devices[worker].is_host_memory || tiling->outlet.encoded;
    return needs_ring ? lam_run_chunk_bytes(run, tiling) : 0;
}

void lam_run_show_progress(lam_run *run, double fraction)
{
    if (!run->on_progress)
        return;
    pthread_mutex_lock(&run->lock);
    run->done += fraction;
    run->on_progress(run->user, fmin(run->done, 1));
    pthread_mutex_unlock(&run->lock);
}

void lam_run_advance(lam_run *run, double seconds)
{
    if (run->share == 0)
        return;
    const double fraction = run->share * seconds / run->plan_seconds;
    if (lam_ranks_leads(run->ranks))
        lam_run_show_progress(run, fraction);
    else
        lam_ranks_post(run->ranks, LAM_NEWS_PROGRESS, &fraction, sizeof fraction, NULL);
}

lam_deal lam_run_deal(const lam_run *run)
{
    return (lam_deal){run->ranks, run->fleet.workers_before, run->budget.workers, run->fleet.workers};
}

lam_status lam_run_load(lam_run *run, const lam_goal *goal, lam_error *err)
{
    for (int worker = 0; worker < run->budget.workers; worker++)
        for (int i = 0; i < goal->count; i++) {
            const lam_op *op = goal->ops[i];
            const lam_status status =
                op->type->load ? op->type->load(op, run->workers[worker].device, err) : LAM_OK;
            if (status) {
                lam_error_prefix(err, "%s", op->type->name);
                return status;
            }
        }
    return LAM_OK;
}

lam_status lam_run_load_outlets(lam_run *run, lam_error *err)
{
    for (int worker = 0; worker < run->budget.workers; worker++)
        LAM_TRY(lam_outlet_load(run->workers[worker].device, run->gather, err));
    return LAM_OK;
}

static lam_status survey_alone(lam_run *run, lam_box box, lam_survey *survey, lam_error *err)
{
    const lam_survey_params params = {run->workers[0].team, run->stop,
                                      .stops_at_nonfinite = run->nan == LAM_NAN_ERROR};
    return lam_survey_source(run->input, box, &params, survey, err);
}

lam_status lam_run_survey(lam_run *run, lam_box box, lam_survey *survey, lam_error *err)
{
    const int64_t size = lam_ranks_size(run->ranks), own = lam_ranks_own(run->ranks);
    const int64_t first = box.lo[LAM_Z], planes = lam_box_extent(box, LAM_Z);
    box = lam_box_with(box, LAM_Z, first + planes * own / size, first + planes * (own + 1) / size);
    *survey = lam_survey_empty();
    if (!lam_box_is_empty(box))
        LAM_TRY(survey_alone(run, box, survey, err));
    return lam_survey_unite(survey, run->ranks, err);
}

lam_status lam_run_refuse_nonfinite(lam_run *run, lam_box box, lam_error *err)
{
    lam_survey survey;
    LAM_TRY(survey_alone(run, box, &survey, err));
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
    lam_status status = lam_worker_reserve(
        worker, task->pool_bytes, lam_run_lane_bytes(run, &task->shared.sweep->tiling, (int)index), err);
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
    for (const lam_worker *worker = run->workers; !status && worker < run->workers + run->budget.workers;
         worker++)
        run->peak_device_bytes =
            lam_max(run->peak_device_bytes, lam_pool_peak(worker->pool) +
                                                (worker->shelf ? lam_pool_capacity(worker->shelf) : 0) +
                                                worker->resident_bytes);
    if (!status || !task->error.status)
        return status;

    atomic_store(run->stop, false);
    const lam_sweep *sweep = task->shared.sweep;
    lam_box read = sweep->chain.region[0];
    if (sweep->part &&
        sweep->part->type->accumulates) { /* the first such value may lie in another part's share */
        read = lam_op_input(sweep->whole, sweep->chain.region[sweep->chain.count]);
        for (int i = sweep->chain.count - 2; i >= 0; i--)
            read = lam_op_input(sweep->chain.ops[i], read);
    }
    if (run->nan == LAM_NAN_ERROR && atomic_load(&run->saw_nonfinite))
        return lam_run_refuse_nonfinite(run, lam_box_swap_if(read, sweep->chain.swaps_input), err);
    if (err)
        *err = task->error;
    return task->error.status;
}

/* Ranks start a sweep together, having checked that they cut it up alike, and end it together. */
static lam_status share_sweep(crew_task *task, lam_error *err)
{
    lam_run *run = task->shared.run;
    const lam_chain *chain = &task->shared.sweep->chain;
    const lam_tiling *tiling = &task->shared.sweep->tiling;
    const uint64_t cut = lam_hash(chain->streamed, tiling->tile, sizeof tiling->tile);
    LAM_TRY(lam_ranks_meet(run->ranks, lam_hash(cut, &chain->region[chain->count], sizeof(lam_box)), err));
    task->shared.sink->streamed_levels = chain->streamed;
    LAM_TRY(run_sweep(task, err));

    bool saw_nonfinite = run->saw_nonfinite;
    LAM_TRY(lam_ranks_unite(run->ranks, &saw_nonfinite, sizeof saw_nonfinite, err));
    run->saw_nonfinite = saw_nonfinite;
    return chain->streamed ? lam_run_coarse_levels(run, task->shared.sink, err) : LAM_OK;
}

lam_status lam_run_create_stash(const lam_run *run, lam_box box, int channels, lam_keep keep,
                                lam_stash *stash, lam_error *err)
{
    return lam_stash_create(stash, box, channels, keep == LAM_KEEP_FILE ? run->scratch_dir : NULL, run->ranks,
                            err);
}

static lam_status create_spill(const lam_run *run, const lam_sweep *sweep, lam_stash *spill, lam_error *err)
{
    const lam_chain *chain = &sweep->chain;
    return lam_run_create_stash(run, chain->region[chain->count], lam_chain_channels(chain, chain->count),
                                sweep->keep, spill, err);
}

lam_status lam_run_create_resident(lam_run *run, lam_box box, lam_stash *stash, lam_error *err)
{
    lam_worker_limit(run->workers, run->budget.device_bytes);
    return lam_stash_create_resident(stash, box, run->workers,
                                     lam_resident_deadline(run->timeout_seconds, run->stop), err);
}

lam_status lam_run_plan(lam_run *run, const lam_plan *plan, lam_source *source, lam_sink *sink,
                        lam_error *err)
{
    run->plan_seconds = 0;
    for (int i = 0; i < plan->count; i++)
        run->plan_seconds += plan->sweeps[i].tiling.seconds;

    lam_status status = LAM_OK;
    lam_stash spills[2] = {0}, *written = &spills[0];
    for (int i = 0; i < plan->count && !status; i++) {
        const lam_sweep *sweep = &plan->sweeps[i];
        if (lam_sweep_resumes(sweep)) {
            sweep->part->operands[0] = &written->source;
        } else {
            source = i > 0 ? &written->source : source;
            written = &spills[written == &spills[0]];
            lam_stash_release(written);
            if (sweep->keep != LAM_KEEP_OUTPUT)
                status = create_spill(run, sweep, written, err);
        }
        crew_task task = {
            .shared = {run, sweep, source, sweep->keep == LAM_KEEP_OUTPUT ? sink : &written->sink,
                       lam_run_deal(run)},
            .pool_bytes = plan->pool_bytes,
        };
        if (!status)
            status = share_sweep(&task, err);
    }
    lam_stash_release(&spills[0]);
    lam_stash_release(&spills[1]);
    return status;
}
