/* Job after job on three ranks with simulated GPUs. The program starts itself again under mpirun; each rank
 * runs every test, and one that fails ends them all. LAMELLA_TEST_SEED and LAMELLA_TEST_CASES choose other
 * cases. What a user sees of ranks, and killing them, is in test_ranks.py. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/tree.h"
#include "support/files.h"
#include "support/sim.h"
#include "support/trial.h"

#define RANKS "3"
#define SKIPPED 77 /* to CTest: there is no mpirun */
#define CHAIN "phantom size=40,40,96 noise=1 + denoise weight=3 iterations=2"

static int rank;

/* An empty job. */
static void wait_for_all(void)
{
    lam_error err;
    lam_ranks *ranks;
    atomic_bool stop = false;
    assert_ok(lam_ranks_begin(&stop, 0, &ranks, &err));
    assert_ok(lam_ranks_end(ranks, lam_ranks_halt(ranks, LAM_OK, &err), &(char *){NULL}, &(int){0}, &err));
}

typedef struct trial {
    lam_sim *sim;
    lam_context *context;
    lam_job *job;
} trial;

static trial begin(sim_config config, const char *chain, const char *output)
{
    lam_error err;
    config.is_gpu = true;
    config.memory_bytes = 64 << 20;
    trial t = {sim_create(config)};
    t.context = trial_context(sim_backend(t.sim));
    trial_set(t.context, "ranks", "share");
    trial_set(t.context, "threads", "2");
    t.job = trial_job(t.context, chain, NULL);
    assert_ok(lam_job_write_file(t.job, output, &err));
    return t;
}

static void end(trial t)
{
    lam_job_destroy(t.job);
    lam_context_destroy(t.context);
    assert_null(sim_problem(t.sim));
    assert_int_equal(sim_live_objects(t.sim), 0);
    sim_destroy(t.sim);
}

/* Rank 0 runs the job by itself on the CPU, compares, and clears the folder. */
static void check_output(const lam_job *job)
{
    lam_error err;
    char expected[32], listing[64];
    if (rank == 0) {
        lam_format(expected, sizeof expected, "expected-%s", job->output.path);
        lam_format(listing, sizeof listing, "%s %s", expected, job->output.path);
        lam_job alone = *job;
        alone.context = trial_context(trial_backend("cpu"));
        alone.output.path = expected;
        alone.report = NULL;
        alone.on_progress = NULL;
        trial_set(alone.context, "threads", "1");
        assert_ok(lam_job_run(&alone, &err));
        lam_context_destroy(alone.context);
        free(alone.report);

        assert_string_equal(listing_of("."), listing);
        assert_files_equal(job->output.path, expected);
        lam_tree_remove(AT_FDCWD, expected);
        lam_tree_remove(AT_FDCWD, job->output.path);
    }
    wait_for_all();
}

static double number_in_report(const lam_job *job, const char *key)
{
    json_t *report = trial_report(job);
    const double number = json_number_value(json_object_get(report, key));
    json_decref(report);
    return number;
}

/* ---- Devices ---- */

static void assert_devices(lam_job *job, const char *wanted)
{
    lam_error err;
    assert_ok(lam_job_plan(job, &err));
    json_t *report = trial_report(job), *member, *device;
    char found[64] = {0};
    size_t i, k;
    json_array_foreach (json_object_get(report, "ranks"), i, member)
        json_array_foreach (json_object_get(member, "devices"), k, device)
            lam_append(found, sizeof found, "%s%d", k ? "," : " ",
                       (int)json_integer_value(json_object_get(device, "index")));
    json_decref(report);
    assert_string_equal(found + 1, wanted);
}

static void the_ranks_of_a_machine_share_out_its_devices(void **state)
{
    (void)state;
    const trial t = begin((sim_config){.devices = 4}, CHAIN, "out.mrc");
    unsetenv("LAMELLA_DEVICES");
    t.context->given &= ~(UINT64_C(1) << lam_options_find(lam_context_options, "devices"));
    assert_devices(t.job, "0,3 1 2");
    assert_int_equal(lam_job_rank(t.job), rank);
    const double whole = number_in_report(t.job, "budget_bytes");
    trial_set(t.context, "devices", "2,1");
    assert_devices(t.job, "2 1 2");
    assert_float_equal(number_in_report(t.job, "budget_bytes"), whole / 2, 1);

    trial_set(t.context, "ranks", "ignore");
    assert_devices(t.job, "");
    assert_int_equal(t.context->worker_count, 2);
    assert_int_equal(lam_job_rank(t.job), 0);
    end(t);
}

