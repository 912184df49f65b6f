/* Jobs on arrays of every type and layout: in host memory, in the simulator's, and in a CUDA card's. */
#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/files.h"
#include "support/placed.h"
#include "support/trial.h"

/* Where the arrays lie and the jobs run. */
static struct {
    const lam_backend *backend;
    lam_sim *sim;
    test_rig *owner; /* NULL on the host */
    lam_context *context;
    uint64_t seed;
} home;

static lam_array zeros(int64_t x, int64_t y, int64_t z, lam_dtype dtype)
{
    const lam_array array = {sizeof array, calloc(x * y * z, lam_dtype_bytes(dtype)), dtype, {x, y, z}};
    assert_non_null(array.data);
    return array;
}

static lam_array zeros_like(const lam_array *model, lam_dtype dtype)
{
    return zeros(model->size[LAM_X], model->size[LAM_Y], model->size[LAM_Z], dtype);
}

static int64_t count_of(const lam_array *array)
{
    return lam_box_voxels(lam_box_of(array->size));
}

/* Runs the job between copies of two packed arrays, each laid out at random. Either may be NULL. */
static lam_status run_placed(lam_job *job, const lam_array *in, const lam_array *out, lam_error *err)
{
    placed ends[2];
    if (in) {
        ends[0] = place(in, home.owner, &home.seed);
        assert_int_equal(lam_job_read_array(job, &ends[0].array, err), LAM_OK);
    }
    if (out) {
        ends[1] = place(out, home.owner, &home.seed);
        assert_int_equal(lam_job_write_array(job, &ends[1].array, err), LAM_OK);
    }
    const lam_status status = lam_job_run(job, err);
    if (in)
        unplace(&ends[0], NULL);
    if (out)
        unplace(&ends[1], out);
    if (home.owner)
        rig_release(home.owner);
    return status;
}

static lam_status convert(const lam_array *in, const lam_array *out, const char *nan, lam_error *err)
{
    lam_job *job = trial_job(home.context, "", NULL);
    assert_int_equal(lam_job_set(job, "nan", nan, err), LAM_OK);
    const lam_status status = run_placed(job, in, out, err);
    lam_job_destroy(job);
    return status;
}

/* ---- Types ---- */

static long double decode_float(unsigned word, int fraction_bits, int bias)
{
    const int exponent = (int)(word & 0x7fff) >> fraction_bits, one = 1 << fraction_bits;
    const long double size =
        ldexpl((word & (one - 1)) + (exponent ? one : 0), (exponent ? exponent : 1) - bias - fraction_bits);
    return exponent > 2 * bias ? NAN : word >> 15 ? -size : size;
}

/* Exactly, and by none of the library's code. */
static long double value_at(const lam_array *array, int64_t i)
{
#define AS(dtype, type) \
    case dtype:         \
        return ((const type *)array->data)[i]
    switch (array->dtype) {
        AS(LAM_U8, uint8_t);
        AS(LAM_I8, int8_t);
        AS(LAM_U16, uint16_t);
        AS(LAM_I16, int16_t);
        AS(LAM_U32, uint32_t);
        AS(LAM_I32, int32_t);
        AS(LAM_U64, uint64_t);
        AS(LAM_I64, int64_t);
        AS(LAM_F32, float);
        AS(LAM_F64, double);
    case LAM_F16:
        return decode_float(((const uint16_t *)array->data)[i], 10, 15);
    case LAM_BF16:
        return decode_float(((const uint16_t *)array->data)[i], 7, 127);
    default:
        return ((const uint8_t *)array->data)[i] != 0;
    }
}

/* Any bits that a float can stand for, in rows both short and longer than any piece that is converted. */
static lam_array random_elements(lam_dtype dtype, int round)
{
    const lam_array array = round % 2 ? zeros(1100 + round, 3, 2, dtype) : zeros(13 + round, 7, 5, dtype);
    const int64_t unit = lam_dtype_bytes(dtype);
    for (int64_t i = 0; i < count_of(&array); i++)
        do
            memcpy((char *)array.data + i * unit,
                   &(uint64_t){random_bits(&home.seed) >> (i % 4 ? 0 : i % 64)}, unit);
        while (!isfinite((float)value_at(&array, i)));
    return array;
}

