/* The compressed way out: for random shapes, types, chunks, budgets, workers and gather modes, and also when
 * it is interrupted, a job must write the files that a store makes by itself of the job's voxels.
 * LAMELLA_TEST_SEED and LAMELLA_TEST_CASES choose other cases. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/tree.h"
#include "support/files.h"
#include "support/sim.h"
#include "support/trial.h"

typedef struct coverage {
    int levels[LAM_MAX_ENCODED + 1], modes[LAM_GATHER_PACKED + 1], cuts[3], odd_strides, matched, resumed;
} coverage;

static int64_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void count_coverage(coverage *seen, const lam_job *job)
{
    json_t *report = trial_report(job);
    const json_t *store = json_object_get(report, "compression"), *plan = json_object_get(report, "plan");
    const json_t *sweep = json_array_get(plan, json_array_size(plan) - 1);
    const int64_t levels = integer_at(store, "device_levels");
    assert_in_range(integer_at(report, "peak_device_bytes"), 1, integer_at(report, "budget_bytes"));
    seen->levels[levels]++;
    if (levels) {
        seen->modes[integer_at(store, "gather")]++;
        for (int axis = 0; axis < 3; axis++)
            seen->cuts[axis] += json_integer_value(json_array_get(json_object_get(sweep, "cuts"), axis)) > 1;
        seen->odd_strides += integer_at(sweep, "stride") % 2 == 1;
        seen->matched += integer_at(store, "matched_blocks") > 0;
        seen->resumed += json_number_value(json_object_get(report, "resumed_fraction")) > 0;
    }
    json_decref(report);
}

static LAM_PRINTF(3, 4) void set_option(lam_job *job, const char *name, const char *format, ...)
{
    lam_error err;
    char value[64];
    va_list args;
    va_start(args, format);
    lam_vformat(value, sizeof value, format, args);
    va_end(args);
    assert_ok(lam_job_set(job, name, value, &err));
}

/* Now and then the planes are so wide that a chunk's has several blocks, and a lane's ring holds few of them.
 */
static lam_job *draw_job(lam_context *context, char *chain, size_t room, uint64_t *seed)
{
    static const char *const steps[] = {"", "", " + denoise weight=3 iterations=2", " + mask radius=20"};
    static const char *const codecs[] = {"auto", "auto", "auto", "huffman", "lz4"};
    const bool is_wide = random_bits(seed) % 8 == 0;
    const int most[3] = {is_wide ? 330 : 100, is_wide ? 330 : 40, is_wide ? 4 : 20};
    int size[3], chunk[3];
    for (int axis = 0; axis < 3; axis++) {
        size[axis] = (int)random_between(seed, is_wide ? most[axis] / 2 : 1,
                                         random_bits(seed) % 8 || is_wide ? most[axis] : 3);
        chunk[axis] =
            (int)random_between(seed, most[axis] / (is_wide ? 2 : 9), most[axis] / (is_wide ? 1 : 3));
    }
    lam_format(chain, room, "phantom size=%d,%d,%d noise=12%s", size[0], size[1], size[2],
               steps[random_bits(seed) % LAM_COUNT(steps)]);
    lam_job *job = trial_job(context, chain, NULL);
    set_option(job, "chunk", "%d,%d,%d", chunk[0], chunk[1], chunk[2]);
    set_option(job, "dtype", "%s", (const char *[]){"i8", "i16", "f16", "f32"}[random_bits(seed) % 4]);
    set_option(job, "codec", "%s", codecs[random_bits(seed) % LAM_COUNT(codecs)]);
    if (random_bits(seed) % 2)
        set_option(job, "keep-bits", "%d", (int)random_between(seed, 1, 12));
    if (random_bits(seed) % 3 == 0)
        set_option(job, "levels", "%d", (int)random_between(seed, 1, 5));
    if (random_bits(seed) % 4 == 0)
        set_option(job, "roi", "%d:,%d:,%d:", size[0] / 5, size[1] / 5, size[2] / 5);
    return job;
}

/* The voxels go to a flat file on the CPU, and from there to a store with no executor in between. */
static void make_expected(lam_job *job)
{
    lam_error err;
    lam_job plain = *job;
    plain.context = trial_context(trial_backend("cpu"));
    plain.settings.zarr = (lam_zarr_params){0};
    plain.output.path = "voxels.mrc";
    trial_set(plain.context, "threads", "1");
    assert_ok(lam_job_run(&plain, &err));
    lam_context_destroy(plain.context);
    free(plain.report);

    lam_source *source;
    assert_ok(lam_source_open("voxels.mrc", &(lam_source_params){0}, &source, &err));
    const lam_box box = lam_box_of(source->volume.size);
    const specimen result = {source->volume,
                             malloc(lam_box_voxels(box) * lam_dtype_bytes(source->volume.dtype))};
    assert_ok(lam_source_read(source, box, result.voxels, &err));
    const lam_sink_params params = {.keep_bits = (int)job->settings.keep_bits, .zarr = job->settings.zarr};
    save_specimen("expected.zarr", &result, &params, 0);
    lam_source_close(source);
    free(result.voxels);
}

