/* The back-projector of FBP, against its definition in float64 and against itself under random splits.
 * LAMELLA_TEST_SEED and LAMELLA_TEST_CASES draw other cases. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"
#include "ops/ct/back/back.h"
#include "stream/chain.h"
#include "support/sim.h"
#include "support/trial.h"

/* What sets a kind of scan apart. Each reaches another kernel, or another branch of one. */
enum {
    CONE = 1,
    TILT = 2,
    LEAN = 4,
    HELIX = 8,
    SLICE = 16,
    COARSE = 32, /* voxels of many pixels */
    FINE = 64,
    FLIP = 128, /* rows fall as z rises */
    WIDE = 256,
    NEAR = 512, /* a source that almost touches the volume */
};

static const int kinds[] = {0,           CONE,         CONE | TILT,   TILT,          LEAN,
                            SLICE,       CONE | SLICE, CONE | HELIX,  HELIX | FLIP,  CONE | FLIP | FINE,
                            FINE,        COARSE,       CONE | COARSE, TILT | COARSE, SLICE | COARSE,
                            CONE | NEAR, WIDE,         WIDE | CONE,   WIDE | SLICE,  CONE | TILT | NEAR};

typedef struct scan {
    uint64_t number;
    lam_geometry geometry;
    lam_back_params params;
    lam_array sinograms; /* in [0, 1) */
} scan;

static double between(uint64_t *seed, double lo, double hi)
{
    return lo + (hi - lo) * random_unit(seed);
}

static void draw_sizes(lam_geometry *g, int kind, double pixels_per_voxel, uint64_t *seed)
{
    g->volume[LAM_X] = kind & WIDE ? 16001 : random_between(seed, 1, 75);
    g->volume[LAM_Y] = kind & WIDE ? 1 : random_between(seed, 1, 40);
    g->volume[LAM_Z] = kind & SLICE ? 1 : kind & WIDE ? 10 : random_between(seed, 2, 37);
    for (int axis = LAM_X; axis <= LAM_Z; axis += 2)
        g->sinograms[axis] =
            1 + (int64_t)((double)g->volume[axis] * pixels_per_voxel * between(seed, 0.7, 1.3));
    g->sinograms[LAM_ROW] = kind & SLICE ? 1 : g->sinograms[LAM_ROW];
    /* Kernels take views in batches, and some scans are to have several. */
    const bool is_small = lam_box_voxels(lam_box_of(g->volume)) < 9000 && !(kind & COARSE);
    g->sinograms[LAM_VIEW] = kind & WIDE ? 2 : random_between(seed, 1, is_small ? 100 : 11);
}

