/* The harness that every operation goes through: random shapes, types, budgets, workers and regions, against
 * the unsplit result. LAMELLA_TEST_SEED and LAMELLA_TEST_CASES choose other cases, and how many an operation.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/files.h"
#include "support/placed.h"
#include "support/trial.h"

/* Appends random options for an operation whose input has this size. */
typedef void option_maker(char *text, size_t room, const int64_t size[3], uint64_t *seed);

/* Mostly small factors, which leave enough to split. */
static void bin_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    static const char *const methods[] = {"mean", "mean", "lanczos", "fourier"};
    const char *method = methods[random_bits(seed) % LAM_COUNT(methods)];
    const int axes = random_bits(seed) % 4 ? 3 : 2;
    const int64_t most = random_bits(seed) % 4 ? 4 : 60;
    lam_append(text, room, " method=%s factor=", method);
    for (int axis = 0; axis < axes; axis++) {
        const double whole = (double)random_between(seed, 1, lam_min(size[axis], most));
        const double less = strcmp(method, "fourier") == 0 ? random_unit(seed) : 0;
        lam_append(text, room, "%s%g", axis ? "," : "", fmax(whole - less, 1));
    }
    if (axes == 2 && random_bits(seed) % 2)
        lam_append(text, room, " stack");
}

static void denoise_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    (void)size;
    lam_append(text, room, " iterations=%d", (int)random_between(seed, 1, random_bits(seed) % 4 ? 9 : 26));
    const int64_t strength = random_between(seed, 0, 9);
    if (strength > 0)
        lam_append(text, room, strength == 1 ? " lambda=%g" : " weight=%g", 1 + 30 * random_unit(seed));
    if (random_bits(seed) % 5 == 0)
        lam_append(text, room, " stack");
}

/* Writes a radius map in the working folder. Some are too wide for the simulator's textures. */
static void write_map(const char *path, double most, uint64_t *seed)
{
    const int64_t columns = random_bits(seed) % 3 ? random_between(seed, 1, 12) : 1030;
    const specimen map = specimen_create(columns, random_between(seed, 1, 6), 1, LAM_F32, 0);
    for (int64_t i = 0; i < lam_box_voxels(lam_box_of(map.volume.size)); i++)
        ((float *)map.voxels)[i] = (float)(most * (0.5 + 0.5 * random_unit(seed)));
    save_specimen(path, &map, &(lam_sink_params){.force = true}, 0);
    free(map.voxels);
}

static void mask_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    const double radius = 0.6 * random_unit(seed) * (double)size[random_bits(seed) % 3];
    if (random_bits(seed) % 2) {
        char path[32];
        lam_format(path, sizeof path, "map%zu.npy", strlen(text));
        write_map(path, radius, seed);
        lam_append(text, room, " radius-map=%s", path);
    } else {
        lam_append(text, room, " radius=%g", radius);
    }
    for (int axis = 0, given = (int)(random_bits(seed) % 2) * 3; axis < given; axis++)
        lam_append(text, room, axis ? ",%g" : " center=%g",
                   (1.2 * random_unit(seed) - 0.1) * (double)size[axis]);
    if (random_bits(seed) % 3)
        lam_append(text, room, " soft=%g", 8 * random_unit(seed));
    if (random_bits(seed) % 2)
        lam_append(text, room, " edge=cosine");
    if (random_bits(seed) % 5 == 0)
        lam_append(text, room, " stack");
}

static void phantom_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    lam_append(text, room, " size=%d,%d,%d noise=0.1 seed=%d", (int)size[0], (int)size[1], (int)size[2],
               (int)random_between(seed, 0, 1000));
}

/* A beam in which a volume of up to 150 voxels a side stays clear of the source. */
static void rig_options(char *text, size_t room, int64_t columns, uint64_t *seed)
{
    lam_append(text, room, " angle-range=10,370 center=%.2f",
               (double)(columns - 1) * (0.4 + 0.2 * random_unit(seed)));
    if (random_bits(seed) % 2)
        lam_append(text, room, " source-origin=%d source-detector=400 pixel-size=2 voxel-size=1",
                   (int)random_between(seed, 160, 300));
    if (random_bits(seed) % 4 == 0)
        lam_append(text, room, " detector-tilt=%.1f,2", 10 * random_unit(seed) - 5);
    if (random_bits(seed) % 4 == 0)
        lam_append(text, room, " sinogram");
}

