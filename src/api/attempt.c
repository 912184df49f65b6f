/* Carrying a job out. The cheap checks come first, so that a mistake is refused before a device is started.
 */
#include <assert.h>
#include <fenv.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "api/arrays.h"
#include "api/together.h"
#include "core/host.h"
#include "core/json.h"
#include "io/path.h"
#include "io/scratch.h"
#include "io/side_file.h"

static void post_notice(void *user, const char *text)
{
    lam_attempt *a = user;
    pthread_mutex_lock(&a->run.lock);
    json_t *line = lam_json_text(text);
    bool is_new = true;
    for (size_t i = 0; i < json_array_size(a->notices); i++)
        is_new = is_new && !json_equal(line, json_array_get(a->notices, i));
    if (is_new) {
        json_array_append(a->notices, line);
        if (a->job->on_notice)
            a->job->on_notice(a->job->notice_user, text);
    }
    json_decref(line);
    pthread_mutex_unlock(&a->run.lock);
}

static lam_status choose_scratch_dir(lam_attempt *a, lam_error *err)
{
    const lam_job *job = a->job;
    lam_path output;
    if (job->output.path)
        LAM_TRY(lam_path_split(job->output.path, &output, err));
    a->scratch_dir = strdup(job->settings.scratch ? job->settings.scratch
                            : job->output.path    ? dirname(output.file)
                                                  : lam_scratch_default());
    a->run.scratch_dir = a->scratch_dir;
    return a->scratch_dir ? LAM_OK : lam_fail_memory(err, "a file name");
}

static lam_status open_input(lam_attempt *a, lam_error *err)
{
    lam_op *first = a->steps[0];
    const bool has_own_way = first && first->type->open;
    if (!has_own_way || !a->job->input.path)
        LAM_TRY(lam_attempt_open_input(a, &a->opened, err));
    a->run.input = a->opened;
    return has_own_way ? first->type->open(first, a->job->input.path, a->opened, &a->run.input, err) : LAM_OK;
}

/* Opens the input and prepares the steps, which gives the volume that the last of them makes. */
static lam_status prepare_steps(lam_attempt *a, lam_volume *result, lam_error *err)
{
    const lam_job *job = a->job;
    if (job->settings.nan == LAM_NAN_KEEP && job->step_count > 0)
        return lam_fail(err, LAM_ERR_USAGE,
                        "--nan keep is for convert alone, since %s would spread them; use --nan zero",
                        job->steps[0].op->type->name);
    a->files = lam_job_files(job, a->scratch_dir, a->run.notices);
    a->scene = (lam_scene){&a->files,   a->run.notices,  lam_context_threads(job->context),
                           a->run.stop, job->input.path, a->is_outline};
    for (int i = 0; i < job->step_count; i++) {
        a->steps[i] = lam_op_copy(job->steps[i].op);
        if (!a->steps[i])
            return lam_fail_memory(err, "a step");
        a->steps[i]->scene = &a->scene;
    }
    if (job->step_count < 1 || a->steps[0]->type->need)
        LAM_TRY(open_input(a, err));
    else if (job->input.path || job->input.array.data)
        return lam_fail(err, LAM_ERR_USAGE, "%s takes no input", job->steps[0].op->type->name);

    const lam_volume *volume = a->run.input ? &a->run.input->volume : NULL;
    a->goal.in_dtype = volume ? volume->dtype : LAM_F32;
    for (int i = 0; i < job->step_count; i++) {
        LAM_TRY(lam_op_prepare(a->steps[i], volume, err));
        volume = &a->steps[i]->out;
    }
    LAM_TRY(lam_agenda_list(&a->agenda, a->steps, job->step_count, err));
    a->goal.ops = (const lam_op *const *)a->agenda.ops;
    a->goal.count = a->agenda.op_count;
    assert(volume); /* there is an input, or a step that needs none */
    *result = *volume;
    return LAM_OK;
}

