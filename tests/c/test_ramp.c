/* The filter against a convolution in double, and its weights against scans of known bodies, which are
 * back-projected plainly at a few points. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/filter/ramp.h"
#include "support/sim.h"
#include "support/trial.h"

#define COLUMNS 96
#define PARALLEL(...) .orbit = {.pixel = {1, 1}, __VA_ARGS__}
#define CONE(...) .orbit = {150, 300, {2, 2}, __VA_ARGS__}

typedef enum order {
    EVEN,
    UNEVEN, /* and shuffled */
    TWICE,
} order;

typedef struct scan {
    const char *name;
    double from, to; /* degrees; the end is left out */
    int64_t views;
    lam_orbit orbit;    /* whose centre counts from the detector's middle */
    double body;        /* its radius; 0 for 40 */
    int64_t rows;       /* 0 for 2 */
    const char *notice; /* or the refusal */
    order order;
    double skipped[2]; /* views between these angles move on by as much */
    double rise;       /* for each turn */
    double shift[2];   /* of the axis and the body */
    double stretch;    /* of the body along z; 0 for next to endless */
    bool is_upended;   /* the axis is y */
} scan;

static lam_geometry make_geometry(const scan *s, int64_t columns)
{
    const int64_t rows = s->rows ? s->rows : 2;
    const int64_t side = s->body ? 2 * (int64_t)s->body : 80;
    lam_geometry g = {s->orbit.source_origin > 0, {side, side, 1}, {columns, s->views, rows}};
    g.poses = calloc(s->views, sizeof *g.poses);
    assert_non_null(g.poses);
    lam_orbit orbit = s->orbit;
    orbit.center[0] += (double)(columns - 1) / 2;
    orbit.center[1] += (double)(rows - 1) / 2;
    for (int64_t i = 0; i < s->views; i++) {
        const int64_t distinct = s->order == TWICE ? s->views - 20 : s->views;
        double x = (double)((s->order == UNEVEN ? i * 37 : i) % distinct) / (double)distinct;
        x += s->order == UNEVEN ? 0.1 * sin(2 * M_PI * x) : 0;
        double angle = s->from + (s->to - s->from) * x;
        angle += angle >= s->skipped[0] ? s->skipped[1] - s->skipped[0] : 0;
        lam_pose *pose = &g.poses[i];
        *pose = lam_orbit_pose(&orbit, columns, rows, angle * LAM_DEGREE);
        const double shift[3] = {s->shift[0], s->shift[1], s->rise * (angle - (s->from + s->to) / 2) / 360};
        for (int axis = 0; axis < 3; axis++) {
            pose->center[axis] += shift[axis];
            pose->source[axis] += g.is_cone ? shift[axis] : i % 3 ? 0 : -3 * pose->source[axis];
        }
    }
    return g;
}

static void upend(double v[3])
{
    const double y = v[1];
    v[1] = v[2];
    v[2] = -y;
}

/* A body of density 1 with a denser one in it: x, y and radius as shares of the body's, and density. */
static const double bodies[2][4] = {{0.03, -0.02, 0.95, 1}, {0.4, 0.25, 0.3, 0.5}};

static double radius_of(const scan *s)
{
    return s->body ? s->body : 40;
}

static float integrate(const scan *s, const double point[3], const double direction[3])
{
    const double stretch = s->stretch ? s->stretch : 1e3, radius = radius_of(s);
    const double d[3] = {direction[0], direction[1], direction[2] / stretch};
    double sum = 0;
    for (int i = 0; i < 2; i++) {
        const double p[3] = {point[0] - s->shift[0] - bodies[i][0] * radius,
                             point[1] - s->shift[1] - bodies[i][1] * radius, point[2] / stretch};
        const double square =
            pow(bodies[i][2] * radius, 2) - lam_dot(p, p) + pow(lam_dot(p, d), 2) / lam_dot(d, d);
        sum += bodies[i][3] * 2 * sqrt(fmax(square, 0) * lam_dot(direction, direction) / lam_dot(d, d));
    }
    return (float)sum;
}

