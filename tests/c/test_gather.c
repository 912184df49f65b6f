/* The gather on every device, judged by a plain loop over the host's copy of the slots. */
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "core/team.h"
#include "gpu/gather.h"
#include "gpu/pool.h"
#include "support/rig.h"

#define GUARD 160
#define UNTOUCHED 0xa5

typedef struct sample {
    lam_gather gather;
    uint8_t *flat; /* what should arrive */
    int64_t bytes;
} sample;

/* A column starts at any address, and ends with its buffer. */
static sample make_sample(test_rig *rig, const uint32_t *lengths, int64_t pieces, int64_t slot,
                          const int *sizes)
{
    sample s = {.gather = {.pieces = pieces, .slot = slot}};
    lam_gather *g = &s.gather;
    g->lengths = rig_upload(rig, lengths, 4 * lam_max(pieces, 1));
    g->table = rig_take(rig, LAM_MEMORY_DEVICE, lam_gather_table_bytes(pieces));
    g->host_table = rig_take(rig, LAM_MEMORY_PINNED, lam_gather_table_bytes(pieces));
    int64_t padded = 0;
    for (; sizes[g->column_count]; g->column_count++)
        padded += pieces * slot * sizes[g->column_count];
    g->packed = lam_span_part(rig_take(rig, LAM_MEMORY_DEVICE, padded + 3), 3, padded);
    s.flat = lam_span_host(rig_take(rig, LAM_MEMORY_PINNED, padded + 1), LAM_WRITE);

    for (int c = 0; sizes[c]; c++) {
        const int64_t bytes = pieces * slot * sizes[c];
        const uint32_t *words;
        const lam_span all = rig_random_words(rig, bytes / 4 + random_between(&rig->random, 1, 4), &words);
        g->columns[c] = (struct lam_column){lam_span_part(all, all.bytes - bytes, bytes), sizes[c]};
        for (int64_t i = 0; i < pieces; i++) {
            const int64_t length = lam_min(lengths[i], slot) * sizes[c];
            memcpy(s.flat + s.bytes, (const char *)words + all.bytes - bytes + i * slot * sizes[c], length);
            s.bytes += length;
        }
    }
    return s;
}

/* Most pieces are empty, full or tiny. */
static sample random_sample(test_rig *rig, int64_t pieces, int64_t slot, const int *sizes)
{
    uint32_t *lengths = lam_span_host(rig_take(rig, LAM_MEMORY_PINNED, 4 * pieces + 4), LAM_WRITE);
    lengths[pieces] = 0;
    for (int64_t i = 0; i < pieces; i++) {
        const int64_t any = random_between(&rig->random, 0, slot), choices[] = {0, slot, any % 4, any};
        lengths[i] = (uint32_t)choices[random_between(&rig->random, 0, 3)];
    }
    return make_sample(rig, lengths, pieces, slot, sizes);
}

/* Moves `gather->mode` on to the next that the device has. Start from LAM_GATHER_AUTO. */
static bool next_mode(const test_rig *rig, lam_gather *gather)
{
    for (int mode = gather->mode + 1; mode <= LAM_GATHER_PACKED; mode++)
        if (lam_gather_choose(rig->info, mode, &gather->mode, NULL) == LAM_OK)
            return true;
    return false;
}

static lam_status prepare(test_rig *rig, const lam_gather *gather, int64_t *bytes, lam_error *report)
{
    lam_error err;
    if (gather->packed.bytes >= 8) /* or the last mode's bytes would pass for this one's */
        assert_ok(lam_queue_fill(
            rig->queue, lam_span_part(gather->packed, 1, (gather->packed.bytes - 1) / 4 * 4), 0, &err));
    assert_ok(lam_gather_measure(gather, rig->queue, &err));
    const int64_t cut = random_between(&rig->random, 0, gather->packed.bytes / 3);
    assert_ok(lam_gather_pack_part(gather, rig->queue, cut, gather->packed.bytes - cut, &err));
    assert_ok(lam_gather_pack_part(gather, rig->queue, 0, cut, &err));
    rig_finish(rig);
    return lam_gather_total(gather, bytes, report);
}