static void project_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    const int64_t columns = random_between(seed, 1, lam_min(size[LAM_X] + 5, 50));
    lam_append(text, room, " views=%d detector=%d,%d",
               (int)random_between(seed, 1, random_bits(seed) % 4 ? 4 : 20), (int)columns,
               (int)random_between(seed, 1, 20));
    rig_options(text, room, columns, seed);
}

static void deconvolve_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    (void)size;
    lam_append(text, room, " defocus=30000 pixel-size=%g", 4 + 10 * random_unit(seed));
}

/* Writes an alignment in the working folder: images at any angle, some of them shifted out of sight. */
static void write_alignment(const char *path, int64_t views, uint64_t *seed)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    const double axis = 7 * random_unit(seed), reach = random_bits(seed) % 4 ? 10 : 200;
    for (int64_t i = 0; i < views; i++) {
        const double angle = axis + random_unit(seed) / 10, c = cos(angle), s = sin(angle);
        const double x = reach * (random_unit(seed) - 0.5), y = reach * (random_unit(seed) - 0.5);
        assert_true(fprintf(file, "%f %f %f %f %f %f\n", c, s, -s, c, x, y) > 0);
    }
    assert_int_equal(fclose(file), 0);
}

static void tilt_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    static const char *const methods[] = {"method=none", "filter=none", "method=cgls iterations=1",
                                          "method=fbp"};
    const bool can_filter = size[LAM_X] > 16 && size[LAM_Y] > 16 && size[LAM_Z] > 5;
    char path[32];
    lam_format(path, sizeof path, "%zu.xf", strlen(text));
    write_alignment(path, size[LAM_Z], seed);
    lam_append(text, room, " geometry=tilt angle-range=-70,70 xf=%s %s", path,
               methods[random_bits(seed) % (can_filter ? 4 : 3)]);
    lam_append(text, room, " thickness=%d", (int)random_between(seed, 1, 12));
    lam_append(text, room, " pixel-size=1 voxel-size=%g", 0.9 + 3 * random_unit(seed));
    if (size[LAM_Z] > 1 && random_bits(seed) % 2)
        lam_append(text, room, " half=even");
    if (random_bits(seed) % 4 == 0)
        lam_append(text, room, " dose=1 dose-order=stack%s", random_bits(seed) % 4 ? " defocus=2000" : "");
}

static void reconstruct_options(char *text, size_t room, const int64_t size[3], uint64_t *seed)
{
    if (random_bits(seed) % 3 == 0) {
        tilt_options(text, room, size, seed);
        return;
    }
    static const char *const methods[] = {
        "filter=none",    "filter=hann", "method=fbp",     "method=none", "method=sirt nonnegative",
        "method=os-sart", "method=cgls", "method=fista-tv"};
    const bool is_small = lam_box_voxels(lam_box_of(size))<20000, can_filter = size[LAM_X]> 8 &&
                          size[LAM_Y] > 3 && size[LAM_Z] > 3;
    int64_t method = random_between(seed, is_small ? 3 : 0, is_small ? 7 : 3);
    method = method < 3 && !can_filter ? 0 : method;
    lam_append(text, room, " %s%s", methods[method], method > 3 ? " iterations=2" : "");
    if (method != 3)
        lam_append(text, room, " size=%d,%d,%d", (int)random_between(seed, 1, 40),
                   (int)random_between(seed, 1, 20), (int)random_between(seed, 1, 20));
    rig_options(text, room, size[LAM_X], seed);
    if (random_bits(seed) % 3 == 0)
        lam_append(text, room, " flat=130 rings=%d", (int)random_between(seed, 0, 3));
}

static const struct {
    const char *name;
    option_maker *make;
} makers[] = {
    {"bin", bin_options},
    {"denoise", denoise_options},
    {"mask", mask_options},
    {"phantom", phantom_options},
    {"project", project_options},
    {"reconstruct", reconstruct_options},
    {"deconvolve", deconvolve_options},
};

