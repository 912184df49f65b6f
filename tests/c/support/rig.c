#include "support/rig.h"

#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/cpu_kernel.h"
#include "gpu/cpu_texture.h"

/* ---- The CPU halves of probe.kernel ---- */

#define FOR_THREADS(i, block, count) \
    for (int64_t i = (block)->index * PROBE_THREADS, end = lam_min(i + PROBE_THREADS, count); i < end; i++)

LAM_INLINE void mix_block(const lam_block *block)
{
    const struct probe_params *p = block->params;
    const uint32_t *a = block->spans[1], *b = block->spans[3];
    FOR_THREADS (i, block, p->count)
        ((uint32_t *)block->spans[0])[i] = probe_mixed(a[i], b[i], p->factor, p->rounds);
}

LAM_INLINE void echo_block(const lam_block *block)
{
    FOR_THREADS (i, block, INT64_MAX)
        ((uint32_t *)block->spans[2])[i] = ((const struct probe_long_params *)block->params)->words[i];
}

LAM_INLINE void arithmetic_block(const lam_block *block)
{
    const float *in = block->spans[1];
    float *out = block->spans[0];
    FOR_THREADS (i, block, ((const struct probe_params *)block->params)->count)
        for (int which = 0; which < PROBE_RESULTS; which++)
            out[PROBE_RESULTS * i + which] = probe_result(which, in[3 * i], in[3 * i + 1], in[3 * i + 2]);
}

LAM_INLINE void mirror_block(const lam_block *block)
{
    const int64_t words = ((const struct probe_params *)block->params)->count;
    uint32_t *data = (uint32_t *)block->spans[0] + block->index * words;
    const uint32_t *held = memcpy(block->shared, data, words * sizeof *data);
    for (int64_t i = 0; i < words; i++)
        data[i] = held[words - 1 - i];
}

LAM_INLINE void tally_block(const lam_block *block)
{
    _Atomic uint32_t *words = block->spans[0];
    FOR_THREADS (i, block, ((const struct probe_params *)block->params)->count) {
        atomic_fetch_add(&words[0], (uint32_t)i);
        for (uint32_t seen = 0; seen < i && !atomic_compare_exchange_weak(&words[1], &seen, (uint32_t)i);)
            continue;
    }
}

LAM_INLINE void sample_block(const lam_block *block)
{
    const float *at = block->spans[1];
    FOR_THREADS (i, block, ((const struct probe_params *)block->params)->count)
        ((float *)block->spans[0])[i] = lam_sample(block->texture, at[3 * i], at[3 * i + 1], at[3 * i + 2]);
}

LAM_CPU_KERNEL(mix_block)
LAM_CPU_KERNEL(echo_block)
LAM_CPU_KERNEL(arithmetic_block)
LAM_CPU_KERNEL(mirror_block)
LAM_CPU_KERNEL(tally_block)
LAM_CPU_KERNEL(sample_block)

extern const lam_module lam_module_probe;
#define PROBE(name, shared_words, body)                                                   \
    const lam_kernel name = {#name, &lam_module_probe, PROBE_THREADS, 4 * (shared_words), \
                             LAM_CPU_VARIANTS(body)}
PROBE(probe_mix, 0, mix_block);
PROBE(probe_echo, 0, echo_block);
PROBE(probe_arithmetic, 0, arithmetic_block);
PROBE(probe_mirror, PROBE_MIRROR_WORDS, mirror_block);
PROBE(probe_large_mirror, PROBE_LARGE_WORDS, mirror_block);
PROBE(probe_tally, 0, tally_block);
PROBE(probe_sample2, 0, sample_block);
PROBE(probe_sample3, 0, sample_block);

int64_t probe_blocks(int64_t count)
{
    return (count + PROBE_THREADS - 1) / PROBE_THREADS;
}

lam_status enqueue_mix(lam_queue *queue, lam_span to, lam_span a, lam_span b, uint32_t rounds, lam_error *err)
{
    const struct probe_params params = {to.bytes / 4, MIX_FACTOR, rounds};
    const lam_launch launch = {&probe_mix, probe_blocks(params.count), &params, sizeof params,
                               .args = {{to, LAM_WRITE}, {a, LAM_READ}, [3] = {b, LAM_READ}}};
    return lam_queue_launch(queue, &launch, err);
}

/* ---- Rigs ---- */

test_rig *rig_open(const lam_backend *backend, int index)
{
    lam_error err;
    test_rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    rig->backend = backend;
    assert_ok(lam_device_open(backend, index, 3, &rig->device, &err));
    rig->info = lam_device_describe(rig->device);
    assert_ok(lam_queue_create(rig->device, &rig->queue, &err));
    assert_ok(lam_event_create(rig->device, &rig->event, &err));
    return rig;
}