static void draw_scan(scan *s, uint64_t number, uint64_t *seed)
{
    const int kind = kinds[number % LAM_COUNT(kinds)];
    const double pixels_per_voxel = kind & COARSE ? between(seed, 1.4, 7)
                                    : kind & FINE ? between(seed, 0.1, 0.5)
                                                  : between(seed, 0.8, 1.33);
    lam_geometry *g = &s->geometry;
    *s = (scan){number, {.is_cone = kind & CONE}};
    draw_sizes(g, kind, pixels_per_voxel, seed);

    const double reach = hypot(hypot((double)g->volume[LAM_X], (double)g->volume[LAM_Y]),
                               kind & TILT ? (double)g->volume[LAM_Z] : 0) /
                         2;
    const double magnification = kind & CONE ? between(seed, 1, 5) : 1;
    lam_orbit orbit = {.source_origin = kind & CONE ? reach * (kind & NEAR ? 1.1 : between(seed, 2, 6)) : 0};
    orbit.source_detector = orbit.source_origin * magnification;
    orbit.pixel[0] = magnification / pixels_per_voxel;
    orbit.pixel[1] = kind & FLIP ? -orbit.pixel[0] : orbit.pixel[0];
    orbit.center[0] = (double)g->sinograms[LAM_COLUMN] * between(seed, 0.3, 0.7);
    orbit.center[1] = kind & SLICE ? 0 : (double)g->sinograms[LAM_ROW] * between(seed, 0.3, 0.7);
    orbit.yaw_rad = random_bits(seed) % 3 ? 0 : between(seed, -0.03, 0.03);
    orbit.roll_rad = kind & TILT ? between(seed, -0.5, 0.5) : 0;
    orbit.pitch_rad = kind & TILT ? between(seed, -0.1, 0.1) : 0;
    orbit.lean_rad = kind & LEAN ? between(seed, -1, 1) : 0;

    g->poses = malloc(g->sinograms[LAM_VIEW] * sizeof *g->poses);
    assert_non_null(g->poses);
    for (int64_t view = 0; view < g->sinograms[LAM_VIEW]; view++) {
        lam_pose *pose = &g->poses[view];
        *pose = lam_orbit_pose(&orbit, g->sinograms[LAM_COLUMN], g->sinograms[LAM_ROW], between(seed, 0, 7));
        const double lift = kind & HELIX ? 80 * ((double)view / (double)g->sinograms[LAM_VIEW] - 0.5) : 0;
        pose->center[LAM_Z] += lift;
        pose->source[LAM_Z] += g->is_cone ? lift : 0;
    }
    lam_error err;
    assert_ok(lam_geometry_check(g, &err));

    s->params =
        (lam_back_params){g, between(seed, 0.1, 2), random_bits(seed) % 2 ? 0 : reach * random_unit(seed)};
    s->sinograms = trial_array(g->sinograms, LAM_F32, seed);
    for (int64_t i = 0; i < lam_box_voxels(lam_box_of(g->sinograms)); i++)
        ((float *)s->sinograms.data)[i] = (float)random_unit(seed);
}

static void release_scan(scan *s)
{
    free(s->geometry.poses);
    free(s->sinograms.data);
}

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}

static int64_t index_in(lam_box box, int64_t x, int64_t y, int64_t z)
{
    return ((z - box.lo[LAM_Z]) * lam_box_extent(box, LAM_Y) + y - box.lo[LAM_Y]) *
               lam_box_extent(box, LAM_X) +
           x - box.lo[LAM_X];
}

#define EACH_VOXEL(box)                                             \
    for (int64_t z = (box).lo[LAM_Z]; z < (box).hi[LAM_Z]; z++)     \
        for (int64_t y = (box).lo[LAM_Y]; y < (box).hi[LAM_Y]; y++) \
            for (int64_t x = (box).lo[LAM_X]; x < (box).hi[LAM_X]; x++)

/* ---- The definition ---- */

static double interpolate(const scan *s, int64_t view, double column, double row)
{
    const lam_box all = lam_box_of(s->geometry.sinograms);
    const int64_t left = (int64_t)floor(column), below = (int64_t)floor(row);
    const lam_box near =
        lam_box_intersect(all, (lam_box){{left, view, below}, {left + 2, view + 1, below + 2}});
    double sum = 0;
    EACH_VOXEL (near)
        sum += ((const float *)s->sinograms.data)[index_in(all, x, y, z)] * (1 - fabs(column - (double)x)) *
               (1 - fabs(row - (double)z));
    return sum;
}

/* Neighbouring pixels differ by up to 1, so the tolerance is an error in position, in pixels. */
static void judge(const scan *s, const float *volume, uint64_t *seed)
{
    const lam_geometry *g = &s->geometry;
    const double tolerance = g->volume[LAM_X] > 1000 ? 0.005 : 0.0005;
    for (int sample = 0; sample < 200; sample++) {
        int64_t at[3];
        for (int i = 0; i < 3; i++)
            at[i] = lam_clamp(random_between(seed, -2, g->volume[i] + 1), 0, g->volume[i] - 1);
        const double p[3] = {(double)at[0], (double)at[1], (double)at[2]};
        const double distance =
            hypot(p[0] - (double)(g->volume[0] - 1) / 2, p[1] - (double)(g->volume[1] - 1) / 2);
        const bool is_inside = s->params.radius == 0 || distance <= s->params.radius;
        double sum = 0, weights = 0;
        for (int64_t view = 0; is_inside && view < g->sinograms[LAM_VIEW]; view++) {
            double m[3][4];
            lam_geometry_matrix(g, view, m);
            const double w = lam_dot(m[2], p) + m[2][3], weight = s->params.scale / (w * w);
            sum += weight *
                   interpolate(s, view, (lam_dot(m[0], p) + m[0][3]) / w, (lam_dot(m[1], p) + m[1][3]) / w);
            weights += weight;
        }
        const float got = volume[index_in(lam_box_of(g->volume), at[0], at[1], at[2])];
        if (!(fabs(got - sum) <= tolerance * weights))
            fail_msg("case %" PRIu64 ": voxel %g,%g,%g is %g, not %g", s->number, p[0], p[1], p[2], got, sum);
    }
}

