#include "stream/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* To write a byte between sweeps and read it back, beyond the transfers that a tiling counts. */
#define MEMORY_SECONDS_PER_BYTE 0.3e-9
#define FILE_SECONDS_PER_BYTE 2e-9

/* Reading back the last of these many levels costs too little to be worth a coarser grain. */
#define MAX_STREAMED 3

/* The operations from `first` to `end` in one sweep, or with the last of them divided into `parts`. */
typedef struct leg {
    int first, end, parts;
    double seconds; /* of the job up to `end` */
} leg;

typedef struct planner {
    const lam_goal *goal;
    const lam_budget *budget;
    lam_box region[LAM_MAX_OPS + 1];
} planner;

static const int64_t no_grain[2] = {1, 1};

static const int64_t *grain_of(const planner *p, const lam_sweep *sweep)
{
    return sweep->keep == LAM_KEEP_OUTPUT ? p->goal->grain : no_grain;
}

static bool accumulates(const planner *p, int first, int end)
{
    return end > first && p->goal->ops[end - 1]->type->accumulates;
}

static void divide(lam_sweep *sweep)
{
    memcpy(sweep->part, sweep->whole, sweep->whole->type->size);
    sweep->part->type->divide(sweep->part, sweep->part_index, sweep->parts);
    if (lam_sweep_resumes(sweep))
        sweep->part->operand_count = 1;
}

/* What the sweep before this one of a leg has to give. */
static lam_box wanted_before(const lam_sweep *sweep, const planner *p, leg l)
{
    if (lam_sweep_resumes(sweep))
        return p->region[l.end];
    return accumulates(p, l.first, l.end) ? p->region[l.first] : sweep->chain.region[0];
}

/* Sets up all but the tiling of sweep `index` of a leg, which is to give `out`. */
static lam_status open_sweep(lam_sweep *sweep, const planner *p, leg l, int index, lam_box out,
                             lam_error *err)
{
    const lam_goal *goal = p->goal;
    const bool is_first = l.first == 0 && (index == 0 || accumulates(p, l.first, l.end));
    const bool is_last = l.end == goal->count && index == l.parts - 1;
    *sweep = (lam_sweep){.chain = {.count = l.end - l.first,
                                   .in_dtype = is_first ? goal->in_dtype : LAM_F32,
                                   .out_dtype = is_last ? goal->out_dtype : LAM_F32,
                                   .swaps_input = is_first && goal->swaps_input,
                                   .swaps_output = is_last && goal->swaps_output,
                                   .keep_bits = is_last ? goal->keep_bits : 0,
                                   .pyramid = is_last ? goal->pyramid : NULL,
                                   .streamed = is_last && goal->pyramid && p->budget->fleet}};
    LAM_TRY(lam_check_stop(p->budget->stop, err));

    lam_chain *chain = &sweep->chain;
    for (int i = 0; i < chain->count; i++)
        chain->ops[i] = goal->ops[l.first + i];
    if (l.parts > 1) {
        sweep->whole = goal->ops[l.end - 1];
        sweep->part_index = index;
        sweep->parts = l.parts;
        sweep->part = lam_op_copy(sweep->whole);
        if (!sweep->part)
            return lam_fail_memory(err, "the plan");
        divide(sweep);
        chain->ops[chain->count - 1] = sweep->part;
    }
    lam_chain_aim(chain, out);

    if (!is_last) {
        /* A sweep reads one spill while it writes the next, so each may have half. */
        sweep->keep_bytes =
            lam_box_voxels(out) * lam_chain_channels(chain, chain->count) * (int64_t)sizeof(float);
        sweep->keep = lam_budget_keep(p->budget, 2 * sweep->keep_bytes);
    }
    return LAM_OK;
}

/* Each level that the device encodes, or that ranks make as they go, spares the host, but makes the tiles'
 * grain coarser. */
static bool choose_tiling(lam_sweep *sweep, const planner *p)
{
    lam_chain chain = sweep->chain;
    const int most = chain.pyramid ? (int)lam_min(chain.pyramid->levels, LAM_MAX_ENCODED) : 0;
    const int most_streamed =
        chain.pyramid && chain.streamed ? (int)lam_min(chain.pyramid->levels, MAX_STREAMED) : 0;
    sweep->tiling.seconds = INFINITY;
    for (chain.encoded = 0; chain.encoded <= most; chain.encoded++)
        for (chain.streamed = most_streamed ? (int)lam_max(chain.encoded, 1) : 0;
             chain.streamed <= most_streamed; chain.streamed++) {
            lam_tiling tiling;
            if (lam_tiling_choose(&tiling, &chain, grain_of(p, sweep), p->budget) &&
                (tiling.seconds < sweep->tiling.seconds ||
                 (p->goal->wants_gather && chain.encoded > sweep->chain.encoded))) {
                sweep->chain = chain;
                sweep->tiling = tiling;
            }
        }
    return isfinite(sweep->tiling.seconds);
}