static void check_fetch(test_rig *rig, const sample *s, int64_t offset, int64_t bytes, int64_t bounce_bytes)
{
    lam_error err;
    const int64_t skew = GUARD + random_between(&rig->random, 0, 127);
    const lam_span room = rig_take(rig, LAM_MEMORY_PINNED, skew + bytes + GUARD);
    const lam_gather_lane lane = {rig->queue, rig->event, RIG_DEADLINE,
                                  rig_take(rig, LAM_MEMORY_PINNED, bounce_bytes)};
    memset(lam_span_host(room, LAM_WRITE), UNTOUCHED, room.bytes);
    assert_ok(lam_gather_fetch(&s->gather, &lane, offset, lam_span_part(room, skew, bytes), &err));
    assert_ok(lam_event_wait(lane.done, lane.deadline, &err));

    const uint8_t *got = lam_span_host(room, LAM_READ);
    if (memcmp(got + skew, s->flat + offset, bytes) != 0)
        fail_msg("mode %d, %lld pieces in slots of %lld: wrong bytes", s->gather.mode,
                 (long long)s->gather.pieces, (long long)s->gather.slot);
    for (int i = 0; i < GUARD; i++)
        assert_true(got[skew - 1 - i] == UNTOUCHED && got[skew + bytes + i] == UNTOUCHED);
}

static void check_modes(test_rig *rig, sample s)
{
    lam_error err;
    for (s.gather.mode = LAM_GATHER_AUTO; next_mode(rig, &s.gather);) {
        int64_t bytes;
        assert_ok(prepare(rig, &s.gather, &bytes, &err));
        assert_int_equal(bytes, s.bytes);
        check_fetch(rig, &s, 0, bytes, 1 << 20);
        for (int64_t most = 20; most < 4 * bytes; most *= 60) {
            const int64_t part = random_between(&rig->random, 0, lam_min(most, bytes));
            check_fetch(rig, &s, random_between(&rig->random, 0, bytes - part), part, part / 5 + 1);
        }
    }
    rig_release(rig);
}

static void all_modes_give_the_same_bytes(void **state)
{
    test_rig *rig = *state;
    check_modes(rig, random_sample(rig, 1, 1, (int[]){1, 0}));
    check_modes(rig, random_sample(rig, 37, 7, (int[]){1, 4, 3, 2, 16, 0}));
    check_modes(rig, random_sample(rig, 41, 4099, (int[]){1, 2, 0}));
    check_modes(rig, random_sample(rig, 1100, 257, (int[]){1, 0}));
    check_modes(rig, random_sample(rig, 2049, 5, (int[]){1, 0}));
    check_modes(rig, make_sample(rig, (uint32_t[]){300007, 0, 1, 333333}, 4, 333333, (int[]){1, 0}));
}

static void nothing_is_gathered_from_nothing(void **state)
{
    test_rig *rig = *state;
    check_modes(rig, random_sample(rig, 0, 9, (int[]){2, 1, 0}));
    check_modes(rig, random_sample(rig, 9, 0, (int[]){2, 1, 0}));
    check_modes(rig, make_sample(rig, (uint32_t[300]){0}, 300, 9, (int[]){2, 1, 0}));
    check_modes(rig, make_sample(rig, (uint32_t[5000]){[1] = 9, [4998] = 9}, 5000, 9, (int[]){2, 1, 0}));
}

static void starts_are_the_running_sum(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    int64_t bytes;
    static uint32_t lengths[5000];
    for (int i = 0; i < 5000; i++)
        lengths[i] = UINT32_MAX - i;
    const sample s = make_sample(rig, lengths, 5000, UINT32_MAX, (int[]){0});
    assert_ok(prepare(rig, &s.gather, &bytes, &err));
    const int64_t *starts = lam_gather_starts(&s.gather);
    for (int64_t i = 0; i <= 5000; i++)
        assert_int_equal(starts[i], i * UINT32_MAX - i * (i - 1) / 2);
}

static void a_length_beyond_its_slot_is_an_error(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    static const uint32_t lengths[3000] = {[5] = 8, [2047] = 9, [2048] = 77, [2999] = UINT32_MAX};
    sample s = make_sample(rig, lengths, 3000, 8, (int[]){4, 1, 0});
    const lam_gather_lane lane = {rig->queue, rig->event, RIG_DEADLINE, rig_take(rig, LAM_MEMORY_PINNED, 8)};
    for (s.gather.mode = LAM_GATHER_AUTO; next_mode(rig, &s.gather);) {
        int64_t bytes;
        const char *words = "piece 2047 has 9 elements, and its slot holds 8";
        assert_fails(prepare(rig, &s.gather, &bytes, &err), LAM_ERR_DATA, words);
        assert_fails(lam_gather_fetch(&s.gather, &lane, 0, lane.bounce, &err), LAM_ERR_DATA, words);
        if (s.gather.mode == LAM_GATHER_PACKED)
            assert_memory_equal(rig_download(rig, s.gather.packed), s.flat, s.bytes);
    }
}

