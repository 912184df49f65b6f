/* The conformance suite: what gpu/device.h promises, on every device. Nothing here faults or hangs a card. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/host.h"
#include "support/rig.h"

extern const lam_module lam_module_probe;

static void describes_itself(void **state)
{
    test_rig *rig = *state;
    const lam_device_info *info = rig->info;
    lam_error err;
    int64_t free_bytes;
    assert_ok(lam_device_free_bytes(rig->device, &free_bytes, &err));
    print_message("memory %lldM, free %lldM, buffer %lldM, shared %lld, threads %d, processors %d, exact %d, "
                  "textures %lld and %lld\n",
                  (long long)info->memory_bytes >> 20, (long long)free_bytes >> 20,
                  (long long)info->max_buffer_bytes >> 20, (long long)info->shared_bytes, info->max_threads,
                  info->processors, info->is_exact, (long long)info->max_texture_side_2d,
                  (long long)info->max_texture_side_3d);
    assert_string_equal(info->backend, lam_backend_name(rig->backend));
    assert_true(info->name[0] > ' ');
    assert_in_range(free_bytes, 1, info->memory_bytes);
    assert_in_range(info->max_buffer_bytes, 1 << 20, info->memory_bytes);
    assert_true(info->shared_bytes >= 32768 && info->max_threads >= 256 && info->processors >= 1);

    lam_device *none;
    assert_fails(lam_device_open(rig->backend, LAM_MAX_DEVICES, 1, &none, &err), LAM_ERR_USAGE,
                 "no device 64");
    assert_null(none);
}

/* ---- Memory ---- */

static void copies_touch_their_bytes_alone(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    static const int64_t sizes[] = {0, 1, 3, 255, 4097, (11 << 20) + 1};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        const int64_t bytes = sizes[i], words = bytes / 4 + 8;
        const uint32_t *old;
        const lam_span target = rig_random_words(rig, words, &old);
        const lam_span middle = rig_take(rig, LAM_MEMORY_DEVICE, 4 * words);
        const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, 4 * words);
        unsigned char *sent = lam_span_host(pinned, LAM_WRITE);
        assert_int_equal((uintptr_t)sent % 256, 0);
        for (int64_t at = 0; at < pinned.bytes; at++)
            sent[at] = (unsigned char)(at * 7 + (at >> 11));

        assert_ok(lam_queue_copy(rig->queue, lam_span_part(middle, 5, bytes), lam_span_part(pinned, 3, bytes),
                                 &err));
        assert_ok(lam_queue_copy(rig->queue, lam_span_part(target, 9, bytes), lam_span_part(middle, 5, bytes),
                                 &err));
        const char *got = rig_download(rig, lam_span_part(target, 1, target.bytes - 1));
        assert_true(memcmp(got, (const char *)old + 1, 8) == 0);
        assert_true(memcmp(got + 8, sent + 3, bytes) == 0);
        assert_true(memcmp(got + 8 + bytes, (const char *)old + 9 + bytes, target.bytes - 9 - bytes) == 0);
    }
}

static void aligned_copies_on_the_device_are_whole(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    const int64_t words = (1 << 18) + 100, bytes = 4 * words - 64;
    const uint32_t *old, *sent;
    const lam_span to = rig_random_words(rig, words, &old), from = rig_random_words(rig, words, &sent);
    assert_ok(lam_queue_copy(rig->queue, lam_span_part(to, 16, bytes), lam_span_part(from, 32, bytes), &err));
    const uint32_t *got = rig_download(rig, to);
    for (int64_t i = 0; i < words; i++)
        assert_int_equal(got[i], i >= 4 && i < 4 + bytes / 4 ? sent[i + 4] : old[i]);
}