static void every_type_is_read_as_the_nearest_float(void **state)
{
    (void)state;
    lam_error err;
    for (lam_dtype dtype = LAM_U8; dtype <= LAM_BOOL; dtype++)
        for (int round = 0; round < 6; round++) {
            const lam_array in = random_elements(dtype, round), out = zeros_like(&in, LAM_F32);
            assert_ok(convert(&in, &out, "error", &err));
            for (int64_t i = 0; i < count_of(&in); i++)
                if (value_at(&out, i) != (float)value_at(&in, i))
                    fail_msg("%s: %Lg was read as %Lg", lam_dtype_name(dtype), value_at(&in, i),
                             value_at(&out, i));
            free(in.data);
            free(out.data);
        }
}

static long double nearest(float value, lam_dtype dtype)
{
    if (dtype == LAM_F32 || dtype == LAM_F64 || value == 0)
        return value;
    const int step = dtype == LAM_F16    ? (int)lam_max(ilogbf(value), -14) - 10
                     : dtype == LAM_BF16 ? (int)lam_max(ilogbf(value), -126) - 7
                                         : 0;
    return ldexpl(nearbyintl(ldexpl(value, -step)), step);
}

static void every_type_is_written_to_nearest_even(void **state)
{
    (void)state;
    lam_error err;
    for (lam_dtype dtype = LAM_U8; dtype < LAM_BOOL; dtype++)
        for (int round = 0; round < 6; round++) {
            /* Between a value of the type and zero: anywhere, or half way, which gives ties. */
            const lam_array out = random_elements(dtype, round), in = zeros_like(&out, LAM_F32);
            for (int64_t i = 0; i < count_of(&in); i++)
                ((float *)in.data)[i] = (float)(value_at(&out, i) * (i % 2 ? 0.5 : random_unit(&home.seed)));
            assert_ok(convert(&in, &out, "error", &err));
            for (int64_t i = 0; i < count_of(&in); i++)
                if (value_at(&out, i) != nearest(((float *)in.data)[i], dtype))
                    fail_msg("%s: %Lg was written as %Lg", lam_dtype_name(dtype), value_at(&in, i),
                             value_at(&out, i));
            free(in.data);
            free(out.data);
        }
}

static void the_first_value_beyond_a_type_is_refused_with_its_place(void **state)
{
    (void)state;
    static const struct {
        lam_dtype dtype;
        float last; /* that fits */
    } edges[] = {
        {LAM_U8, 0x1.fefffep7F},   {LAM_I16, -32768.5F},      {LAM_F16, 0x1.ffdffep15F},
        {LAM_U32, -0.5F},          {LAM_U32, 0x1.fffffep31F}, {LAM_I32, -0x1p31F},
        {LAM_I32, 0x1.fffffep30F}, {LAM_U64, -0.5F},          {LAM_U64, 0x1.fffffep63F},
        {LAM_I64, -0x1p63F},       {LAM_I64, 0x1.fffffep62F}, {LAM_BF16, 0x1.fefffep127F},
    };
    lam_error err;
    for (int i = 0; i < LAM_COUNT(edges); i++) {
        const lam_array in = zeros(5, 4, 3, LAM_F32), out = zeros_like(&in, edges[i].dtype);
        const float last = ((float *)in.data)[53] = edges[i].last;
        assert_ok(convert(&in, &out, "error", &err));
        assert_true(value_at(&out, 53) == nearest(last, out.dtype));

        char words[64];
        lam_format(words, sizeof words, "x 3, y 2, z 2 does not fit %s", lam_dtype_name(out.dtype));
        ((float *)in.data)[53] = nextafterf(last, last * INFINITY);
        assert_fails(convert(&in, &out, "error", &err), LAM_ERR_DATA, words);
        free(in.data);
        free(out.data);
    }
}

