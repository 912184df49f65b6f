/* Carrying out a job over many files. As for any job, all that can be refused is, before a device starts. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/arrays.h"
#include "api/together.h"
#include "core/host.h"
#include "core/json.h"

static bool takes(const lam_batch_class *type, const char *option)
{
    const char *const *name = type->job_options;
    while (*name && strcmp(*name, option) != 0)
        name++;
    return *name != NULL;
}

/* An option that would be ignored is refused, unless it only repeats its default. */
static lam_status check_options(const lam_job *job, lam_error *err)
{
    for (const lam_option *option = lam_job_options; option->name; option++) {
        if (lam_option_is_changed(option, &job->settings) && !takes(job->batch, option->name))
            return lam_fail(err, LAM_ERR_USAGE, "--%s does not apply to %s; see `lamella %s --help`",
                            option->name, job->batch->step.name, job->batch->step.name);
    }
    return LAM_OK;
}

static lam_status make_report(const lam_attempt *a, const lam_batch *batch, lam_error *err)
{
    const lam_budget *budget = &a->run.budget;
    json_t *report = json_pack(
        "{ss so s[o] sb sf sI sI sI sO}", "backend", lam_backend_name(a->job->context->backend), "devices",
        lam_workers_report(budget->devices, budget->workers), "steps", lam_step_report(batch->step, false),
        "dry_run", a->is_dry, "seconds", lam_host_seconds() - a->started_at, "peak_device_bytes",
        (json_int_t)batch->device_bytes, "host_bytes", (json_int_t)batch->host_bytes, "budget_bytes",
        (json_int_t)budget->device_bytes, "notices", a->notices);
    if (json_object_update_new(report, lam_batch_report(batch))) {
        json_decref(report);
        report = NULL;
    }
    return lam_report_text(lam_report_add_ranks(report, a), &a->job->report, err);
}

static lam_status outline(lam_batch *batch, lam_volume *result, lam_error *err)
{
    const char *name = batch->type->step.name;
    if (!batch->type->outline)
        return lam_fail(err, LAM_ERR_USAGE, "%s makes no volume; its results are in the report", name);
    struct stat found;
    if (batch->names[1] || (stat(batch->names[0], &found) == 0 && S_ISDIR(found.st_mode)))
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s makes an array of one input only; for several, name a folder with \"out\"", name);
    return batch->type->outline(batch, result, err);
}

static lam_status carry_out(lam_attempt *a, lam_batch *batch, lam_error *err)
{
    if (a->job->output.array.data) {
        lam_volume result;
        LAM_TRY(outline(batch, &result, err));
        LAM_TRY(lam_attempt_open_array_sink(a, &result, err));
        batch->sink = a->sink;
        batch->dtype = a->sink->volume.dtype;
    }
    LAM_TRY(lam_batch_survey(batch, err));
    const lam_goal goal = {.ops = (const lam_op *const *)a->steps, .count = 1};
    LAM_TRY(lam_context_start(a->job->context, &goal, &a->run, err));
    LAM_TRY(batch->type->plan(batch, err));
    if (!a->is_dry)
        LAM_TRY(lam_batch_run(batch, err));
    LAM_TRY(lam_attempt_tally(a, err));
    LAM_TRY(lam_ranks_halt(a->run.ranks, LAM_OK, err));
    LAM_TRY(make_report(a, batch, err));
    return lam_batch_verdict(batch, err);
}

/* Carries the batch out or, if `result` is given, outlines it. */
static lam_status attend(lam_attempt *a, char *const *names, lam_volume *result, lam_error *err)
{
    const lam_job *job = a->job;
    const char *name = job->batch->step.name;
    if (job->input.path || !names || !names[0])
        return lam_fail(err, LAM_ERR_USAGE, "%s takes its inputs from lam_job_read_files(), or one array",
                        name);
    if (job->settings.resume && (lam_job_reads_array(job) || job->output.array.data))
        return lam_fail(err, LAM_ERR_USAGE, "resume needs files, since an array's changes cannot be seen");
    if (job->output.path)
        return lam_fail(err, LAM_ERR_USAGE, "%s writes into the folder that its option \"out\" names", name);
    LAM_TRY(check_options(job, err));
    a->steps[0] = lam_op_copy(job->steps[0].op);
    if (!a->steps[0] || !(result || a->notices))
        return lam_fail_memory(err, "a job");

    lam_batch batch = {
        .type = job->batch,
        .step = a->steps[0],
        .names = names,
        .force = job->settings.force,
        .resume = job->settings.resume,
        .dtype = job->settings.dtype ? (lam_dtype)job->settings.dtype : LAM_F32,
        .files = lam_job_files(job, job->settings.scratch, a->run.notices),
        .threads = lam_context_threads(job->context),
        .host_budget = lam_context_host_bytes(job->context),
        .run = &a->run,
    };
    const lam_status status = result ? outline(&batch, result, err) : carry_out(a, &batch, err);
    lam_batch_release(&batch);
    return status;
}

/* An input array is lent, and so goes the way of a file. */
static lam_status attend_inputs(lam_attempt *a, lam_volume *result, lam_error *err)
{
    const lam_job *job = a->job;
    if (!job->input.array.data)
        return attend(a, job->names, result, err);
    if (job->names)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the job has both files and an array as its input; give one kind");
    lam_loan *loan;
    LAM_TRY(lam_loan_start("input", &job->input.array, &loan, err));
    loan->source = a->resident_input.buffer ? &a->resident_input.source : NULL;
    const lam_status status = attend(a, (char *[]){loan->name, NULL}, result, err);
    lam_loan_end(loan);
    return status;
}

lam_status lam_attempt_batch(lam_attempt *a, lam_error *err)
{
    LAM_TRY(lam_attempt_meet_arrays(a, err));
    return attend_inputs(a, NULL, err);
}

lam_status lam_attempt_outline_batch(lam_attempt *a, lam_volume *result, lam_error *err)
{
    return attend_inputs(a, result, err);
}