/* ---- Any split ---- */

static void draw_options(lam_job *job, const int size[3], bool is_store, uint64_t *seed)
{
    lam_zarr_params *zarr = &job->settings.zarr;
    const bool has_shards = random_bits(seed) % 3 == 0, has_roi = random_bits(seed) % 4 == 0;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t chunk = random_between(seed, 1 + size[axis] / 9, 1 + size[axis] / 3);
        zarr->chunk[axis] = is_store ? chunk : 0;
        zarr->shard[axis] = is_store && has_shards ? chunk * random_between(seed, 1, 2) : 0;
        if (has_roi)
            job->settings.roi = lam_box_with(job->settings.roi, axis, size[axis] / 5, size[axis]);
    }
    zarr->levels = is_store && random_bits(seed) % 3 == 0 ? random_between(seed, 1, 5) : 0;
    job->settings.resume = true;
}

static void cancel_past_half(void *job, double fraction)
{
    if (fraction > 0.6)
        lam_job_cancel(job);
}

/* Now and then rank 0 makes the attempt alone. The others then learn how it ended from the output. */
static bool attempt(trial t, bool cancels, uint64_t *seed, int *resumed)
{
    lam_error err;
    const bool is_alone = random_bits(seed) % 4 == 0;
    trial_set(t.context, "ranks", is_alone ? "ignore" : "share");
    trial_set(t.context, "devices", "%s", (const char *[]){"0", "0,1", "0,1,0,1,0"}[random_bits(seed) % 3]);
    trial_set(t.context, "gather", "%s", (const char *[]){"auto", "2"}[random_bits(seed) % 2]);
    trial_set(t.context, "memory", "auto");
    uint64_t for_budget = random_bits(seed);
    if (rank == 0 || !is_alone) {
        if (for_budget % 2)
            trial_draw_budget(t.job, &for_budget);
        lam_job_on_progress(t.job, cancels ? cancel_past_half : NULL, t.job);
        const lam_status status = lam_job_run(t.job, &err);
        if (status != LAM_ERR_CANCELLED || !cancels)
            assert_ok(status);
        *resumed += !status && number_in_report(t.job, "resumed_fraction") > 0;
    }
    wait_for_all();
    const bool is_done = access(t.job->output.path, F_OK) == 0;
    wait_for_all();
    return is_done;
}

static void any_split_and_any_interruption_give_the_same_files(void **state)
{
    (void)state;
    static const char *const steps[] = {"", " + denoise weight=3 iterations=2", " + denoise iterations=9"};
    const char *first = getenv("LAMELLA_TEST_SEED"), *count = getenv("LAMELLA_TEST_CASES");
    int resumed = 0;
    for (int i = 0; i < (count ? strtol(count, NULL, 10) : 24); i++) {
        uint64_t seed = (first ? strtoull(first, NULL, 10) : 1) + i;
        if (first && rank == 0)
            print_message("seed %" PRIu64 "\n", seed);
        int size[3];
        for (int axis = 0; axis < 3; axis++)
            size[axis] = (int)random_between(&seed, 2, random_bits(&seed) % 8 ? 80 - 20 * axis : 3);
        char chain[128];
        lam_format(chain, sizeof chain, "phantom size=%d,%d,%d noise=12%s", size[0], size[1], size[2],
                   steps[random_bits(&seed) % LAM_COUNT(steps)]);
        const bool is_store = random_bits(&seed) % 3;
        const trial t =
            begin((sim_config){seed + rank, .devices = 2}, chain, is_store ? "out.zarr" : "out.mrc");
        draw_options(t.job, size, is_store, &seed);
        if (!attempt(t, true, &seed, &resumed))
            assert_true(attempt(t, false, &seed, &resumed));
        check_output(t.job);
        end(t);
    }
    assert_true(count || resumed > 0);
}

/* One process takes the volume as one unit, in which the ranks' work lies scattered. */
static void another_split_takes_over_all_finished_work(void **state)
{
    (void)state;
    lam_error err;
    const trial t = begin((sim_config){0}, CHAIN, "out.mrc");
    trial_set(t.context, "memory", "300K");
    lam_job_on_progress(t.job, cancel_past_half, t.job);
    assert_fails(lam_job_run(t.job, &err), LAM_ERR_CANCELLED, "--resume");
    if (rank == 0) {
        lam_job_on_progress(t.job, NULL, NULL);
        trial_set(t.context, "memory", "auto");
        trial_set(t.context, "ranks", "ignore");
        assert_ok(lam_job_set(t.job, "resume", NULL, &err));
        assert_ok(lam_job_run(t.job, &err));
        assert_true(number_in_report(t.job, "units") == 1);
        assert_true(number_in_report(t.job, "resumed_fraction") > 0.6);
    }
    check_output(t.job);
    end(t);
}