static lam_array project(const scan *s, const lam_geometry *g)
{
    const int64_t *n = g->sinograms;
    const lam_array array = trial_array(n, LAM_F32, &(uint64_t){0});
    for (int64_t i = 0; i < n[0] * n[1] * n[2]; i++) {
        const int64_t column = i % n[0], row = i / n[0] / n[1];
        const lam_pose *pose = &g->poses[i / n[0] % n[1]];
        double point[3], direction[3];
        for (int a = 0; a < 3; a++) {
            point[a] = pose->center[a] + ((double)column - (double)(n[0] - 1) / 2) * pose->across[a] +
                       ((double)row - (double)(n[2] - 1) / 2) * pose->up[a];
            direction[a] = g->is_cone ? point[a] - pose->source[a] : pose->source[a];
        }
        ((float *)array.data)[i] = integrate(s, point, direction);
    }
    return array;
}

static double back_project(const lam_geometry *g, const float *filtered, const double place[3])
{
    const int64_t *n = g->sinograms;
    double sum = 0, voxel[3], m[3][4];
    for (int a = 0; a < 3; a++)
        voxel[a] = place[a] + (double)(g->volume[a] - 1) / 2;
    for (int64_t view = 0; view < n[1]; view++) {
        assert_true(lam_geometry_matrix(g, view, m));
        const double w = lam_dot(m[2], voxel) + m[2][3];
        const double u = (lam_dot(m[0], voxel) + m[0][3]) / w, v = (lam_dot(m[1], voxel) + m[1][3]) / w;
        for (int i = 0; i < 4; i++) {
            const int64_t column = (int64_t)floor(u) + i % 2, row = (int64_t)floor(v) + i / 2;
            if (column >= 0 && column < n[0] && row >= 0 && row < n[2])
                sum += filtered[(row * n[1] + view) * n[0] + column] * (1 - fabs(u - (double)column)) *
                       (1 - fabs(v - (double)row)) / (w * w);
        }
    }
    return sum;
}

static lam_array filter(lam_context *context, const lam_ramp_params *params, const lam_array *input)
{
    lam_op *op = lam_ramp_create(params);
    assert_non_null(op);
    return trial_run_ops(context, &op, 1, input);
}

static void keep_notice(void *user, const char *text)
{
    lam_append(user, 1024, "%s", text);
}

typedef struct result {
    lam_geometry wide;
    float *filtered;
    char notices[1024];
} result;

/* Of the bodies, or of `noise` if it is given. */
static result reconstruct(const scan *s, const lam_array *noise)
{
    lam_error err;
    result r = {0};
    const lam_geometry g = make_geometry(s, COLUMNS);
    const lam_array input = noise ? *noise : project(s, &g);
    for (lam_pose *pose = g.poses; s->is_upended && pose < g.poses + s->views; pose++)
        upend(pose->source), upend(pose->center), upend(pose->across), upend(pose->up);
    const lam_ramp_params params = {&g, LAM_TAPER_HANN, .notices = {keep_notice, r.notices}};
    lam_context *context = trial_context(trial_backend("cpu"));
    r.filtered = filter(context, &params, &input).data;
    assert_ok(lam_ramp_geometry(&params, &r.wide, &err));
    lam_context_destroy(context);
    free(noise ? NULL : input.data);
    free(g.poses);
    return r;
}

static double value_at(const scan *s, const result *r, double x, double y)
{
    double place[3] = {s->shift[0] + x * radius_of(s), s->shift[1] + y * radius_of(s), 0};
    if (s->is_upended)
        upend(place);
    return back_project(&r->wide, r->filtered, place);
}

static void release(const result *r)
{
    free(r->wide.poses);
    free(r->filtered);
}

/* ---- Weights ---- */

