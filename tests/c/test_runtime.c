/* The public runtime, as a user's program calls it. */
#include <string.h>

#include "api/runtime.h"
#include "support/rig.h"

/* Four slots of three elements, in a column of 16 bits and one of 8. */
static const uint32_t lengths[] = {2, 0, 3, 1};
static const char wide[] = "AaBb........CcDdEeFf....", narrow[] = "12....3456..",
                  flat[] = "AaBbCcDdEeFf123456";
static const int element_bytes[] = {2, 1};
#define FLAT_BYTES 18

typedef struct program {
    lam_runtime *runtime;
    lam_runtime_buffer *host, *lengths, *columns[2];
    lam_pieces pieces;
} program;

static lam_status upload(program *p, const void *data, int64_t bytes, lam_runtime_buffer **out,
                         lam_error *err)
{
    memcpy((char *)lam_runtime_buffer_data(p->host) + 5, data, bytes);
    LAM_TRY(lam_runtime_buffer_create(p->runtime, LAM_ON_DEVICE, bytes, out, err));
    return lam_runtime_copy(*out, 0, p->host, 5, bytes, err);
}

static lam_status start(program *p, const lam_backend *backend, int index, lam_error *err)
{
    *p = (program){0};
    LAM_TRY(lam_runtime_open_on(backend, index, &p->runtime, err));
    LAM_TRY(lam_runtime_buffer_create(p->runtime, LAM_ON_HOST, 64, &p->host, err));
    LAM_TRY(upload(p, lengths, sizeof lengths, &p->lengths, err));
    LAM_TRY(upload(p, wide, 24, &p->columns[0], err));
    LAM_TRY(upload(p, narrow, 12, &p->columns[1], err));
    p->pieces = (lam_pieces){sizeof p->pieces, 4, 3, p->lengths, 2, p->columns, element_bytes};
    return LAM_OK;
}

static lam_status gather(const program *p, lam_gather_mode mode, int64_t *bytes, lam_error *err)
{
    memset(lam_runtime_buffer_data(p->host), 0, 64);
    return lam_runtime_gather(p->runtime, &p->pieces, mode, p->host, bytes, err);
}

static void gathers_in_every_mode_of_the_device(void **state)
{
    const test_rig *rig = *state;
    lam_error err;
    program p;
    assert_ok(start(&p, rig->backend, rig->info->index, &err));
    assert_non_null(strstr(lam_runtime_name(p.runtime), rig->info->name));
    for (lam_gather_mode mode = LAM_GATHER_AUTO; mode <= LAM_GATHER_PACKED; mode++) {
        int64_t bytes;
        if (rig->info->is_host_memory ? mode == 1 || mode == 3 : mode == 2 && !rig->info->has_mapped_memory) {
            assert_fails(gather(&p, mode, &bytes, &err), LAM_ERR_USAGE, "cannot gather in mode");
            continue;
        }
        static const char *const results[] = {"", "AaBb12", "AaBb12", "AaBbCcDdEe12345", flat};
        for (p.pieces.count = 0; p.pieces.count <= 4; p.pieces.count++) {
            assert_ok(gather(&p, mode, &bytes, &err));
            assert_string_equal(lam_runtime_buffer_data(p.host), results[p.pieces.count]);
            assert_int_equal(bytes, strlen(results[p.pieces.count]));
        }
        p.pieces.count = 4;
    }
    lam_runtime_close(p.runtime);
}