/* Chooses the sweep's tiling, and returns its time: infinite if nothing fits. */
static double tile_sweep(lam_sweep *sweep, const planner *p)
{
    if (!choose_tiling(sweep, p))
        return INFINITY;
    const double rate = sweep->keep == LAM_KEEP_FILE ? FILE_SECONDS_PER_BYTE : MEMORY_SECONDS_PER_BYTE;
    return sweep->tiling.seconds + (double)sweep->keep_bytes * rate;
}

/* Finds the least budget for a leg or, if `seconds` is given, its time: infinite as soon as a part does not
 * fit. Of many parts, a few are tiled and stand for those before them. */
static lam_status weigh_leg(const planner *p, leg l, int64_t *least_bytes, double *seconds, lam_error *err)
{
    lam_box out = p->region[l.end];
    double total = 0, each = 0;
    *least_bytes = 0;
    for (int index = l.parts - 1; index >= 0 && isfinite(total); index--) {
        lam_sweep sweep;
        LAM_TRY(open_sweep(&sweep, p, l, index, out, err));
        *least_bytes =
            lam_max(*least_bytes, lam_tiling_least_bytes(&sweep.chain, grain_of(p, &sweep), p->budget));
        if (seconds && *least_bytes > p->budget->device_bytes)
            each = INFINITY;
        else if (seconds && (index >= l.parts - 2 || index == l.parts / 2))
            each = tile_sweep(&sweep, p);
        total += each;
        out = wanted_before(&sweep, p, l);
        free(sweep.part);
    }
    if (seconds)
        *seconds = total;
    return LAM_OK;
}

static int most_parts(const planner *p, int first, int end)
{
    return end - first == 1 || accumulates(p, first, end) ? p->goal->ops[end - 1]->max_parts : 1;
}

/* The quickest leg over these operations. More parts mean less overlap and more spilling, so the search
 * stops once they no longer help. */
static lam_status best_leg(const planner *p, int first, int end, leg *best, lam_error *err)
{
    const int most = most_parts(p, first, end);
    *best = (leg){first, end, 1, INFINITY};
    for (leg l = *best;; l.parts = (int)lam_min(l.parts + lam_max(1, l.parts / 2), most)) {
        int64_t least_bytes;
        LAM_TRY(weigh_leg(p, l, &least_bytes, &l.seconds, err));
        if (l.seconds < best->seconds)
            *best = l;
        const double least_spill =
            (double)lam_box_voxels(p->region[end]) * sizeof(float) * MEMORY_SECONDS_PER_BYTE;
        if (l.parts == most || l.seconds > best->seconds || best->seconds < l.parts * least_spill)
            return LAM_OK;
    }
}

/* route[end] is the last leg of the quickest way through the first `end` operations. */
static lam_status find_route(const planner *p, leg *route, lam_error *err)
{
    if (p->goal->count == 0)
        return best_leg(p, 0, 0, &route[0], err);
    route[0] = (leg){0};
    for (int end = 1; end <= p->goal->count; end++) {
        route[end].seconds = INFINITY;
        for (int first = 0; first < end; first++) {
            leg l;
            LAM_TRY(best_leg(p, first, end, &l, err));
            l.seconds += route[first].seconds;
            if (l.seconds < route[end].seconds)
                route[end] = l;
        }
    }
    return LAM_OK;
}

static planner planner_of(const lam_goal *goal, const lam_budget *budget)
{
    planner p = {goal, budget};
    p.region[goal->count] = goal->out;
    for (int i = goal->count - 1; i >= 0; i--)
        p.region[i] = lam_op_input(goal->ops[i], p.region[i + 1]);
    return p;
}