static option_maker *maker_of(const lam_op_class *type)
{
    for (int i = 0; i < LAM_COUNT(makers); i++)
        if (strcmp(makers[i].name, type->name) == 0)
            return makers[i].make;
    fail_msg("%s has no entry in the harness", type->name);
    abort();
}

/* How often each kind of split came up, so that a change in the planner cannot hollow the test out. */
typedef struct coverage {
    int cuts[3], strides, sweeps, files, kept_there;
} coverage;

static void count_coverage(coverage *seen, const json_t *report)
{
    const json_t *plan = json_object_get(report, "plan"), *first = json_array_get(plan, 0);
    for (int axis = 0; axis < 3; axis++)
        seen->cuts[axis] += json_integer_value(json_array_get(json_object_get(first, "cuts"), axis)) > 1;
    seen->strides += json_integer_value(json_object_get(report, "boxes")) >
                     json_integer_value(json_object_get(report, "units"));
    seen->sweeps += json_array_size(plan) > 1;
    seen->files += strcmp(json_string_value(json_object_get(first, "keeps")), "scratch file") == 0;
    seen->kept_there += strcmp(json_string_value(json_object_get(first, "keeps")), "device") == 0;
}

static int64_t random_length(uint64_t *seed, int64_t most)
{
    static const int64_t awkward[] = {1, 1, 2, 3, 5, 16, 17, 31};
    return random_bits(seed) % 5 ? random_between(seed, 1, most)
                                 : awkward[random_bits(seed) % LAM_COUNT(awkward)];
}

/* The operation under test, now and then with others around it. */
static void make_chain(char *text, size_t room, const lam_op_class *type, lam_context *context,
                       const lam_array *input, uint64_t *seed)
{
    int known = 1;
    while (lam_ops[known])
        known++;
    const int length = random_bits(seed) % 4 ? 1 : (int)random_between(seed, 2, 3);
    const int place = type && type->need ? (int)random_between(seed, 0, length - 1) : 0;
    int64_t size[3] = {input->size[0], input->size[1], input->size[2]};

    *text = '\0';
    for (int i = 0; type && i < length; i++) {
        const lam_op_class *step = i == place ? type : lam_ops[random_bits(seed) % known];
        if (*text && !step->need)
            continue;
        lam_append(text, room, "%s%s", *text ? " + " : "", step->name);
        maker_of(step)(text, room, size, seed);
        lam_job *job = trial_job(context, text, input);
        trial_shapes(job, size, NULL, NULL);
        lam_job_destroy(job);
    }
}

static lam_box random_box(const int64_t size[3], uint64_t *seed)
{
    lam_box box;
    for (int axis = 0; axis < 3; axis++) {
        box.lo[axis] = random_between(seed, 0, size[axis] - 1);
        box.hi[axis] = random_between(seed, box.lo[axis] + 1, size[axis]);
    }
    return box;
}

static bool holds(lam_box box, const int64_t size[3], int64_t index)
{
    const int64_t x = index % size[0], y = index / size[0] % size[1], z = index / size[0] / size[1];
    return lam_box_contains(box, (lam_box){{x, y, z}, {x + 1, y + 1, z + 1}});
}

/* Makes NaN of all that `out` does not need. */
static void poison(lam_array *input, const lam_job *job, lam_box out)
{
    int64_t size[3];
    lam_box need;
    trial_shapes(job, size, &out, &need);
    for (int64_t i = 0; input->dtype == LAM_F32 && i < lam_box_voxels(lam_box_of(input->size)); i++)
        if (!holds(need, input->size, i))
            ((float *)input->data)[i] = NAN;
}

static bool equals_part(const lam_array *part, const lam_array *whole, lam_box box)
{
    const int64_t width = part->size[LAM_X];
    for (int64_t row = 0; row < part->size[LAM_Y] * part->size[LAM_Z]; row++) {
        const int64_t y = box.lo[LAM_Y] + row % part->size[LAM_Y],
                      z = box.lo[LAM_Z] + row / part->size[LAM_Y];
        const float *expected =
            (const float *)whole->data + (z * whole->size[LAM_Y] + y) * whole->size[LAM_X] + box.lo[LAM_X];
        if (memcmp((const float *)part->data + row * width, expected, width * sizeof(float)) != 0)
            return false;
    }
    return true;
}