static const scan whole_scans[] = {
    {"half turn", 0, 180, 120, PARALLEL()},
    {"half turn inclusive", 0, 181.5, 121, PARALLEL(.center = {3.3})},
    {"descending", 90, -90, 121, PARALLEL()},
    {"uneven", 0, 180, 150, PARALLEL(), .order = UNEVEN},
    {"repeats", 0, 180, 140, PARALLEL(), .order = TWICE},
    {"dropped views", 0, 177, 177, PARALLEL(), .skipped = {50, 53}},
    {"250 degrees", 10, 260, 171, PARALLEL(.center = {-2})},
    {"300 degrees", 10, 310, 171, PARALLEL(.center = {-2})},
    {"turn inclusive", 0, 363, 121, PARALLEL()},
    {"three turns", 0, 1080, 363, PARALLEL()},
    {"offset left", 0, 360, 301, PARALLEL(.center = {-38.2}), 80},
    {"offset right", 0, 360, 300, PARALLEL(.center = {30}), 70},
    {"unequal pixels", 0, 180, 120, .orbit = {.pixel = {-1.7, 0.6}}, 75},
    {"axis elsewhere", 0, 360, 240, PARALLEL(.center = {30}), 70, .shift = {-9, 6}},
    {"laminography", 0, 360, 120, PARALLEL(.lean_rad = 30 * LAM_DEGREE), .rows = 40},
    {"half of that", 0, 180, 90, PARALLEL(.lean_rad = 30 * LAM_DEGREE), .rows = 40,
     .notice = "lack 180 of the 360"},
    {"axis along y", 0, 180, 120, PARALLEL(), .is_upended = true},
    {"cone", 0, 360, 180, CONE()},
    {"cone uneven", 360, 0, 240, CONE(.center = {2.4}), .order = UNEVEN},
    {"cone of a ball", 0, 720, 181, CONE(), .stretch = 1},
    {"short", 0, 217, 150, CONE()},
    {"short backwards", 30, -200, 150, CONE(.center = {-3})},
    {"nearly whole", 0, 350, 200, CONE(.center = {3})},
    {"two gaps", 0, 290, 200, CONE(), .skipped = {30, 60}},
    {"cone offset left", 0, 360, 300, CONE(.center = {-35}), 68},
    {"cone offset right", 0, -360, 300, CONE(.center = {35}), 68},
    {"cone axis elsewhere", 0, 230, 150, CONE(), .shift = {8, -11}},
    {"askew", 0, 230, 150, CONE({1, 1}, 2 * LAM_DEGREE, 8 * LAM_DEGREE, 10 * LAM_DEGREE), .rows = 10},
    {"cone laminography", 0, 360, 120, CONE(.lean_rad = 25 * LAM_DEGREE), .rows = 40},
    {"parallel helix", 0, 720, 240, PARALLEL(), .rows = 16, .rise = 20, .notice = "helix"},
    {"helix", 0, 1080, 360, .orbit = {300, 600, {2, 2}}, .rows = 16, .rise = -16, .notice = "helix"},
    {"slow helix", 1800, 0, 450, CONE(), .rows = 12, .rise = 4, .notice = "helix"},
};

static void flat_regions_have_the_right_attenuation(void **state)
{
    (void)state;
    static const double probes[][3] = {{0, -0.05, 1},  {-0.7, 0, 1},     {0, 0.75, 1},   {0.1, -0.75, 1},
                                       {0.7, -0.3, 1}, {-0.45, -0.5, 1}, {-0.4, 0.5, 1}, {0.4, 0.25, 1.5}};
    for (const scan *s = whole_scans; s < whole_scans + LAM_COUNT(whole_scans); s++) {
        const result r = reconstruct(s, NULL);
        if (s->notice ? !strstr(r.notices, s->notice) : r.notices[0])
            fail_msg("%s: notices \"%s\"", s->name, r.notices);
        double worst = 0;
        for (int i = 0; i < LAM_COUNT(probes); i++)
            worst = fmax(worst, fabs(value_at(s, &r, probes[i][0], probes[i][1]) / probes[i][2] - 1));
        if (worst > (s->rise != 0 && s->orbit.source_origin > 0 ? 0.04 : 0.006))
            fail_msg("%s: off by %.2f%%", s->name, 100 * worst);
        release(&r);
    }
}