static void fills_touch_their_words_alone(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    static const int64_t counts[] = {0, 1, 4097, (5 << 19) + 3};
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        const uint32_t *old;
        const lam_span span = rig_random_words(rig, counts[i] + 6, &old);
        assert_ok(lam_queue_fill(rig->queue, lam_span_part(span, 12, 4 * counts[i]), 0x01020304, &err));
        const uint32_t *got = rig_download(rig, span);
        for (int64_t at = 0; at < counts[i] + 6; at++)
            assert_int_equal(got[at], at >= 3 && at < 3 + counts[i] ? 0x01020304 : old[at]);
    }
}

/* Where an offset is cut to 32 bits, the far words land on the near ones. */
static void offsets_pass_four_gibibytes(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    const int64_t far = (int64_t)1 << 32, bytes = 4096;
    int64_t free_bytes;
    assert_ok(lam_device_free_bytes(rig->device, &free_bytes, &err));
    if (rig->info->max_buffer_bytes < far + 3 * bytes || free_bytes < far + (1 << 28)) {
        print_message("the device has no room for such a buffer\n");
        skip();
    }
    const lam_span whole = rig_take(rig, LAM_MEMORY_DEVICE, far + 3 * bytes);
    const lam_span near = lam_span_part(whole, 0, 3 * bytes), a = lam_span_part(whole, far, bytes),
                   b = lam_span_part(whole, far + bytes, bytes),
                   to = lam_span_part(whole, far + 2 * bytes, bytes);
    const uint32_t *words;
    assert_ok(lam_queue_fill(rig->queue, near, 7, &err));
    assert_ok(lam_queue_copy(rig->queue, a, rig_random_words(rig, bytes / 4, &words), &err));
    assert_ok(lam_queue_fill(rig->queue, b, 11, &err));
    assert_ok(enqueue_mix(rig->queue, to, a, b, 1, &err));
    const uint32_t *got = rig_download(rig, to), *untouched = rig_download(rig, near);
    for (int64_t i = 0; i < 3 * bytes / 4; i++) {
        assert_int_equal(untouched[i], 7);
        assert_int_equal(got[i / 3], probe_mixed(words[i / 3], 11, MIX_FACTOR, 1));
    }
}

static void too_much_memory_is_an_error_that_passes(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_buffer *buffer;
    assert_fails(
        lam_buffer_create(rig->device, LAM_MEMORY_DEVICE, rig->info->max_buffer_bytes + 1, &buffer, &err),
        LAM_ERR_MEMORY, "lower --memory");
    assert_null(buffer);
    assert_non_null(strstr(err.message, rig->info->name));
    assert_false(lam_device_is_lost(rig->device));
}

static void mistakes_are_refused(void **state)
{
    test_rig *rig = *state, *other = rig_open(rig->backend, rig->info->index);
    lam_error err;
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, 64), pinned = rig_take(rig, LAM_MEMORY_PINNED, 64);
    const lam_span low = lam_span_part(span, 0, 32), beyond = {span.buffer, 36, 32};
    lam_queue *queue = rig->queue;
#define assert_refused(call, words) assert_fails(call, LAM_ERR_INTERNAL, words)
    assert_refused(lam_queue_copy(queue, low, pinned, &err), "64 bytes into 32");
    assert_refused(lam_queue_copy(queue, low, lam_span_part(span, 31, 32), &err), "overlap");
    assert_refused(lam_queue_copy(queue, low, beyond, &err), "outside");
    assert_refused(lam_queue_copy(queue, span, rig_take(other, LAM_MEMORY_DEVICE, 64), &err), "outside");
    assert_refused(lam_queue_copy(queue, pinned, rig_take(rig, LAM_MEMORY_PINNED, 64), &err), "neither");
    assert_refused(lam_queue_fill(queue, pinned, 0, &err), "outside");
    assert_refused(lam_queue_fill(queue, lam_span_part(span, 2, 4), 0, &err), "whole words");
    assert_refused(enqueue_mix(queue, low, beyond, low, 1, &err), "probe_mix: span 1");
    if (!rig->info->has_mapped_memory)
        assert_refused(enqueue_mix(queue, span, span, pinned, 1, &err), "span 3 is host memory");
    assert_refused(lam_queue_launch(queue, &(lam_launch){&probe_mix, (int64_t)1 << 31}, &err), "blocks");
    assert_refused(
        lam_queue_launch(queue, &(lam_launch){&probe_mix, 0, &err, LAM_MAX_PARAMS_BYTES + 1}, &err),
        "parameters");
    assert_refused(lam_queue_launch(queue, &(lam_launch){&probe_mix, 1, .args = {{span}}}, &err), "access");
    assert_refused(lam_event_record(other->event, queue, &err), "another device");
    assert_refused(lam_queue_await(queue, other->event, &err), "another device");
    rig_close(other);
    assert_false(lam_device_is_lost(rig->device));
}