static void note_progress(void *last, double fraction)
{
    assert_true(fraction >= *(double *)last);
    *(double *)last = fraction;
}

static void rank_0_alone_sees_the_progress_of_all(void **state)
{
    (void)state;
    lam_error err;
    const trial t = begin((sim_config){0}, CHAIN, "out.mrc");
    double last = 0;
    lam_job_on_progress(t.job, note_progress, &last);
    assert_ok(lam_job_run(t.job, &err));
    assert_float_equal(last, rank == 0, 1e-6);
    check_output(t.job);
    end(t);
}

/* ---- Failures ---- */

static void a_failed_device_ends_the_job_on_all_ranks(void **state)
{
    (void)state;
    lam_error err;
    static const sim_call kinds[] = {SIM_OPEN, SIM_FREE_BYTES, SIM_ALLOCATE, SIM_COPY, SIM_LAUNCH, SIM_WAIT};
    for (int i = 0; i < LAM_COUNT(kinds); i++) {
        const int victim = i % 3;
        const trial t = begin((sim_config){i}, CHAIN, "out.mrc");
        if (rank == victim)
            sim_inject(t.sim, kinds[i], kinds[i] <= SIM_FREE_BYTES ? 1 : 2, SIM_FAIL_NOW);
        assert_int_not_equal(lam_job_run(t.job, &err), LAM_OK);
        assert_non_null(strstr(err.message, "simulated"));
        assert_int_equal(strncmp(err.message, "rank ", 5) == 0 ? err.message[5] - '0' : 0, victim);
        assert_null(lam_job_report(t.job));
        assert_int_not_equal(access("out.mrc", F_OK), 0);

        assert_ok(lam_job_set(t.job, "resume", NULL, &err));
        assert_ok(lam_job_run(t.job, &err));
        check_output(t.job);
        end(t);
    }
}

static void a_late_fault_leaves_nothing_to_resume_from(void **state)
{
    (void)state;
    lam_error err;
    const trial t = begin((sim_config){.has_late_fault = rank == 2}, CHAIN, "out.mrc");
    assert_fails(lam_job_run(t.job, &err), LAM_ERR_DEVICE, "simulated late fault");
    assert_null(strstr(err.message, "--resume"));
    assert_string_equal(listing_of("."), "");
    wait_for_all();
    end(t);
}

static void an_array_is_not_shared(void **state)
{
    (void)state;
    lam_error err;
    const trial t = begin((sim_config){0}, "bin factor=2", "out.mrc");
    const lam_array input = trial_array((int64_t[]){4, 4, 4}, LAM_F32, &(uint64_t){1});
    assert_ok(lam_job_read_array(t.job, &input, &err));
    assert_fails(lam_job_run(t.job, &err), LAM_ERR_USAGE, "--ranks ignore");
    free(input.data);
    end(t);
}

/* MPI gets shared memory and the loopback interface. It frees little, and locks where no sanitizer sees. */
static int start_ranks(void)
{
    char self[4096] = "";
    void *folder;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0 || enter_new_tmpfs_folder(&folder))
        return 1;
    const pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
        setenv("TSAN_OPTIONS", "ignore_noninstrumented_modules=1", 1);
        setenv("HWLOC_COMPONENTS", "-opencl,-gl", 1);
        execlp("mpirun", "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca",
               "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "--mca",
               "plm_rsh_agent", "false", "--mca", "ras", "^slurm", "-n", RANKS, self, (char *)NULL);
        _exit(SKIPPED);
    }
    int status = 1;
    waitpid(child, &status, 0);
    remove_folder(&folder);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(void)
{
    const char *number = getenv("OMPI_COMM_WORLD_RANK");
    if (!number)
        return start_ranks();
    rank = (int)strtol(number, NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ranks_of_a_machine_share_out_its_devices),
        cmocka_unit_test(any_split_and_any_interruption_give_the_same_files),
        cmocka_unit_test(another_split_takes_over_all_finished_work),
        cmocka_unit_test(rank_0_alone_sees_the_progress_of_all),
        cmocka_unit_test(a_failed_device_ends_the_job_on_all_ranks),
        cmocka_unit_test(a_late_fault_leaves_nothing_to_resume_from),
        cmocka_unit_test(an_array_is_not_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