/* The views of a limited range weigh what they would in a whole scan. */
static void a_gap_has_no_weight(void **state)
{
    (void)state;
    const scan s = {"limited", -60, 60, 80, PARALLEL()}, whole = {"", -60, 120, 120, PARALLEL()};
    const result r = reconstruct(&s, NULL), all = reconstruct(&whole, NULL);
    assert_non_null(strstr(r.notices, "lack 60 of the 180 degrees"));
    assert_int_equal(r.wide.sinograms[LAM_COLUMN], all.wide.sinograms[LAM_COLUMN]);
    for (int64_t i = 0; i < r.wide.sinograms[LAM_COLUMN] * s.views; i++)
        assert_float_equal(r.filtered[i], all.filtered[i], 1e-6);
    release(&r);
    release(&all);
}

static void a_wide_sample_has_no_bright_rim(void **state)
{
    (void)state;
    static const scan scans[] = {{"", 0, 180, 120, PARALLEL(), 75},
                                 {"", 0, 360, 180, CONE(.center = {2}), 70}};
    for (const scan *s = scans; s < scans + LAM_COUNT(scans); s++) {
        const result r = reconstruct(s, NULL);
        for (int x = 0; x <= 44; x += 4)
            assert_float_equal(value_at(s, &r, -x / s->body, 0), 0.9, 0.1);
        release(&r);
    }
}

static void a_slight_offset_costs_no_noise(void **state)
{
    (void)state;
    const lam_array noise = trial_array((int64_t[]){COLUMNS, 120, 2}, LAM_F32, &(uint64_t){1});
    const result centred = reconstruct(&(scan){"", 0, 360, 120, PARALLEL(), 20}, &noise);
    const result shifted = reconstruct(&(scan){"", 0, 360, 120, PARALLEL(.center = {3}), 20}, &noise);
    double sums[2] = {0};
    for (int i = 0; i < COLUMNS * 120; i++) {
        const bool is_inner = abs(i % COLUMNS - COLUMNS / 2) < 24;
        sums[0] += is_inner * pow(centred.filtered[i], 2);
        sums[1] += is_inner * pow(shifted.filtered[i] - centred.filtered[i], 2);
    }
    assert_true(sums[1] < sums[0] / 100);
    release(&centred);
    release(&shifted);
    free(noise.data);
}

static void scans_that_cannot_be_filtered_are_refused(void **state)
{
    (void)state;
    static const scan scans[] = {
        {"", 0, 180, 30, PARALLEL(.roll_rad = 90 * LAM_DEGREE), .notice = "along the detector's rows"},
        {"", 0, 360, 30, CONE(.roll_rad = -80 * LAM_DEGREE), .notice = "along the detector's rows"},
        {"", 5, 5, 30, PARALLEL(), .notice = "face the same way"},
        {"", 0, 180, 1, CONE(), .notice = "face the same way"},
        {"", 0, 360, 30, PARALLEL(.center = {50}), .notice = "2.5 columns beyond"},
        {"", 0, 720, 90, CONE(), .rows = 8, .rise = 16, .notice = "seen over 180 degrees"},
    };
    lam_error err;
    for (const scan *s = scans; s < scans + LAM_COUNT(scans); s++) {
        lam_geometry g = make_geometry(s, COLUMNS), wide;
        assert_fails(lam_ramp_geometry(&(lam_ramp_params){&g}, &wide, &err), LAM_ERR_USAGE, s->notice);
        free(g.poses);
    }

    const lam_geometry g = make_geometry(&(scan){"", 0, 720, 60, CONE()}, COLUMNS);
    for (lam_pose *pose = g.poses; pose < g.poses + 30; pose++)
        pose->source[2] += 9, pose->center[2] += 9;
    assert_fails(lam_field_radius(&g, &(double){0}, &err), LAM_ERR_USAGE, "not on an even helix");
    for (lam_pose *pose = g.poses; pose < g.poses + 30; pose++)
        upend(pose->source), upend(pose->center), upend(pose->across), upend(pose->up);
    assert_fails(lam_field_radius(&g, &(double){0}, &err), LAM_ERR_USAGE, "about one axis");
    free(g.poses);
}