/* Ends in device memory are a bit each. */
enum {
    INPUT_THERE = 1,
    OUTPUT_THERE = 2,
};

static void run_case(const lam_op_class *type, const lam_backend *backend, uint64_t seed, int there,
                     coverage *seen)
{
    static const char *const workers[] = {"0", "0", "0,0", "0,0,0"};
    lam_error err;
    const uint64_t first_seed = seed;
    const int64_t size[3] = {random_length(&seed, 150), random_length(&seed, 70), random_length(&seed, 50)};
    lam_array input = trial_array(
        size, random_bits(&seed) % 2 ? LAM_F32 : (lam_dtype)random_between(&seed, LAM_U8, LAM_F16), &seed);

    lam_sim *sim =
        backend ? NULL : sim_create((sim_config){seed, 2, .is_host_memory = !there && first_seed % 8 == 0});
    lam_context *context = trial_context(sim ? sim_backend(sim) : backend);
    char chain[1024];
    make_chain(chain, sizeof chain, type, context, &input, &seed);

    const bool uses_fft = strstr(chain, "fourier") || strstr(chain, "paganin") || strstr(chain, "defocus") ||
                          strstr(chain, "dose");
    if (uses_fft && backend == trial_backend("direct")) {
        lam_context_destroy(context);
        free(input.data);
        return;
    }

    /* Transforms and projectors differ between back ends in the last bits; all else must equal the CPU's. */
    const bool varies = uses_fft || strstr(chain, "angle-range");
    lam_context *plain = trial_context(backend && varies ? backend : trial_backend("cpu"));
    trial_set(plain, "threads", "1");
    const lam_array whole = trial_run(plain, chain, &input);
    lam_context_destroy(plain);

    lam_job *job = trial_job(context, chain, &input);
    const lam_box box = random_bits(&seed) % 3 ? lam_box_of(whole.size) : random_box(whole.size, &seed);
    char roi[128] = "";
    for (int axis = 0; axis < 3; axis++)
        lam_append(roi, sizeof roi, "%s%" PRId64 ":%" PRId64, axis ? "," : "", box.lo[axis], box.hi[axis]);
    const lam_array part = trial_array(lam_box_from(box, box.lo).hi, LAM_F32, &seed);
    assert_ok(lam_job_set(job, "roi", roi, &err));
    poison(&input, job, box);

    test_rig *owner = there ? rig_open(context->forced, 0) : NULL;
    uint64_t *layout = there ? &seed : NULL;
    placed in = place(&input, there & INPUT_THERE ? owner : NULL, layout);
    placed out = place(&part, there & OUTPUT_THERE ? owner : NULL, layout);
    if (job->input.array.data)
        assert_ok(lam_job_read_array(job, &in.array, &err));
    assert_ok(lam_job_write_array(job, &out.array, &err));

    if (!there)
        trial_set(context, "devices", "%s",
                  sim && seed % 5 == 0 ? "1,0" : workers[random_bits(&seed) % LAM_COUNT(workers)]);
    trial_set(context, "threads", "%d", (int)random_between(&seed, 1, 6));
    const bool is_ample = there && random_bits(&seed) % 2; /* so that more stays on the device */
    const int64_t budget = is_ample ? 128 << 20 : trial_draw_budget(job, &seed);
    trial_set(context, "memory", "%" PRId64, budget);
    if (random_bits(&seed) % 3 == 0) /* as little as three workers can do with, so that spills go to files */
        trial_set(context, "host-memory", "%" PRId64, lam_max(6 * budget, 1 << 20));

    const char *problem = lam_job_run(job, &err) ? err.message : sim ? sim_problem(sim) : NULL;
    unplace(&in, NULL);
    unplace(&out, &part);
    if (owner)
        rig_close(owner);
    if (!problem && !equals_part(&part, &whole, box))
        problem = "the bytes differ from the unsplit result";
    if (problem)
        fail_msg("seed %" PRIu64 ", '%s' on %dx%dx%d, roi %s: %s\n%s", first_seed, chain, (int)size[0],
                 (int)size[1], (int)size[2], roi, problem, lam_job_report(job) ? lam_job_report(job) : "");

    json_t *report = trial_report(job);
    assert_in_range(json_integer_value(json_object_get(report, "peak_device_bytes")), 1, budget);
    count_coverage(seen, report);
    json_decref(report);
    lam_job_destroy(job);
    lam_context_destroy(context);
    trial_end_sim(sim);
    free(input.data);
    free(whole.data);
    free(part.data);
}

