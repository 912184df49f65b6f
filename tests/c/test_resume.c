/* Taking over what an interrupted run left. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/journal.h"
#include "support/files.h"

#define JOURNAL ".out.mrc.lamella-journal"
#define PART ".out.mrc.lamella-part"

enum {
    HEADER_BYTES = 88,
    RECORD_BYTES = 56,
};

static specimen made;
static const lam_box first_planes = {{0, 0, 0}, {150, 20, 5}}, corner = {{0, 0, 5}, {64, 10, 8}};
static const lam_sink_params usual = {.force = true, .input_stamp = "stamp", .recipe = "recipe"};
static lam_error err;

static void interrupt(const char *path)
{
    lam_sink *sink;
    assert_ok(lam_sink_create(path, &made.volume, &usual, &sink, &err));
    write_box(sink, &made, lam_box_with(first_planes, LAM_X, 0, 128));
    write_box(sink, &made, lam_box_with(first_planes, LAM_X, 128, 150));
    write_box(sink, &made, corner);
    assert_true(lam_sink_close(sink, true));
}

/* Returns how many voxels were taken over. */
static int64_t resume(const char *path, lam_sink_params params, const char *notice, uint64_t seed)
{
    notebook book;
    params.resume = params.force = true;
    params.notices = notices_into(&book);
    lam_sink *sink;
    assert_ok(lam_sink_create(path, &made.volume, &params, &sink, &err));
    const int64_t adopted = write_in_pieces(sink, &made, seed);
    assert_ok(lam_sink_commit(sink, &err));
    lam_sink_close(sink, true);
    if (!notice || !strstr(book.text, notice))
        assert_string_equal(book.text, notice ? notice : "");
    assert_path_holds(path, &made);
    assert_null(strstr(listing_of("."), "lamella"));
    return adopted;
}

static void any_other_split_finishes_with_the_same_bytes(void **state)
{
    (void)state;
    const char *const paths[][2] = {{"out.mrc", "whole.mrc"},
                                    {"out.tif", "whole.tif"},
                                    {"out.npy", "whole.npy"},
                                    {"out.h5", "whole.h5"},
                                    {"out", NULL}};
    for (int i = 0; i < LAM_COUNT(paths); i++) {
        if (paths[i][1])
            save_specimen(paths[i][1], &made, NULL, 0);
        for (uint64_t seed = 0; seed < 3; seed++) {
            interrupt(paths[i][0]);
            assert_true(resume(paths[i][0], usual, NULL, seed) >= lam_box_voxels(first_planes));
            if (paths[i][1])
                assert_files_equal(paths[i][0], paths[i][1]);
        }
    }
}

static void a_killed_run_is_taken_over(void **state)
{
    (void)state;
    const pid_t child = fork();
    if (child == 0) {
        lam_sink *sink;
        if (lam_sink_create("out.mrc", &made.volume, &usual, &sink, NULL) ||
            lam_sink_write(sink, first_planes, made.voxels, NULL) ||
            lam_sink_mark_done(sink, first_planes, NULL))
            _exit(1);
        for (;;)
            pause();
    }
    struct stat journal = {0};
    for (int tries = 0; tries < 6000 && journal.st_size < HEADER_BYTES + RECORD_BYTES; tries++) {
        usleep(10000);
        stat(JOURNAL, &journal);
    }
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(resume("out.mrc", usual, NULL, 1), lam_box_voxels(first_planes));
}

static void progress_adds_up_over_several_interruptions(void **state)
{
    (void)state;
    interrupt("out.mrc");
    assert_int_equal(truncate(JOURNAL, HEADER_BYTES + 2 * RECORD_BYTES + 9), 0); /* a torn third record */
    lam_sink_params params = usual;
    params.resume = true;
    lam_sink *sink;
    assert_ok(lam_sink_create("out.mrc", &made.volume, &params, &sink, &err));
    write_box(sink, &made, lam_box_with(first_planes, LAM_Z, 5, 9));
    assert_true(lam_sink_close(sink, true));
    assert_int_equal(resume("out.mrc", usual, NULL, 1), 150 * 20 * 9);
}

static void nothing_is_kept_without_progress(void **state)
{
    (void)state;
    lam_sink *sink;
    assert_ok(lam_sink_create("out.mrc", &made.volume, &usual, &sink, &err));
    assert_ok(lam_sink_write(sink, first_planes, made.voxels, &err));
    assert_false(lam_sink_close(sink, true));
    assert_string_equal(listing_of("."), "");

    interrupt("out.mrc");
    assert_ok(lam_sink_create("out.mrc", &made.volume, &usual, &sink, &err));
    assert_int_equal(lam_sink_planes_held(sink, first_planes), 0); /* no one asked to resume */
    assert_false(lam_sink_close(sink, true));
    assert_string_equal(listing_of("."), "");
}

static void flip_bit(int64_t offset)
{
    size_t bytes;
    char *journal = load_bytes(JOURNAL, &bytes);
    journal[offset] ^= 2;
    save_bytes(JOURNAL, journal, bytes);
    free(journal);
}

