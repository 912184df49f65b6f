/* The simulated device must bite: each test makes a mistake, and sees it caught. */
#include <string.h>

#include "gpu/texture.h"
#include "support/rig.h"

struct world {
    lam_sim *sim;
    test_rig *rig;
    lam_queue *first, *second;
    lam_span span, pinned; /* 1024 bytes each */
};

static struct world begin(sim_config config)
{
    lam_error err;
    struct world world = {sim_create(config)};
    world.rig = rig_open(sim_backend(world.sim), 0);
    world.first = world.rig->queue;
    assert_ok(lam_queue_create(world.rig->device, &world.second, &err));
    world.span = rig_take(world.rig, LAM_MEMORY_DEVICE, 1024);
    world.pinned = rig_take(world.rig, LAM_MEMORY_PINNED, 1024);
    return world;
}

/* Expects a problem with these words, or none for NULL. */
static void end(struct world world, const char *words)
{
    lam_queue_destroy(world.second);
    rig_close(world.rig);
    const char *problem = sim_problem(world.sim);
    if (words ? !problem || !strstr(problem, words) : problem != NULL)
        fail_msg("wanted \"%s\", got \"%s\"", words ? words : "", problem ? problem : "");
    assert_int_equal(sim_live_objects(world.sim), 0);
    sim_destroy(world.sim);
}

static void fill(lam_queue *queue, lam_span span, int64_t offset, int64_t bytes, uint32_t word)
{
    lam_error err;
    assert_ok(lam_queue_fill(queue, lam_span_part(span, offset, bytes), word, &err));
}

static void copy(lam_queue *queue, lam_span to, lam_span from)
{
    lam_error err;
    assert_ok(lam_queue_copy(queue, to, from, &err));
}

static void order(const struct world *world, lam_queue *earlier, lam_queue *later)
{
    lam_error err;
    assert_ok(lam_event_record(world->rig->event, earlier, &err));
    assert_ok(lam_queue_await(later, world->rig->event, &err));
}

/* ---- Races ---- */

static void unordered_queues_race(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct world w = begin((sim_config){seed});
        fill(w.first, w.span, 0, 512, 1);
        fill(w.second, w.span, 508, 8, 2);
        end(w, "a fill writes bytes 508 to 512 of a device buffer, unordered with a fill in queue 0");

        w = begin((sim_config){seed});
        copy(w.first, w.pinned, w.span);
        fill(w.first, w.span, 0, 4, 1); /* covers only part of the read */
        fill(w.second, w.span, 1020, 4, 2);
        end(w, "a download in queue 0, which reads");

        w = begin((sim_config){seed});
        order(&w, w.first, w.second); /* too early */
        fill(w.first, w.span, 0, 1024, 1);
        copy(w.first, rig_take(w.rig, LAM_MEMORY_DEVICE, 1024), w.span); /* a read must not hide the write */
        copy(w.second, w.pinned, w.span);
        end(w, "a download reads");
    }
}

static void ordered_or_apart_is_no_race(void **state)
{
    (void)state;
    lam_error err;
    struct world w = begin((sim_config){0});
    lam_queue *third;
    assert_ok(lam_queue_create(w.rig->device, &third, &err));
    fill(w.first, w.span, 0, 512, 1);
    fill(w.second, w.span, 512, 512, 2);
    order(&w, w.first, w.second);
    order(&w, w.second, third);
    copy(third, w.pinned, w.span);
    copy(w.second, rig_take(w.rig, LAM_MEMORY_DEVICE, 1024), w.span);
    order(&w, third, w.first);
    order(&w, w.second, w.first);
    rig_finish(w.rig);
    assert_memory_equal((uint32_t *)lam_span_host(w.pinned, LAM_READ) + 127, ((uint32_t[]){1, 2}), 8);
    fill(third, w.span, 0, 1024, 3); /* ordered through the host */
    lam_queue_destroy(third);
    end(w, NULL);
}

