/* The cuda back end's logic, against a mock driver. test_device.c is what tries a real card. */
#include <stdlib.h>
#include <string.h>

#include "gpu/fft.h"
#include "gpu/foreign.h"
#include "gpu/texture.h"
#include "support/rig.h"

static const lam_backend *cuda;
static lam_device_info devices[LAM_MAX_DEVICES];
static int count;

static lam_status list(lam_error *err)
{
    return lam_backend_list(cuda, devices, &count, err);
}

#if LAM_CUDA_MAJOR == 0

static void says_that_nvcc_was_missing(void **state)
{
    (void)state;
    lam_error err;
    assert_fails(list(&err), LAM_ERR_BACKEND, "built without nvcc");
}

static const struct CMUnitTest tests[] = {cmocka_unit_test(says_that_nvcc_was_missing)};

#else

#include "mock/driver.h"

enum {
    OUT_OF_MEMORY = 2,
    NO_BINARY_FOR_GPU = 209,
    UNSUPPORTED_PTX_VERSION = 222,
    ILLEGAL_ADDRESS = 700,
    SYSTEM_DRIVER_MISMATCH = 803,
};

static int reset(void **state)
{
    (void)state;
    mock_cuda =
        (struct mock_cuda){.version = LAM_CUDA_MAJOR * 1000, .cards = 1, .chips = {LAM_CUDA_OLDEST_CHIP}};
    return 0;
}

/* Nothing was misused or leaked, and the thread's current context is as it was. */
static int check_tidy(void **state)
{
    (void)state;
    if (mock_cuda.fault)
        fail_msg("%s was misused", mock_cuda.fault);
    assert_int_equal(mock_cuda.objects, 0);
    assert_int_equal(mock_cuda.contexts, 0);
    assert_int_equal(mock_cuda.depth, 0);
    return 0;
}

static void fail_next_call(int failure)
{
    mock_cuda.failing_call = mock_cuda.calls + 1;
    mock_cuda.failure = failure;
}

static void lists_without_a_context(void **state)
{
    (void)state;
    lam_error err;
    mock_cuda.retained_card = -1;
    assert_ok(list(&err));
    assert_int_equal(mock_cuda.retained_card, -1);
    assert_int_equal(count, 1);
    const lam_device_info *info = &devices[0];
    assert_string_equal(info->name, "Card A");
    assert_true(info->is_gpu && info->is_exact && !info->is_host_memory && !info->runs_cpu_kernels);
    assert_int_equal(info->memory_bytes, (int64_t)80 << 30);
    assert_int_equal(info->shared_bytes, 232448);
    assert_int_equal(info->max_threads, 1024);
    assert_int_equal(info->processors, 132);
    assert_int_equal(info->max_texture_side_2d, 65536);
    assert_int_equal(info->max_texture_side_3d, 16384);
}