static void packing_stops_where_its_memory_does(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    const lam_gather_lane lane = {rig->queue, rig->event, RIG_DEADLINE};
    for (uint32_t slot = 50; slot <= 500; slot *= 10) { /* one for each kernel */
        sample s = make_sample(rig, (uint32_t[]){slot, slot}, 2, slot, (int[]){2, 1, 0});
        const uint32_t *old;
        const lam_span room = rig_random_words(rig, s.bytes / 4 + 1, &old);
        const int64_t half = s.bytes / 2;
        int64_t bytes;
        s.gather.mode = LAM_GATHER_PACKED;
        s.gather.packed = lam_span_part(room, 3, half);
        assert_ok(prepare(rig, &s.gather, &bytes, &err));
        assert_memory_equal((const char *)rig_download(rig, room) + 3 + half, (const char *)old + 3 + half,
                            half);
        check_fetch(rig, &s, 0, half, 1);
        assert_fails(lam_gather_fetch(&s.gather, &lane, half, rig_take(rig, LAM_MEMORY_PINNED, 1), &err),
                     LAM_ERR_INTERNAL, "outside");
    }
}

/* ---- As the executor uses it ---- */

enum {
    LANES = 3,
    WINDOW = 5001,
};

typedef struct ring {
    const sample *sample;
    lam_gather_lane lanes[LANES];
    lam_span windows;
} ring;

static lam_status fetch_window(void *context, int64_t index, int lane, lam_error *err)
{
    const ring *r = context;
    const int64_t offset = index * WINDOW;
    const lam_span to =
        lam_span_part(r->windows, (int64_t)lane * WINDOW, lam_min(WINDOW, r->sample->bytes - offset));
    LAM_TRY(lam_gather_fetch(&r->sample->gather, &r->lanes[lane], offset, to, err));
    LAM_TRY(lam_event_wait(r->lanes[lane].done, RIG_DEADLINE, err));
    if (memcmp(lam_span_host(to, LAM_READ), r->sample->flat + offset, to.bytes) != 0)
        return lam_fail(err, LAM_ERR_DATA, "window %d is wrong", (int)index);
    return LAM_OK;
}

static void threads_fetch_through_a_small_ring(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    lam_team *team;
    sample s = random_sample(rig, 60, 999, (int[]){2, 1, 0});
    ring r = {&s, .windows = rig_take(rig, LAM_MEMORY_PINNED, (int64_t)LANES * WINDOW)};
    assert_ok(lam_team_create(LANES, &team, &err));
    for (int i = 0; i < LANES; i++) {
        r.lanes[i] =
            (lam_gather_lane){rig->queue, NULL, RIG_DEADLINE, rig_take(rig, LAM_MEMORY_PINNED, WINDOW)};
        assert_ok(lam_event_create(rig->device, &r.lanes[i].done, &err));
    }
    for (s.gather.mode = LAM_GATHER_AUTO; next_mode(rig, &s.gather);) {
        int64_t bytes;
        assert_ok(prepare(rig, &s.gather, &bytes, &err));
        assert_ok(lam_team_run(team, lam_div_up(bytes, WINDOW), fetch_window, &r, &err));
    }
    for (int i = 0; i < LANES; i++)
        lam_event_destroy(r.lanes[i].done);
    lam_team_destroy(team);
}

/* The pool's peak when the next box, as large as the slots, is computed while this one's pieces cross the
 * bus. */