/* ---- Kernels ---- */

static void kernels_get_their_spans(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    static const int64_t counts[] = {0, 1, 65, 70000 * PROBE_THREADS + 1};
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        const int64_t count = counts[i], bytes = 4 * count;
        const uint32_t *in, *old;
        const lam_span from = rig_random_words(rig, count + 3, &in),
                       to = rig_random_words(rig, count + 2, &old);
        assert_ok(enqueue_mix(rig->queue, lam_span_part(to, 4, bytes), lam_span_part(from, 8, bytes),
                              lam_span_part(from, 12, bytes), 2, &err));
        const uint32_t *got = rig_download(rig, to);
        assert_int_equal(got[0], old[0]);
        assert_int_equal(got[count + 1], old[count + 1]);
        for (int64_t at = 0; at < count; at++)
            assert_int_equal(got[at + 1], probe_mixed(in[at + 2], in[at + 3], MIX_FACTOR, 2));
    }
}

static void kernels_reach_mapped_memory(void **state)
{
    test_rig *rig = *state;
    if (!rig->info->has_mapped_memory)
        skip();
    lam_error err;
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, 12);
    memcpy(lam_span_host(pinned, LAM_WRITE), (uint32_t[]){1, 2, 3}, 12);
    assert_ok(
        enqueue_mix(rig->queue, lam_span_part(pinned, 4, 4), pinned, lam_span_part(pinned, 8, 4), 1, &err));
    rig_finish(rig);
    assert_memory_equal(lam_span_host(pinned, LAM_READ),
                        ((uint32_t[]){1, probe_mixed(1, 3, MIX_FACTOR, 1), 3}), 12);
}

static void parameters_are_copied_whole(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    struct probe_long_params params, sent;
    _Static_assert(sizeof params == LAM_MAX_PARAMS_BYTES, "the probe is of the longest");
    for (int i = 0; i < LAM_MAX_PARAMS_BYTES / 4; i++)
        params.words[i] = sent.words[i] = (uint32_t)random_bits(&rig->random);
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, sizeof params);
    lam_kernel kernel = probe_echo;
    lam_launch launch = {&kernel, LAM_MAX_PARAMS_BYTES / 4 / PROBE_THREADS, &params, sizeof params,
                         .args[2] = {span, LAM_WRITE}};
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    memset(&params, 0, sizeof params);
    memset(&kernel, 0, sizeof kernel);
    memset(&launch, 0, sizeof launch);
    assert_memory_equal(rig_download(rig, span), &sent, sizeof sent);
}

static void check_mirror(test_rig *rig, const lam_kernel *kernel)
{
    lam_error err;
    const struct probe_params params = {kernel->shared_bytes / 4};
    const int64_t words = params.count, blocks = 7;
    const uint32_t *old;
    const lam_span span = rig_random_words(rig, blocks * words, &old);
    const lam_launch launch = {kernel, blocks, &params, sizeof params,
                               .args = {{span, LAM_READ | LAM_WRITE}}};
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    const uint32_t *got = rig_download(rig, span);
    for (int64_t i = 0; i < blocks * words; i++)
        assert_int_equal(got[i], old[i - i % words + (words - 1 - i % words)]);
}

