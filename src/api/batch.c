/* Carrying out a job over many files. As for any job, all that can be refused is, before a device starts. */
#include <stdlib.h>
#include <string.h>

#include "api/job.h"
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
    lam_job_settings presets = {0};
    lam_options_init(lam_job_options, &presets);
    for (const lam_option *option = lam_job_options; option->name; option++) {
        const lam_option alone[] = {*option, {0}};
        json_t *given = json_object(), *preset = json_object();
        const bool is_known =
            lam_options_report(alone, &job->settings, given) && lam_options_report(alone, &presets, preset);
        const bool differs = !json_equal(given, preset);
        json_decref(given);
        json_decref(preset);
        if (!is_known)
            return lam_fail_memory(err, "the options");
        if (differs && !takes(job->batch, option->name))
            return lam_fail(err, LAM_ERR_USAGE, "--%s does not apply to %s; see `lamella %s --help`",
                            option->name, job->batch->step.name, job->batch->step.name);
    }
    return LAM_OK;
}

static lam_status make_report(const lam_attempt *a, const lam_batch *batch, lam_error *err)
{
    const lam_budget *budget = &a->run.budget;
    json_t *report =
        json_pack("{ss so s[o] sb sf sI sI sI sO}", "backend", lam_backend_name(a->job->context->backend),
                  "devices", lam_workers_report(budget), "steps", lam_step_report(batch->step, false),
                  "dry_run", a->is_dry, "seconds", lam_host_seconds() - a->started_at, "peak_device_bytes",
                  (json_int_t)batch->device_bytes, "host_bytes", (json_int_t)batch->host_bytes,
                  "budget_bytes", (json_int_t)budget->device_bytes, "notices", a->notices);
    if (json_object_update_new(report, lam_batch_report(batch))) {
        json_decref(report);
        report = NULL;
    }
    return lam_report_text(report, &a->job->report, err);
}

static lam_status carry_out(lam_attempt *a, lam_batch *batch, lam_error *err)
{
    LAM_TRY(lam_batch_survey(batch, err));
    const lam_goal goal = {.ops = (const lam_op *const *)a->steps, .count = 1};
    LAM_TRY(lam_context_start(a->job->context, &goal, &a->run, err));
    LAM_TRY(batch->type->plan(batch, err));
    if (!a->is_dry)
        LAM_TRY(lam_batch_run(batch, err));
    LAM_TRY(make_report(a, batch, err));
    return lam_batch_verdict(batch, err);
}

lam_status lam_attempt_batch(lam_attempt *a, lam_error *err)
{
    const lam_job *job = a->job;
    const char *name = job->batch->step.name;
    if (job->input.path || job->input.array.data || !job->names || !job->names[0])
        return lam_fail(err, LAM_ERR_USAGE, "%s takes its inputs from lam_job_read_files()", name);
    if (job->output.path || job->output.array.data)
        return lam_fail(err, LAM_ERR_USAGE, "%s writes into the folder that its option \"out\" names", name);
    LAM_TRY(check_options(job, err));
    LAM_TRY(lam_context_settle(job->context, err));
    a->steps[0] = lam_op_copy(job->steps[0].op);
    if (!a->steps[0] || !a->notices)
        return lam_fail_memory(err, "a job");

    a->run.on_progress = job->on_progress;
    a->run.user = job->progress_user;
    lam_batch batch = {
        .type = job->batch,
        .step = a->steps[0],
        .names = job->names,
        .force = job->settings.force,
        .resume = job->settings.resume,
        .dtype = job->settings.dtype ? (lam_dtype)job->settings.dtype : LAM_F32,
        .files = lam_job_files(job, job->settings.scratch, a->run.notices),
        .threads = lam_context_threads(job->context),
        .host_budget = lam_context_host_bytes(job->context),
        .run = &a->run,
    };
    const lam_status status = carry_out(a, &batch, err);
    lam_batch_release(&batch);
    return status;
}
