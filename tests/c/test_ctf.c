/* The parts of a CTF fit. Whole micrographs, simulated and real, are in test_ctf.py. */
#include <stdlib.h>
#include <string.h>

#include "cryo/ctf_parts.h"
#include "gpu/fft.h"
#include "support/rig.h"

enum {
    WIDTH = 151,
    HEIGHT = 97,
    WINDOW = 70, /* four across, and two down */
};

static const lam_option options[] = {LAM_CTF_OPTIONS(0), {0}};

static lam_ctf_params defaults(void)
{
    lam_ctf_params params;
    lam_options_init(options, &params);
    return params;
}

static void assert_near(double got, double wanted, double tolerance)
{
    if (!(fabs(got - wanted) <= tolerance))
        fail_msg("%g is not within %g of %g", got, tolerance, wanted);
}

static void the_optics_have_their_textbook_values(void **state)
{
    (void)state;
    assert_near(lam_wavelength(300), 0.019687, 1e-6);
    assert_near(lam_wavelength(100), 0.037014, 1e-6);
    assert_near(lam_critical_dose(300, 0.1), 14.14, 0.01);
    assert_near(lam_critical_dose(200, 0.1), 11.31, 0.01);

    /* At 45 degrees from x towards y the defocus is u, and across that it is v. */
    const lam_ctf_terms terms =
        lam_ctf_terms_of(&(lam_optics){300, 2.7, 0.5}, (lam_defocus){2e4, 1e4, 45, 60});
    const double others = -M_PI / 2 * 2.7e7 * pow(0.019687, 3) * 4e-4 + M_PI / 2;
    assert_near(lam_ctf_phase(terms, 0.1F, 0.1F), M_PI * 0.019687 * 2e4 * 0.02 + others, 2e-3);
    assert_near(lam_ctf_phase(terms, 0.1F, -0.1F), M_PI * 0.019687 * 1e4 * 0.02 + others, 2e-3);
}

/* ---- Spectra, on every device ---- */

typedef struct stack {
    int16_t integers[2][HEIGHT][WIDTH];
    float floats[HEIGHT][WIDTH]; /* the second section */
} stack;

static double amplitude_by_hand(const stack *s, int kx, int ky)
{
    double power = 0;
    for (int window = 0; window < 8; window++) {
        const int left = window % 4 * (WIDTH - WINDOW) / 3, top = window / 4 * (HEIGHT - WINDOW);
        double real = 0, imaginary = 0;
        for (int y = 0; y < WINDOW; y++)
            for (int x = 0; x < WINDOW; x++) {
                real += s->floats[top + y][left + x] * cos(2 * M_PI * (kx * x + ky * y) / WINDOW);
                imaginary += s->floats[top + y][left + x] * sin(2 * M_PI * (kx * x + ky * y) / WINDOW);
            }
        power += real * real + imaginary * imaginary;
    }
    return sqrt(power / 8) / WINDOW;
}

/* Floats as they are in `frames`: on the device already. */
static lam_status measure_floats(lam_worker *worker, const lam_ctf_params *params, lam_micrograph image,
                                 const stack *s, lam_spectrum *out, lam_error *err)
{
    lam_buffer *pinned, *pixels;
    LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_PINNED, sizeof s->floats, &pinned, err));
    LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_DEVICE, sizeof s->floats, &pixels, err));
    memcpy(lam_span_host(lam_buffer_span(pinned), LAM_WRITE), s->floats, sizeof s->floats);
    image.source = NULL;
    image.pixels = lam_buffer_span(pixels);
    LAM_TRY(lam_queue_copy(worker->compute, image.pixels, lam_buffer_span(pinned), err));
    const lam_status status = lam_spectrum_measure(worker, params, &image, INT64_MAX, RIG_DEADLINE, out, err);
    lam_buffer_destroy(pinned);
    lam_buffer_destroy(pixels);
    return status;
}

