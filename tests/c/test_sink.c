/* An output appears whole or not at all, and nothing that was there is lost. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/files.h"

static specimen small;
static const lam_sink_params forced = {.force = true};
static lam_error err;

static lam_sink *filled_sink(const char *path, const lam_sink_params *params)
{
    lam_sink *sink;
    assert_ok(lam_sink_create(path, &small.volume, params, &sink, &err));
    write_in_pieces(sink, &small, 1);
    return sink;
}

/* By the check and by the real thing alike, and without a trace. */
static void assert_refused(const char *path, const lam_sink_params *params, lam_status status,
                           const char *words)
{
    char *before = strdup(listing_of("."));
    lam_sink described, *sink;
    assert_fails(lam_sink_check(path, &small.volume, params, &described, &err), status, words);
    assert_fails(lam_sink_create(path, &small.volume, params, &sink, &err), status, words);
    assert_null(sink);
    assert_string_equal(listing_of("."), before);
    free(before);
}

static void the_name_appears_only_with_the_commit(void **state)
{
    (void)state;
    lam_sink *sink = filled_sink("out.mrc", NULL);
    assert_string_equal(listing_of("."), ".out.mrc.lamella-journal .out.mrc.lamella-part");
    assert_false(lam_sink_close(sink, false));
    assert_string_equal(listing_of("."), "");

    save_specimen("out.mrc", &small, NULL, 1);
    assert_string_equal(listing_of("."), "out.mrc");
}

static void a_check_touches_nothing(void **state)
{
    (void)state;
    lam_sink described;
    assert_ok(lam_sink_check("out.MRC", &(lam_volume){{3, 2, 1}, LAM_U8}, NULL, &described, &err));
    assert_int_equal(described.volume.dtype, LAM_U16);
    assert_int_equal(described.grain[LAM_X], 64);
    assert_string_equal(listing_of("."), "");
}

static void missing_and_misplaced_boxes_are_refused(void **state)
{
    (void)state;
    lam_sink *sink;
    assert_ok(lam_sink_create("out.mrc", &small.volume, NULL, &sink, &err));
    const lam_box whole = lam_box_of(small.volume.size);
    assert_fails(lam_sink_write(sink, lam_box_with(whole, LAM_X, 0, 63), small.voxels, &err),
                 LAM_ERR_INTERNAL, "grain");
    assert_fails(lam_sink_write(sink, lam_box_with(whole, LAM_Z, 3, 5), small.voxels, &err), LAM_ERR_INTERNAL,
                 "outside");
    assert_fails(lam_sink_adopt(sink, whole, &err), LAM_ERR_INTERNAL, "not held");
    write_box(sink, &small, lam_box_with(whole, LAM_Z, 0, 3));
    assert_fails(lam_sink_commit(sink, &err), LAM_ERR_INTERNAL, "got 1050 voxels of 1400");
    lam_sink_close(sink, false);
    assert_string_equal(listing_of("."), "");
}