/* Large enough for mode 3 to pack one part while it copies another. */
static void a_large_result_arrives_whole(void **state)
{
    test_rig *rig = *state;
    lam_error err;
    program p;
    const int64_t slot = 1 << 20, size = 3 * slot;
    assert_ok(start(&p, rig->backend, rig->info->index, &err));
    assert_ok(lam_runtime_buffer_create(p.runtime, LAM_ON_HOST, 5 + size, &p.host, &err));
    const uint32_t *words;
    rig_random_words(rig, size / 4, &words);
    assert_ok(upload(&p, words, size, &p.columns[0], &err));
    assert_ok(upload(&p, (uint32_t[]){slot, 77777, slot}, 12, &p.lengths, &err));
    p.pieces = (lam_pieces){sizeof p.pieces, 3, slot, p.lengths, 1, p.columns, (int[]){1}};

    int64_t bytes;
    assert_ok(gather(&p, LAM_GATHER_AUTO, &bytes, &err));
    const char *got = lam_runtime_buffer_data(p.host);
    assert_int_equal(bytes, 2 * slot + 77777);
    assert_true(memcmp(got, words, slot + 77777) == 0);
    assert_true(memcmp(got + slot + 77777, (const char *)words + 2 * slot, slot) == 0);
    lam_runtime_close(p.runtime);
}

static void copies_go_each_way(void **state)
{
    const test_rig *rig = *state;
    lam_error err;
    program p;
    assert_ok(start(&p, rig->backend, rig->info->index, &err));
    assert_ok(lam_runtime_copy(p.columns[1], 2, p.columns[1], 6, 4, &err));
    assert_ok(lam_runtime_copy(p.columns[1], 12, p.host, 64, 0, &err));
    assert_ok(lam_runtime_copy(p.host, 0, p.columns[1], 1, 6, &err));
    assert_memory_equal(lam_runtime_buffer_data(p.host), "234563", 6);
    assert_null(lam_runtime_buffer_data(p.columns[0]));
    lam_runtime_buffer_destroy(p.lengths);
    lam_runtime_buffer_destroy(p.columns[1]);
    lam_runtime_close(p.runtime);
}

#define assert_refused(call, words) assert_fails(call, LAM_ERR_USAGE, words)

static void bad_buffers_and_copies_are_refused(void **state)
{
    const test_rig *rig = *state;
    lam_error err;
    program p, other;
    assert_ok(start(&p, rig->backend, rig->info->index, &err));
    assert_ok(start(&other, rig->backend, rig->info->index, &err));
    lam_runtime_buffer *made = p.host;
    assert_refused(lam_runtime_buffer_create(NULL, LAM_ON_HOST, 1, &made, &err), "runtime is NULL");
    assert_null(made);
    assert_refused(lam_runtime_buffer_create(p.runtime, LAM_ON_HOST, 1, NULL, &err), "out is NULL");
    assert_refused(lam_runtime_buffer_create(p.runtime, 0, 1, &made, &err), "place 0");
    assert_refused(lam_runtime_buffer_create(p.runtime, LAM_ON_HOST, -1, &made, &err), "bytes is -1");
    for (lam_place place = LAM_ON_DEVICE; place <= LAM_ON_HOST; place++)
        assert_fails(lam_runtime_buffer_create(p.runtime, place, INT64_MAX, &made, &err), LAM_ERR_MEMORY,
                     "at most");

    assert_refused(lam_runtime_copy(NULL, 0, p.host, 0, 1, &err), "to is NULL");
    assert_refused(lam_runtime_copy(p.host, 0, NULL, 0, 1, &err), "from is NULL");
    assert_refused(lam_runtime_copy(p.lengths, 1, p.host, 0, 16, &err), "`to`, which holds 16");
    assert_refused(lam_runtime_copy(p.lengths, 0, p.host, -1, 1, &err), "`from`");
    assert_refused(lam_runtime_copy(p.lengths, INT64_MAX, p.host, 0, INT64_MAX, &err), "`to`");
    assert_refused(lam_runtime_copy(p.lengths, 0, p.host, 0, INT64_MIN, &err), "`to`");
    assert_refused(lam_runtime_copy(p.lengths, 0, other.host, 0, 1, &err), "two runtimes");
    assert_refused(lam_runtime_copy(p.host, 0, p.host, 1, 1, &err), "memcpy");
    assert_refused(lam_runtime_copy(p.lengths, 0, p.lengths, 3, 4, &err), "overlap");
    assert_int_equal(lam_runtime_copy(NULL, 0, NULL, 0, 0, NULL), LAM_ERR_USAGE);

    int64_t bytes;
    assert_refused(lam_runtime_gather(other.runtime, &p.pieces, 0, other.host, &bytes, &err),
                   "another runtime");
    assert_refused(lam_runtime_gather(p.runtime, &p.pieces, 0, other.host, &bytes, &err), "`to` belongs");
    lam_runtime_close(other.runtime);
    lam_runtime_close(p.runtime);
}

