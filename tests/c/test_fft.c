/* The conformance suite: what gpu/fft.h promises, on every device, judged by a plain DFT in double. */
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/fft_engine.h"
#include "support/rig.h"

static const float gap = 12345;

/* OpenCL on a CPU takes seconds to compile each length, and far longer under a sanitizer. */
static void skip_unless_quick_or_asked(const test_rig *rig)
{
    if (rig->info->is_gpu || rig->info->runs_cpu_kernels || getenv("LAMELLA_TEST_BACKENDS"))
        return;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    if (lam_fft_lacks_library(rig->backend)) /* then two kernels serve every length */
        return;
#endif
    print_message("slow on this device; set LAMELLA_TEST_BACKENDS=opencl to run it\n");
    skip();
}

static test_rig *rig_with_ffts(void **state)
{
    test_rig *rig = *state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip_unless_quick_or_asked(rig);
#endif
    lam_error err;
    if (lam_fft_available(rig->backend, &err)) {
        print_message("%s\n", err.message);
        if (getenv("LAMELLA_TEST_BACKENDS") && strcmp(rig->info->backend, "direct") != 0)
            fail();
        skip();
    }
    return rig;
}

static int64_t floats_in(lam_fft_direction direction, int64_t length)
{
    return direction == LAM_FFT_FORWARD ? length : 2 * lam_fft_bins(length);
}

static int64_t floats_out(lam_fft_direction direction, int64_t length)
{
    return floats_in(!direction, length);
}

static float *random_floats(test_rig *rig, int64_t count)
{
    float *values = lam_span_host(rig_take(rig, LAM_MEMORY_PINNED, 4 * count), LAM_WRITE);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(2 * random_unit(&rig->random) - 1);
    return values;
}

static lam_span work_for(test_rig *rig, int64_t length, int64_t offset)
{
    const int64_t bytes = lam_fft_work_bytes(rig->info, length);
    return lam_span_part(rig_take(rig, LAM_MEMORY_DEVICE, offset + bytes + 4), offset, bytes);
}

/* Transforms rows that start `shift` floats into their buffers, and have as many floats between them. */
static const float *transform(test_rig *rig, lam_fft_direction direction, int64_t length, int64_t rows,
                              const float *in, int64_t shift)
{
    lam_error err;
    const int64_t width = floats_out(direction, length);
    lam_fft fft = {direction,
                   length,
                   rows,
                   .from.pitch = floats_in(direction, length),
                   .to.pitch = width + shift,
                   .work = work_for(rig, length, 4 * shift)};
    const int64_t from_bytes = 4 * rows * fft.from.pitch, to_floats = shift + rows * fft.to.pitch;
    const lam_span to = rig_take(rig, LAM_MEMORY_DEVICE, 4 * to_floats);
    fft.to.span = lam_span_part(to, 4 * shift, to.bytes - 8 * shift);
    fft.from.span =
        lam_span_part(rig_take(rig, LAM_MEMORY_DEVICE, 4 * shift + from_bytes), 4 * shift, from_bytes);
    assert_ok(lam_queue_copy(rig->queue, fft.from.span, rig_upload(rig, in, from_bytes), &err));
    assert_ok(lam_queue_fill(rig->queue, to, lam_float_bits(gap), &err));
    assert_ok(lam_queue_fft(rig->queue, &fft, &err));

    assert_true(memcmp(rig_download(rig, fft.from.span), in, from_bytes) == 0);
    const float *out = rig_download(rig, to);
    for (int64_t i = 0; i < to_floats; i++)
        assert_int_equal(out[i] == gap, i % fft.to.pitch < shift);
    return out + shift;
}

/* Float `index` of a row's transform. `turns` holds the cosine and sine of 2 pi j / length. */
static double dft(lam_fft_direction direction, int64_t length, double (*turns)[2], const float *in,
                  int64_t index)
{
    double sum = 0;
    if (direction == LAM_FFT_FORWARD) {
        for (int64_t j = 0; j < length; j++)
            sum += in[j] * turns[j * (index / 2) % length][index % 2];
        return index % 2 ? -sum : sum;
    }
    for (int64_t k = 0; k < lam_fft_bins(length); k++) {
        const double *turn = turns[k * index % length];
        sum += k == 0 || 2 * k == length ? in[2 * k] * turn[0]
                                         : 2 * (in[2 * k] * turn[0] - in[2 * k + 1] * turn[1]);
    }
    return sum;
}