/* Cuts `volume` to the region of interest, which then lies where it did in a viewer. */
static lam_status apply_roi(lam_attempt *a, lam_volume *volume, lam_error *err)
{
    const lam_box roi = a->job->settings.roi;
    a->goal.out = lam_box_of(volume->size);
    if (roi.hi[LAM_X] == 0)
        return LAM_OK;

    const double *origin = volume->origin_angstrom;
    const bool has_origin = origin[0] != 0 || origin[1] != 0 || origin[2] != 0;
    const bool has_start = volume->start[0] || volume->start[1] || volume->start[2];
    const bool moves_origin = has_origin || (!has_start && volume->voxel_angstrom[LAM_X] > 0);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t size = volume->size[axis], lo = roi.lo[axis],
                      hi = roi.hi[axis] == INT64_MAX ? size : roi.hi[axis];
        if (lo >= hi || hi > size)
            return lam_fail(err, LAM_ERR_USAGE,
                            "--roi: %" PRId64 ":%" PRId64
                            " is not inside the result, whose %c runs 0:%" PRId64,
                            lo, hi, "xyz"[axis], size);
        a->goal.out = lam_box_with(a->goal.out, axis, lo, hi);
        volume->size[axis] = hi - lo;
        if (moves_origin)
            volume->origin_angstrom[axis] += (double)lo * volume->voxel_angstrom[axis];
        if (has_start || !moves_origin)
            volume->start[axis] += lo;
    }
    return LAM_OK;
}

static lam_status open_file_sink(lam_attempt *a, const lam_volume *volume, lam_error *err)
{
    const lam_job *job = a->job;
    char *recipe = lam_attempt_recipe(a);
    if (!recipe)
        return lam_fail_memory(err, "the options");
    const lam_sink_params params = {
        .force = job->settings.force,
        .resume = job->settings.resume,
        .input_path = job->input.path,
        .input_stamp = a->run.input ? a->run.input->stamp : NULL,
        .recipe = recipe,
        .notices = a->run.notices,
        .deflate_level = (int)job->settings.deflate,
        .keep_bits = (int)job->settings.keep_bits,
        .zarr = job->settings.zarr,
        .cache_bytes = lam_context_cache_bytes(job->context) / 2,
        .ranks = a->run.ranks,
    };
    lam_status status = lam_attempt_compare_inputs(a, recipe, err);
    if (!status)
        status = lam_sink_check(job->output.path, volume, &params, &a->described, err);
    if (!status && !a->is_dry)
        status = lam_sink_create(job->output.path, volume, &params, &a->sink, err);
    free(recipe);
    return status;
}

static lam_status open_output(lam_attempt *a, lam_volume volume, lam_error *err)
{
    const lam_job *job = a->job;
    if (!job->output.path && !job->output.array.data)
        return lam_fail(err, LAM_ERR_USAGE, "the job has no output");
    if (job->settings.resume && lam_job_reads_array(job))
        return lam_fail(err, LAM_ERR_USAGE,
                        "resume needs a file as input, since an array's changes cannot be seen");
    if (job->settings.profile)
        LAM_TRY(lam_side_file_check(job->settings.profile, ".json", job->settings.force, err));
    if (job->settings.preview)
        LAM_TRY(lam_side_file_check(job->settings.preview, ".png", job->settings.force, err));

    LAM_TRY(apply_roi(a, &volume, err));
    if (job->settings.dtype)
        volume.dtype = (lam_dtype)job->settings.dtype;
    LAM_TRY(job->output.path ? open_file_sink(a, &volume, err)
                             : lam_attempt_open_array_sink(a, &volume, err));
    a->goal.out_dtype = a->described.volume.dtype;
    a->goal.keep_bits = (int)job->settings.keep_bits;
    a->goal.pyramid = a->described.pyramid.levels ? &a->described.pyramid : NULL;
    a->goal.wants_gather = a->goal.pyramid && job->context->settings.gather;
    a->run.must_fit_u8 = job->output.path && volume.dtype == LAM_U8;
    memcpy(a->goal.grain, a->described.grain, sizeof a->goal.grain);
    return LAM_OK;
}