static void what_no_float_holds_follows_the_rule(void **state)
{
    (void)state;
    lam_error err;
    double in_values[60] = {[7] = 3, [27] = NAN, [53] = -INFINITY}, out_values[60] = {0};
    const lam_array in = {sizeof in, in_values, LAM_F64, {5, 4, 3}};
    lam_array out = {sizeof out, out_values, LAM_F64, {5, 4, 3}};
    assert_fails(convert(&in, &out, "error", &err), LAM_ERR_DATA, "x 2, y 1, z 1");
    assert_ok(convert(&in, &out, "keep", &err));
    assert_memory_equal(out_values, in_values, sizeof in_values);

    lam_job *job = trial_job(home.context, "", NULL);
    assert_ok(lam_job_set(job, "nan", "zero", &err));
    assert_ok(run_placed(job, &in, &out, &err));
    assert_memory_equal(out_values, ((double[60]){[7] = 3}), sizeof out_values);
    assert_non_null(strstr(lam_job_report(job), "read 2 non-finite values as 0"));
    assert_non_null(strstr(lam_job_report(job), "f64 values are read as f32"));
    lam_job_destroy(job);

    out.dtype = LAM_I32;
    assert_fails(convert(&in, &out, "keep", &err), LAM_ERR_DATA, "x 2, y 1, z 1 does not fit i32");
    in_values[9] = 1e39;
    assert_fails(convert(&in, &out, "zero", &err), LAM_ERR_DATA, "too large for f32");
}

/* ---- Strides ---- */

static void a_stride_of_zero_repeats(void **state)
{
    (void)state;
    lam_error err;
    const lam_array row = {sizeof row, (int32_t[]){5, 6, 7}, LAM_I32, {3, 1, 1}},
                    out = zeros(3, 3, 3, LAM_U8);
    placed in = place(&row, home.owner, NULL);
    lam_job *job = trial_job(home.context, "", NULL);
    assert_ok(lam_job_write_array(job, &out, &err));
    for (int axis = 0, period = 1; axis <= 3; axis++, period *= 3) {
        lam_array spread = in.array;
        spread.flags = LAM_ARRAY_STRIDED;
        for (int i = 0; i < 3; i++) {
            spread.size[i] = 3;
            spread.stride_bytes[i] = i == axis ? 4 : 0;
        }
        assert_ok(lam_job_read_array(job, &spread, &err));
        assert_ok(lam_job_run(job, &err));
        for (int i = 0; i < 27; i++)
            assert_int_equal(((uint8_t *)out.data)[i], 5 + i / period % 3);
    }
    lam_job_destroy(job);
    unplace(&in, NULL);
    free(out.data);
}

/* One too large to be read a plane at a time. */
static void a_large_array_in_fortran_order_is_read(void **state)
{
    (void)state;
    lam_error err;
    lam_array in = zeros(141, 130, 120, LAM_I64);
    const lam_array out = zeros_like(&in, LAM_F32);
    memcpy(in.stride_bytes, (int64_t[]){8 * 120 * 130, 8 * 120, 8}, sizeof in.stride_bytes);
    for (int64_t i = 0; i < count_of(&in); i++)
        ((int64_t *)in.data)[i] = i / (120 * 130) + i / 120 % 130 * 141 + i % 120 * 141 * 130;
    lam_job *job = trial_job(home.context, "", &in);
    assert_ok(lam_job_write_array(job, &out, &err));
    assert_ok(lam_job_run(job, &err));
    for (int64_t i = 0; i < count_of(&out); i++)
        if (((float *)out.data)[i] != (float)i)
            fail_msg("voxel %lld is wrong", (long long)i);
    lam_job_destroy(job);
    free(in.data);
    free(out.data);
}

/* ---- In place of files ---- */

static void save(const char *path, const lam_array *array)
{
    const specimen made = {{{array->size[0], array->size[1], array->size[2]}, array->dtype}, array->data};
    save_specimen(path, &made, NULL, 1);
}

static void assert_holds(const char *path, const lam_array *array, int64_t z, int64_t planes)
{
    const int64_t plane_bytes = (int64_t)trial_array_bytes(array) / array->size[LAM_Z];
    assert_path_holds(path, &(specimen){{{array->size[0], array->size[1], planes}, array->dtype},
                                        (char *)array->data + z * plane_bytes});
}

static lam_array output_for(const lam_job *job)
{
    lam_error err;
    char *text;
    assert_ok(lam_describe_output(job, &text, &err));
    json_t *outline = json_loads(text, 0, NULL);
    json_int_t x, y, z;
    const char *name;
    assert_int_equal(json_unpack(outline, "{s[III] ss}", "size", &x, &y, &z, "dtype", &name), 0);
    lam_dtype dtype = LAM_U8;
    while (strcmp(lam_dtype_name(dtype), name) != 0)
        dtype++;
    json_decref(outline);
    free(text);
    return zeros(x, y, z, dtype);
}