/* The radius of the field, and the columns that a cylinder of radius 60 lands on. */
static void the_field_and_the_width_follow_the_scan(void **state)
{
    (void)state;
    const double cone_field = 150 * sin(atan(47.5 / 150)) + 0.5, cone_shadow = 150 * tan(asin(60.0 / 150));
    const struct {
        scan scan;
        double field, columns;
    } cases[] = {
        {{"", 0, 180, 36, PARALLEL(), 90}, 48, 122},
        {{"", 0, 180, 36, PARALLEL(.center = {-30}), 90}, 18, 43 + COLUMNS},
        {{"", 0, 360, 36, PARALLEL(.center = {-30}), 90}, 78, 43 + COLUMNS},
        {{"", 0, 360, 36, CONE(), 90}, cone_field, COLUMNS + 2 * ceil(cone_shadow - 47.5)},
    };
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        lam_error err;
        double field;
        lam_geometry g = make_geometry(&cases[i].scan, COLUMNS), wide;
        assert_ok(lam_field_radius(&g, &field, &err));
        assert_float_equal(field, cases[i].field, 1e-4);
        assert_ok(lam_ramp_geometry(&(lam_ramp_params){&g, .radius = 60}, &wide, &err));
        assert_int_equal(wide.sinograms[LAM_COLUMN], cases[i].columns);
        free(g.poses);
        free(wide.poses);
    }
}

/* ---- The convolution ---- */

/* Columns and the body's radius: every length of transform, and several pieces in and out. */
static const int64_t widths[][2] = {{1, 1},     {37, 20},   {128, 70},    {200, 100},
                                    {333, 200}, {700, 300}, {2048, 1024}, {4301, 9}};

static double padded_at(const float *row, int64_t columns, int64_t x)
{
    const int64_t edge = lam_clamp(x, 0, columns - 1), padding = columns / 2;
    return row[edge] * pow(cos(M_PI / 2 * (double)(x - edge) / (double)(padding + 1)), 2);
}

static void rows_equal_a_plain_convolution(void **state)
{
    (void)state;
    lam_context *context = trial_context(trial_backend("cpu"));
    for (int i = 0; i < LAM_COUNT(widths); i++) {
        const int64_t columns = widths[i][0];
        const lam_geometry g =
            make_geometry(&(scan){"", 0, 180, 5, PARALLEL(), (double)widths[i][1], 1}, columns);
        const lam_array input = trial_array(g.sinograms, LAM_F32, &(uint64_t){i});
        const lam_array output = filter(context, &(lam_ramp_params){&g, .scale = 5 / M_PI}, &input);
        const int64_t width = output.size[LAM_COLUMN];
        for (int64_t at = 0; at < 5 * width; at += 1 + columns / 30) {
            const float *row = (const float *)input.data + at / width * columns;
            const int64_t column = at % width - (width - columns) / 2;
            double sum = 0;
            for (int64_t x = -columns / 2; x < columns + columns / 2; x++) {
                const int64_t n = x - column;
                if (n == 0 || n % 2)
                    sum += padded_at(row, columns, x) * (n ? -1 / (M_PI * M_PI * (double)(n * n)) : 0.25);
            }
            assert_float_equal(((const float *)output.data)[at], sum, 1e-4);
        }
        free(g.poses);
        free(input.data);
        free(output.data);
    }
    lam_context_destroy(context);
}

