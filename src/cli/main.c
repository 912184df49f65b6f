/* The lamella command: turns its arguments into one job, and the job's report into words. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "complete.h"
#include "help.h"
#include "progress.h"
#include "show.h"
#include "signals.h"

enum {
    EXIT_USAGE = 2
};

struct session {
    catalog known;
    request asked;
    lam_context *context;
    lam_job *job;
    progress meter;
};

typedef void shower(FILE *to, const json_t *description);

static lam_status apply_settings(const struct session *s, int owner, lam_step *step, lam_error *err)
{
    lam_status status = LAM_OK;
    for (int i = 0; !status && i < s->asked.setting_count; i++) {
        const setting *one = &s->asked.settings[i];
        if (one->owner != owner)
            continue;
        if (owner == OWNER_CONTEXT)
            status = lam_context_set(s->context, one->name, one->value, err);
        else if (owner == OWNER_JOB)
            status = lam_job_set(s->job, one->name, one->value, err);
        else
            status = lam_step_set(step, one->name, one->value, err);
    }
    return status;
}

static lam_status build_job(struct session *s, lam_error *err)
{
    const request *asked = &s->asked;
    const bool is_batch = action_of(asked->steps[0]) == ACTION_BATCH;
    const char *ranks = getenv("LAMELLA_RANKS");
    if (lam_context_create(&s->context, err) ||
        (!(ranks && *ranks) && lam_context_set(s->context, "ranks", "share", err)) ||
        apply_settings(s, OWNER_CONTEXT, NULL, err) || lam_job_create(s->context, &s->job, err) ||
        apply_settings(s, OWNER_JOB, NULL, err) ||
        (asked->input && lam_job_read_file(s->job, asked->input, err)) ||
        (is_batch && lam_job_read_files(s->job, asked->files, asked->file_count, err)) ||
        (asked->output && lam_job_write_file(s->job, asked->output, err)))
        return err->status;

    for (int i = 0; i < asked->step_count; i++) {
        lam_step *step;
        if ((is_batch || action_of(asked->steps[i]) == ACTION_OPERATION) &&
            (lam_job_add(s->job, text_at(asked->steps[i], "name"), &step, err) ||
             apply_settings(s, i, step, err)))
            return err->status;
    }
    return LAM_OK;
}

static lam_status put_in_words(FILE *to, shower *show, const char *json, lam_error *err)
{
    json_t *description = json_loads(json, 0, NULL);
    if (!description)
        return fail(err, LAM_ERR_MEMORY, "out of host memory for the report");
    show(to, description);
    json_decref(description);
    return LAM_OK;
}

static lam_status put_result(const struct session *s, shower *show, const char *json, lam_error *err)
{
    if (!s->asked.as_json)
        return put_in_words(stdout, show, json, err);
    puts(json);
    return LAM_OK;
}

static lam_status describe(const struct session *s, lam_error *err)
{
    const bool is_info = action_of(s->asked.steps[0]) == ACTION_INFO;
    char *json = NULL;
    lam_status status = is_info ? lam_describe_input(s->job, &json, err) : lam_describe_devices(&json, err);
    if (!status)
        status = put_result(s, is_info ? show_input : show_devices, json, err);
    free(json);
    return status;
}

/* The items are the result, also where some have failed. */
static lam_status put_items(const struct session *s, lam_error *err)
{
    const request *asked = &s->asked;
    const char *report = lam_job_report(s->job);
    if (put_result(s, asked->is_quiet ? show_unwritten_items : show_items, report, err))
        return err->status;
    fflush(stdout); /* where both streams go to one log */
    return asked->is_quiet ? LAM_OK : put_in_words(stderr, show_batch_summary, report, err);
}

static lam_status run(struct session *s, lam_error *err)
{
    const request *asked = &s->asked;
    signals_cancel(s->job);
    const lam_status status = asked->is_dry_run ? lam_job_plan(s->job, err) : lam_job_run(s->job, err);
    progress_erase(&s->meter);
    if ((status && status != LAM_ERR_ITEMS) || lam_job_rank(s->job) > 0)
        return status;
    if (action_of(asked->steps[0]) == ACTION_BATCH)
        return put_items(s, err) ? err->status : status;

    const char *report = lam_job_report(s->job);
    if (asked->is_dry_run)
        return put_result(s, show_plan, report, err);
    if (!asked->is_quiet && put_in_words(stderr, show_summary, report, err))
        return err->status;
    if (asked->as_json)
        puts(report);
    return LAM_OK;
}

static lam_status obey(struct session *s, int argc, char **argv, lam_error *err)
{
    const request *asked = &s->asked;
    if (catalog_load(&s->known, err))
        return err->status;
    if (argc < 2)
        help_overview(stderr, &s->known);
    if (request_parse(&s->asked, &s->known, argc, argv, err))
        return err->status;

    if (asked->wants_version) {
        printf(asked->as_json ? "{\"version\": \"%s\"}\n" : "lamella %s\n", lam_version());
    } else if (asked->help_topic) {
        help_command(stdout, &s->known, asked->help_topic);
    } else if (asked->wants_help) {
        help_overview(stdout, &s->known);
    } else {
        if (build_job(s, err))
            return err->status;
        progress_attach(&s->meter, s->job, asked->is_quiet);
        const action first = action_of(asked->steps[0]);
        return first == ACTION_INFO || first == ACTION_DEVICES ? describe(s, err) : run(s, err);
    }
    return LAM_OK;
}

/* If a standard stream is closed, the output file would take its number and receive our messages. The
 * stand-in refuses writes, as the closed stream would. */
static void occupy_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--complete") == 0)
        return complete(argc - 1, argv + 1);

    occupy_standard_streams();
    signals_ignore_write_faults();
    setvbuf(stderr, NULL, _IOLBF, 0); /* whole lines, where several runs share a log */

    /* A worker has three queues. CUDA would set up eight channels, at about 20 ms each to open and close. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "4", 0);

    /* Codecs take and free their buffers for each block. Giving the pages back each time would double the
     * time spent in the kernel. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);

    struct session s = {0};
    lam_error err;
    lam_status status = obey(&s, argc, argv, &err);
    if (!status && (fflush(stdout) || ferror(stdout)))
        status = fail(&err, LAM_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    if (status && !(s.job && lam_job_rank(s.job) > 0)) /* rank 0 speaks for all */
        put_error(&err, s.asked.as_json && status != LAM_ERR_ITEMS);

#ifndef LAM_CHECKS_LEAKS
    /* The output is safe, and the kernel frees the rest sooner than a GPU driver would. */
    if (!status)
        quick_exit(EXIT_SUCCESS);
#endif

    signals_forget_job();
    lam_job_destroy(s.job);
    lam_context_destroy(s.context);
    request_release(&s.asked);
    catalog_release(&s.known);
    return !status ? EXIT_SUCCESS : status == LAM_ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