static void blocks_share_memory(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    check_mirror(rig, &probe_mirror);
    if (rig->info->shared_bytes >= probe_large_mirror.shared_bytes)
        check_mirror(rig, &probe_large_mirror);
    else
        assert_fails(lam_kernel_load(rig->device, &probe_large_mirror, &err), LAM_ERR_BACKEND,
                     "shared memory");
}

static void atomics_lose_nothing(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    const struct probe_params params = {50001};
    const lam_span span = rig_upload(rig, (uint32_t[]){0, 0}, 8);
    const lam_launch launch = {&probe_tally, probe_blocks(params.count), &params, sizeof params,
                               .args = {{span, LAM_READ | LAM_WRITE}}};
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    const uint32_t *got = rig_download(rig, span);
    assert_int_equal(got[0], 25000U * 50001U);
    assert_int_equal(got[1], 50000);
}

static void arithmetic_is_exact(void **state)
{
    test_rig *rig = *state;
    if (!rig->info->is_exact) {
        print_message("the device does not claim to be exact\n");
        skip();
    }
    enum {
        COUNT = 5000
    };
    static float in[COUNT][3];
    for (int i = 0; i < COUNT; i++) {
        in[i][0] = (float)(random_unit(&rig->random) * 4 - 2);
        in[i][1] = (float)exp(random_unit(&rig->random) * 20 - 10);
        in[i][2] = -in[i][0] * in[i][1]; /* so that a fused sum is the product's rounding error */
    }
    lam_error err;
    const struct probe_params params = {COUNT};
    const lam_span to = rig_take(rig, LAM_MEMORY_DEVICE, COUNT * PROBE_RESULTS * sizeof(float));
    const lam_launch launch = {&probe_arithmetic, probe_blocks(COUNT), &params, sizeof params,
                               .args = {{to, LAM_WRITE}, {rig_upload(rig, in, sizeof in), LAM_READ}}};
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    const float *got = rig_download(rig, to);
    for (int i = 0; i < COUNT; i++, got += PROBE_RESULTS) {
        const float a = in[i][0], b = in[i][1], c = in[i][2];
        assert_true(got[0] == 0 && got[1] == (float)((double)a * b + c) && got[2] == (float)(a * 0x1p-130));
        for (int which = 0; which < PROBE_RESULTS; which++)
            assert_int_equal(lam_float_bits(got[which]), lam_float_bits(probe_result(which, a, b, c)));
    }
}

static void kernels_that_cannot_run_say_why(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    assert_ok(lam_kernel_load(rig->device, &probe_mix, &err));
    assert_fails(lam_kernel_load(rig->device, &(lam_kernel){"hollow"}, &err), LAM_ERR_BACKEND,
                 "kernel hollow: it has no code");
    lam_kernel greedy = probe_mix;
    greedy.shared_bytes = rig->info->shared_bytes + 1;
    assert_fails(lam_kernel_load(rig->device, &greedy, &err), LAM_ERR_BACKEND, "shared memory");
    if (!rig->info->runs_cpu_kernels) {
        const lam_kernel absent = {"absent", &lam_module_probe, 64},
                         crowded = {"probe_mix", &lam_module_probe, rig->info->max_threads + 1};
        assert_fails(lam_kernel_load(rig->device, &absent, &err), LAM_ERR_INTERNAL, "kernel absent");
        assert_fails(lam_kernel_load(rig->device, &crowded, &err), LAM_ERR_BACKEND, "threads");
    }
    if (strcmp(rig->info->backend, "opencl") == 0) {
        static const lam_module broken = {"broken", .opencl_source = "kernel void f(void) { misspelt = 1; }"};
        assert_fails(lam_kernel_load(rig->device, &(lam_kernel){"f", &broken, 1}, &err), LAM_ERR_BACKEND,
                     "misspelt");
    }
    assert_false(lam_device_is_lost(rig->device));
}

/* ---- Order ---- */

/* Rounds that keep a device busy for some milliseconds, while the host runs ahead. */
static uint32_t slow_rounds(const test_rig *rig)
{
    return rig->info->is_gpu ? 200000 : 20000;
}