/* The device notices that there are such values; the host counts each once, whatever the overlap was. */
static lam_status count_nonfinite(lam_attempt *a, lam_error *err)
{
    lam_run *run = &a->run;
    if (run->nan != LAM_NAN_ZERO || !run->input || !(run->saw_nonfinite || run->resumed_voxels))
        return LAM_OK;
    lam_survey survey;
    LAM_TRY(lam_run_survey(run, lam_agenda_input(&a->agenda), &survey, err));
    a->nonfinite = survey.nonfinite;
    if (a->nonfinite)
        lam_notice(&run->notices, "%s: read %" PRId64 " non-finite value%s as 0", run->input->name,
                   a->nonfinite, a->nonfinite == 1 ? "" : "s");
    return LAM_OK;
}

static lam_status write_profile(const lam_attempt *a, lam_error *err)
{
    char *text = lam_trace_text(a->run.trace);
    const lam_status status = text ? lam_side_file_write(a->job->settings.profile, text, strlen(text), err)
                                   : lam_fail_memory(err, "the profile");
    free(text);
    return status;
}

static lam_status make_report(const lam_attempt *a, lam_error *err)
{
    char *text;
    LAM_TRY(lam_report_text(lam_attempt_report(a), &text, err));
    free(a->job->report);
    a->job->report = text;
    return LAM_OK;
}

static lam_status execute(lam_attempt *a, double *clock, lam_error *err)
{
    lam_run *run = &a->run;
    const lam_track track = {run->trace, -1, 0};
    const bool leads = lam_ranks_leads(run->ranks);

    lam_source *shown = run->input;
    for (int i = 0; i < a->job->step_count; i++)
        shown = a->steps[i]->changes_field ? NULL : shown;
    if (a->job->settings.preview && leads)
        LAM_TRY(lam_preview_create(&a->goal, shown, a->sink, &a->preview, err));
    LAM_TRY(lam_agenda_run(&a->agenda, run, a->sink, err));
    LAM_TRY(lam_context_confirm(a->job->context, err));
    LAM_TRY(lam_attempt_tally(a, err));
    LAM_TRY(count_nonfinite(a, err));
    if (run->input)
        LAM_TRY(lam_source_check_unchanged(run->input, err));
    LAM_TRY(lam_sink_unite(a->sink, err));
    LAM_TRY(lam_ranks_halt(run->ranks, LAM_OK, err));
    if (!leads)
        return LAM_OK;
    if (a->preview)
        lam_preview_finish_input(a->preview, run->stop);
    lam_trace_lap(track, "run", clock);
    LAM_TRY(make_report(a, err));
    LAM_TRY(lam_sink_commit(a->sink, err));
    lam_trace_lap(track, "commit", clock);

    /* The output stands, so nothing can fail the job now. */
    if (a->preview && lam_preview_write(a->preview, a->job->settings.preview, run->stop, err))
        lam_notice(&run->notices, "no preview was written: %s", err->message);
    if (run->trace && write_profile(a, err))
        lam_notice(&run->notices, "no profile was written: %s", err->message);
    make_report(a, NULL);
    return LAM_OK;
}

static lam_status carry_out(lam_attempt *a, lam_error *err)
{
    lam_job *job = a->job;
    LAM_TRY(lam_context_settle(job->context, err));
    LAM_TRY(lam_attempt_join(a, err));
    if (job->batch)
        return lam_attempt_batch(a, err);
    if (job->names)
        return lam_fail(err, LAM_ERR_USAGE, "only frames and ctf take many inputs; use lam_job_read_file()");
    if (job->settings.profile)
        a->run.trace = lam_trace_create();
    if (!a->notices || (job->settings.profile && !a->run.trace))
        return lam_fail_memory(err, "a job");
    const lam_track track = {a->run.trace, -1, 0};
    double clock = lam_host_seconds();

    lam_volume result;
    LAM_TRY(choose_scratch_dir(a, err));
    LAM_TRY(lam_attempt_meet_arrays(a, err));
    LAM_TRY(prepare_steps(a, &result, err));
    /* The output reserves its space while the device starts, unless the device is part of its recipe. */
    const bool starts_early = lam_goal_varies(&a->goal);
    if (starts_early)
        LAM_TRY(lam_context_start(job->context, &a->goal, &a->run, err));
    LAM_TRY(open_output(a, result, err));
    lam_trace_lap(track, "open files", &clock);
    if (!starts_early)
        LAM_TRY(lam_context_start(job->context, &a->goal, &a->run, err));
    if (a->goal.pyramid)
        LAM_TRY(lam_run_load_outlets(&a->run, err));
    a->run.budget.resident_ends = lam_attempt_resident_ends(a);
    lam_trace_lap(track, "open devices", &clock);
    LAM_TRY(lam_agenda_plan(&a->agenda, &a->goal, &a->run, err));
    clock = lam_host_seconds();
    return a->is_dry ? make_report(a, err) : execute(a, &clock, err);
}