static placed lend(lam_job *job, const char *option, const lam_array *array)
{
    lam_error err;
    const placed lent = place(array, home.owner, &home.seed);
    assert_ok(lam_step_set_array(job->steps, option, &lent.array, &err));
    return lent;
}

static void an_output_is_described_before_the_run(void **state)
{
    (void)state;
    static const char *const chains[] = {
        "",
        "bin factor=2,3,4 + denoise iterations=2",
        "phantom size=9,8,7",
        "project views=3 angle-range=0,180",
        "reconstruct angle-range=0,180 flat=130 center=14 + bin factor=2",
        "reconstruct angle-range=0,180 flat=130 center=14 method=none",
        "reconstruct angle-range=0,180 center-sweep=13,15,0.5",
        "reconstruct angle-range=0,180 method=sirt iterations=1 size=8,9,10",
        "reconstruct geometry=tilt angle-range=-60,60 thickness=6 pixel-size=1 voxel-size=2",
        "reconstruct geometry=tilt angle-range=-60,60 method=none half=odd pixel-size=1",
    };
    lam_error err;
    const lam_array in = trial_array((int64_t[]){30, 20, 12}, LAM_U16, &home.seed);
    for (int i = 0; i < LAM_COUNT(chains); i++) {
        lam_job *job = trial_job(home.context, chains[i], &in);
        assert_ok(lam_job_set(job, "roi", i % 3 == 2 ? "1:4,2:,:1" : ":,:,:", &err));
        const lam_array out = output_for(job);
        assert_ok(lam_job_set(job, "force", NULL, &err));
        assert_ok(lam_job_write_file(job, "out.npy", &err));
        assert_ok(lam_job_run(job, &err));
        assert_ok(run_placed(job, job->input.array.data ? &in : NULL, &out, &err));
        assert_holds("out.npy", &out, 0, out.size[LAM_Z]);
        lam_job_destroy(job);
        free(out.data);
    }
    free(in.data);
}