static void a_new_event_has_passed(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_event *event;
    bool passed = false;
    assert_ok(lam_event_create(rig->device, &event, &err));
    assert_ok(lam_event_poll(event, &passed, &err));
    assert_true(passed);
    assert_ok(lam_event_wait(event, (lam_deadline){0}, &err));
    assert_ok(lam_queue_await(rig->queue, event, &err));
    lam_event_destroy(event);
}

/* One event serves every hand-over, so each await must hold on to the record of its own time. */
static void events_order_queues(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_queue *queues[3];
    lam_event *event;
    const uint32_t *old, rounds = slow_rounds(rig);
    const lam_span value = rig_random_words(rig, 64, &old), term = rig_take(rig, LAM_MEMORY_DEVICE, 256);
    assert_ok(lam_event_create(rig->device, &event, &err));
    for (int i = 0; i < 3; i++)
        assert_ok(lam_queue_create(rig->device, &queues[i], &err));

    uint32_t want = old[63];
    for (uint32_t step = 0; step < 9; step++) {
        lam_queue *queue = queues[step % 3];
        assert_ok(lam_queue_await(queue, event, &err));
        assert_ok(lam_queue_fill(queue, term, step, &err));
        assert_ok(enqueue_mix(queue, value, value, term, rounds, &err));
        assert_ok(lam_event_record(event, queue, &err));
    }
    assert_ok(lam_queue_await(rig->queue, event, &err));
    lam_event_destroy(event);
    const uint32_t *got = rig_download(rig, value);
    for (uint32_t step = 0; step < 9; step++)
        want = probe_mixed(want, step, MIX_FACTOR, rounds);
    assert_int_equal(got[63], want);
    for (int i = 0; i < 3; i++)
        lam_queue_destroy(queues[i]);
}

static void polling_alone_sees_work_end(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_event *start;
    const uint32_t *old;
    const lam_span value = rig_random_words(rig, 64, &old), pinned = rig_take(rig, LAM_MEMORY_PINNED, 256);
    const double began = lam_host_seconds();
    assert_ok(lam_event_create(rig->device, &start, &err));
    assert_ok(lam_event_record(start, rig->queue, &err));
    assert_ok(enqueue_mix(rig->queue, value, value, value, slow_rounds(rig), &err));
    assert_ok(lam_queue_copy(rig->queue, pinned, value, &err));
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    for (bool passed = false; !passed;) {
        assert_true(lam_host_seconds() - began < RIG_DEADLINE.seconds);
        assert_ok(lam_event_poll(rig->event, &passed, &err));
    }
    assert_int_equal(*(uint32_t *)lam_span_host(pinned, LAM_READ),
                     probe_mixed(old[0], old[0], MIX_FACTOR, slow_rounds(rig)));

    double seconds;
    assert_ok(lam_event_seconds(start, rig->event, &seconds, &err));
    assert_true(seconds > 0 && seconds < lam_host_seconds() - began + 0.01);
    lam_event_destroy(start);
}

static void destroying_a_busy_queue_is_safe(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_queue *queue;
    const lam_span value = rig_random_words(rig, 64, NULL);
    assert_ok(lam_queue_create(rig->device, &queue, &err));
    for (int i = 0; i < 5; i++)
        assert_ok(enqueue_mix(queue, value, value, value, slow_rounds(rig), &err));
    lam_queue_destroy(queue);

    /* Whatever ran has ended, and cannot overwrite this. */
    assert_ok(lam_queue_fill(rig->queue, value, 5, &err));
    assert_int_equal(((const uint32_t *)rig_download(rig, value))[63], 5);
}

/* ---- Threads ---- */

enum {
    WORKERS = 8,
    TRIPS = 25,
    TRIP_WORDS = 16384
};

struct worker {
    lam_device *device;
    lam_queue **queues; /* for uploads, kernels and downloads */
    lam_span pinned, span;
    uint32_t seed;
    lam_error err;
};