/* Each taper's gain for a wave of a quarter of the Nyquist frequency, with the cutoff at half of it. */
static void tapers_have_their_gains(void **state)
{
    (void)state;
    static const double gains[] = {1, 0.900316, 0.707107, 0.54, 0.5, 0.25};
    lam_context *context = trial_context(trial_backend("cpu"));
    const lam_geometry g = make_geometry(&(scan){"", 0, 180, 2, PARALLEL(), .rows = 1}, 2048);
    const lam_array input = trial_array(g.sinograms, LAM_F32, &(uint64_t){0});
    for (int i = 0; i < 2 * 2048; i++)
        ((float *)input.data)[i] = (float)(cos(M_PI / 4 * i) + cos(M_PI * 0.75 * i));
    for (int taper = 0; taper < LAM_COUNT(gains); taper++) {
        const lam_array output = filter(context, &(lam_ramp_params){&g, taper, 0.5, 16 / M_PI}, &input);
        assert_float_equal(((const float *)output.data)[1024], gains[taper], 0.005);
        free(output.data);
    }
    free(g.poses);
    free(input.data);
    lam_context_destroy(context);
}

/* ---- The same bytes ---- */

static void compare_with_cpu(lam_context *context, const scan *s, int64_t columns)
{
    lam_context *cpu = trial_context(trial_backend("cpu"));
    const lam_geometry g = make_geometry(s, columns);
    const lam_array input = trial_array(g.sinograms, LAM_F32, &(uint64_t){columns});
    const lam_array want = filter(cpu, &(lam_ramp_params){&g}, &input);
    const lam_array got = filter(context, &(lam_ramp_params){&g}, &input);
    if (memcmp(got.data, want.data, trial_array_bytes(&want)) != 0)
        fail_msg("%d columns differ", (int)columns);
    free(g.poses);
    free(input.data);
    free(want.data);
    free(got.data);
    lam_context_destroy(cpu);
}

/* The budget is less than one plane. */
static void a_split_run_gives_the_same_bytes(void **state)
{
    (void)state;
    lam_sim *sim = sim_create((sim_config){1, 2});
    lam_context *context = trial_context(sim_backend(sim));
    trial_set(context, "devices", "0,1");
    trial_set(context, "memory", "200K");
    compare_with_cpu(context, &(scan){"", 0, 230, 301, CONE(), .rows = 3}, 101);
    lam_context_destroy(context);
    assert_null(sim_problem(sim));
    sim_destroy(sim);
}

static void a_gpu_gives_the_same_bytes(void **state)
{
    static const scan scans[] = {
        {"", 0, 180, 5, PARALLEL(), .rows = 3},
        {"", 0, 220, 37, .orbit = {9000, 18000, {2, 2}}, .rows = 5},
        {"", 0, 360, 7, PARALLEL(.center = {40})},
        {"", 0, 720, 9, .orbit = {9000, 18000, {2, 2}}, .rows = 4, .rise = 3},
    };
    const lam_backend *backend = trial_backend(*state);
    if (!trial_backend_starts(backend))
        skip();
    lam_context *context = trial_context(backend);
    for (int i = 0; i < LAM_COUNT(widths); i++) {
        scan s = scans[i % LAM_COUNT(scans)];
        s.body = (double)widths[i][1];
        compare_with_cpu(context, &s, widths[i][0]);
    }
    lam_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flat_regions_have_the_right_attenuation),
        cmocka_unit_test(a_gap_has_no_weight),
        cmocka_unit_test(a_wide_sample_has_no_bright_rim),
        cmocka_unit_test(a_slight_offset_costs_no_noise),
        cmocka_unit_test(scans_that_cannot_be_filtered_are_refused),
        cmocka_unit_test(the_field_and_the_width_follow_the_scan),
        cmocka_unit_test(rows_equal_a_plain_convolution),
        cmocka_unit_test(tapers_have_their_gains),
        cmocka_unit_test(a_split_run_gives_the_same_bytes),
        {"cuda_gives_the_same_bytes", a_gpu_gives_the_same_bytes, .initial_state = "cuda"},
        {"opencl_gives_the_same_bytes", a_gpu_gives_the_same_bytes, .initial_state = "opencl"},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