static void the_host_races_until_it_waits(void **state)
{
    (void)state;
    struct world w = begin((sim_config){0});
    copy(w.first, w.span, w.pinned);
    lam_span_host(w.pinned, LAM_READ);
    assert_null(sim_problem(w.sim));
    lam_span_host(w.pinned, LAM_WRITE);
    end(w, "the host writes bytes 0 to 1024 of a pinned buffer, unordered with an upload");

    w = begin((sim_config){0});
    copy(w.second, w.pinned, w.span);
    rig_finish(w.rig); /* the wrong queue */
    lam_span_host(w.pinned, LAM_READ);
    end(w, "the host reads");

    w = begin((sim_config){.is_host_memory = true});
    fill(w.first, w.span, 0, 4, 1);
    lam_span_host(w.span, LAM_READ);
    end(w, "the host reads bytes 0 to 4 of a device buffer");
}

static void destroying_what_is_in_use_is_caught(void **state)
{
    (void)state;
    lam_error err;
    struct world w = begin((sim_config){0});
    fill(w.first, w.span, 0, 4, 1);
    rig_release(w.rig);
    rig_finish(w.rig);
    end(w, "destroying the buffer");

    w = begin((sim_config){0});
    lam_texture *texture;
    assert_ok(lam_texture_create(w.rig->device, &(lam_texture_shape){2, {4, 4, 1}}, &texture, &err));
    assert_ok(lam_queue_load_texture(w.first, texture, w.span, 4, 4, &err));
    lam_texture_destroy(texture);
    rig_finish(w.rig);
    end(w, "loading a texture");
}

/* ---- Kernels and memory ---- */

static void stray_writes_are_caught(void **state)
{
    (void)state;
    lam_error err;
    for (int is_outside = 0; is_outside < 2; is_outside++) {
        const struct world w = begin((sim_config){0});
        const struct probe_params params = {is_outside ? 9 : 8, 0, 1};
        const lam_span from = lam_span_part(w.span, 768, 256);
        const lam_launch launch = {&probe_mix, 1, &params, sizeof params,
                                   .args = {{lam_span_part(w.span, 0, 32), is_outside ? LAM_WRITE : LAM_READ},
                                            {from, LAM_READ},
                                            [3] = {from, LAM_READ}}};
        fill(w.first, from, 0, 256, 5);
        assert_ok(lam_queue_launch(w.first, &launch, &err));
        rig_finish(w.rig);
        end(w, is_outside ? "probe_mix wrote outside span 0, at its byte 32" : "wrote in read-only span 0");
    }
}

static void memory_is_poisoned_counted_and_finite(void **state)
{
    (void)state;
    lam_error err;
    const struct world w = begin((sim_config){.devices = 3, .memory_bytes = 3000});
    assert_int_equal(((unsigned char *)lam_span_host(w.pinned, LAM_READ))[1023], SIM_POISON);
    assert_int_equal(((const unsigned char *)rig_download(w.rig, w.span))[1023], SIM_POISON);
    assert_int_equal(sim_live_objects(w.sim), 7);
    assert_int_equal(sim_calls(w.sim, SIM_COPY), 1);
    assert_int_equal(sim_peak_bytes(w.sim, LAM_MEMORY_PINNED), 2048);

    test_rig *twin = rig_open(sim_backend(w.sim), 0), *other = rig_open(sim_backend(w.sim), 2);
    lam_buffer *buffer;
    assert_fails(lam_buffer_create(twin->device, LAM_MEMORY_DEVICE, 2000, &buffer, &err), LAM_ERR_MEMORY,
                 "full");
    rig_take(other, LAM_MEMORY_DEVICE, 2000);
    rig_close(twin);
    rig_close(other);
    end(w, NULL);
}

/* Which of two racing fills came last. */
static uint32_t winner(uint64_t seed)
{
    const struct world w = begin((sim_config){seed});
    fill(w.first, w.span, 0, 4, 0);
    fill(w.second, w.span, 0, 4, 1);
    order(&w, w.second, w.first);
    const uint32_t word = *(const uint32_t *)rig_download(w.rig, w.span);
    end(w, "race");
    return word;
}

