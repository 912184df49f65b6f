#include "stream/agenda.h"

#include <math.h>

#include "core/host.h"
#include "stream/measure.h"
#include "stream/stash.h"

/* ---- Listing ---- */

static lam_phase *open_phase(lam_agenda *agenda)
{
    lam_phase *phase = &agenda->phases[agenda->count++];
    phase->ops = agenda->ops + agenda->op_count;
    phase->goal.ops = (const lam_op *const *)phase->ops;
    return phase;
}

static lam_phase *last_phase(lam_agenda *agenda)
{
    return &agenda->phases[agenda->count - 1];
}

/* Leaves room for the phases that are opened before the next call, or for the sink. */
static lam_status list_ops(lam_agenda *agenda, lam_op *const *ops, int count, lam_error *err)
{
    if (agenda->op_count + count > LAM_MAX_OPS || agenda->count + 2 * count + 2 > LAM_MAX_PHASES)
        return lam_fail(err, LAM_ERR_USAGE, "the chain is too long; run it as two commands");
    for (int i = 0; i < count; i++) {
        lam_phase *phase = ops[i]->type->solve ? open_phase(agenda) : last_phase(agenda);
        agenda->ops[agenda->op_count++] = ops[i];
        phase->goal.count++;
        if (ops[i]->type->solve)
            open_phase(agenda);
    }
    return LAM_OK;
}

lam_status lam_agenda_list(lam_agenda *agenda, lam_op *const *steps, int count, lam_error *err)
{
    open_phase(agenda);
    for (int i = 0; i < count; i++) {
        const lam_op *step = steps[i];
        if (last_phase(agenda)->goal.swaps_output)
            open_phase(agenda);
        LAM_TRY(list_ops(agenda, step->inner, step->unswapped_count, err));

        const lam_goal *so_far = &last_phase(agenda)->goal;
        if (step->swaps_input && (so_far->count || so_far->swaps_input))
            open_phase(agenda);
        last_phase(agenda)->goal.swaps_input |= step->swaps_input;

        const int rest = step->inner_count - step->unswapped_count;
        LAM_TRY(step->type->run ? list_ops(agenda, &steps[i], 1, err)
                                : list_ops(agenda, step->inner + step->unswapped_count, rest, err));
        last_phase(agenda)->goal.swaps_output = step->swaps_output;
    }
    return LAM_OK;
}

/* ---- Planning ---- */

/* A phase's result and its input, with the axes in the order in which they are stored. */
static lam_box stored_output(const lam_phase *phase)
{
    return lam_box_swap_if(phase->goal.out, phase->goal.swaps_output);
}

static lam_box stored_input(const lam_phase *phase, bool with_inquiries)
{
    lam_box box = phase->goal.out;
    for (int i = phase->goal.count - 1; i >= 0; i--) {
        const lam_op *op = phase->ops[i];
        const bool inquires = with_inquiries && (op->inquiry.count || op->inquiry.wants_range);
        box = inquires ? lam_box_of(op->in.size) : lam_op_input(op, box);
    }
    return lam_box_swap_if(box, phase->goal.swaps_input);
}

lam_box lam_agenda_input(const lam_agenda *agenda)
{
    return stored_input(&agenda->phases[0], false);
}

int64_t lam_phase_bytes(const lam_phase *phase)
{
    return lam_box_voxels(phase->goal.out) * (int64_t)sizeof(float);
}

static void aim(lam_agenda *agenda, const lam_goal *job, const lam_budget *budget)
{
    /* A store, and a sink that takes rows in groups, want their own planes, one after another. */
    if (agenda->phases[agenda->count - 1].goal.swaps_output && (job->pyramid || job->grain[LAM_Y] > 1))
        open_phase(agenda);

    lam_box out = job->out;
    for (int i = agenda->count - 1; i >= 0; i--) {
        lam_phase *phase = &agenda->phases[i];
        const bool is_last = i == agenda->count - 1;
        lam_goal goal = is_last ? *job : (lam_goal){.out_dtype = LAM_F32, .grain = {1, 1}};
        goal.ops = phase->goal.ops;
        goal.count = phase->goal.count;
        goal.swaps_input = phase->goal.swaps_input;
        goal.swaps_output = phase->goal.swaps_output;
        goal.in_dtype = i == 0 ? job->in_dtype : LAM_F32;
        goal.out = lam_box_swap_if(out, goal.swaps_output);
        phase->goal = goal;
        if (lam_phase_solves(phase))
            phase->goal.out = lam_box_of(phase->ops[0]->out.size);
        phase->keep = is_last ? LAM_KEEP_OUTPUT : lam_budget_keep(budget, 2 * lam_phase_bytes(phase));
        out = stored_input(phase, true);
    }
}

/* What is left for phase `index` beside its input and its result. */
static lam_budget budget_of(const lam_agenda *agenda, int index, lam_budget budget)
{
    for (int i = (int)lam_max(0, index - 1); i <= index; i++)
        if (agenda->phases[i].keep == LAM_KEEP_MEMORY)
            budget.spill_bytes -= lam_phase_bytes(&agenda->phases[i]);
        else if (agenda->phases[i].keep == LAM_KEEP_DEVICE)
            budget.device_bytes -= lam_phase_bytes(&agenda->phases[i]);
    return budget;
}

/* At most two results live at once. Beside a solver they must leave room for its vectors, which matter more.
 */