static void release_steps(lam_attempt *a)
{
    lam_agenda_release(&a->agenda);
    for (int i = 0; i < a->job->step_count; i++)
        lam_op_destroy(a->steps[i]);
    lam_source_close(a->opened);
}

static lam_status clean_up(lam_attempt *a, lam_status status, lam_error *err)
{
    status = lam_attempt_halt(a, status, err);
    lam_attempt_leave_arrays(a, status);
    if (status && status != LAM_ERR_ITEMS) {
        lam_context_stop(a->job->context);
        free(a->job->report);
        a->job->report = NULL;
    }

    /* Finished work is kept unless it is in doubt, the same run would fail again, or the disk is what failed.
     * A file that fails before the output is touched, such as a scratch file, must not cost an earlier run's
     * work. */
    const bool is_untouched = a->sink && a->sink->voxels_taken == 0;
    const bool is_worth_keeping = !a->is_in_doubt && status != LAM_ERR_DATA && status != LAM_ERR_FORMAT &&
                                  (status != LAM_ERR_IO || is_untouched);
    const bool can_resume =
        a->sink && lam_sink_close(a->sink, is_worth_keeping && !lam_job_reads_array(a->job));
    if (status == LAM_ERR_CANCELLED && !a->job->batch)
        lam_error_set(err, status, "%s", "interrupted; no output was written");
    if (can_resume)
        lam_error_set(err, status, "%s; --resume goes on from here", err->message);

    release_steps(a);
    lam_preview_destroy(a->preview);
    lam_trace_destroy(a->run.trace);
    free(a->scratch_dir);
    status = lam_attempt_part(a, status, err);
    json_decref(a->notices);
    atomic_store(&a->job->stop, false);
    return status;
}

static lam_status attempt(lam_job *job, bool is_dry, lam_error *err)
{
    free(job->report);
    job->report = NULL;
    lam_attempt a = {
        .job = job,
        .is_dry = is_dry,
        .started_at = lam_host_seconds(),
        .notices = json_array(),
        .run = {.nan = (lam_nan)job->settings.nan,
                .stop = &job->stop,
                .notices = {post_notice, &a},
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .on_progress = job->on_progress,
                .user = job->progress_user},
    };
    lam_error error = {0};
    fenv_t callers; /* who may flush denormals */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const lam_status status = clean_up(&a, carry_out(&a, &error), &error);
    fesetenv(&callers);
    if (status && err)
        *err = error;
    return status;
}

/* It gives no notices, since the run will. */
lam_status lam_job_outline(const lam_job *job, lam_volume *result, lam_error *err)
{
    atomic_bool never = false;
    lam_attempt a = {
        .job = (lam_job *)job, .is_outline = true, .scratch_dir = job->settings.scratch, .run.stop = &never};
    lam_error error = {0};
    lam_status status =
        job->batch ? lam_attempt_outline_batch(&a, result, &error) : prepare_steps(&a, result, &error);
    if (!status)
        status = apply_roi(&a, result, &error);
    if (!status && job->settings.dtype)
        result->dtype = (lam_dtype)job->settings.dtype;
    release_steps(&a);
    if (status && err)
        *err = error;
    return status;
}

lam_status lam_job_plan(lam_job *job, lam_error *err)
{
    return attempt(job, true, err);
}

lam_status lam_job_run(lam_job *job, lam_error *err)
{
    return attempt(job, false, err);
}