static void draw_split(lam_job *job, uint64_t *seed)
{
    lam_error err;
    lam_context *context = job->context;
    trial_set(context, "devices", "%s", (const char *[]){"0", "0", "0,0", "0,0,0"}[random_bits(seed) % 4]);
    trial_set(context, "threads", "%d", (int)random_between(seed, 1, 6));
    trial_set(context, "host-memory", "auto");
    trial_set(context, "memory", "auto");
    do
        trial_set(context, "gather", "%d", (int)random_between(seed, 0, 3));
    while (lam_job_plan(job, &err) && strstr(err.message, "cannot gather"));
    if (random_bits(seed) % 4)
        trial_draw_budget(job, seed);
    if (context->backend && context->devices[0].is_gpu && !context->devices[0].is_host_memory && *seed % 2)
        trial_set(context, "host-memory", "1M");
}

static void cancel_past_half(void *job, double fraction)
{
    if (fraction > 0.6)
        lam_job_cancel(job);
}

static void run_case(const lam_backend *backend, uint64_t seed, coverage *seen)
{
    lam_error err;
    const uint64_t first_seed = seed;
    lam_sim *sim = backend ? NULL : sim_create((sim_config){seed, .is_host_memory = seed % 8 == 0});
    lam_context *context = trial_context(sim ? sim_backend(sim) : backend);
    char chain[256];
    lam_job *job = draw_job(context, chain, sizeof chain, &seed);
    make_expected(job);
    assert_ok(lam_job_write_file(job, "out.zarr", &err));
    assert_ok(lam_job_set(job, "resume", NULL, &err));

    lam_status status = LAM_ERR_CANCELLED;
    for (bool cancels = random_bits(&seed) % 3 == 0; status == LAM_ERR_CANCELLED; cancels = false) {
        draw_split(job, &seed);
        lam_job_on_progress(job, cancels ? cancel_past_half : NULL, job);
        status = lam_job_run(job, &err);
    }
    if (status || (sim && sim_problem(sim)))
        fail_msg("seed %" PRIu64 ", '%s': %s", first_seed, chain, status ? err.message : sim_problem(sim));
    if (getenv("LAMELLA_TEST_SEED"))
        print_message("seed %" PRIu64 ": %s\n", first_seed, lam_job_report(job));
    assert_string_equal(listing_of("."), "expected.zarr out.zarr voxels.mrc");
    assert_files_equal("out.zarr", "expected.zarr");
    count_coverage(seen, job);

    lam_job_destroy(job);
    lam_context_destroy(context);
    trial_end_sim(sim);
    lam_tree_remove(AT_FDCWD, "voxels.mrc");
    lam_tree_remove(AT_FDCWD, "expected.zarr");
    lam_tree_remove(AT_FDCWD, "out.zarr");
}

/* A NULL back end is the simulator, which gets all of every 80 cases; a real one gets `share`. */
static coverage run_cases(const lam_backend *backend, int share)
{
    const char *seed = getenv("LAMELLA_TEST_SEED"), *count = getenv("LAMELLA_TEST_CASES");
    coverage seen = {0};
    for (int i = 0; i < lam_div_up((count ? strtol(count, NULL, 10) : 80) * share, 80); i++)
        run_case(backend, (seed ? strtoull(seed, NULL, 10) : 1) + i, &seen);
    return seen;
}

static void any_split_gives_the_same_store_on_the_simulator(void **state)
{
    (void)state;
    const coverage seen = run_cases(NULL, 80);
    const int *counts = (const int *)&seen;
    for (size_t i = 0; i < sizeof seen / sizeof *counts && !getenv("LAMELLA_TEST_CASES"); i++)
        if (!counts[i])
            fail_msg("kind %d of split never came up", (int)i);
}

static void any_split_gives_the_same_store_on_each_back_end(void **state)
{
    (void)state;
    for (int i = 0; lam_backend_at(i); i++) {
        if (!trial_backend_starts(lam_backend_at(i)))
            continue;
        /* An open device keeps the driver's context, and its compiled kernels, from one case to the next. */
        lam_error err;
        lam_device *device;
        assert_ok(lam_device_open(lam_backend_at(i), 0, 1, &device, &err));
        const lam_device_info *info = lam_device_describe(device);
        run_cases(lam_backend_at(i), info->is_gpu ? 20 : info->runs_cpu_kernels ? 8 : 0);
        lam_device_close(device);
    }
}

int main(void)
{
    /* On tmpfs, since each commit flushes the whole file system. */
    const struct CMUnitTest tests[] = {
        tmpfs_test(any_split_gives_the_same_store_on_the_simulator),
        tmpfs_test(any_split_gives_the_same_store_on_each_back_end),
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