static lam_status make_trip(struct worker *worker, lam_event *event, uint32_t seed)
{
    lam_error *err = &worker->err;
    lam_queue **queues = worker->queues;
    uint32_t *words = lam_span_host(worker->pinned, LAM_WRITE);
    for (uint32_t i = 0; i < TRIP_WORDS; i++)
        words[i] = seed + i;
    LAM_TRY(lam_queue_copy(queues[0], worker->span, worker->pinned, err));
    LAM_TRY(lam_event_record(event, queues[0], err));
    LAM_TRY(lam_queue_await(queues[1], event, err));
    LAM_TRY(enqueue_mix(queues[1], worker->span, worker->span, worker->span, seed % 5, err));
    LAM_TRY(lam_event_record(event, queues[1], err));
    LAM_TRY(lam_queue_await(queues[2], event, err));
    LAM_TRY(lam_queue_copy(queues[2], worker->pinned, worker->span, err));
    LAM_TRY(lam_event_record(event, queues[2], err));
    LAM_TRY(lam_event_wait(event, RIG_DEADLINE, err));
    words = lam_span_host(worker->pinned, LAM_READ);
    for (uint32_t i = 0; i < TRIP_WORDS; i++)
        if (words[i] != probe_mixed(seed + i, seed + i, MIX_FACTOR, seed % 5))
            return lam_fail(err, LAM_ERR_DATA, "word %u of trip %u is wrong", i, seed);
    return LAM_OK;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    lam_event *event;
    lam_status status = lam_event_create(worker->device, &event, &worker->err);
    for (int trip = 0; trip < TRIPS && !status; trip++)
        status = make_trip(worker, event, worker->seed + trip);
    lam_event_destroy(event);
    return NULL;
}

/* On a fresh handle, so that the threads also race to load the kernel. */
static void threads_share_queues(void **state)
{
    const test_rig *first = *state;
    test_rig *rig = rig_open(first->backend, first->info->index);
    lam_error err;
    lam_queue *queues[3];
    for (int i = 0; i < 3; i++)
        assert_ok(lam_queue_create(rig->device, &queues[i], &err));
    const int64_t bytes = 4 * TRIP_WORDS;
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, WORKERS * bytes),
                   span = rig_take(rig, LAM_MEMORY_DEVICE, WORKERS * bytes);

    struct worker workers[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){rig->device, queues, lam_span_part(pinned, i * bytes, bytes),
                                     lam_span_part(span, i * bytes, bytes), 1001 * i};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++)
        lam_queue_destroy(queues[i]);
    rig_close(rig);
    for (int i = 0; i < WORKERS; i++)
        assert_string_equal(workers[i].err.message, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_itself),
        cmocka_unit_test(copies_touch_their_bytes_alone),
        cmocka_unit_test(aligned_copies_on_the_device_are_whole),
        cmocka_unit_test(fills_touch_their_words_alone),
        cmocka_unit_test(offsets_pass_four_gibibytes),
        cmocka_unit_test(too_much_memory_is_an_error_that_passes),
        cmocka_unit_test(mistakes_are_refused),
        cmocka_unit_test(kernels_get_their_spans),
        cmocka_unit_test(kernels_reach_mapped_memory),
        cmocka_unit_test(parameters_are_copied_whole),
        cmocka_unit_test(blocks_share_memory),
        cmocka_unit_test(atomics_lose_nothing),
        cmocka_unit_test(arithmetic_is_exact),
        cmocka_unit_test(kernels_that_cannot_run_say_why),
        cmocka_unit_test(a_new_event_has_passed),
        cmocka_unit_test(events_order_queues),
        cmocka_unit_test(polling_alone_sees_work_end),
        cmocka_unit_test(destroying_a_busy_queue_is_safe),
        cmocka_unit_test(threads_share_queues),
    };
    return rig_run_everywhere(tests, sizeof tests / sizeof tests[0]) != 0;
}
