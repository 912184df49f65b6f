/* Jobs through the public API: what the command's tests cannot reach. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/files.h"
#include "support/sim.h"
#include "support/trial.h"

static const int64_t size[3] = {70, 50, 60};
static const char chain[] = "denoise weight=5 iterations=6";

typedef struct fixture {
    lam_context *context;
    lam_array input, output, expected;
    lam_job *job;
} fixture;

static fixture set_up(const lam_backend *backend)
{
    lam_error err;
    fixture f = {trial_context(backend), trial_array(size, LAM_F32, &(uint64_t){1}),
                 trial_array(size, LAM_F32, &(uint64_t){2})};
    lam_context *plain = trial_context(trial_backend("cpu"));
    f.expected = trial_run(plain, chain, &f.input);
    lam_context_destroy(plain);
    f.job = trial_job(f.context, chain, &f.input);
    assert_ok(lam_job_write_array(f.job, &f.output, &err));
    return f;
}

static void assert_runs_right(const fixture *f)
{
    lam_error err;
    memset(f->output.data, 0, trial_array_bytes(&f->output));
    assert_ok(lam_job_run(f->job, &err));
    assert_memory_equal(f->output.data, f->expected.data, trial_array_bytes(&f->output));
}

static void tear_down(fixture *f)
{
    lam_job_destroy(f->job);
    lam_context_destroy(f->context);
    free(f->input.data);
    free(f->output.data);
    free(f->expected.data);
}

static void arrays_that_do_not_suit_are_refused(void **state)
{
    (void)state;
    lam_error err;
    fixture f = set_up(trial_backend("cpu"));
    lam_array wrong = f.output;
    wrong.size[LAM_Z]--;
    assert_ok(lam_job_write_array(f.job, &wrong, &err));
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_USAGE, "is 70 x 50 x 59, but the result is 70 x 50 x 60");
    assert_null(lam_job_report(f.job));

    /* The input itself, with its planes in reverse. */
    wrong = (lam_array){
        sizeof wrong, (float *)f.input.data + 70L * 50 * 59, LAM_F32, {70, 50, 60}, {4, 280, -14000}};
    assert_ok(lam_job_write_array(f.job, &wrong, &err));
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_USAGE, "overlap");

    assert_ok(lam_job_write_array(f.job, &f.output, &err));
    assert_ok(lam_job_set(f.job, "dtype", "u8", &err));
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_USAGE, "holds f32");
    assert_int_equal(lam_job_run(f.job, NULL), LAM_ERR_USAGE);
    assert_ok(lam_job_set(f.job, "dtype", "auto", &err));
    assert_runs_right(&f);
    tear_down(&f);
}

static void a_struct_from_a_later_header_is_taken_unless_it_says_more(void **state)
{
    (void)state;
    lam_error err;
    fixture f = set_up(trial_backend("cpu"));
    struct {
        lam_array known;
        int64_t unknown;
    } later = {f.input, 1};
    later.known.struct_size = sizeof later;
    assert_fails(lam_job_read_array(f.job, &later.known, &err), LAM_ERR_USAGE, "use a later version");
    later.unknown = 0;
    assert_ok(lam_job_read_array(f.job, &later.known, &err));
    assert_runs_right(&f);
    later.known.struct_size = SIZE_MAX; /* never set */
    assert_fails(lam_job_read_array(f.job, &later.known, &err), LAM_ERR_USAGE, "struct_size");
    tear_down(&f);
}

static void a_failure_sets_to_null_what_it_was_to_create(void **state)
{
    (void)state;
    lam_error err;
    fixture f = set_up(trial_backend("cpu"));
    lam_step *step = (lam_step *)&f;
    assert_fails(lam_job_add(f.job, "sharpen", &step, &err), LAM_ERR_USAGE, "no operation");
    assert_null(step);

    assert_ok(lam_job_read_file(f.job, "absent.mrc", &err));
    char *input = err.message, *output = err.message;
    assert_int_equal(lam_describe_input(f.job, &input, NULL), LAM_ERR_IO);
    assert_int_equal(lam_describe_output(f.job, &output, NULL), LAM_ERR_IO);
    assert_true(!input && !output);
    tear_down(&f);
}

typedef struct watcher {
    lam_job *job;
    double last, cancels_at;
} watcher;