static void only_force_replaces_and_it_keeps_the_permissions(void **state)
{
    (void)state;
    save_bytes("out.mrc", "earlier", 7);
    assert_int_equal(chmod("out.mrc", 0440), 0);
    assert_refused("out.mrc", NULL, LAM_ERR_IO, "--force");
    lam_sink_close(filled_sink("out.mrc", &forced), false);
    assert_file_holds("out.mrc", "earlier");

    save_specimen("out.mrc", &small, &forced, 1);
    assert_path_holds("out.mrc", &small);
    struct stat status;
    assert_int_equal(stat("out.mrc", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0440);

    const mode_t mask = umask(027);
    save_specimen("new.mrc", &small, NULL, 1);
    umask(mask);
    assert_int_equal(stat("new.mrc", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

static void a_file_that_appears_meanwhile_stays(void **state)
{
    (void)state;
    lam_sink *sink = filled_sink("out.mrc", NULL);
    save_bytes("out.mrc", "theirs", 6);
    assert_fails(lam_sink_commit(sink, &err), LAM_ERR_IO, "appeared");
    lam_sink_close(sink, false);
    assert_file_holds("out.mrc", "theirs");
    assert_string_equal(listing_of("."), "out.mrc");
}

static void the_input_is_known_by_any_route(void **state)
{
    (void)state;
    specimen input = specimen_create(9, 8, 7, LAM_I16, 5);
    save_specimen("in.mrc", &input, NULL, 1);
    assert_int_equal(symlink("in.mrc", "soft.mrc") || link("in.mrc", "hard.mrc") || symlink(".", "here"), 0);
    lam_source *source;
    assert_ok(lam_source_open("in.mrc", NULL, &source, &err));

    const char *const routes[] = {"soft.mrc", "hard.mrc", "here/in.mrc"};
    for (int i = 0; i < LAM_COUNT(routes); i++) {
        assert_path_holds("in.mrc", &input);
        assert_refused(routes[i], &(lam_sink_params){.input_path = "in.mrc"}, LAM_ERR_IO, "the input");
        save_specimen(routes[i], &small, &(lam_sink_params){.force = true, .input_path = "in.mrc"}, 1);
        assert_path_holds(routes[i], &small);
        assert_source_holds(source, &input);
        assert_ok(lam_source_check_unchanged(source, &err));
    }
    lam_source_close(source);
    free(input.voxels);
}

static void what_is_not_a_file_is_never_replaced(void **state)
{
    (void)state;
    assert_int_equal(mkdir("dir.mrc", 0777) || mkfifo("pipe.mrc", 0666) || symlink("pipe.mrc", "link.mrc"),
                     0);
    assert_refused("dir.mrc", &forced, LAM_ERR_IO, "directory");
    assert_refused("pipe.mrc", &forced, LAM_ERR_IO, "device or pipe");
    assert_refused("link.mrc", &forced, LAM_ERR_IO, "device or pipe");
    assert_refused("absent/out.mrc", NULL, LAM_ERR_IO, "No such file");
    assert_refused("out.xyz", NULL, LAM_ERR_USAGE, ".mrc");
    assert_refused("", NULL, LAM_ERR_USAGE, "empty");
}

static void an_unwritable_place_is_found_first(void **state)
{
    (void)state;
    assert_int_equal(mkdir("shut", 0555) || chmod(".", 0755), 0);
    const bool is_root = geteuid() == 0;
    if (is_root && seteuid(65534))
        skip(); /* nothing is unwritable for root, and there is no one else to be */
    lam_sink described;
    const lam_status status = lam_sink_check("shut/out.mrc", &small.volume, NULL, &described, &err);
    assert_true(!is_root || seteuid(0) == 0);
    assert_fails(status, LAM_ERR_IO, "Permission denied");
}

static void a_second_run_is_refused_and_harms_nothing(void **state)
{
    (void)state;
    lam_sink *first = filled_sink("out.mrc", NULL), *second;
    for (int resume = 0; resume < 2; resume++)
        assert_fails(
            lam_sink_create("./out.mrc", &small.volume, &(lam_sink_params){true, resume}, &second, &err),
            LAM_ERR_IO, "another run");
    assert_ok(lam_sink_commit(first, &err));

    /* The first is done with the hidden names, though not yet closed. */
    second = filled_sink("out.mrc", &forced);
    lam_sink_close(first, false);
    assert_ok(lam_sink_commit(second, &err));
    lam_sink_close(second, false);
    assert_path_holds("out.mrc", &small);
    assert_string_equal(listing_of("."), "out.mrc");
}

static void links_under_the_hidden_names_are_not_followed(void **state)
{
    (void)state;
    save_bytes("other", "precious", 8);
    for (int is_hard = 0; is_hard < 2; is_hard++) {
        const lam_sink_params params = {.force = true, .resume = true};
        lam_sink *sink;
        assert_int_equal((is_hard ? link : symlink)("other", ".out.mrc.lamella-journal"), 0);
        assert_fails(lam_sink_create("out.mrc", &small.volume, &params, &sink, &err), LAM_ERR_IO,
                     "in the way");
        assert_int_equal(rename(".out.mrc.lamella-journal", ".out.mrc.lamella-part"), 0);
        save_specimen("out.mrc", &small, &params, 1);
        assert_file_holds("other", "precious");
        assert_string_equal(listing_of("."), "other out.mrc");
    }
}

static void a_part_that_was_swapped_is_not_published(void **state)
{
    (void)state;
    lam_sink *sink = filled_sink("out.mrc", NULL);
    assert_int_equal(unlink(".out.mrc.lamella-part"), 0);
    save_bytes(".out.mrc.lamella-part", "theirs", 6);
    assert_fails(lam_sink_commit(sink, &err), LAM_ERR_IO, "replaced");
    lam_sink_close(sink, false);
    assert_string_equal(listing_of("."), ".out.mrc.lamella-part");
}

static void the_longest_names_work_side_by_side(void **state)
{
    (void)state;
    char first[NAME_MAX + 2] = "", second[NAME_MAX + 2];
    for (int i = 0; i < 125; i++)
        lam_append(first, sizeof first, "\xc3\xa9");
    lam_format(second, sizeof second, "%sb.mrc", first);
    lam_append(first, sizeof first, "a.mrc");
    lam_sink *sink = filled_sink(first, NULL);
    save_specimen(second, &small, NULL, 1);
    assert_ok(lam_sink_commit(sink, &err));
    lam_sink_close(sink, false);
    assert_files_equal(first, second);

    lam_format(second, sizeof second, "x%s", first);
    assert_refused(second, NULL, LAM_ERR_IO, "too long");
}

static void limits_on_space_are_found_first(void **state)
{
    (void)state;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024 + 4 * 1400 - 1, limit.rlim_max}), 0);
    lam_sink *sink;
    const lam_status status = lam_sink_create("out.mrc", &small.volume, NULL, &sink, &err);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_fails(status, LAM_ERR_IO, "ulimit -f");

    const lam_volume vast = {{1 << 16, 1 << 16, 1 << 16}, LAM_F32};
    assert_fails(lam_sink_create("out.mrc", &vast, NULL, &sink, &err), LAM_ERR_IO, "not enough space");
    assert_string_equal(listing_of("."), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(the_name_appears_only_with_the_commit),
        folder_test(a_check_touches_nothing),
        folder_test(missing_and_misplaced_boxes_are_refused),
        folder_test(only_force_replaces_and_it_keeps_the_permissions),
        folder_test(a_file_that_appears_meanwhile_stays),
        folder_test(the_input_is_known_by_any_route),
        folder_test(what_is_not_a_file_is_never_replaced),
        folder_test(an_unwritable_place_is_found_first),
        folder_test(a_second_run_is_refused_and_harms_nothing),
        folder_test(links_under_the_hidden_names_are_not_followed),
        folder_test(a_part_that_was_swapped_is_not_published),
        folder_test(the_longest_names_work_side_by_side),
        folder_test(limits_on_space_are_found_first),
    };
    small = specimen_create(70, 5, 4, LAM_F32, 1);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(small.voxels);
    return failures;
}
