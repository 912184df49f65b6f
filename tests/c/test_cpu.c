/* What the cpu back end promises beyond the conformance suite. */
#include <fenv.h>
#include <stdlib.h>
#include <time.h>

#include "support/rig.h"

static const lam_backend *cpu;
static atomic_int started;
static atomic_bool is_gate_open;

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void gated_block(const lam_block *block)
{
    (void)block;
    atomic_fetch_add(&started, 1);
    do
        nap();
    while (!atomic_load(&is_gate_open));
}

/* Returns once a block has started. Each takes a millisecond, or as long as the gate is shut. */
static void start_blocks(lam_queue *queue, int64_t blocks, bool is_open)
{
    static const lam_kernel gated = {"gated", .cpu = {gated_block}};
    lam_error err;
    atomic_store(&started, 0);
    atomic_store(&is_gate_open, is_open);
    for (int launch = 0; launch < 2; launch++)
        assert_ok(lam_queue_launch(queue, &(lam_launch){&gated, blocks}, &err));
    while (!atomic_load(&started))
        nap();
}

static void finds_back_ends_by_name(void **state)
{
    (void)state;
    lam_error err;
    const lam_backend *found;
    assert_ok(lam_backend_find("auto", &found, &err));
    assert_null(found);
    assert_fails(lam_backend_find("CPU", &found, &err), LAM_ERR_USAGE,
                 "'CPU'; choose one of auto, cuda, opencl, direct, cpu");
}

static void queues_run_beside_the_host_and_each_other(void **state)
{
    (void)state;
    lam_error err;
    test_rig *rig = rig_open(cpu, 0);
    lam_queue *busy;
    lam_event *event;
    assert_ok(lam_queue_create(rig->device, &busy, &err));
    assert_ok(lam_event_create(rig->device, &event, &err));
    start_blocks(busy, 10, false);
    assert_ok(lam_event_record(event, busy, &err));
    assert_memory_equal(rig_download(rig, rig_upload(rig, "meanwhile", 9)), "meanwhile", 9);

    const atomic_bool stop = true;
    assert_fails(lam_event_wait(event, (lam_deadline){100, &stop}, &err), LAM_ERR_CANCELLED, "cancelled");
    atomic_store(&is_gate_open, true);
    assert_ok(lam_event_wait(event, RIG_DEADLINE, &err));
    assert_int_equal(atomic_load(&started), 20);
    lam_event_destroy(event);
    lam_queue_destroy(busy);
    rig_close(rig);
}

static void destroying_a_queue_drops_its_blocks(void **state)
{
    (void)state;
    lam_error err;
    test_rig *rig = rig_open(cpu, 0);
    lam_queue *waiter;
    assert_ok(lam_queue_create(rig->device, &waiter, &err));
    start_blocks(rig->queue, 100000, true);
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_ok(lam_queue_await(waiter, rig->event, &err));
    lam_queue_destroy(waiter);
    assert_false(lam_device_is_lost(rig->device));
    rig_close(rig);
    assert_true(atomic_load(&started) < 100000);
}

static void a_missed_deadline_stops_the_work(void **state)
{
    (void)state;
    lam_error err;
    test_rig *rig = rig_open(cpu, 0);
    start_blocks(rig->queue, 100000, true);
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_fails(lam_event_wait(rig->event, (lam_deadline){0.01}, &err), LAM_ERR_DEVICE, "no answer");
    assert_true(lam_device_is_lost(rig->device));
    rig_close(rig);
    assert_true(atomic_load(&started) < 100000);
}

#define NOTE_ISA(isa)                              \
    static void note_##isa(const lam_block *block) \
    {                                              \
        *(int *)block->spans[0] = LAM_ISA_##isa;   \
    }
NOTE_ISA(BASELINE)
NOTE_ISA(AVX2)
NOTE_ISA(AVX512)

static int run_for_an_int(const lam_kernel *kernel, int64_t blocks)
{
    lam_error err;
    test_rig *rig = rig_open(cpu, 0);
    const lam_span span = rig_upload(rig, &(int){0}, sizeof(int));
    assert_ok(lam_queue_launch(rig->queue, &(lam_launch){kernel, blocks, .args = {{span, LAM_WRITE}}}, &err));
    const int result = *(const int *)rig_download(rig, span);
    rig_close(rig);
    return result;
}

static void the_instruction_set_can_be_capped(void **state)
{
    (void)state;
    const lam_kernel all = {"all", .cpu = {note_BASELINE, note_AVX2, note_AVX512}};
    unsetenv("LAMELLA_CPU_ISA");
    const int best = run_for_an_int(&all, 1);
#if defined(__x86_64__)
    assert_int_equal(best >= LAM_ISA_AVX2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#endif
    assert_int_equal(run_for_an_int(&(lam_kernel){"plain", .cpu = {note_BASELINE}}, 1), LAM_ISA_BASELINE);
    static const char *const caps[] = {"baseline", "avx2", "avx512"};
    for (int cap = 0; cap < LAM_ISA_COUNT; cap++) {
        setenv("LAMELLA_CPU_ISA", caps[cap], 1);
        assert_int_equal(run_for_an_int(&all, 1), cap < best ? cap : best);
    }
    lam_error err;
    lam_device *device;
    setenv("LAMELLA_CPU_ISA", "sse", 1);
    assert_fails(lam_device_open(cpu, 0, 1, &device, &err), LAM_ERR_USAGE, "'sse'; choose one of baseline");
    unsetenv("LAMELLA_CPU_ISA");
}

static void count_odd_rounding(const lam_block *block)
{
    nap();
    atomic_fetch_add((atomic_int *)block->spans[0], fegetround() != FE_TONEAREST);
}

static void the_callers_rounding_stays_its_own(void **state)
{
    (void)state;
    fesetround(FE_UPWARD);
    const int odd = run_for_an_int(&(lam_kernel){"rounding", .cpu = {count_odd_rounding}}, 30);
    const int after = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(odd, 0);
    assert_int_equal(after, FE_UPWARD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_back_ends_by_name),
        cmocka_unit_test(queues_run_beside_the_host_and_each_other),
        cmocka_unit_test(destroying_a_queue_drops_its_blocks),
        cmocka_unit_test(a_missed_deadline_stops_the_work),
        cmocka_unit_test(the_instruction_set_can_be_capped),
        cmocka_unit_test(the_callers_rounding_stays_its_own),
    };
    return lam_backend_find("cpu", &cpu, NULL) || cmocka_run_group_tests(tests, NULL, NULL);
}