static void the_seed_chooses_the_order(void **state)
{
    (void)state;
    uint32_t wins = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        wins += winner(seed);
        assert_int_equal(winner(seed), winner(seed));
    }
    assert_in_range(wins, 20, 80);
}

static void work_mostly_waits_until_it_is_needed(void **state)
{
    (void)state;
    int early = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        const struct world w = begin((sim_config){seed});
        const uint32_t *word = lam_span_host(w.pinned, LAM_READ);
        fill(w.second, w.span, 0, 4, 1);
        copy(w.second, w.pinned, w.span);
        rig_finish(w.rig);
        early += *word == 1;
        end(w, NULL);
    }
    assert_in_range(early, 1, 33);
}

/* ---- Faults ---- */

static lam_status use_every_call(const struct world *w, lam_error *err)
{
    lam_device *device;
    lam_buffer *buffer;
    lam_event *event;
    int64_t bytes;
    LAM_TRY(lam_device_open(sim_backend(w->sim), 0, 1, &device, err));
    lam_device_close(device);
    LAM_TRY(lam_device_free_bytes(w->rig->device, &bytes, err));
    LAM_TRY(lam_buffer_create(w->rig->device, LAM_MEMORY_DEVICE, 8, &buffer, err));
    lam_buffer_destroy(buffer);
    LAM_TRY(lam_event_create(w->rig->device, &event, err));
    lam_event_destroy(event);
    LAM_TRY(lam_queue_fill(w->first, w->span, 0, err));
    LAM_TRY(enqueue_mix(w->first, w->span, w->span, w->span, 1, err));
    LAM_TRY(lam_event_record(w->rig->event, w->first, err));
    LAM_TRY(lam_queue_await(w->second, w->rig->event, err));
    LAM_TRY(lam_queue_copy(w->second, w->pinned, w->span, err));
    LAM_TRY(lam_event_record(w->rig->event, w->second, err));
    return lam_event_wait(w->rig->event, (lam_deadline){0.02}, err);
}

static void every_call_can_fail_or_stall(void **state)
{
    (void)state;
    lam_error err;
    for (sim_call kind = 0; kind < SIM_CALL_KINDS; kind++) {
        for (sim_fault fault = 0; fault <= (kind == SIM_OPEN ? SIM_FAIL_NOW : SIM_STALL); fault++) {
            const struct world w = begin((sim_config){kind});
            sim_inject(w.sim, kind, kind == SIM_RECORD ? 3 : 2, fault);
            assert_ok(use_every_call(&w, &err));
            assert_false(sim_has_struck(w.sim));

            const bool is_memory = kind == SIM_ALLOCATE && fault == SIM_FAIL_NOW;
            const char *words[] = {sim_call_name(kind), "simulated failure of earlier work", "no answer"};
            assert_fails(use_every_call(&w, &err), is_memory ? LAM_ERR_MEMORY : LAM_ERR_DEVICE, words[fault]);
            assert_true(sim_has_struck(w.sim));
            assert_int_equal(lam_device_is_lost(w.rig->device), !is_memory && kind != SIM_OPEN);
            if (lam_device_is_lost(w.rig->device)) {
                assert_fails(lam_queue_fill(w.first, w.span, 0, &err), LAM_ERR_DEVICE, words[fault]);
                rig_release(w.rig); /* before the queues, as a lost device allows */
            }
            end(w, NULL);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unordered_queues_race),
        cmocka_unit_test(ordered_or_apart_is_no_race),
        cmocka_unit_test(the_host_races_until_it_waits),
        cmocka_unit_test(destroying_what_is_in_use_is_caught),
        cmocka_unit_test(stray_writes_are_caught),
        cmocka_unit_test(memory_is_poisoned_counted_and_finite),
        cmocka_unit_test(the_seed_chooses_the_order),
        cmocka_unit_test(work_mostly_waits_until_it_is_needed),
        cmocka_unit_test(every_call_can_fail_or_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
