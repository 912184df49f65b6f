/* The search for the rotation centre, on scans of discs. */
#include <math.h>
#include <stdlib.h>

#include "ct/center.h"
#include "ops/ct/geometry.h"
#include "support/check.h"

#define COLUMNS 200
#define ROWS 2 /* the second holds air */

typedef struct scan {
    const char *name;
    double degrees;
    int64_t views;
    double center, radius, source_detector;
    double noise; /* brings stripes, dead columns and a flickering beam too */
} scan;

static double integrate(const scan *s, double angle, double column)
{
    /* x, y and radius as shares of the scan's, and density */
    static const double discs[][4] = {
        {0.05, 0.15, 0.8, 1}, {0.1, 0.6, 0.2, 2}, {-0.3, 0.1, 0.15, -1}, {0.35, -0.3, 0.1, 1}};
    double aside = column - s->center, sum = 0;
    if (s->source_detector > 0) {
        angle -= atan(aside / s->source_detector);
        aside *= s->source_detector / hypot(aside, s->source_detector);
    }
    const double c = cos(angle), sine = sin(angle);
    for (int i = 0; i < LAM_COUNT(discs) && s->radius > 0; i++) {
        const double miss = aside / s->radius - discs[i][0] * c - discs[i][1] * sine;
        sum += discs[i][3] * 2 * sqrt(fmax(discs[i][2] * discs[i][2] - miss * miss, 0));
    }
    return sum;
}

/* The views come shuffled. */
static lam_status find(const scan *s, lam_team *team, lam_center *center, lam_error *err)
{
    float *values = calloc(s->views * ROWS * COLUMNS, sizeof *values);
    double *angles = calloc(s->views, sizeof *angles);
    assert_true(values && angles);
    uint64_t seed = 1;
    for (int64_t view = 0; view < s->views; view++) {
        angles[view] = 0.3 + s->degrees * M_PI / 180 * (double)(view * 7 % s->views) / (double)s->views;
        const double flicker = random_unit(&seed);
        uint64_t stripes = 2;
        for (int64_t i = 0; i < (int64_t)ROWS * COLUMNS; i++) {
            const int64_t column = i % COLUMNS;
            const double fault =
                column % 37 == 5 ? 100 : flicker + 2 * random_unit(&seed) + random_unit(&stripes);
            const bool is_seen = i < COLUMNS && (s->noise == 0 || column % 37 != 5);
            values[(i / COLUMNS * s->views + view) * COLUMNS + column] =
                (float)((is_seen ? integrate(s, angles[view], (double)column) : 0) + s->noise * fault);
        }
    }
    const lam_center_sample sample = {values, COLUMNS, s->views, ROWS, angles, s->source_detector};
    const lam_status status = lam_center_find(&sample, team, center, err);
    free(values);
    free(angles);
    return status;
}

static void the_centre_is_found(void **state)
{
    (void)state;
    static const scan scans[] = {
        {"half turn", 180, 180, 103.3, 90},
        {"half turn inclusive", 181, 181, 92.75, 90},
        {"sparse and descending", -180, 60, 101.1, 90},
        {"dense", 180, 901, 97.6, 90},
        {"250 degrees", 250, 200, 95.4, 90},
        {"two turns", 720, 360, 104.85, 90},
        {"offset left", 360, 240, 17.3, 170},
        {"offset right", 360, 241, 179.6, 170},
        {"wide sample", 180, 240, 108.4, 150},
        {"fan", 360, 180, 96.2, 85, 300},
        {"offset fan", -360, 240, 30.7, 140, 400},
        {"short fan", 218, 200, 102.4, 85, 300},
        {"narrow short fan", -183, 200, 102.4, 85, 4000},
    };
    for (int i = 0; i < 2 * LAM_COUNT(scans); i++) {
        scan s = scans[i / 2];
        s.noise = i % 2 * 0.04;
        lam_error err;
        lam_center center;
        assert_ok(find(&s, NULL, &center, &err));
        if (!(fabs(center.column - s.center) < (i % 2 ? 0.5 : 0.1) &&
              center.confidence > LAM_CENTER_DOUBTFUL))
            fail_msg("%s, noise %g: %.2f with confidence %.2f", s.name, s.noise, center.column,
                     center.confidence);
    }
}

static void threads_do_not_change_it(void **state)
{
    (void)state;
    const scan s = {"", 360, 180, 96.2, 85, 300, 0.05};
    lam_error err;
    lam_team *team;
    lam_center alone, together;
    assert_ok(lam_team_create(3, &team, &err));
    assert_ok(find(&s, NULL, &alone, &err));
    assert_ok(find(&s, team, &together, &err));
    assert_memory_equal(&alone, &together, sizeof alone);
    lam_team_destroy(team);
}

static void data_that_cannot_tell_say_so(void **state)
{
    (void)state;
    lam_error err;
    lam_center center;
    assert_fails(find(&(scan){"", 180, 90, 100}, NULL, &center, &err), LAM_ERR_USAGE, "blank");
    assert_fails(find(&(scan){"", 180, 90, 100, .noise = 1}, NULL, &center, &err), LAM_ERR_USAGE, "blank");
    assert_fails(find(&(scan){"", 360, 90, 100, .noise = 1}, NULL, &center, &err), LAM_ERR_USAGE, "blank");
    assert_fails(find(&(scan){"", 60, 60, 100, 90}, NULL, &center, &err), LAM_ERR_USAGE, "span 60 degrees");
    assert_fails(find(&(scan){"", 360, 1, 100, 90}, NULL, &center, &err), LAM_ERR_USAGE, "too far apart");

    assert_ok(find(&(scan){"axis off the detector", 360, 180, -40, 230}, NULL, &center, &err));
    assert_true(center.confidence < LAM_CENTER_DOUBTFUL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_centre_is_found),
        cmocka_unit_test(threads_do_not_change_it),
        cmocka_unit_test(data_that_cannot_tell_say_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