static void check_length(test_rig *rig, int64_t length)
{
    enum {
        ROWS = 3,
        SHIFT = 1
    };
    const int64_t points = length > 20000 ? 8 : 64;
    lam_error err;
    assert_ok(lam_fft_load(rig->device, length, &err));
    double(*turns)[2] = lam_span_host(rig_take(rig, LAM_MEMORY_PINNED, length * sizeof *turns), LAM_WRITE);
    for (int64_t j = 0; j < length; j++) {
        turns[j][0] = cos(2 * M_PI * (double)j / (double)length);
        turns[j][1] = sin(2 * M_PI * (double)j / (double)length);
    }
    for (lam_fft_direction direction = 0; direction < 2; direction++) {
        const int64_t pitch = floats_in(direction, length), width = floats_out(direction, length);
        const float *in = random_floats(rig, ROWS * pitch),
                    *out = transform(rig, direction, length, ROWS, in, SHIFT);
        double error = 0, power = 0;
        for (int64_t i = 0; i < ROWS * points; i++) {
            /* Both ends of each row, and random places between. */
            const int64_t row = i % ROWS, point = i / ROWS;
            const int64_t index =
                point < 4 ? (2 * width + point - 2) % width : random_between(&rig->random, 0, width - 1);
            const double want = dft(direction, length, turns, in + row * pitch, index);
            error += pow(out[row * (width + SHIFT) + index] - want, 2);
            power += want * want;
        }
        print_message("length %lld, %s: relative error %.2g\n", (long long)length,
                      direction == LAM_FFT_FORWARD ? "forward" : "inverse", sqrt(error / power));
        assert_true(sqrt(error / power) < 1e-6);
    }
}

static void short_rows_match_a_dft(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    static const int64_t lengths[] = {1, 2, 17, 60, 1023};
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++)
        check_length(rig, lengths[i]);
}

static void lengths_of_every_kind_match_a_dft(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    skip_unless_quick_or_asked(rig);
    static const int64_t lengths[] = {3, 4, 131, 512, 4092, 4096, 4099, 5760, 11520, 65537, 3 << 18};
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
        if (rig->info->runs_cpu_kernels && lengths[i] > 100000)
            continue; /* longer than a GPU's batch, which is nothing special to FFTW */
        check_length(rig, lengths[i]);
        rig_release(rig);
    }
}

/* Among more rows than a GPU's batch holds, and beside rows of infinities. */
static void a_row_depends_on_itself_alone(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    static const int64_t lengths[] = {17, 60, 1023};
    for (int trial = 0; trial < 6; trial++) {
        const lam_fft_direction direction = trial % 2;
        const int64_t length = lengths[trial / 2], rows = length > 100 ? 700 : 4500;
        const int64_t pitch = floats_in(direction, length), width = floats_out(direction, length);
        float *in = random_floats(rig, rows * pitch);
        const float *all = transform(rig, direction, length, rows, in, 0);
        const float *rest = transform(rig, direction, length, rows - 5, in + 5 * pitch, 3);
        for (int64_t row = 5; row < rows; row++)
            assert_true(memcmp(all + row * width, rest + (row - 5) * (width + 3), 4 * width) == 0);
        assert_memory_equal(transform(rig, direction, length, 1, in + 9 * pitch, 1), all + 9 * width,
                            4 * width);
        in[0] = in[2 * pitch] = INFINITY;
        assert_memory_equal(transform(rig, direction, length, 3, in, 0) + width, all + width, 4 * width);
        rig_release(rig);
    }
}

/* Two queues share the plan, each in place in its own memory. */
static void there_and_back_multiplies_by_the_length(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    enum {
        LENGTH = 1023,
        PITCH = 1024,
        ROWS = 600
    };
    lam_error err;
    lam_queue *queues[2] = {rig->queue};
    assert_ok(lam_queue_create(rig->device, &queues[1], &err));
    const float *in[2];
    lam_fft ffts[2];
    for (int i = 0; i < 2; i++) {
        in[i] = random_floats(rig, ROWS * PITCH);
        const lam_fft_rows rows = {rig_upload(rig, in[i], 4 * ROWS * PITCH), PITCH};
        ffts[i] = (lam_fft){LAM_FFT_FORWARD, LENGTH, ROWS, rows, rows, work_for(rig, LENGTH, 0)};
    }
    for (int step = 0; step < 4; step++) {
        ffts[step % 2].direction = step < 2 ? LAM_FFT_FORWARD : LAM_FFT_INVERSE;
        assert_ok(lam_queue_fft(queues[step % 2], &ffts[step % 2], &err));
    }
    assert_ok(lam_event_record(rig->event, queues[1], &err));
    assert_ok(lam_queue_await(rig->queue, rig->event, &err));
    for (int i = 0; i < 2; i++) {
        const float *out = rig_download(rig, ffts[i].to.span);
        for (int at = 0; at < ROWS * PITCH; at++)
            assert_true(at % PITCH >= LENGTH || fabsf(out[at] / LENGTH - in[i][at]) < 4e-6F);
    }
    lam_queue_destroy(queues[1]);
}

static void plans_ignore_a_decimal_comma(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) {
        print_message("there is no locale de_DE.UTF-8\n");
        skip();
    }
    check_length(rig, 35);
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
}