/* Each operation needs least on its own, whole or in as many parts as it allows. */
lam_status lam_plan_least_bytes(const lam_goal *goal, const lam_budget *budget, int64_t *bytes,
                                lam_error *err)
{
    const planner p = planner_of(goal, budget);
    *bytes = 0;
    for (int first = 0; first < lam_max(goal->count, 1); first++) {
        const int end = (int)lam_min(first + 1, goal->count);
        int64_t whole, divided;
        LAM_TRY(weigh_leg(&p, (leg){first, end, 1}, &whole, NULL, err));
        LAM_TRY(weigh_leg(&p, (leg){first, end, most_parts(&p, first, end)}, &divided, NULL, err));
        *bytes = lam_max(*bytes, lam_min(whole, divided));
    }
    return LAM_OK;
}

lam_status lam_plan_refuse(const lam_budget *budget, int64_t least_bytes, lam_error *err)
{
    const lam_label least = lam_bytes_label(least_bytes), allowed = lam_bytes_label(budget->device_bytes);
    if (least_bytes == INT64_MAX)
        return lam_fail(err, LAM_ERR_BUDGET,
                        "a step needs more of the volume at once than any device can index");
    if (budget->host_shares)
        return lam_fail(
            err, LAM_ERR_BUDGET,
            "the host's budget is too small for this job; the smallest that works is --host-memory %s",
            lam_bytes_label(least_bytes * budget->host_shares).text);
    if (budget->is_all_free)
        return lam_fail(
            err, LAM_ERR_BUDGET,
            "this job needs at least %s for each worker, but what is free on the device allows %s",
            least.text, allowed.text);
    return lam_fail(err, LAM_ERR_BUDGET,
                    "a budget of %s is too small for this job; the smallest that works is --memory %s",
                    allowed.text, least.text);
}

static lam_status refuse(const planner *p, lam_error *err)
{
    int64_t least;
    LAM_TRY(lam_plan_least_bytes(p->goal, p->budget, &least, err));
    return lam_plan_refuse(p->budget, least, err);
}

/* Turns the route into sweeps, from the last to the first. */
static lam_status follow_route(lam_plan *plan, const planner *p, const leg *route, lam_error *err)
{
    int count = 0, end = p->goal->count;
    do
        count += route[end].parts;
    while ((end = route[end].first) > 0);
    plan->sweeps = calloc(count, sizeof *plan->sweeps);
    if (!plan->sweeps)
        return lam_fail_memory(err, "the plan");
    plan->count = count;

    lam_box out = p->goal->out;
    int64_t held_after = 0, filed_after = 0;
    for (leg l = route[p->goal->count]; count > 0; l = route[l.first])
        for (int index = l.parts - 1; index >= 0; index--) {
            lam_sweep *sweep = &plan->sweeps[--count];
            LAM_TRY(open_sweep(sweep, p, l, index, out, err));
            plan->seconds += tile_sweep(sweep, p);
            plan->device_bytes = lam_max(plan->device_bytes, sweep->tiling.device_bytes);
            plan->pool_bytes =
                lam_max(plan->pool_bytes, sweep->tiling.device_bytes - sweep->tiling.texture_bytes);
            if (lam_sweep_resumes(sweep))
                continue; /* in the place of the first part's sums */
            const int64_t held = sweep->keep == LAM_KEEP_MEMORY ? sweep->keep_bytes : 0;
            plan->spill_bytes = lam_max(plan->spill_bytes, held + held_after);
            held_after = held;
            const int64_t filed = sweep->keep_bytes - held;
            plan->file_bytes = lam_max(plan->file_bytes, filed + filed_after);
            filed_after = filed;
            out = wanted_before(sweep, p, l);
        }
    return isfinite(plan->seconds) ? LAM_OK : refuse(p, err);
}

lam_status lam_plan_create(lam_plan *plan, const lam_goal *goal, const lam_budget *budget, lam_error *err)
{
    const planner p = planner_of(goal, budget);
    *plan = (lam_plan){0};
    leg route[LAM_MAX_OPS + 1];
    LAM_TRY(find_route(&p, route, err));
    if (!isfinite(route[goal->count].seconds))
        return refuse(&p, err);

    const lam_status status = follow_route(plan, &p, route, err);
    if (status)
        lam_plan_release(plan);
    return status;
}

void lam_plan_refresh(lam_plan *plan)
{
    for (lam_sweep *sweep = plan->sweeps; sweep < plan->sweeps + plan->count; sweep++)
        if (sweep->part)
            divide(sweep);
}

void lam_plan_release(lam_plan *plan)
{
    for (int i = 0; i < plan->count; i++)
        free(plan->sweeps[i].part);
    free(plan->sweeps);
    *plan = (lam_plan){0};
}