/* Every operation, and then none: a conversion. A NULL back end is the simulator, which gets all of every 120
 * cases; a real one gets `share`. */
static coverage run_cases(const lam_backend *backend, int share, bool uses_device_arrays)
{
    const char *seed = getenv("LAMELLA_TEST_SEED"), *count = getenv("LAMELLA_TEST_CASES");
    coverage seen = {0};
    for (int op = 0; op == 0 || lam_ops[op - 1]; op++) {
        /* Each case of deconvolve plans three transforms, which takes a GPU's library seconds. */
        const int64_t all = lam_ops[op] && strcmp(lam_ops[op]->name, "deconvolve") == 0 ? 720 : 120;
        for (int i = 0; i < lam_div_up((count ? strtol(count, NULL, 10) : 80) * share, all); i++)
            run_case(lam_ops[op], backend, (seed ? strtoull(seed, NULL, 10) : 1) + i,
                     uses_device_arrays ? 3 - i % 4 % 3 : 0, &seen);
    }
    return seen;
}

static void any_split_gives_the_same_bytes_on_the_simulator(void **state)
{
    (void)state;
    const coverage seen = run_cases(NULL, 120, false);
    print_message("cut along x %d, y %d, z %d; marched %d; several sweeps %d, through a file %d\n",
                  seen.cuts[0], seen.cuts[1], seen.cuts[2], seen.strides, seen.sweeps, seen.files);
    if (!getenv("LAMELLA_TEST_CASES"))
        assert_true(seen.cuts[0] && seen.cuts[1] && seen.cuts[2] && seen.strides && seen.sweeps &&
                    seen.files);
}

static void device_arrays_give_the_same_bytes(void **state)
{
    (void)state;
    const coverage seen = run_cases(NULL, 48, true);
    if (!getenv("LAMELLA_TEST_CASES"))
        assert_true(seen.cuts[0] && seen.cuts[1] && seen.strides && seen.sweeps && seen.kept_there);
}

static void any_split_gives_the_same_bytes_on(void **state)
{
    const lam_backend *backend = trial_backend(*state);
    if (!trial_backend_starts(backend))
        skip();
    /* An open device keeps the driver's context, and its compiled kernels, from one case to the next. */
    lam_error err;
    lam_device *device;
    assert_ok(lam_device_open(backend, 0, 1, &device, &err));
    run_cases(backend, strcmp(*state, "opencl") == 0 ? 6 : 20, false);
    if (strcmp(*state, "cuda") == 0)
        run_cases(backend, 20, true);
    lam_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_bytes_on_the_simulator),
        cmocka_unit_test(device_arrays_give_the_same_bytes),
        {"any_split_gives_the_same_bytes_on_cpu", any_split_gives_the_same_bytes_on, .initial_state = "cpu"},
        {"any_split_gives_the_same_bytes_on_cuda", any_split_gives_the_same_bytes_on,
         .initial_state = "cuda"},
        {"any_split_gives_the_same_bytes_on_direct", any_split_gives_the_same_bytes_on,
         .initial_state = "direct"},
        {"any_split_gives_the_same_bytes_on_opencl", any_split_gives_the_same_bytes_on,
         .initial_state = "opencl"},
    };
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));

    /* Not as the group's set-up, whose state would replace each test's own. */
    void *folder;
    if (enter_new_folder(&folder))
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return remove_folder(&folder) || failures;
}