static void watch(void *user, double fraction)
{
    watcher *w = user;
    if (fraction < w->last || fraction > 1)
        abort(); /* cmocka cannot fail from another thread */
    w->last = fraction;
    if (fraction >= w->cancels_at)
        lam_job_cancel(w->job);
}

static void a_cancelled_job_runs_again(void **state)
{
    (void)state;
    lam_error err;
    fixture f = set_up(trial_backend("cpu"));
    trial_set(f.context, "memory", "1M");
    trial_set(f.context, "devices", "0,0,0");
    lam_job_cancel(f.job);
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_CANCELLED, "interrupted");

    watcher w = {f.job, 0, 0.3};
    lam_job_on_progress(f.job, watch, &w);
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_CANCELLED, "interrupted");
    assert_true(w.last < 0.9);
    w = (watcher){f.job, 0, 2};
    assert_runs_right(&f);
    assert_true(w.last > 0.999);
    tear_down(&f);
}

static void a_second_run_opens_and_allocates_nothing(void **state)
{
    (void)state;
    lam_sim *sim = sim_create((sim_config){.seed = 1});
    fixture f = set_up(sim_backend(sim));
    assert_runs_right(&f);
    const int64_t opened = sim_calls(sim, SIM_OPEN), allocated = sim_calls(sim, SIM_ALLOCATE);
    assert_runs_right(&f);
    assert_int_equal(sim_calls(sim, SIM_OPEN), opened);
    assert_int_equal(sim_calls(sim, SIM_ALLOCATE), allocated);
    tear_down(&f);
    assert_null(sim_problem(sim));
    sim_destroy(sim);
}

static void a_lowered_budget_gives_memory_back(void **state)
{
    (void)state;
    fixture f = set_up(trial_backend("cpu"));
    assert_runs_right(&f);
    assert_true(lam_pool_capacity(f.context->workers[0].pool) > 1 << 20);
    trial_set(f.context, "memory", "1M");
    assert_runs_right(&f);
    assert_true(lam_pool_capacity(f.context->workers[0].pool) <= 1 << 20);
    tear_down(&f);
}

static void planning_can_be_cancelled(void **state)
{
    (void)state;
    lam_error err;
    fixture f = set_up(trial_backend("cpu"));
    lam_job_cancel(f.job);
    assert_fails(lam_job_plan(f.job, &err), LAM_ERR_CANCELLED, "interrupted");
    assert_ok(lam_job_plan(f.job, &err));
    tear_down(&f);
}

static void workers_share_what_another_program_leaves_free(void **state)
{
    (void)state;
    lam_error err;
    lam_sim *sim = sim_create((sim_config){.seed = 2, .memory_bytes = 64 << 20});
    lam_device *other;
    lam_buffer *hoard, *rest;
    assert_ok(lam_device_open(sim_backend(sim), 0, 1, &other, &err));
    assert_ok(lam_buffer_create(other, LAM_MEMORY_DEVICE, 61 << 20, &hoard, &err));

    fixture f = set_up(sim_backend(sim));
    trial_set(f.context, "devices", "0,0,0");
    trial_set(f.context, "memory", "32M");
    assert_runs_right(&f);

    lam_context_stop(f.context);
    assert_ok(lam_buffer_create(other, LAM_MEMORY_DEVICE, 3000 << 10, &rest, &err));
    assert_fails(lam_job_run(f.job, &err), LAM_ERR_BUDGET, "what is free on the device");
    tear_down(&f);
    lam_buffer_destroy(rest);
    lam_buffer_destroy(hoard);
    lam_device_close(other);
    sim_destroy(sim);
}

/* Interrupts at a random point again and again, and resumes each time with another budget and other workers.
 */