static int64_t peak_beside_the_next_box(test_rig *rig, sample s, lam_gather_mode mode)
{
    lam_error err;
    lam_pool *pool;
    lam_gather *g = &s.gather;
    const lam_span made = g->columns[0].slots, to = rig_take(rig, LAM_MEMORY_PINNED, s.bytes);
    lam_gather_lane lane = {.deadline = RIG_DEADLINE};
    assert_ok(lam_queue_create(rig->device, &lane.queue, &err));
    assert_ok(lam_event_create(rig->device, &lane.done, &err));
    assert_ok(lam_pool_create(rig->device, 3 * made.bytes, &pool, &err));
    assert_ok(lam_pool_push(pool, "box", &err));

    int64_t bytes;
    g->mode = mode;
    assert_ok(lam_pool_take(pool, LAM_VOLATILE, made.bytes, "slots", &g->columns[0].slots, &err));
    assert_ok(lam_queue_copy(rig->queue, g->columns[0].slots, made, &err));
    assert_ok(lam_gather_measure(g, rig->queue, &err));
    rig_finish(rig);
    assert_ok(lam_gather_total(g, &bytes, &err));
    assert_ok(
        lam_pool_take(pool, LAM_STACK, mode == LAM_GATHER_PACKED ? bytes : 0, "packed", &g->packed, &err));
    assert_ok(lam_gather_pack(g, rig->queue, &err));
    assert_ok(lam_event_record(rig->event, rig->queue, &err));
    assert_ok(lam_queue_await(lane.queue, rig->event, &err));
    assert_ok(lam_gather_fetch(g, &lane, 0, to, &err));
    if (mode == LAM_GATHER_PACKED)
        assert_ok(lam_pool_drop_volatile(pool, rig->event, RIG_DEADLINE, &err));

    lam_span next;
    assert_ok(lam_pool_take(pool, LAM_VOLATILE, made.bytes, "slots", &next, &err));
    assert_ok(lam_queue_fill(rig->queue, next, 0, &err));
    rig_finish(rig);
    assert_ok(lam_event_wait(lane.done, RIG_DEADLINE, &err));
    assert_memory_equal(lam_span_host(to, LAM_READ), s.flat, s.bytes);

    const int64_t peak = lam_pool_peak(pool);
    lam_queue_destroy(lane.queue);
    lam_event_destroy(lane.done);
    lam_pool_destroy(pool);
    return peak;
}

static void mode_3_frees_the_slots_while_the_copy_runs(void **state)
{
    test_rig *rig = *state;
    const sample s = make_sample(rig, (uint32_t[]){1024, 3072, 0, 4096}, 4, 8192, (int[]){1, 0});
    assert_int_equal(peak_beside_the_next_box(rig, s, LAM_GATHER_COPIES), 2 * 32768);
    assert_int_equal(peak_beside_the_next_box(rig, s, LAM_GATHER_PACKED), 32768 + 8192);
}

/* ---- Choosing ---- */

static void each_back_end_refuses_what_it_cannot_do(void **state)
{
    const lam_device_info *info = ((test_rig *)*state)->info;
    lam_error err;
    lam_gather_mode mode;
    assert_ok(lam_gather_choose(info, LAM_GATHER_AUTO, &mode, &err));
    assert_in_range(mode, LAM_GATHER_MAPPED, LAM_GATHER_PACKED);
    assert_fails(lam_gather_choose(info, 4, &mode, &err), LAM_ERR_USAGE, "no such mode");
    for (lam_gather_mode wanted = 0; wanted < 4; wanted++) {
        const lam_status status = lam_gather_choose(info, wanted, &mode, &err);
        if (strcmp(info->backend, "cpu") == 0 && wanted % 2)
            assert_fails(status, LAM_ERR_USAGE, "would copy them twice; choose one of auto, 0, 2");
        else if (strcmp(info->backend, "opencl") == 0 && wanted == 2)
            assert_fails(status, LAM_ERR_USAGE, "cannot write to host memory; choose one of auto, 0, 1, 3");
        else
            assert_true(status == LAM_OK && mode == wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_modes_give_the_same_bytes),
        cmocka_unit_test(nothing_is_gathered_from_nothing),
        cmocka_unit_test(starts_are_the_running_sum),
        cmocka_unit_test(a_length_beyond_its_slot_is_an_error),
        cmocka_unit_test(packing_stops_where_its_memory_does),
        cmocka_unit_test(threads_fetch_through_a_small_ring),
        cmocka_unit_test(mode_3_frees_the_slots_while_the_copy_runs),
        cmocka_unit_test(each_back_end_refuses_what_it_cannot_do),
    };
    return rig_run_everywhere(tests, sizeof tests / sizeof tests[0]) != 0;
}