static void any_difference_starts_afresh_and_says_why(void **state)
{
    (void)state;
    assert_int_equal(resume("out.mrc", usual, "no journal", 1), 0);

    const char *const others[][3] = {{"other", "recipe", "the input changed"},
                                     {"stamp", "other", "the options changed"},
                                     {"", "recipe", "in memory"}};
    for (int i = 0; i < LAM_COUNT(others); i++) {
        interrupt("out.mrc");
        const lam_sink_params params = {.input_stamp = others[i][0], .recipe = others[i][1]};
        assert_int_equal(resume("out.mrc", params, others[i][2], 1), 0);
    }

    interrupt("out.mrc");
    made.volume.voxel_angstrom[LAM_X] = 2;
    assert_int_equal(resume("out.mrc", usual, "voxel size changed", 1), 0);

    const struct {
        int64_t offset;
        const char *notice;
    } flips[] = {{0, "damaged"}, {16, "another version"}, {60, "damaged"}, {HEADER_BYTES + 40, "damaged"}};
    for (int i = 0; i < LAM_COUNT(flips); i++) {
        interrupt("out.mrc");
        flip_bit(flips[i].offset);
        assert_int_equal(resume("out.mrc", usual, flips[i].notice, 1), 0);
    }

    for (int is_removed = 0; is_removed < 2; is_removed++) {
        interrupt("out.mrc");
        assert_int_equal(is_removed ? unlink(PART) : truncate(PART, 2000), 0);
        assert_int_equal(resume("out.mrc", usual, "missing or damaged", 1), 0);
    }
}

static void a_lost_slice_starts_a_folder_afresh(void **state)
{
    (void)state;
    interrupt("out");
    assert_int_equal(unlink(".out.lamella-part/slice_0002.tif"), 0);
    assert_int_equal(resume("out", usual, "missing or damaged", 1), 0);
}

static lam_box random_box(uint64_t *seed, int64_t side)
{
    lam_box box;
    for (int axis = 0; axis < 3; axis++) {
        box.lo[axis] = lam_max(0, random_between(seed, -2, side - 1));
        box.hi[axis] = lam_min(side, random_between(seed, box.lo[axis] + 1, side + 2));
    }
    return box;
}

static bool covers_plane(const lam_box_list *list, lam_box box, int64_t z)
{
    for (int64_t i = 0; i < lam_box_area(box); i++) {
        const int64_t x = box.lo[LAM_X] + i % lam_box_extent(box, LAM_X);
        const int64_t y = box.lo[LAM_Y] + i / lam_box_extent(box, LAM_X);
        bool is_covered = false;
        for (int64_t n = 0; n < list->count; n++)
            is_covered |= lam_box_contains(list->boxes[n], (lam_box){{x, y, z}, {x + 1, y + 1, z + 1}});
        if (!is_covered)
            return false;
    }
    return true;
}

static int flush_nothing(void *user)
{
    return user ? *(int *)user : 0;
}

static void overlapping_boxes_cover_what_their_voxels_do(void **state)
{
    (void)state;
    const lam_journal_key key = {1, 2, 3};
    const int fd = open("journal", O_RDWR | O_CREAT, 0600);
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        lam_box boxes[30];
        lam_box_list marked = {boxes, LAM_COUNT(boxes)}, held;
        lam_journal *journal;
        assert_ok(lam_journal_start(fd, "out", &key, true, flush_nothing, NULL, &journal, &err));
        for (int i = 0; i < marked.count; i++)
            assert_ok(lam_journal_mark(journal, boxes[i] = random_box(&seed, 5), &err));
        assert_true(lam_journal_close(journal, true));
        assert_null(lam_journal_load(fd, &key, (int64_t[]){5, 5, 5}, &held));

        for (int i = 0; i < 200; i++) {
            const lam_box box = random_box(&seed, 5);
            int64_t z = box.lo[LAM_Z];
            while (z < box.hi[LAM_Z] && covers_plane(&marked, box, z))
                z++;
            assert_int_equal(lam_box_list_planes_covered(&held, box), z - box.lo[LAM_Z]);
        }
        free(held.boxes);
    }
    close(fd);
}

static void data_that_was_not_flushed_is_not_recorded(void **state)
{
    (void)state;
    const int fd = open("journal", O_RDWR | O_CREAT, 0600);
    int failure = 5;
    lam_journal *journal;
    assert_ok(
        lam_journal_start(fd, "out", &(lam_journal_key){0}, true, flush_nothing, &failure, &journal, &err));
    assert_ok(lam_journal_mark(journal, corner, &err));
    assert_false(lam_journal_close(journal, true));
    assert_int_equal(lseek(fd, 0, SEEK_END), HEADER_BYTES);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(a_killed_run_is_taken_over),
        tmpfs_test(any_other_split_finishes_with_the_same_bytes),
        folder_test(progress_adds_up_over_several_interruptions),
        folder_test(nothing_is_kept_without_progress),
        folder_test(any_difference_starts_afresh_and_says_why),
        tmpfs_test(a_lost_slice_starts_a_folder_afresh),
        tmpfs_test(overlapping_boxes_cover_what_their_voxels_do),
        folder_test(data_that_was_not_flushed_is_not_recorded),
    };
    made = specimen_create(150, 20, 12, LAM_F32, 1);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(made.voxels);
    return failures;
}