/* ---- One call, set up by hand so that it can be as awkward as the contract allows ---- */

typedef struct bench {
    lam_device *device;
    lam_queue *queue;
    lam_event *event;
    lam_buffer *buffers[10];
    int count;
} bench;

static lam_span allocate(bench *b, lam_memory memory, int64_t bytes)
{
    lam_error err;
    assert_ok(lam_buffer_create(b->device, memory, bytes, &b->buffers[b->count], &err));
    return lam_buffer_span(b->buffers[b->count++]);
}

/* `values` may be NULL for NaN. */
static lam_span upload(bench *b, const float *values, int64_t bytes)
{
    lam_error err;
    const lam_span span = allocate(b, LAM_MEMORY_DEVICE, bytes);
    if (!values) {
        assert_ok(lam_queue_fill(b->queue, span, UINT32_MAX, &err));
        return span;
    }
    const lam_span pinned = allocate(b, LAM_MEMORY_PINNED, bytes);
    memcpy(lam_span_host(pinned, LAM_WRITE), values, bytes);
    assert_ok(lam_queue_copy(b->queue, span, pinned, &err));
    return span;
}

/* A ring that holds `need`, and NaN wherever it has room. */
static lam_window upload_input(bench *b, const scan *s, lam_box need, uint64_t *seed)
{
    lam_view view = lam_view_over(need, INT32_MAX, 1);
    view.depth += (int32_t)random_between(seed, 0, 2);
    float *ring = malloc(lam_view_bytes(view));
    assert_non_null(ring);
    memset(ring, 0xff, lam_view_bytes(view));
    EACH_VOXEL (need)
        ring[lam_view_offset(view, (int32_t)x, (int32_t)y, (int32_t)z)] =
            ((const float *)s->sinograms.data)[index_in(lam_box_of(s->geometry.sinograms), x, y, z)];
    const lam_window window = {view, upload(b, ring, lam_view_bytes(view))};
    free(ring);
    return window;
}

/* Replaces `sums`, which are `out` packed, and are the operand if `resumes`. */
static void run_call(bench *b, const scan *s, const lam_op *op, lam_box out, bool resumes, float *sums,
                     uint64_t *seed)
{
    lam_error err;
    const lam_box need = lam_op_input(op, out);
    lam_call call = {.march = {need, out, lam_max(lam_box_extent(need, LAM_Z), lam_box_extent(out, LAM_Z))},
                     .out = out,
                     .fed = need.hi[LAM_Z],
                     .input = upload_input(b, s, need, seed),
                     .output = {lam_view_over(out, INT32_MAX, 1)},
                     .table = upload(b, op->table.values, lam_table_bytes(&op->table)),
                     .queue = b->queue,
                     .device = lam_device_describe(b->device)};
    call.output.span = upload(b, NULL, lam_view_bytes(call.output.view));
    call.scratch = upload(b, NULL, lam_max(op->type->scratch(op, &call.march, call.device), 4));
    if (resumes)
        call.operands[0] = upload(b, sums, lam_box_voxels(out) * (int64_t)sizeof *sums);
    assert_ok(op->type->run(op, &call, &err));

    const lam_span result = allocate(b, LAM_MEMORY_PINNED, call.output.span.bytes);
    assert_ok(lam_queue_copy(b->queue, result, call.output.span, &err));
    assert_ok(lam_event_record(b->event, b->queue, &err));
    assert_ok(lam_event_wait(b->event, (lam_deadline){.seconds = 600}, &err));
    const float *ring = lam_span_host(result, LAM_READ);
    EACH_VOXEL (out)
        sums[index_in(out, x, y, z)] =
            ring[lam_view_offset(call.output.view, (int32_t)x, (int32_t)y, (int32_t)z)];
    while (b->count > 0)
        lam_buffer_destroy(b->buffers[--b->count]);
}

