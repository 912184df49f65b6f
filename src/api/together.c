#include "api/together.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "io/stamp.h"

/* ---- What rank 0 hears ---- */

static void hear_notice(void *attempt, const void *text, int64_t bytes)
{
    (void)bytes;
    lam_notice(&((lam_attempt *)attempt)->run.notices, "%s", (const char *)text);
}

static void hear_progress(void *attempt, const void *fraction, int64_t bytes)
{
    (void)bytes;
    lam_run_show_progress(&((lam_attempt *)attempt)->run, *(const double *)fraction);
}

static void hear_doubt(void *attempt, const void *nothing, int64_t bytes)
{
    (void)nothing, (void)bytes;
    ((lam_attempt *)attempt)->is_in_doubt = true;
}

static void send_notice(void *ranks, const char *text)
{
    lam_ranks_post(ranks, LAM_NEWS_NOTICES, text, (int64_t)strlen(text), NULL);
}

/* ---- Joining ---- */

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? lam_hash(hash, text, strlen(text) + 1) : hash;
}

/* Of all that the job was told, but for the context's options, which each rank may have of its own. */
static lam_status hash_orders(const lam_attempt *a, uint64_t *hash, lam_error *err)
{
    const lam_job *job = a->job;
    json_t *orders = json_pack("{ss sb}", "version", lam_version(), "dry_run", a->is_dry);
    const bool is_whole = orders && lam_options_report(lam_job_options, &job->settings, orders);
    orders = json_pack("[o]", orders);
    for (int i = 0; i < job->step_count; i++)
        orders = lam_json_append(orders, lam_step_report(job->steps[i].op, false));
    char *text = is_whole ? json_dumps(orders, 0) : NULL;
    json_decref(orders);
    if (!text)
        return lam_fail_memory(err, "the options");
    *hash = hash_text(hash_text(hash_text(0, text), job->input.path), job->output.path);
    for (char **name = job->names; name && *name; name++)
        *hash = hash_text(*hash, *name);
    free(text);
    return LAM_OK;
}

static lam_status check_orders(const lam_attempt *a, lam_error *err)
{
    const lam_job *job = a->job;
    if (job->input.array.data || job->output.array.data || (job->batch && lam_job_reads_array(job)))
        return lam_fail(err, LAM_ERR_USAGE,
                        "ranks cannot share this job's arrays; give files, or --ranks ignore");
    uint64_t hash;
    int other;
    LAM_TRY(hash_orders(a, &hash, err));
    LAM_TRY(lam_ranks_compare(a->run.ranks, hash, &other, err));
    return other ? lam_fail(err, LAM_ERR_USAGE,
                            "rank %d has another job or version than rank 0; give all the same command, or "
                            "--ranks ignore to run each by itself",
                            other)
                 : LAM_OK;
}

lam_status lam_attempt_join(lam_attempt *a, lam_error *err)
{
    lam_context *context = a->job->context;
    const lam_context_settings *settings = &context->settings;
    lam_run *run = &a->run;
    lam_node node = {0};
    if (settings->shares_ranks)
        LAM_TRY(
            lam_ranks_begin(run->stop, isnan(settings->timeout) ? 0 : settings->timeout, &run->ranks, err));
    if (run->ranks) {
        lam_ranks_listen(run->ranks, LAM_NEWS_NOTICES, hear_notice, a);
        lam_ranks_listen(run->ranks, LAM_NEWS_PROGRESS, hear_progress, a);
        lam_ranks_listen(run->ranks, LAM_NEWS_DOUBT, hear_doubt, a);
        if (!lam_ranks_leads(run->ranks))
            run->notices = (lam_notices){send_notice, run->ranks};
        LAM_TRY(check_orders(a, err));
        LAM_TRY(lam_node_survey(run->ranks, !settings->threads, &run->notices, &node, err));
    }
    lam_context_move(context, &node);
    return LAM_OK;
}

lam_status lam_attempt_compare_inputs(const lam_attempt *a, const char *recipe, lam_error *err)
{
    int other;
    LAM_TRY(lam_ranks_compare(a->run.ranks,
                              hash_text(hash_text(0, recipe), a->run.input ? a->run.input->stamp : NULL),
                              &other, err));
    return other ? lam_fail(err, LAM_ERR_IO,
                            "%s: this, or a file that an option names, is another for rank %d than for rank "
                            "0; put them on a file system that all ranks share",
                            a->run.input ? a->run.input->name : a->steps[0]->type->name, other)
                 : LAM_OK;
}

/* ---- Ending ---- */

lam_status lam_attempt_tally(lam_attempt *a, lam_error *err)
{
    lam_run *run = &a->run;
    if (!run->ranks)
        return LAM_OK;
    int64_t resumed = run->resumed_voxels, taken = run->units_taken;
    LAM_TRY(lam_ranks_add(run->ranks, &resumed, 1, err));
    run->resumed_voxels = resumed;
    return lam_ranks_gather(run->ranks, &taken, sizeof taken, (void **)&a->units_by_rank, err);
}

lam_status lam_attempt_halt(lam_attempt *a, lam_status status, lam_error *err)
{
    /* A fault that is reported late is the cause of whatever was found wrong with its results. */
    if (status && status != LAM_ERR_DEVICE && lam_context_confirm(a->job->context, err))
        status = err->status;
    status = lam_ranks_halt(a->run.ranks, status, err);
    if (status && lam_context_confirm(a->job->context, NULL)) {
        a->is_in_doubt = true;
        if (!lam_ranks_leads(a->run.ranks))
            lam_ranks_post(a->run.ranks, LAM_NEWS_DOUBT, NULL, 0, NULL);
    }
    return status;
}

lam_status lam_attempt_part(lam_attempt *a, lam_status status, lam_error *err)
{
    lam_fleet_release(&a->run.fleet);
    free(a->units_by_rank);
    return lam_ranks_end(a->run.ranks, status, &a->job->report, &a->job->rank, err);
}