static void gives_each_reason(void **state)
{
    lam_error err;
    char words[128];
    mock_cuda.version = 11080;
    lam_format(words, sizeof words, "supports CUDA 11.8, and this build needs CUDA %d; update",
               LAM_CUDA_MAJOR);
    assert_fails(list(&err), LAM_ERR_BACKEND, words);
    lam_device *device;
    assert_fails(lam_device_open(cuda, 0, 1, &device, &err), LAM_ERR_BACKEND, words);

    reset(state);
    mock_cuda.cards = 0;
    assert_fails(list(&err), LAM_ERR_BACKEND, "finds no card");

    reset(state);
    mock_cuda.init_result = SYSTEM_DRIVER_MISMATCH;
    assert_fails(list(&err), LAM_ERR_BACKEND, "cuInit failed with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
    mock_cuda.init_result = 12345;
    assert_fails(list(&err), LAM_ERR_BACKEND, "cuInit failed with error 12345");

    reset(state);
    mock_cuda.chips[0] = 35;
    assert_fails(list(&err), LAM_ERR_BACKEND, "Card A has compute capability 3.5");
}

static void passes_over_an_old_card(void **state)
{
    (void)state;
    mock_cuda.cards = 2;
    mock_cuda.chips[0] = 35;
    mock_cuda.chips[1] = 130;
    test_rig *rig = rig_open(cuda, 0);
    assert_string_equal(rig->info->name, "Card B");
    assert_int_equal(mock_cuda.retained_card, 1);
    rig_close(rig);
}

static void passes_on_memory_and_launches(void **state)
{
    (void)state;
    lam_error err;
    test_rig *rig = rig_open(cuda, 0);
    const lam_span span = rig_upload(rig, (uint32_t[]){1, 2, 3, 4, 5, 6}, 24);
    assert_ok(lam_queue_copy(rig->queue, lam_span_part(span, 0, 4), lam_span_part(span, 20, 4), &err));
    assert_ok(lam_queue_fill(rig->queue, lam_span_part(span, 8, 8), 9, &err));
    assert_memory_equal(rig_download(rig, span), ((uint32_t[]){6, 2, 9, 9, 5, 6}), 24);

    const struct probe_params params = {5, 6, 7};
    const lam_launch launch = {&probe_large_mirror, INT32_MAX, &params, sizeof params,
                               .args = {{span, LAM_WRITE}, [3] = {lam_span_part(span, 12, 4), LAM_READ}}};
    assert_ok(lam_queue_launch(rig->queue, &launch, &err));
    assert_int_equal(mock_cuda.launch.blocks, INT32_MAX);
    assert_int_equal(mock_cuda.launch.threads, PROBE_THREADS);
    assert_int_equal(mock_cuda.launch.shared_bytes, 96 << 10);
    assert_memory_equal(mock_cuda.launch.params, &params, sizeof params);
    assert_int_equal(mock_cuda.launch.spans[1] | mock_cuda.launch.spans[2], 0);
    assert_int_equal(mock_cuda.launch.spans[3] - mock_cuda.launch.spans[0], 12);

    int64_t bytes;
    double seconds;
    assert_ok(lam_device_free_bytes(rig->device, &bytes, &err));
    assert_ok(lam_event_seconds(rig->event, rig->event, &seconds, &err));
    assert_true(bytes == (int64_t)70 << 30 && seconds == 0.25);
    rig_close(rig);
}

static void maps_pinned_memory_where_the_card_can(void **state)
{
    (void)state;
    lam_error err;
    for (int can_map = 0; can_map < 2; can_map++) {
        mock_cuda.cannot_map = !can_map;
        test_rig *rig = rig_open(cuda, 0);
        assert_int_equal(rig->info->has_mapped_memory, can_map);
        const lam_span part = lam_span_part(rig_take(rig, LAM_MEMORY_PINNED, 64), 12, 4);
        const lam_status status = enqueue_mix(rig->queue, part, part, part, 1, &err);
        if (can_map)
            assert_true(status == LAM_OK && mock_cuda.launch.spans[0] ==
                                                (uintptr_t)lam_span_host(part, LAM_READ) + MOCK_MAPPED_SHIFT);
        else
            assert_fails(status, LAM_ERR_INTERNAL, "does not map");
        rig_close(rig);
    }
}

static void passes_on_textures(void **state)
{
    (void)state;
    lam_error err;
    test_rig *rig = rig_open(cuda, 0);
    const float values[] = {1, 2, 0, 0, 0, 0, 3, 4};
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, sizeof values);
    memcpy(lam_span_host(pinned, LAM_WRITE), values, sizeof values);
    for (int mode = 0; mode < 6; mode++) {
        const lam_texture_shape shape = {3, {2, 1, 2}, mode % 2, mode / 2};
        const bool wraps = shape.address == LAM_ADDRESS_WRAP;
        lam_texture *texture;
        memset(&mock_cuda.texture, 0, sizeof mock_cuda.texture);
        assert_ok(lam_texture_create(rig->device, &shape, &texture, &err));
        assert_ok(lam_queue_load_texture(
            rig->queue, texture, mode % 2 ? pinned : rig_upload(rig, values, sizeof values), 3, 2, &err));
        assert_ok(lam_queue_launch(rig->queue, &(lam_launch){&probe_sample3, 1, .texture = texture}, &err));
        lam_texture_destroy(texture);

        assert_memory_equal(mock_cuda.texture.size, ((size_t[]){2, 1, 2}), 3 * sizeof(size_t));
        assert_memory_equal(mock_cuda.texture.texels, ((float[]){1, 2, 3, 4, 0}), 5 * sizeof(float));
        assert_int_equal(mock_cuda.texture.is_linear, shape.filter == LAM_FILTER_LINEAR);
        assert_int_equal(mock_cuda.texture.has_border, shape.address == LAM_ADDRESS_BORDER);
        assert_true(mock_cuda.texture.wraps == wraps && mock_cuda.texture.is_normalised == wraps);
        assert_true(mock_cuda.launch.texture && mock_cuda.launch.unit[2] == (wraps ? 0.5F : 1));
    }
    rig_close(rig);
}

