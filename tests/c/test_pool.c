#include <string.h>

#include "gpu/pool.h"
#include "support/rig.h"

struct fixture {
    lam_sim *sim;
    test_rig *rig;
    lam_pool *pool;
};

static int set_up(void **state)
{
    static struct fixture fixture;
    lam_error err;
    fixture.sim = sim_create((sim_config){.seed = 3});
    fixture.rig = rig_open(sim_backend(fixture.sim), 0);
    assert_ok(lam_pool_create(fixture.rig->device, 4096 + 255, &fixture.pool, &err));
    *state = &fixture;
    return 0;
}

static int tear_down(void **state)
{
    const struct fixture *fixture = *state;
    lam_pool_destroy(fixture->pool);
    rig_close(fixture->rig);
    assert_int_equal(sim_live_objects(fixture->sim), 0);
    sim_destroy(fixture->sim);
    return 0;
}

static lam_span take(lam_pool *pool, lam_lifetime lifetime, int64_t bytes, const char *holder)
{
    lam_error err;
    lam_span span;
    assert_ok(lam_pool_take(pool, lifetime, bytes, holder, &span, &err));
    assert_int_equal(span.bytes, bytes);
    return span;
}

static void lifetimes_come_and_go_apart(void **state)
{
    const struct fixture *fixture = *state;
    lam_pool *pool = fixture->pool;
    lam_error err;
    assert_int_equal(lam_pool_capacity(pool), 4096);
    assert_int_equal(take(pool, LAM_PERMANENT, 1, "a").offset, 0);
    assert_ok(lam_pool_push(pool, "outer", &err));
    assert_int_equal(take(pool, LAM_STACK, 257, "b").offset, 3584);
    assert_int_equal(take(pool, LAM_PERMANENT, 256, "c").offset, 256);
    assert_ok(lam_pool_push(pool, "inner", &err));
    assert_int_equal(take(pool, LAM_VOLATILE, 300, "d").offset, 512);
    assert_int_equal(take(pool, LAM_STACK, 256, "e").offset, 3328);
    assert_ok(lam_pool_pop(pool, "inner", &err));
    assert_int_equal(take(pool, LAM_VOLATILE, 1, "f").offset, 1024);
    assert_int_equal(take(pool, LAM_STACK, 1, "g").offset, 3328);
    assert_int_equal(lam_pool_peak(pool), 2048);

    assert_ok(lam_pool_drop_volatile(pool, fixture->rig->event, RIG_DEADLINE, &err));
    assert_int_equal(take(pool, LAM_PERMANENT, 0, "h").offset, 512);
    assert_ok(lam_pool_pop(pool, "outer", &err));
    assert_int_equal(lam_pool_peak(pool), 2048);
    assert_int_equal(take(pool, LAM_VOLATILE, 3584, "i").offset, 512);

    lam_pool_reset(pool);
    assert_int_equal(lam_pool_peak(pool), 0);
    assert_int_equal(take(pool, LAM_PERMANENT, 4096, "j").offset, 0);
    assert_int_equal(sim_calls(fixture->sim, SIM_ALLOCATE), 1);
}

static void overflow_names_the_holders(void **state)
{
    lam_pool *pool = ((struct fixture *)*state)->pool;
    lam_error err;
    lam_span span;
    assert_fails(lam_pool_take(pool, LAM_PERMANENT, INT64_MAX, "all", &span, &err), LAM_ERR_BUDGET,
                 "by nothing");
    take(pool, LAM_PERMANENT, 1024, "ring");
    assert_ok(lam_pool_push(pool, "step", &err));
    take(pool, LAM_STACK, 1024, "state");
    take(pool, LAM_VOLATILE, 1024, "ring");
    assert_fails(lam_pool_take(pool, LAM_STACK, 2048, "table", &span, &err), LAM_ERR_BUDGET,
                 "table needs 2K of device memory, but 1K of 4K is free (held by ring 2K, state 1K)");
    assert_null(span.buffer);
    assert_fails(lam_pool_take(pool, LAM_STACK, 1025, "table", &span, &err), LAM_ERR_BUDGET, "table");
    take(pool, LAM_STACK, 1024, "table");
}