static void resuming_under_any_plan_gives_the_same_file(void **state)
{
    (void)state;
    static const char *const workers[] = {"0", "0,0", "0,0,0"};
    lam_error err;
    lam_sim *sim = sim_create((sim_config){.seed = 3});
    lam_context *context = trial_context(sim_backend(sim));
    lam_job *job =
        trial_job(context, "phantom size=150,60,70 noise=0.1 + denoise weight=0.1 iterations=3", NULL);
    assert_ok(lam_job_write_file(job, "whole.mrc", &err));
    assert_ok(lam_job_run(job, &err));

    assert_ok(lam_job_write_file(job, "pieced.mrc", &err));
    assert_ok(lam_job_set(job, "resume", NULL, &err));
    uint64_t seed = 3;
    for (int round = 1; round <= 5; round++) {
        watcher w = {job, 0, round < 5 ? 0.15 * round : 2};
        lam_job_on_progress(job, watch, &w);
        trial_set(context, "memory", "%dK", (int)random_between(&seed, 300, 900));
        trial_set(context, "devices", "%s", workers[round % 3]);
        if (round < 5)
            assert_fails(lam_job_run(job, &err), LAM_ERR_CANCELLED, "--resume");
        else
            assert_ok(lam_job_run(job, &err));
    }
    json_t *report = trial_report(job);
    assert_true(json_number_value(json_object_get(report, "resumed_fraction")) > 0.3);
    json_decref(report);
    assert_files_equal("pieced.mrc", "whole.mrc");
    assert_string_equal(listing_of("."), "pieced.mrc whole.mrc");
    lam_job_destroy(job);
    lam_context_destroy(context);
    assert_null(sim_problem(sim));
    sim_destroy(sim);
}

/* Host buffers depend on the width of a tile at most, never on the length of the march. */
static void pinned_memory_does_not_grow_with_the_volume(void **state)
{
    (void)state;
    int64_t pinned[2];
    for (int i = 0; i < 2; i++) {
        lam_sim *sim = sim_create((sim_config){.seed = 4});
        lam_context *context = trial_context(sim_backend(sim));
        trial_set(context, "host-memory", "4M");
        trial_set(context, "threads", "4");
        const lam_array input = trial_array((int64_t[]){256, 128, i ? 200 : 20}, LAM_U8, &(uint64_t){4});
        free(trial_run(context, "", &input).data);
        free(input.data);
        lam_context_destroy(context);
        pinned[i] = sim_peak_bytes(sim, LAM_MEMORY_PINNED);
        sim_destroy(sim);
    }
    assert_in_range(pinned[0], 1, 2 << 20);
    assert_in_range(pinned[1], 1, 2 << 20);
}

/* Races on a real device show only now and then. */
static void a_split_run_on_a_gpu_repeats(void **state)
{
    const lam_backend *backend = trial_backend(*state);
    lam_device_info devices[LAM_MAX_DEVICES];
    int count;
    if (lam_backend_list(backend, devices, &count, NULL) || !devices[0].is_gpu) {
        print_message("%s has no GPU here\n", (const char *)*state);
        skip();
    }
    const char *job = "denoise weight=5";
    const lam_array input = trial_array((int64_t[]){301, 263, 211}, LAM_F32, &(uint64_t){5});
    lam_context *context = trial_context(trial_backend("cpu"));
    const lam_array expected = trial_run(context, job, &input);
    context->forced = backend;
    trial_set(context, "devices", "0,0,0");
    trial_set(context, "memory", "128M");

    lam_error err;
    const lam_array output = trial_array(input.size, LAM_F32, &(uint64_t){6});
    lam_job *repeated = trial_job(context, job, &input);
    assert_ok(lam_job_write_array(repeated, &output, &err));
    for (int run = 0; run < 200; run++) {
        memset(output.data, 0, trial_array_bytes(&output));
        assert_ok(lam_job_run(repeated, &err));
        assert_int_equal(memcmp(output.data, expected.data, trial_array_bytes(&output)), 0);
    }
    json_t *report = trial_report(repeated);
    assert_true(json_integer_value(json_object_get(report, "units")) >= 3);
    json_decref(report);
    tear_down(&(fixture){context, input, output, expected, repeated});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_that_do_not_suit_are_refused),
        cmocka_unit_test(a_struct_from_a_later_header_is_taken_unless_it_says_more),
        cmocka_unit_test(a_failure_sets_to_null_what_it_was_to_create),
        cmocka_unit_test(a_cancelled_job_runs_again),
        cmocka_unit_test(a_second_run_opens_and_allocates_nothing),
        cmocka_unit_test(a_lowered_budget_gives_memory_back),
        cmocka_unit_test(planning_can_be_cancelled),
        cmocka_unit_test(workers_share_what_another_program_leaves_free),
        folder_test(resuming_under_any_plan_gives_the_same_file),
        cmocka_unit_test(pinned_memory_does_not_grow_with_the_volume),
        {"a_split_run_on_a_gpu_repeats_on_cuda", a_split_run_on_a_gpu_repeats, .initial_state = "cuda"},
        {"a_split_run_on_a_gpu_repeats_on_opencl", a_split_run_on_a_gpu_repeats, .initial_state = "opencl"},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