static float *run_box(bench *b, const scan *s, const lam_op *op, lam_box out, int parts, uint64_t *seed)
{
    float *sums = malloc(lam_box_voxels(out) * sizeof *sums);
    assert_non_null(sums);
    for (int index = 0; index < parts; index++) {
        lam_op *part = lam_op_copy(op);
        assert_non_null(part);
        if (parts > 1)
            op->type->divide(part, index, parts);
        run_call(b, s, part, out, index > 0, sums, seed);
        free(part);
    }
    return sums;
}

static lam_op *prepared(const lam_back_params *params)
{
    lam_error err;
    lam_volume in = {.dtype = LAM_F32};
    memcpy(in.size, params->geometry->sinograms, sizeof in.size);
    lam_op *op = lam_back_create(params);
    assert_non_null(op);
    assert_ok(lam_op_prepare(op, &in, &err));
    return op;
}

static void check_scan(bench *b, const scan *s, uint64_t *seed)
{
    lam_op *op = prepared(&s->params);
    const lam_box all = lam_box_of(s->geometry.volume);
    float *whole = run_box(b, s, op, all, 1, seed);
    judge(s, whole, seed);

    lam_box box;
    for (int i = 0; i < 3; i++) {
        box.lo[i] = random_between(seed, 0, all.hi[i] - 1);
        box.hi[i] = random_between(seed, box.lo[i] + 1, lam_min(all.hi[i], box.lo[i] + 100));
    }
    float *piece = run_box(b, s, op, box, (int)random_between(seed, 1, lam_min(op->max_parts, 4)), seed);
    EACH_VOXEL (box)
        if (lam_float_bits(piece[index_in(box, x, y, z)]) != lam_float_bits(whole[index_in(all, x, y, z)]))
            fail_msg("case %" PRIu64 ": a split changes voxel %d,%d,%d", s->number, (int)x, (int)y, (int)z);
    free(piece);
    free(whole);
    lam_op_destroy(op);
}

static void each_kind_of_scan_is_right_under_any_split(void **state)
{
    lam_error err;
    const lam_backend *backend = trial_backend(*state);
    if (!trial_backend_starts(backend))
        skip();
    bench b = {0};
    assert_ok(lam_device_open(backend, 0, 2, &b.device, &err));
    assert_ok(lam_queue_create(b.device, &b.queue, &err));
    assert_ok(lam_event_create(b.device, &b.event, &err));
    const uint64_t first = from_environment("LAMELLA_TEST_SEED", 0);
    for (uint64_t i = 0; i < from_environment("LAMELLA_TEST_CASES", LAM_COUNT(kinds)); i++) {
        uint64_t seed = first + i;
        scan s;
        draw_scan(&s, seed, &seed);
        check_scan(&b, &s, &seed);
        release_scan(&s);
    }
    lam_event_destroy(b.event);
    lam_queue_destroy(b.queue);
    lam_device_close(b.device);
}

#define ON(backend)                                                                \
    {                                                                              \
        "each_kind_of_scan_is_right_under_any_split_on_" backend,                  \
            each_kind_of_scan_is_right_under_any_split, .initial_state = (backend) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {ON("cpu"), ON("opencl"), ON("cuda")};
    if (getenv("LAMELLA_TEST_FILTER"))
        cmocka_set_test_filter(getenv("LAMELLA_TEST_FILTER"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