static void mistakes_are_refused(void **state)
{
    lam_pool *pool = ((struct fixture *)*state)->pool;
    lam_error err;
    lam_span span;
    assert_fails(lam_pool_take(pool, LAM_STACK, 1, "a", &span, &err), LAM_ERR_INTERNAL, "outside a frame");
    assert_fails(lam_pool_take(pool, LAM_PERMANENT, -1, "a", &span, &err), LAM_ERR_INTERNAL, "-1 bytes");
    assert_fails(lam_pool_pop(pool, "x", &err), LAM_ERR_INTERNAL, "none is open");
    for (int depth = 0; depth < 100; depth++)
        assert_ok(lam_pool_push(pool, depth < 99 ? "x" : "y", &err));
    assert_fails(lam_pool_pop(pool, "x", &err), LAM_ERR_INTERNAL, "'x' is popped while 'y' is open");
    take(pool, LAM_VOLATILE, 0, "b");
    assert_fails(lam_pool_take(pool, LAM_PERMANENT, 1, "c", &span, &err), LAM_ERR_INTERNAL, "volatile");
}

static void released_memory_is_poisoned(void **state)
{
    const struct fixture *fixture = *state;
    test_rig *rig = fixture->rig;
    lam_pool *pool = fixture->pool;
    lam_error err;
    const lam_span saved = rig_take(rig, LAM_MEMORY_DEVICE, 512);
    for (lam_lifetime lifetime = 0; lifetime < 3; lifetime++) {
        assert_ok(lam_pool_push(pool, "frame", &err));
        const lam_span span = take(pool, lifetime, 512, "old");
        assert_ok(lam_queue_fill(rig->queue, span, 1, &err));
        assert_ok(lam_queue_copy(rig->queue, saved, span, &err));
        assert_ok(lam_event_record(rig->event, rig->queue, &err));
        assert_ok(lam_pool_pop(pool, "frame", &err));
        if (lifetime != LAM_STACK)
            assert_ok(lam_pool_drop_volatile(pool, rig->event, RIG_DEADLINE, &err));
        if (lifetime == LAM_PERMANENT)
            lam_pool_reset(pool);

        assert_ok(lam_queue_fill(rig->queue, lam_span_part(span, 4, 4), 2, &err));
        assert_memory_equal(rig_download(rig, span), ((uint32_t[]){UINT32_MAX, 2, UINT32_MAX}), 12);
        assert_memory_equal(rig_download(rig, saved), ((uint32_t[]){1, 1, 1}), 12);
    }
    assert_null(sim_problem(fixture->sim));
}

static void dropping_after_too_early_an_event_is_caught(void **state)
{
    const struct fixture *fixture = *state;
    test_rig *rig = fixture->rig;
    lam_error err;
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_ok(lam_queue_fill(rig->queue, take(fixture->pool, LAM_VOLATILE, 4, "a"), 0, &err));
    assert_ok(lam_pool_drop_volatile(fixture->pool, rig->event, RIG_DEADLINE, &err));
    assert_non_null(strstr(sim_problem(fixture->sim), "releasing pool memory"));
}

static void a_failed_wait_drops_nothing(void **state)
{
    const struct fixture *fixture = *state;
    test_rig *rig = fixture->rig;
    lam_error err;
    take(fixture->pool, LAM_VOLATILE, 4, "a");
    sim_inject(fixture->sim, SIM_RECORD, 1, SIM_STALL);
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_fails(lam_pool_drop_volatile(fixture->pool, rig->event, (lam_deadline){0.01}, &err),
                 LAM_ERR_DEVICE, "no answer");
    assert_int_equal(take(fixture->pool, LAM_VOLATILE, 4, "b").offset, 256);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(lifetimes_come_and_go_apart),
        TEST(overflow_names_the_holders),
        TEST(mistakes_are_refused),
        TEST(released_memory_is_poisoned),
        TEST(dropping_after_too_early_an_event_is_caught),
        TEST(a_failed_wait_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