static void an_option_takes_an_array_as_it_takes_a_file(void **state)
{
    (void)state;
    lam_error err;
    const lam_array in = trial_array((int64_t[]){30, 4, 5}, LAM_U16, &home.seed);
    const lam_array flat = trial_array((int64_t[]){30, 4, 2}, LAM_F32, &home.seed);
    const lam_array angles = {sizeof angles, (double[]){0.1, 35.3, 70.7, 110.9, 150.1}, LAM_F64, {5, 1, 1}};
    save("flat.npy", &flat);
    save_bytes("angles.txt", "0.1 35.3 70.7 110.9 150.1", 25);
    lam_job *job = trial_job(home.context, "reconstruct center=14 flat=flat.npy angles=angles.txt", &in);
    assert_ok(lam_job_write_file(job, "out.npy", &err));
    assert_ok(lam_job_run(job, &err));

    placed lent[] = {lend(job, "flat", &flat), lend(job, "angles", &angles)};
    assert_true(remove("flat.npy") == 0 && remove("angles.txt") == 0);
    const lam_array out = output_for(job);
    assert_ok(lam_job_write_array(job, &out, &err));
    assert_ok(lam_job_run(job, &err));
    assert_holds("out.npy", &out, 0, out.size[LAM_Z]);

    assert_fails(lam_step_set_array(job->steps, "center", &flat, &err), LAM_ERR_USAGE, "takes an array");
    assert_ok(lam_job_set(job, "resume", NULL, &err));
    save("in.npy", &in);
    assert_ok(lam_job_read_file(job, "in.npy", &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "an array's changes cannot be seen");
    lam_job_destroy(job);
    unplace(&lent[0], NULL);
    unplace(&lent[1], NULL);
    free(in.data);
    free(flat.data);
    free(out.data);
}

enum {
    SIDE = 256,
    FRAMES = 3,
};

/* Noise through a lens of this defocus, at 300 kV with pixels of 2 A, that drifts by a pixel a frame. */
static lam_array film(double defocus)
{
    static fftwf_complex image[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        const double k2 = (pow(remainder(i % SIDE, SIDE), 2) +
                           pow(remainder(floor(i / (double)SIDE), SIDE), 2)) /
                          pow(2.0 * SIDE, 2),
                     wave = 0.019687;
        image[i] = (float complex)(cexp(2 * M_PI * I * random_unit(&home.seed)) *
                                   sin(M_PI * wave * k2 * (defocus - 1.35e7 * wave * wave * k2) + 0.1));
    }
    fftwf_plan plan = fftwf_plan_dft_2d(SIDE, SIDE, image, image, FFTW_BACKWARD, FFTW_ESTIMATE);
    fftwf_execute(plan);
    fftwf_destroy_plan(plan);
    const lam_array movie = zeros(SIDE, SIDE, FRAMES, LAM_U16);
    for (int i = 0; i < SIDE * SIDE * FRAMES; i++)
        ((uint16_t *)movie.data)[i] = (uint16_t)(2000 + 200 * random_unit(&home.seed) +
                                                 crealf(image[(i + i / (SIDE * SIDE)) % (SIDE * SIDE)]));
    return movie;
}

static double found_in(const lam_job *job, size_t item, const char *key)
{
    json_t *report = trial_report(job);
    const json_t *found = json_object_get(json_array_get(json_object_get(report, "items"), item), key);
    assert_true(json_is_number(found));
    const double value = json_number_value(found);
    json_decref(report);
    return value;
}

static void frames_and_ctf_take_arrays_as_they_take_files(void **state)
{
    (void)state;
    lam_error err;
    const lam_array movie = film(12000), gain = zeros(SIDE, SIDE, 1, LAM_F32);
    for (int i = 0; i < SIDE * SIDE; i++)
        ((float *)gain.data)[i] = (float)(1 + random_unit(&home.seed) / 100);
    save("movie.mrc", &movie);
    save("gain.mrc", &gain);

    lam_job *job = trial_job(home.context, "frames pixel-size=2 halves no-ctf gain=gain.mrc out=sums", NULL);
    assert_ok(lam_job_read_files(job, (const char *[]){"movie.mrc"}, 1, &err));
    assert_ok(lam_job_run(job, &err));
    lam_job_destroy(job);
    job = trial_job(home.context, "frames pixel-size=2 halves no-ctf", NULL);
    assert_ok(lam_job_read_array(job, &movie, &err));
    placed lent = lend(job, "gain", &gain);
    const lam_array sums = output_for(job);
    placed in = place(&movie, home.owner, &home.seed), out = place(&sums, home.owner, &home.seed);
    assert_ok(lam_job_read_array(job, &in.array, &err));
    assert_ok(lam_job_write_array(job, &out.array, &err));
    assert_ok(lam_job_run(job, &err));
    lam_job_destroy(job);
    unplace(&lent, NULL);
    unplace(&in, NULL);
    unplace(&out, &sums);
    assert_holds("sums/movie.mrc", &sums, 0, 1);
    assert_holds("sums/movie_odd.mrc", &sums, 1, 1);
    assert_holds("sums/movie_even.mrc", &sums, 2, 1);

    job = trial_job(home.context, "ctf pixel-size=2", NULL);
    assert_ok(run_placed(job, &sums, NULL, &err));
    const double defocus = found_in(job, 1, "defocus_u");
    assert_float_equal(defocus, 12000, 150);
    lam_job_destroy(job);
    job = trial_job(home.context, "ctf pixel-size=2", NULL);
    assert_ok(lam_job_read_files(job, (const char *[]){"sums/movie_odd.mrc"}, 1, &err));
    assert_ok(lam_job_run(job, &err));
    assert_true(found_in(job, 0, "defocus_u") == defocus);
    lam_job_destroy(job);
    free(movie.data);
    free(gain.data);
    free(sums.data);
}

static void sums_made_with_an_array_are_never_resumed(void **state)
{
    (void)state;
    lam_error err;
    const lam_array movie = film(12000), gain = zeros(SIDE, SIDE, 1, LAM_U8);
    memset(gain.data, 2, SIDE * SIDE);
    save("movie.mrc", &movie);
    for (int has_gain = 1; has_gain >= 0; has_gain--) {
        lam_job *job = trial_job(home.context, "frames pixel-size=2 no-ctf rigid out=sums", NULL);
        assert_ok(lam_job_read_files(job, (const char *[]){"movie.mrc"}, 1, &err));
        if (has_gain) {
            assert_ok(lam_step_set_array(job->steps, "gain", &gain, &err));
            assert_ok(lam_job_run(job, &err));
        }
        assert_ok(lam_job_set(job, "resume", NULL, &err));
        assert_fails(lam_job_run(job, &err), has_gain ? LAM_ERR_USAGE : LAM_ERR_IO,
                     has_gain ? "resume needs files" : "not from these inputs");
        lam_job_destroy(job);
    }
    free(movie.data);
    free(gain.data);
}

/* ---- Device memory ---- */

static void a_misplaced_array_is_refused(void **state)
{
    (void)state;
    lam_error err;
    const lam_array packed = zeros(5, 4, 3, LAM_F32);
    placed there = place(&packed, home.owner, NULL);
    lam_array beyond = there.array, unknown = there.array, here = packed;
    beyond.stride_bytes[LAM_Z] = INT64_C(1) << 40;
    unknown.backend = "metal";
    here.backend = there.array.backend;

    lam_job *job = trial_job(home.context, "", &beyond);
    assert_ok(lam_job_write_array(job, &packed, &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "the input array: reaches outside");
    assert_ok(lam_job_read_array(job, &here, &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "the input array: ");
    assert_fails(lam_job_read_array(job, &unknown, &err), LAM_ERR_USAGE, "cannot be 'metal'");

    assert_ok(lam_job_read_array(job, &there.array, &err));
    assert_ok(lam_context_set(home.context, "devices", "1", &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "is on device 0, where alone");
    assert_ok(lam_context_set(home.context, "devices", "0", &err));
    assert_ok(lam_job_run(job, &err));
    assert_ok(lam_job_write_array(job, &there.array, &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "overlap");
    lam_job_destroy(job);
    unplace(&there, NULL);
    free(packed.data);
}

static void a_job_follows_its_arrays_and_the_next_one_returns(void **state)
{
    (void)state;
    lam_error err;
    test_rig *second = rig_open(home.backend, 1);
    const lam_array packed = trial_array((int64_t[]){5, 4, 3}, LAM_F32, &home.seed);
    const lam_array out = zeros_like(&packed, LAM_F32);
    placed away = place(&packed, second, &home.seed), near = place(&out, home.owner, &home.seed);
    assert_int_equal(unsetenv("LAMELLA_DEVICES"), 0);
    home.context->given &= ~(UINT64_C(1) << lam_options_find(lam_context_options, "devices"));

    lam_job *job = trial_job(home.context, "", &away.array);
    assert_ok(lam_job_write_array(job, &near.array, &err));
    assert_fails(lam_job_run(job, &err), LAM_ERR_USAGE, "is on device 0, and the input on device 1");
    assert_ok(lam_job_write_array(job, &out, &err));
    assert_ok(lam_job_run(job, &err));
    assert_int_equal(home.context->devices->index, 1);
    assert_memory_equal(out.data, packed.data, trial_array_bytes(&out));
    assert_ok(lam_job_read_array(job, &packed, &err));
    assert_ok(lam_job_run(job, &err));
    assert_int_equal(home.context->devices->index, 0);
    lam_job_destroy(job);
    unplace(&away, NULL);
    unplace(&near, NULL);
    rig_close(second);
    free(packed.data);
    free(out.data);
}

/* What does cross is tables and sums. */
static void voxels_stay_on_the_device(void **state)
{
    (void)state;
    static const char *const chains[] = {
        "denoise weight=3 iterations=4 + mask radius=20 + bin factor=2",
        "reconstruct angle-range=0,180 size=24,24,64 + denoise weight=3 iterations=2",
        "reconstruct angle-range=0,180 size=8,8,8 method=sirt iterations=1",
    };
    lam_error err;
    const lam_array packed = trial_array((int64_t[]){64, 64, 32}, LAM_F32, &home.seed);
    for (int i = 0; i < LAM_COUNT(chains); i++) {
        placed in = place(&packed, home.owner, &home.seed);
        lam_job *job = trial_job(home.context, chains[i], &in.array);
        const lam_array result = output_for(job);
        placed out = place(&result, home.owner, &home.seed);
        assert_ok(lam_job_write_array(job, &out.array, &err));
        const int64_t before = sim_bus_bytes(home.sim);
        assert_ok(lam_job_run(job, &err));
        assert_in_range(sim_bus_bytes(home.sim) - before, 1, trial_array_bytes(&packed) / 8);
        lam_job_destroy(job);
        unplace(&in, NULL);
        unplace(&out, NULL);
        free(result.data);
    }
    free(packed.data);
}

/* The chain keeps results on the device both between its phases and while it measures the noise. */
static void any_failure_of_the_device_leaves_the_arrays_to_their_owner(void **state)
{
    (void)state;
    lam_error err;
    const lam_array packed = trial_array((int64_t[]){12, 6, 5}, LAM_F32, &home.seed);
    lam_job *job = trial_job(
        home.context, "denoise weight=1 iterations=1 + reconstruct angle-range=0,180 + denoise iterations=1",
        &packed);
    const lam_array result = output_for(job);
    placed in = place(&packed, home.owner, &home.seed), out = place(&result, home.owner, &home.seed);
    assert_ok(lam_job_read_array(job, &in.array, &err));
    assert_ok(lam_job_write_array(job, &out.array, &err));
    const int64_t owned = sim_live_objects(home.sim);
    for (sim_call kind = SIM_OPEN; kind < SIM_CALL_KINDS; kind++)
        for (int64_t nth = 1;; nth++) {
            lam_context_stop(home.context);
            sim_inject(home.sim, kind, nth, SIM_FAIL_NOW);
            const lam_status status = lam_job_run(job, &err);
            if (!sim_has_struck(home.sim)) {
                assert_ok(status);
                break;
            }
            assert_true(status && strstr(err.message, "simulated"));
            assert_int_equal(sim_live_objects(home.sim), owned);
        }
    sim_inject(home.sim, SIM_OPEN, 0, SIM_FAIL_NOW);
    lam_job_destroy(job);
    unplace(&in, NULL);
    unplace(&out, NULL);
    free(packed.data);
    free(result.data);
}

/* ---- Homes ---- */

static int move_in(void **state)
{
    home.context = trial_context(home.backend);
    home.owner = home.backend == trial_backend("cpu") ? NULL : rig_open(home.backend, 0);
    home.seed = 1;
    return enter_new_tmpfs_folder(state);
}

static int move_out(void **state)
{
    lam_context_destroy(home.context);
    if (home.owner)
        rig_close(home.owner);
    if (home.sim && sim_problem(home.sim))
        fail_msg("%s", sim_problem(home.sim));
    return remove_folder(state);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, move_in, move_out)
    const struct CMUnitTest anywhere[] = {
        TEST(every_type_is_read_as_the_nearest_float),
        TEST(every_type_is_written_to_nearest_even),
        TEST(the_first_value_beyond_a_type_is_refused_with_its_place),
        TEST(what_no_float_holds_follows_the_rule),
        TEST(a_stride_of_zero_repeats),
        TEST(an_output_is_described_before_the_run),
        TEST(an_option_takes_an_array_as_it_takes_a_file),
        TEST(frames_and_ctf_take_arrays_as_they_take_files),
    };
    const struct CMUnitTest on_the_host[] = {
        TEST(a_large_array_in_fortran_order_is_read),
        TEST(sums_made_with_an_array_are_never_resumed),
    };
    const struct CMUnitTest on_a_device[] = {TEST(a_misplaced_array_is_refused)};
    const struct CMUnitTest simulated[] = {
        TEST(a_job_follows_its_arrays_and_the_next_one_returns),
        TEST(voxels_stay_on_the_device),
        TEST(any_failure_of_the_device_leaves_the_arrays_to_their_owner),
    };
#define RUN(tests) cmocka_run_group_tests(tests, NULL, NULL)
    home.backend = trial_backend("cpu");
    int failures = RUN(anywhere) + RUN(on_the_host);

    home.sim = sim_create((sim_config){.seed = 1, .devices = 2, .memory_bytes = 32 << 20});
    home.backend = sim_backend(home.sim);
    failures += RUN(anywhere) + RUN(on_a_device) + RUN(simulated);
    sim_destroy(home.sim);
    home.sim = NULL;

    home.backend = trial_backend("cuda");
    if (trial_backend_starts(home.backend)) {
        test_rig *keeper = rig_open(home.backend, 0); /* of the driver's context, between tests */
        failures += RUN(anywhere) + RUN(on_a_device);
        rig_close(keeper);
    }
    return failures;
}