static void bad_pieces_are_refused(void **state)
{
    const test_rig *rig = *state;
    lam_error err;
    program p;
    int64_t bytes;
    assert_ok(start(&p, rig->backend, rig->info->index, &err));
    const lam_pieces good = p.pieces;
#define assert_spoiled(change, words) \
    (p.pieces.change, assert_refused(gather(&p, LAM_GATHER_AUTO, &bytes, &err), words), p.pieces = good)
    assert_spoiled(struct_size = 8, "struct_size");
    assert_spoiled(count = -1, "count is -1");
    assert_spoiled(count = INT64_MAX, "use 0 to 2147483647");
    assert_spoiled(count = 5, "column 0 holds 24 bytes, too few for 15 elements of 2");
    assert_spoiled(slot_elements = -1, "slot_elements is -1");
    assert_spoiled(slot_elements = INT64_MAX, "use 0 to 4294967295");
    assert_spoiled(lengths = NULL, "lengths is NULL");
    assert_spoiled(lengths = p.host, "lengths must be a buffer made with LAM_ON_DEVICE");
    assert_spoiled(lengths = p.columns[1], "lengths holds 12 bytes");
    assert_spoiled(column_count = 0, "column_count is 0");
    assert_spoiled(column_count = 33, "use 1 to 32");
    assert_spoiled(columns = NULL, "columns is NULL");
    assert_spoiled(columns = ((lam_runtime_buffer *[]){p.columns[0], NULL}), "column 1 is NULL");
    assert_spoiled(element_bytes = NULL, "element_bytes is NULL");
    assert_spoiled(element_bytes = ((int[]){2, 0}), "column 1 has elements of 0 bytes");
    assert_spoiled(element_bytes = ((int[]){INT32_MAX, 1}), "too few");
    assert_refused(gather(&p, 4, &bytes, &err), "no such mode");
    assert_refused(gather(&p, 0, NULL, &err), "bytes is NULL");
    assert_refused(lam_runtime_gather(NULL, &good, 0, p.host, &bytes, &err), "runtime is NULL");
    assert_refused(lam_runtime_gather(p.runtime, NULL, 0, p.host, &bytes, &err), "pass a lam_pieces");
    assert_refused(lam_runtime_gather(p.runtime, &good, 0, p.lengths, &bytes, &err), "LAM_ON_HOST");

    p.pieces.slot_elements = 2;
    assert_fails(gather(&p, LAM_GATHER_AUTO, &bytes, &err), LAM_ERR_DATA, "piece 2 has 3 elements");
    assert_memory_equal(lam_runtime_buffer_data(p.host), (char[64]){0}, 64);

    lam_runtime_buffer *small;
    assert_ok(lam_runtime_buffer_create(p.runtime, LAM_ON_HOST, FLAT_BYTES - 1, &small, &err));
    assert_refused(lam_runtime_gather(p.runtime, &good, 0, small, &bytes, &err),
                   "take 18 bytes, and `to` holds 17");
    assert_int_equal(bytes, FLAT_BYTES);
    assert_ok(lam_runtime_gather(p.runtime, &good, 0, NULL, &bytes, &err));
    assert_int_equal(bytes, FLAT_BYTES);
    lam_runtime_close(p.runtime);
}

/* ---- On no particular device ---- */