static void keeps_cufft_in_its_work_memory(void **state)
{
    (void)state;
    lam_error err;
    assert_int_equal(setenv("LAMELLA_CUFFT", "libcuda.so.1", 1), 0);
    if (lam_fft_available(cuda, &err)) {
        assert_non_null(strstr(err.message, "lacks cufftCreate"));
        print_message("the toolkit has no cufft.h from which to build the mock\n");
        skip();
    }
    test_rig *rig = rig_open(cuda, 0);
    const lam_span rows = rig_take(rig, LAM_MEMORY_DEVICE, 4097 * 40);
    const lam_fft fft = {
        LAM_FFT_FORWARD, 8,          4097,
        {rows, 10},      {rows, 10}, rig_take(rig, LAM_MEMORY_DEVICE, lam_fft_work_bytes(rig->info, 8))};
    mock_cuda.fft_work_bytes = fft.work.bytes;
    assert_fails(lam_fft_load(rig->device, 8, &err), LAM_ERR_BACKEND, "cuFFT wants");
    mock_cuda.fft_work_bytes = 1000;
    assert_ok(lam_queue_fft(rig->queue, &fft, &err));
    assert_true(mock_cuda.fft.length == 8 && mock_cuda.fft.batch == 4096 && mock_cuda.fft.runs == 2);
    assert_int_equal(mock_cuda.fft.data, mock_cuda.launch.spans[1]);
    assert_int_equal(mock_cuda.fft.work - mock_cuda.fft.data, 4096 * 8 * 8);
    rig_close(rig);
}

static void some_failures_spare_the_device(void **state)
{
    (void)state;
    lam_error err;
    lam_buffer *buffer;
    test_rig *rig = rig_open(cuda, 0);
    fail_next_call(OUT_OF_MEMORY);
    assert_fails(lam_buffer_create(rig->device, LAM_MEMORY_DEVICE, 1 << 30, &buffer, &err), LAM_ERR_MEMORY,
                 "cuda device 0 (Card A): cannot allocate 1G of device memory (cuMemAlloc failed with "
                 "CUDA_ERROR_OUT_OF_MEMORY); lower --memory");
    fail_next_call(NO_BINARY_FOR_GPU);
    assert_fails(lam_kernel_load(rig->device, &probe_mix, &err), LAM_ERR_BACKEND, "no code for the card");
    fail_next_call(UNSUPPORTED_PTX_VERSION);
    assert_fails(lam_kernel_load(rig->device, &probe_mix, &err), LAM_ERR_BACKEND, "driver is older");
    assert_ok(lam_kernel_load(rig->device, &probe_mix, &err));
    rig_close(rig);
}

struct things {
    lam_device *device;
    lam_queue *queue;
    lam_event *event;
    lam_buffer *buffer, *pinned;
    lam_texture *texture;
};

static lam_status use_everything(struct things *it, lam_error *err)
{
    LAM_TRY(lam_device_open(cuda, 0, 1, &it->device, err));
    LAM_TRY(lam_queue_create(it->device, &it->queue, err));
    LAM_TRY(lam_event_create(it->device, &it->event, err));
    LAM_TRY(lam_buffer_create(it->device, LAM_MEMORY_DEVICE, 16, &it->buffer, err));
    LAM_TRY(lam_buffer_create(it->device, LAM_MEMORY_PINNED, 16, &it->pinned, err));
    LAM_TRY(lam_texture_create(it->device, &(lam_texture_shape){2, {2, 2, 1}}, &it->texture, err));
    const lam_span span = lam_buffer_span(it->buffer), pinned = lam_buffer_span(it->pinned);
    LAM_TRY(lam_queue_fill(it->queue, span, 0, err));
    LAM_TRY(lam_queue_load_texture(it->queue, it->texture, span, 2, 2, err));
    LAM_TRY(enqueue_mix(it->queue, span, span, span, 1, err));
    LAM_TRY(lam_queue_copy(it->queue, pinned, span, err));
    LAM_TRY(lam_queue_copy(it->queue, span, pinned, err));
    LAM_TRY(lam_event_record(it->event, it->queue, err));
    LAM_TRY(lam_queue_await(it->queue, it->event, err));
    return lam_event_wait(it->event, RIG_DEADLINE, err);
}