void rig_release(test_rig *rig)
{
    while (rig->buffer_count > 0)
        lam_buffer_destroy(rig->buffers[--rig->buffer_count]);
}

void rig_close(test_rig *rig)
{
    lam_queue_destroy(rig->queue);
    rig_release(rig);
    lam_event_destroy(rig->event);
    lam_device_close(rig->device);
    free(rig);
}

lam_span rig_take(test_rig *rig, lam_memory memory, int64_t bytes)
{
    lam_error err;
    assert_true(rig->buffer_count < (int)(sizeof rig->buffers / sizeof rig->buffers[0]));
    assert_ok(lam_buffer_create(rig->device, memory, bytes, &rig->buffers[rig->buffer_count], &err));
    return lam_buffer_span(rig->buffers[rig->buffer_count++]);
}

void rig_finish(test_rig *rig)
{
    lam_error err;
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_ok(lam_event_wait(rig->event, RIG_DEADLINE, &err));
}

static lam_span upload(test_rig *rig, lam_span pinned)
{
    lam_error err;
    const lam_span span = rig_take(rig, LAM_MEMORY_DEVICE, pinned.bytes);
    assert_ok(lam_queue_copy(rig->queue, span, pinned, &err));
    rig_finish(rig);
    return span;
}

lam_span rig_upload(test_rig *rig, const void *data, int64_t bytes)
{
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, bytes);
    memcpy(lam_span_host(pinned, LAM_WRITE), data, bytes);
    return upload(rig, pinned);
}

const void *rig_download(test_rig *rig, lam_span span)
{
    lam_error err;
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, span.bytes);
    assert_ok(lam_queue_copy(rig->queue, pinned, span, &err));
    rig_finish(rig);
    return lam_span_host(pinned, LAM_READ);
}

lam_span rig_random_words(test_rig *rig, int64_t count, const uint32_t **copy)
{
    const lam_span pinned = rig_take(rig, LAM_MEMORY_PINNED, 4 * count);
    uint32_t *words = lam_span_host(pinned, LAM_WRITE);
    for (int64_t i = 0; i < count; i++)
        words[i] = (uint32_t)random_bits(&rig->random);
    if (copy)
        *copy = words;
    return upload(rig, pinned);
}

/* ---- A suite over every device ---- */

/* cmocka's group fixtures take no argument. One rig serves a group, so that kernels are compiled once. */
static struct {
    const lam_backend *backend;
    int index;
    lam_sim *sim;
} current;

static int start_group(void **state)
{
    *state = rig_open(current.backend, current.index);
    return 0;
}

static int end_group(void **state)
{
    if (*state)
        rig_close(*state);
    return 0;
}

static int end_test(void **state)
{
    rig_finish(*state);
    rig_release(*state);
    if (current.sim && sim_problem(current.sim))
        fail_msg("%s", sim_problem(current.sim));
    return 0;
}

static int run_devices(const lam_backend *backend, const struct CMUnitTest *tests, size_t count)
{
    const char *wanted = getenv("LAMELLA_TEST_BACKENDS"), *name = lam_backend_name(backend);
    if (wanted && !strstr(wanted, name))
        return 0;
    lam_device_info devices[LAM_MAX_DEVICES];
    int device_count, failures = 0;
    lam_error err;
    if (lam_backend_list(backend, devices, &device_count, &err)) {
        print_message("%s %s: %s\n", wanted ? "FAILED to start" : "Skipping", name, err.message);
        return wanted != NULL;
    }
    current.backend = backend;
    for (current.index = 0; current.index < device_count; current.index++) {
        if (devices[current.index].is_untested && !wanted)
            continue;
        print_message("On %s device %d (%s):\n", name, current.index, devices[current.index].name);
        failures += _cmocka_run_group_tests(name, tests, count, start_group, end_group);
    }
    return failures;
}

int rig_run_on(const lam_backend *backend, const struct CMUnitTest *tests, size_t count)
{
    struct CMUnitTest *copies = calloc(count, sizeof *copies);
    if (!copies)
        return 1;
    for (size_t i = 0; i < count; i++) {
        copies[i] = tests[i];
        copies[i].teardown_func = end_test;
    }
    const int failures = run_devices(backend, copies, count);
    free(copies);
    return failures;
}

int rig_run_everywhere(const struct CMUnitTest *tests, size_t count)
{
    int failures = 0;
    for (int i = 0; lam_backend_at(i); i++)
        failures += rig_run_on(lam_backend_at(i), tests, count);

    current.sim = sim_create((sim_config){.seed = 1});
    failures += rig_run_on(sim_backend(current.sim), tests, count);
    if (sim_live_objects(current.sim)) {
        print_error("the suite leaks objects\n");
        failures++;
    }
    sim_destroy(current.sim);
    current.sim = NULL;
    return failures;
}