static void keep_on_device(lam_agenda *agenda, const lam_budget *budget)
{
    int64_t most = budget->device_bytes / 4;
    for (int i = 0; i < agenda->count; i++)
        most = lam_phase_solves(&agenda->phases[i]) ? budget->device_bytes / 12 : most;
    for (int i = 0; i < agenda->count - 1; i++)
        if (lam_phase_bytes(&agenda->phases[i]) <= most)
            agenda->phases[i].keep = LAM_KEEP_DEVICE;
}

static lam_status check_budget(lam_agenda *agenda, const lam_budget *budget, lam_error *err)
{
    int64_t least = 0;
    for (const lam_phase *phase = agenda->phases; phase < agenda->phases + agenda->count; phase++) {
        int64_t to_run, to_measure = 0;
        if (lam_phase_solves(phase)) {
            LAM_TRY(phase->ops[0]->type->least_bytes(phase->ops[0], budget, &to_run, err));
        } else {
            LAM_TRY(lam_plan_least_bytes(&phase->goal, budget, &to_run, err));
            LAM_TRY(lam_measure_least_bytes(&phase->goal, budget, &to_measure, err));
        }
        least = lam_max(least, lam_max(to_run, to_measure));
    }
    if (budget->resident_ends && least <= budget->device_bytes / 2)
        keep_on_device(agenda, budget);
    return least <= budget->device_bytes ? LAM_OK : lam_plan_refuse(budget, least, err);
}

static lam_status measure(lam_phase *phase, lam_run *run, lam_error *err)
{
    LAM_TRY(lam_run_measure(run, &phase->goal, phase->ops, err));
    lam_plan_refresh(&phase->plan);
    return LAM_OK;
}

lam_status lam_agenda_plan(lam_agenda *agenda, const lam_goal *goal, lam_run *run, lam_error *err)
{
    const lam_track track = {run->trace, -1, 0};
    double clock = lam_host_seconds();
    aim(agenda, goal, &run->budget);
    LAM_TRY(check_budget(agenda, &run->budget, err));

    int64_t file_bytes = 0, filed_before = 0;
    for (int i = 0; i < agenda->count; i++) {
        lam_phase *phase = &agenda->phases[i];
        const lam_budget budget = budget_of(agenda, i, run->budget);
        if (!lam_phase_solves(phase))
            LAM_TRY(lam_plan_create(&phase->plan, &phase->goal, &budget, err));
        const int64_t filed = phase->keep == LAM_KEEP_FILE ? lam_phase_bytes(phase) : 0;
        file_bytes = lam_max(file_bytes, filed_before + phase->plan.file_bytes + filed);
        filed_before = filed;
    }
    if (file_bytes)
        LAM_TRY(lam_spill_check_directory(run->scratch_dir, file_bytes, err));
    lam_trace_lap(track, "plan", &clock);
    LAM_TRY(measure(&agenda->phases[0], run, err));
    lam_trace_lap(track, "measure", &clock);
    return LAM_OK;
}

/* ---- Running ---- */

/* For the progress alone. A solver outweighs whatever stands round it. */
static double seconds_of(const lam_phase *phase)
{
    return lam_phase_solves(phase) ? 1e6 : phase->plan.seconds;
}

static lam_status run_phase(lam_agenda *agenda, int index, lam_run *run, lam_stash *result, lam_sink *sink,
                            lam_error *err)
{
    lam_phase *phase = &agenda->phases[index];
    double total = 0;
    for (int i = 0; i < agenda->count; i++)
        total += seconds_of(&agenda->phases[i]);

    if (index > 0 && !lam_phase_solves(phase))
        LAM_TRY(measure(phase, run, err));
    run->share = seconds_of(phase) / total;
    if (lam_phase_solves(phase))
        LAM_TRY(phase->ops[0]->type->solve(phase->ops[0], run, result, err));
    else
        LAM_TRY(lam_run_plan(run, &phase->plan, run->input,
                             phase->keep == LAM_KEEP_OUTPUT ? sink : &result->sink, err));
    run->share = 0;
    return LAM_OK;
}

lam_status lam_agenda_run(lam_agenda *agenda, lam_run *run, lam_sink *sink, lam_error *err)
{
    lam_source *const input = run->input;
    const lam_budget budget = run->budget;
    lam_stash stashes[2] = {0};
    lam_status status = LAM_OK;
    for (int i = 0; i < agenda->count && !status; i++) {
        const lam_phase *phase = &agenda->phases[i];
        lam_stash *result = &stashes[i % 2];
        lam_stash_release(result);
        run->budget = budget_of(agenda, i, budget);
        if (phase->keep == LAM_KEEP_DEVICE)
            status = lam_run_create_resident(run, stored_output(phase), result, err);
        else if (phase->keep != LAM_KEEP_OUTPUT)
            status = lam_run_create_stash(run, stored_output(phase), 1, phase->keep, result, err);
        if (!status)
            status = run_phase(agenda, i, run, result, sink, err);
        run->input = &result->source;
    }
    if (status && budget.resident_ends)
        lam_worker_drop_queues(run->workers);
    run->input = input;
    run->budget = budget;
    lam_stash_release(&stashes[0]);
    lam_stash_release(&stashes[1]);
    return status;
}

void lam_agenda_release(lam_agenda *agenda)
{
    for (int i = 0; i < agenda->count; i++)
        lam_plan_release(&agenda->phases[i].plan);
}