static void every_call_may_fail(void **state)
{
    for (int call = 1;; call++) {
        reset(state);
        mock_cuda.failing_call = call;
        mock_cuda.failure = ILLEGAL_ADDRESS;
        struct things it = {0};
        lam_error err;
        const lam_status status = use_everything(&it, &err);
        lam_queue_destroy(it.queue);
        lam_texture_destroy(it.texture);
        lam_buffer_destroy(it.pinned);
        lam_buffer_destroy(it.buffer);
        lam_event_destroy(it.event);
        lam_device_close(it.device);
        check_tidy(state);
        if (!mock_cuda.failed_name) {
            assert_true(status == LAM_OK && call > 30);
            return;
        }
        char words[128];
        lam_format(words, sizeof words, "%.*s failed with CUDA_ERROR_ILLEGAL_ADDRESS",
                   (int)strcspn(mock_cuda.failed_name, "_"), mock_cuda.failed_name);
        assert_true(status != LAM_OK && strstr(err.message, words));
    }
}

static void asks_the_driver_about_foreign_memory(void **state)
{
    (void)state;
    lam_error err;
    static char memory[256];
    mock_cuda.cards = 2;
    mock_cuda.chips[0] = 35;
    mock_cuda.chips[1] = 90;
    int index;
    assert_fails(lam_backend_locate(cuda, memory, 64, &index, &err), LAM_ERR_USAGE, "not in a card's memory");
    mock_cuda.foreign.start = (uintptr_t)memory + 64;
    mock_cuda.foreign.bytes = 128;
    assert_fails(lam_backend_locate(cuda, memory + 64, 128, &index, &err), LAM_ERR_BACKEND, "too old");
    mock_cuda.foreign.card = 1;
    assert_ok(lam_backend_locate(cuda, memory + 64, 128, &index, &err));
    assert_int_equal(index, 0);
    assert_fails(lam_backend_locate(cuda, memory + 63, 128, &index, &err), LAM_ERR_USAGE, "outside");
    assert_fails(lam_backend_locate(cuda, memory + 65, 128, &index, &err), LAM_ERR_USAGE, "outside");
    mock_cuda.foreign.unbacked_bytes = 1;
    assert_fails(lam_backend_locate(cuda, memory + 64, 128, &index, &err), LAM_ERR_USAGE, "outside");

    test_rig *rig = rig_open(cuda, 0);
    lam_buffer *buffer;
    assert_ok(lam_buffer_import(rig->device, memory + 68, 8, &buffer, &err));
    assert_ok(lam_queue_fill(rig->queue, lam_buffer_span(buffer), 0x01010101, &err));
    assert_memory_equal(memory + 67, ((char[]){0, 1, 1, 1, 1, 1, 1, 1, 1, 0}), 10);
    lam_buffer_destroy(buffer);
    assert_int_equal(mock_cuda.frees, 0);
    mock_cuda.foreign.context = memory;
    assert_fails(lam_buffer_import(rig->device, memory + 68, 8, &buffer, &err), LAM_ERR_USAGE, "primary");
    rig_close(rig);
}

/* A real driver would block for ever in any call that frees. */
static void a_hung_card_is_left_alone(void **state)
{
    lam_error err;
    static test_rig *rig; /* what is abandoned stays reachable */
    rig = rig_open(cuda, 0);
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, 64);
    mock_cuda.is_hung = true;
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_fails(lam_event_wait(rig->event, (lam_deadline){0.02}, &err), LAM_ERR_DEVICE,
                 "no answer within 0.02 s");
    const int calls = mock_cuda.calls;
    assert_fails(lam_queue_fill(rig->queue, span, 0, &err), LAM_ERR_DEVICE, "no answer");
    rig_release(rig);
    lam_event_destroy(rig->event);
    lam_queue_destroy(rig->queue);
    lam_device_close(rig->device);
    assert_true(mock_cuda.calls == calls && mock_cuda.frees == 0 && mock_cuda.contexts == 1);
    reset(state);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, check_tidy)
static const struct CMUnitTest tests[] = {
    TEST(lists_without_a_context),
    TEST(gives_each_reason),
    TEST(passes_over_an_old_card),
    TEST(passes_on_memory_and_launches),
    TEST(passes_on_textures),
    TEST(asks_the_driver_about_foreign_memory),
    TEST(keeps_cufft_in_its_work_memory),
    TEST(some_failures_spare_the_device),
    TEST(every_call_may_fail),
    TEST(a_hung_card_is_left_alone),
    TEST(maps_pinned_memory_where_the_card_can),
};

#endif

int main(void)
{
    return lam_backend_find("cuda", &cuda, NULL) || cmocka_run_group_tests(tests, NULL, NULL);
}