static void opens_by_name(void **state)
{
    (void)state;
    lam_error err;
    lam_runtime *runtime;
    assert_ok(lam_runtime_open("auto", 0, &runtime, &err));
    const lam_device_info *info = lam_device_describe(runtime->device);
    assert_true(info->is_gpu || strcmp(info->backend, "cpu") == 0);
    lam_runtime_close(runtime);
    assert_refused(lam_runtime_open("metal", 0, &runtime, &err), "choose one of auto, cuda, opencl");
    assert_null(runtime);
    assert_refused(lam_runtime_open("cpu", 1, &runtime, &err), "no device 1");
    assert_refused(lam_runtime_open("cpu", -1, &runtime, &err), "no device -1");
    assert_refused(lam_runtime_open(NULL, 0, &runtime, &err), "backend is NULL");
    assert_refused(lam_runtime_open("cpu", 0, NULL, &err), "out is NULL");
    lam_runtime_buffer_destroy(NULL);
    lam_runtime_close(NULL);
}

static lam_status gather_in_all_modes(const program *p, lam_error *err)
{
    for (lam_gather_mode mode = LAM_GATHER_COPIES; mode <= LAM_GATHER_PACKED; mode++) {
        int64_t bytes;
        LAM_TRY(gather(p, mode, &bytes, err));
        assert_string_equal(lam_runtime_buffer_data(p->host), flat);
    }
    return LAM_OK;
}

static void a_second_gather_allocates_nothing(void **state)
{
    (void)state;
    lam_error err;
    program p;
    lam_sim *sim = sim_create((sim_config){.seed = 5});
    assert_ok(start(&p, sim_backend(sim), 0, &err));
    assert_ok(gather_in_all_modes(&p, &err));
    sim_inject(sim, SIM_ALLOCATE, 1, SIM_FAIL_NOW);
    assert_ok(gather_in_all_modes(&p, &err));
    lam_runtime_close(p.runtime);
    sim_destroy(sim);
}

static void every_failure_is_reported_and_leaks_nothing(void **state)
{
    (void)state;
    for (sim_call kind = 0; kind < SIM_CALL_KINDS; kind++) {
        bool has_struck = true;
        for (int64_t nth = 1; has_struck; nth++) {
            lam_error err;
            program p;
            lam_sim *sim = sim_create((sim_config){.seed = nth});
            sim_inject(sim, kind, nth, SIM_FAIL_NOW);
            lam_status status = start(&p, sim_backend(sim), 0, &err);
            if (!status)
                status = gather_in_all_modes(&p, &err);
            has_struck = sim_has_struck(sim);
            if (!has_struck)
                assert_ok(status);
            else if (kind == SIM_ALLOCATE)
                assert_fails(status, LAM_ERR_MEMORY, "free some");
            else
                assert_fails(status, LAM_ERR_DEVICE, "simulated");
            lam_runtime_close(p.runtime);
            assert_null(sim_problem(sim));
            assert_int_equal(sim_live_objects(sim), 0);
            sim_destroy(sim);
        }
    }
}

int main(void)
{
    const struct CMUnitTest everywhere[] = {
        cmocka_unit_test(gathers_in_every_mode_of_the_device),
        cmocka_unit_test(a_large_result_arrives_whole),
        cmocka_unit_test(copies_go_each_way),
        cmocka_unit_test(bad_buffers_and_copies_are_refused),
        cmocka_unit_test(bad_pieces_are_refused),
    };
    const struct CMUnitTest once[] = {
        cmocka_unit_test(opens_by_name),
        cmocka_unit_test(a_second_gather_allocates_nothing),
        cmocka_unit_test(every_failure_is_reported_and_leaks_nothing),
    };
    const int failures = rig_run_everywhere(everywhere, sizeof everywhere / sizeof everywhere[0]);
    return failures + cmocka_run_group_tests(once, NULL, NULL) != 0;
}