static void a_spectrum_is_the_same_under_any_budget(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    if (lam_fft_available(rig->backend, &err))
        skip();
    static stack s;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            s.floats[y][x] = s.integers[1][y][x] = (int16_t)random_between(&rig->random, 29900, 30100);
    lam_ctf_params params = defaults();
    params.window = WINDOW;
    lam_micrograph image = {{WIDTH, HEIGHT}, {1, 2}, .section = 1};
    const lam_array array = {sizeof array, s.integers, LAM_I16, {WIDTH, HEIGHT, 2}};
    assert_ok(lam_source_open_array(&array, &image.source, &err));
    lam_worker worker;
    assert_ok(lam_worker_open(&worker, rig->backend, rig->info->index, 3, &err));

    lam_spectrum whole, other;
    assert_ok(measure_floats(&worker, &params, image, &s, &whole, &err));
    assert_true(whole.reach[0] == 25 && whole.reach[1] == 34); /* 2.8 A, and the last below Nyquist */
    const int bins[][2] = {{0, 1}, {3, -34}, {25, 34}, {7, 0}, {11, -5}};
    for (int i = 0; i < LAM_COUNT(bins); i++)
        assert_near(*lam_spectrum_bin(&whole, bins[i][0], bins[i][1]),
                    amplitude_by_hand(&s, bins[i][0], bins[i][1]), 1e-3);

    int64_t least, most;
    lam_spectrum_needs(&params, &image, rig->info, &least, &most);
    const int64_t budgets[] = {most, most - 1, least};
    for (int i = 0; i < LAM_COUNT(budgets); i++) {
        assert_ok(lam_spectrum_measure(&worker, &params, &image, budgets[i], RIG_DEADLINE, &other, &err));
        assert_true(lam_pool_capacity(worker.pool) <= budgets[i]);
        assert_memory_equal(other.amplitudes, whole.amplitudes, lam_spectrum_bins(&whole) * sizeof(float));
        free(other.amplitudes);
    }
    assert_fails(lam_spectrum_measure(&worker, &params, &image, least - 1, RIG_DEADLINE, &other, &err),
                 LAM_ERR_BUDGET, "the smallest that works");

    s.floats[HEIGHT - 1][WIDTH - 1] = NAN;
    assert_fails(measure_floats(&worker, &params, image, &s, &other, &err), LAM_ERR_DATA, "not finite");
    image.section = 0;
    assert_fails(lam_spectrum_measure(&worker, &params, &image, most, RIG_DEADLINE, &other, &err),
                 LAM_ERR_DATA, "blank");
    free(whole.amplitudes);
    lam_worker_close(&worker);
    lam_source_close(image.source);
}

/* ---- Fits ---- */

/* One window's worth of noise on rings and a falling background, with bins that are not square. */
static lam_spectrum make_spectrum(const lam_ctf_params *params, lam_defocus focus, double strength)
{
    lam_spectrum s = {{120, 90}, {1 / 480.0, 1 / 360.0}};
    s.amplitudes = malloc(lam_spectrum_bins(&s) * sizeof(float));
    assert_non_null(s.amplitudes);
    const lam_ctf_terms terms = lam_ctf_terms_of(&params->optics, focus);
    uint64_t random = 8;
    for (int y = -90; y <= 90; y++)
        for (int x = 0; x <= 120; x++) {
            const double kx = x * s.step[0], ky = y * s.step[1], k = hypot(kx, ky);
            const double transfer = sinf(lam_ctf_phase(terms, (float)kx, (float)ky));
            const double power = (1 + strength * exp(-10 * k) * transfer * transfer) / (k + 0.01);
            *lam_spectrum_bin(&s, x, y) = (float)sqrt(-power * log(1 - random_unit(&random)));
        }
    return s;
}

static lam_status fit_rings(lam_ctf_params params, lam_defocus focus, double strength, lam_ctf_fit *fit,
                            lam_error *err)
{
    const lam_spectrum spectrum = make_spectrum(&params, focus, strength);
    const lam_status status = lam_ctf_find(&params, &spectrum, fit, err);
    free(spectrum.amplitudes);
    return status;
}

static void a_fit_finds_all_four_terms(void **state)
{
    (void)state;
    lam_error err;
    lam_ctf_params params = defaults();
    params.fits_phase = true;
    lam_ctf_fit fit;
    assert_ok(fit_rings(params, (lam_defocus){14000, 11000, 160, 70}, 10, &fit, &err));
    assert_near(fit.focus.u, 14000, 100);
    assert_near(fit.focus.v, 11000, 100);
    assert_near(fit.focus.angle_deg, 160, 2);
    assert_near(fit.focus.phase_deg, 70, 5);
    assert_true(fit.resolution < 5 && fit.score > 0.1 && fit.score < 1 && fit.significance > 2);
}

static void a_doubtful_fit_has_no_numbers(void **state)
{
    (void)state;
    lam_error err;
    lam_ctf_params params = defaults();
    lam_ctf_fit fit;
    assert_fails(fit_rings(params, (lam_defocus){12000, 12000}, 0, &fit, &err), LAM_ERR_DATA,
                 "no Thon rings");
    assert_fails(fit_rings(params, (lam_defocus){12000, 12000, 0, 50}, 10, &fit, &err), LAM_ERR_DATA,
                 "--phase-shift");
    params.defocus_range[1] = 11500;
    assert_fails(fit_rings(params, (lam_defocus){12000, 12000}, 10, &fit, &err), LAM_ERR_DATA,
                 "about 12000 A");
    assert_true(fit.focus.u == 0 && fit.score == 0);
}

int main(void)
{
    const struct CMUnitTest on_the_host[] = {
        cmocka_unit_test(the_optics_have_their_textbook_values),
        cmocka_unit_test(a_fit_finds_all_four_terms),
        cmocka_unit_test(a_doubtful_fit_has_no_numbers),
    };
    const struct CMUnitTest on_devices[] = {cmocka_unit_test(a_spectrum_is_the_same_under_any_budget)};
    return cmocka_run_group_tests(on_the_host, NULL, NULL) +
           rig_run_everywhere(on_devices, LAM_COUNT(on_devices));
}
