/* Jobs over many files through the public API, on a device that reorders work and fails. */
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/tree.h"
#include "support/files.h"
#include "support/sim.h"
#include "support/trial.h"

enum {
    SIDE = 96,
    FRAMES = 3,
    MOVIES = 5,
};

static const char *const names[] = {"0.mrc", "1.mrc", "2.mrc", "3.mrc", "4.mrc", "missing.mrc"};

/* Noise on a pattern of squares that drifts by a pixel a frame. */
static void film(void)
{
    for (uint64_t movie = 0; movie < MOVIES; movie++) {
        const specimen frames = specimen_create(SIDE, SIDE, FRAMES, LAM_I8, movie + 1);
        for (int i = 0; i < SIDE * SIDE * FRAMES; i++) {
            uint64_t square = (i % SIDE + i / (SIDE * SIDE)) / 3 + 100 * (i / SIDE % SIDE / 3) + 1;
            frames.voxels[i] = (char)((frames.voxels[i] & 7) + random_between(&square, 10, 40));
        }
        save_specimen(names[movie], &frames, NULL, 1);
        free(frames.voxels);
    }
}

static lam_job *make_job(lam_context *context, const char *operation, const char *folder, size_t count)
{
    lam_error err;
    lam_job *job;
    lam_step *step;
    assert_ok(lam_job_create(context, &job, &err));
    assert_ok(lam_job_read_files(job, names, count, &err));
    assert_ok(lam_job_set(job, "resume", NULL, &err));
    assert_ok(lam_job_add(job, operation, &step, &err));
    assert_ok(lam_step_set(step, "out", folder, &err));
    assert_ok(lam_step_set_number(step, "pixel-size", 2, &err));
    assert_ok(strcmp(operation, "frames") ? lam_step_set(step, "window", "64", &err)
                                          : lam_step_set(step, "no-ctf", NULL, &err));
    return job;
}

static json_int_t reported(const lam_job *job, const char *key)
{
    json_t *report = json_loads(lam_job_report(job), 0, NULL);
    assert_true(json_is_integer(json_object_get(report, key)));
    const json_int_t value = json_integer_value(json_object_get(report, key));
    json_decref(report);
    return value;
}

static void cancel_at_once(void *job, double fraction)
{
    assert_true(fraction > 0 && fraction <= 1);
    lam_job_cancel(job);
}

static void failed_items_leave_a_report_and_cancelling_leaves_what_is_done(void **state)
{
    (void)state;
    lam_error err;
    film();
    lam_context *context = trial_context(trial_backend("cpu"));
    assert_ok(lam_context_set(context, "threads", "1", &err)); /* so that few movies are under way at once */
    lam_job *job = make_job(context, "frames", "out", MOVIES + 1);
    lam_job_on_progress(job, cancel_at_once, job);
    assert_fails(lam_job_run(job, &err), LAM_ERR_CANCELLED, "--resume goes on");
    assert_null(lam_job_report(job));
    assert_null(strstr(listing_of("out"), "micrographs.star"));

    lam_job_on_progress(job, NULL, NULL);
    assert_fails(lam_job_run(job, &err), LAM_ERR_ITEMS, "1 of 6 failed: missing.mrc");
    assert_int_equal(reported(job, "failed"), 1);
    assert_in_range(reported(job, "resumed"), 1, MOVIES - 1);
    lam_job_destroy(job);
    lam_context_destroy(context);
}

static void the_two_kinds_of_job_do_not_mix(void **state)
{
    (void)state;
    lam_error err;
    lam_context *context = trial_context(trial_backend("cpu"));
    lam_job *job = make_job(context, "ctf", "out", 1);
    assert_fails(lam_job_add(job, "bin", NULL, &err), LAM_ERR_USAGE, "ctf cannot be part of a chain");
    assert_fails(lam_job_read_files(job, (const char *[]){"a", ""}, 2, &err), LAM_ERR_USAGE, "empty");
    assert_ok(lam_job_write_file(job, "out.mrc", &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "\"out\"");
    lam_job_destroy(job);

    assert_ok(lam_job_create(context, &job, &err));
    assert_ok(lam_job_read_files(job, names, 2, &err));
    assert_ok(lam_job_add(job, "bin", NULL, &err));
    assert_fails(lam_job_add(job, "frames", NULL, &err), LAM_ERR_USAGE, "frames cannot be part of a chain");
    assert_fails(lam_job_plan(job, &err), LAM_ERR_USAGE, "only frames and ctf");
    lam_job_destroy(job);
    lam_context_destroy(context);
}

/* The patterns have no rings, so every fit fails; but not before the device has done its part. */
static void lose_devices(const char *operation, lam_status outcome)
{
    lam_error err;
    film();
    lam_sim *sim = sim_create((sim_config){.seed = 1, .devices = 2, .memory_bytes = 16 << 20});
    lam_context *context = trial_context(sim_backend(sim));
    assert_ok(lam_context_set(context, "devices", "0,1", &err));
    assert_ok(lam_context_set(context, "threads", "4", &err));
    lam_job *job = make_job(context, operation, "out", MOVIES);
    assert_int_equal(lam_job_run(job, &err), outcome);
    assert_int_equal(rename("out", "whole"), 0);

    static const sim_call kinds[] = {SIM_COPY, SIM_LAUNCH, SIM_WAIT};
    int64_t calls[3];
    for (int i = 0; i < 3; i++)
        calls[i] = sim_calls(sim, kinds[i]);
    for (int i = 0; i < 3; i++) {
        sim_inject(sim, kinds[i], calls[i] * (i + 1) / 4, i == 1 ? SIM_FAIL_LATER : SIM_FAIL_NOW);
        assert_fails(lam_job_run(job, &err), LAM_ERR_DEVICE, "simulated");
        assert_int_equal(sim_live_objects(sim), 0);
        assert_int_equal(lam_job_run(job, &err), outcome);
        assert_files_equal("out", "whole");
        assert_int_equal(lam_tree_remove(AT_FDCWD, "out"), 0);
    }
    lam_job_destroy(job);
    lam_context_destroy(context);
    if (sim_problem(sim))
        fail_msg("%s", sim_problem(sim));
    sim_destroy(sim);
}

static void frames_ends_with_a_lost_device_and_resumes(void **state)
{
    (void)state;
    lose_devices("frames", LAM_OK);
}

static void ctf_ends_with_a_lost_device(void **state)
{
    (void)state;
    lose_devices("ctf", LAM_ERR_ITEMS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tmpfs_test(failed_items_leave_a_report_and_cancelling_leaves_what_is_done),
        tmpfs_test(the_two_kinds_of_job_do_not_mix),
        tmpfs_test(frames_ends_with_a_lost_device_and_resumes),
        tmpfs_test(ctf_ends_with_a_lost_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