static void mistakes_are_refused(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    lam_error err;
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, 1024);
    const lam_fft good = {
        LAM_FFT_FORWARD,     60, 2, {lam_span_part(span, 0, 480), 60}, {lam_span_part(span, 480, 496), 62},
        work_for(rig, 60, 0)};
    lam_fft bad[] = {good, good, good, good};
    bad[0].to.pitch = 61;
    bad[1].to.span.bytes -= 4;
    bad[2].to.span.offset -= 4;
    bad[3].work.bytes -= 4;
    assert_ok(lam_queue_fill(rig->queue, span, 0, &err));
    assert_ok(lam_queue_fft(rig->queue, &good, &err));
    assert_fails(lam_queue_fft(rig->queue, &bad[0], &err), LAM_ERR_INTERNAL,
                 "FFT of length 60: its rows do not fit");
    assert_fails(lam_queue_fft(rig->queue, &bad[1], &err), LAM_ERR_INTERNAL, "do not fit");
    assert_fails(lam_queue_fft(rig->queue, &bad[2], &err), LAM_ERR_INTERNAL, "overlap");
    if (good.work.bytes > 0)
        assert_fails(lam_queue_fft(rig->queue, &bad[3], &err), LAM_ERR_INTERNAL, "work memory");
    assert_fails(lam_fft_load(rig->device, LAM_FFT_MAX_LENGTH + 1, &err), LAM_ERR_USAGE,
                 "longest is 4194304");
}

static void check_images(test_rig *rig, int64_t width, int64_t height, int64_t images)
{
    lam_error err;
    const int64_t bins = lam_fft_bins(width), pitch = 2 * bins + 2, floats = pitch * height * images;
    const float *samples = random_floats(rig, floats);
    const lam_fft_rows rows = {rig_upload(rig, samples, 4 * floats), pitch};
    const lam_span work = rig_take(rig, LAM_MEMORY_DEVICE, lam_fft2_work_bytes(rig->info, width, height) + 4);
    lam_fft2 fft = {LAM_FFT_FORWARD, width, height, images, rows, rows, work};
    assert_ok(lam_fft2_load(rig->device, width, height, &err));
    assert_ok(lam_queue_fft2(rig->queue, &fft, &err));

    const float *got = rig_download(rig, rows.span);
    const double area = (double)(width * height);
    for (int trial = 0; trial < 40; trial++) {
        const int64_t u = random_between(&rig->random, 0, bins - 1),
                      v = random_between(&rig->random, 0, height - 1);
        const int64_t top = random_between(&rig->random, 0, images - 1) * height;
        double real = 0, imaginary = 0;
        for (int64_t y = 0; y < height; y++) {
            for (int64_t x = 0; x < width; x++) {
                const double angle =
                    -2 * M_PI * ((double)(u * x) / (double)width + (double)(v * y) / (double)height);
                real += samples[(top + y) * pitch + x] * cos(angle);
                imaginary += samples[(top + y) * pitch + x] * sin(angle);
            }
        }
        const float *bin = got + (top + v) * pitch + 2 * u;
        assert_true(hypot(bin[0] - real, bin[1] - imaginary) < 1e-5 * sqrt(area));
    }

    fft.direction = LAM_FFT_INVERSE;
    assert_ok(lam_queue_fft2(rig->queue, &fft, &err));
    got = rig_download(rig, rows.span);
    for (int64_t i = 0; i < floats; i++)
        assert_true(i % pitch >= width || fabs(got[i] / area - samples[i]) < 1e-5);
    rig_release(rig);
}

static void images_match_a_dft_and_come_back(void **state)
{
    test_rig *rig = rig_with_ffts(state);
    check_images(rig, 60, 60, 140); /* more columns than a batch */
    skip_unless_quick_or_asked(rig);
    check_images(rig, 37, 62, 3);
    check_images(rig, 64, 1, 2);
    check_images(rig, 1, 31, 1);
}

static bool always(void)
{
    return true;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_rows_match_a_dft),
        cmocka_unit_test(lengths_of_every_kind_match_a_dft),
        cmocka_unit_test(a_row_depends_on_itself_alone),
        cmocka_unit_test(there_and_back_multiplies_by_the_length),
        cmocka_unit_test(images_match_a_dft_and_come_back),
        cmocka_unit_test(plans_ignore_a_decimal_comma),
        cmocka_unit_test(mistakes_are_refused),
    };
    int failures = rig_run_everywhere(tests, LAM_COUNT(tests));

    print_message("Without a library:\n");
    lam_backend bare[] = {lam_backend_cuda, lam_backend_opencl};
    const lam_fft_engine none = {.is_missing = always};
    for (int i = 0; i < LAM_COUNT(bare); i++) {
        bare[i].fft = &none;
        failures += rig_run_on(&bare[i], tests, LAM_COUNT(tests));
    }
    return failures != 0;
}
