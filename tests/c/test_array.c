/* Arrays and spills as sources and sinks. */
#include <stdlib.h>
#include <string.h>

#include "io/spill.h"
#include "support/files.h"

enum {
    NX = 7,
    NY = 5,
    NZ = 3,
    ROOM = 4096,
};

static void any_strides_reach_the_right_voxels(void **state)
{
    (void)state;
    static const int64_t steps[][3] = {{1, NX, NX * NY},    {1, 9, 50},    {NZ * NY, NZ, 1},
                                       {-1, -NX, -NX * NY}, {2, -16, 100}, {1, NX * NZ, -NX},
                                       {1, NX, 40}};
    for (lam_dtype dtype = LAM_U8; dtype <= LAM_F32; dtype++) {
        for (int i = 0; i < LAM_COUNT(steps); i++) {
            const int64_t unit = lam_dtype_bytes(dtype), *step = steps[i];
            specimen made = specimen_create(NX, NY, NZ, dtype, i);
            char wanted[ROOM] = {0}, memory[ROOM] = {0};
            for (int64_t n = 0; n < NX * NY * NZ; n++) {
                const int64_t at = n % NX * step[0] + n / NX % NY * step[1] + n / (NX * NY) * step[2];
                memcpy(wanted + ROOM / 2 + 1 + at * unit, made.voxels + n * unit, unit);
            }
            const lam_array array = {sizeof array,
                                     memory + ROOM / 2 + 1,
                                     dtype,
                                     {NX, NY, NZ},
                                     {step[0] * unit, step[1] * unit, step[2] * unit}};
            lam_error err;
            lam_sink *sink;
            assert_ok(lam_sink_create_array(&array, &sink, &err));
            write_in_pieces(sink, &made, i);
            assert_ok(lam_sink_commit(sink, &err));
            lam_sink_close(sink, false);
            assert_memory_equal(memory, wanted, ROOM);

            lam_source *source;
            assert_ok(lam_source_open_array(&array, &source, &err));
            assert_source_holds(source, &made);
            lam_source_close(source);
            free(made.voxels);
        }
    }
}

static void bad_arrays_are_refused(void **state)
{
    (void)state;
    float data[8];
    const size_t bytes = sizeof(lam_array);
    const struct {
        lam_array array;
        const char *words;
    } cases[] = {
        {{0, data, LAM_F32, {2, 2, 2}}, "struct_size"},
        {{bytes, NULL, LAM_F32, {2, 2, 2}}, "NULL"},
        {{bytes, data, 0, {2, 2, 2}}, "dtype"},
        {{bytes, data, LAM_F32, {2, 0, 2}}, "limits"},
        {{bytes, data, LAM_F32, {2, 2, 2}, {4, 8, INT64_MIN}}, "beyond"},
        {{bytes, data, LAM_F32, {2, 2, 2}, {4, 8, 0}}, "overlap"},
        {{bytes, data, LAM_F32, {2, 2, 2}, {4, 4, 16}}, "overlap"},
        {{bytes, data, LAM_F32, {2, 2, 2}, {2, 8, 16}}, "overlap"},
    };
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        lam_error err;
        lam_sink *sink;
        lam_source *source;
        assert_fails(lam_sink_create_array(&cases[i].array, &sink, &err), LAM_ERR_USAGE, cases[i].words);
        const bool can_be_read = !strcmp(cases[i].words, "overlap");
        assert_int_equal(lam_source_open_array(&cases[i].array, &source, &err),
                         can_be_read ? 0 : LAM_ERR_USAGE);
        lam_source_close(source);
    }
}

static void a_spill_gives_back_what_it_took(void **state)
{
    (void)state;
    specimen made = specimen_create(301, 203, 5, LAM_F32, 1);
    for (int in_file = 0; in_file < 2; in_file++) {
        lam_error err;
        lam_spill *spill;
        assert_ok(lam_spill_create(made.volume.size, in_file ? "." : NULL, NULL, &spill, &err));
        write_in_pieces(lam_spill_sink(spill), &made, 2);
        assert_source_holds(lam_spill_source(spill), &made);
        assert_string_equal(listing_of("."), "");
        lam_spill_destroy(spill);
    }
    free(made.voxels);
}

static void a_spill_without_room_is_refused(void **state)
{
    (void)state;
    lam_error err;
    lam_spill *spill;
    assert_fails(lam_spill_create((int64_t[]){1 << 20, 1 << 20, 1 << 12}, ".", NULL, &spill, &err),
                 LAM_ERR_IO, "space");
    assert_fails(lam_spill_create((int64_t[]){4, 4, 4}, "absent", NULL, &spill, &err), LAM_ERR_IO, "absent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_strides_reach_the_right_voxels), cmocka_unit_test(bad_arrays_are_refused),
        folder_test(a_spill_gives_back_what_it_took),         tmpfs_test(a_spill_gives_back_what_it_took),
        folder_test(a_spill_without_room_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
