/* A store's bytes depend on nothing but its voxels and options. test_zarr.py has others judge those bytes. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "codec/block.h"
#include "io/chunks.h"
#include "io/layout.h"
#include "io/tree.h"
#include "support/files.h"

#define PART ".out.zarr.lamella-part"

enum {
    CASES = 24
};

static lam_error err;

static int add_entry(int folder, const char *leaf, void *user)
{
    uint64_t hash = 0;
    lam_file file;
    if (lam_file_open_at(&file, folder, leaf, leaf, NULL)) {
        assert_int_equal(lam_tree_list(folder, leaf, add_entry, &hash), 0);
    } else {
        char *bytes = malloc(file.bytes);
        assert_ok(lam_file_read(&file, 0, file.bytes, bytes, &err));
        hash = lam_hash(0, bytes, file.bytes);
        free(bytes);
        lam_file_close(&file);
    }
    *(uint64_t *)user += lam_hash(hash, leaf, strlen(leaf));
    return 0;
}

/* Of all names and contents. */
static uint64_t hash_of(const char *store)
{
    uint64_t hash = 0;
    assert_int_equal(lam_tree_list(AT_FDCWD, store, add_entry, &hash), 0);
    return hash;
}

typedef struct trial {
    specimen made;
    lam_sink_params params;
    uint64_t hash; /* of the store when one box brings it all */
} trial;

static lam_sink *create(const trial *t)
{
    lam_sink *sink;
    assert_ok(lam_sink_create("out.zarr", &t->made.volume, &t->params, &sink, &err));
    return sink;
}

static uint64_t commit(lam_sink *sink)
{
    assert_ok(lam_sink_commit(sink, &err));
    assert_false(lam_sink_close(sink, true));
    assert_string_equal(listing_of("."), "out.zarr");
    return hash_of("out.zarr");
}

/* The first third is noise, the second has few values, and the last only one. */
static trial draw(uint64_t seed)
{
    const int64_t size[3] = {random_between(&seed, 1, 70), random_between(&seed, 1, 50),
                             random_between(&seed, 1, 20)};
    trial t = {
        specimen_create(size[0], size[1], size[2], (lam_dtype)random_between(&seed, LAM_U8, LAM_F32), seed),
        {.force = true, .resume = true, .cache_bytes = random_between(&seed, 1, 20000)}};
    const int64_t bytes = lam_box_voxels(lam_box_of(size)) * lam_dtype_bytes(t.made.volume.dtype);
    for (int64_t i = bytes / 3; i < bytes; i++)
        t.made.voxels[i] &= i < bytes * 2 / 3 ? 3 : 0;
    t.made.volume.is_stack = random_between(&seed, 0, 3) == 0;

    lam_zarr_params *zarr = &t.params.zarr;
    zarr->codec = (lam_zarr_codec)random_between(&seed, LAM_CODEC_AUTO, LAM_CODEC_LZ4);
    zarr->levels = random_between(&seed, 0, 5);
    const bool has_shards = random_between(&seed, 0, 1);
    for (int axis = 0; axis < 3; axis++) {
        zarr->chunk[axis] = random_between(&seed, 1 + size[axis] / 5, size[axis]);
        zarr->shard[axis] = has_shards ? zarr->chunk[axis] * random_between(&seed, 1, 3) : 0;
    }
    if (random_between(&seed, 0, 7) == 0) { /* several blocks to a plane */
        free(t.made.voxels);
        t.made = specimen_create(300, 130, 3, LAM_U8, seed);
        *zarr = (lam_zarr_params){{256, 192, 2}};
    }

    lam_sink *sink = create(&t);
    write_box(sink, &t.made, lam_box_of(t.made.volume.size));
    t.hash = commit(sink);
    return t;
}

static void any_boxes_in_any_order_give_the_same_bytes(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        const trial t = draw(seed);
        lam_sink *sink = create(&t);
        write_in_pieces(sink, &t.made, seed);
        assert_int_equal(commit(sink), t.hash);
        assert_path_holds("out.zarr", &t.made);
        free(t.made.voxels);
    }
}

/* As a device would, but from the last block to the first. */
static void write_encoded(lam_sink *sink, int level, const specimen *from)
{
    const lam_level *l = &sink->pyramid.level[level];
    const lam_box whole = lam_box_of(l->size);
    const lam_cells blocks = lam_cells_touching(whole, (int64_t[]){l->chunk[LAM_X], l->block_rows, 1});
    const int unit = (int)lam_dtype_bytes(from->volume.dtype);
    const int64_t count = l->chunk[LAM_X] * l->block_rows;
    for (int64_t i = blocks.count - 1; i >= 0; i--) {
        const lam_box block = lam_cells_get(&blocks, i), box = lam_box_intersect(block, whole);
        uint32_t *piece = calloc(1, lam_piece_room(count * unit)), *plain = calloc(1, 4 + count * unit);
        plain[0] = (uint32_t)(count * unit) | LAM_PIECE_PLAIN;
        lam_copy_box(plain + 1, block, from->voxels, whole, box, unit);
        if (sink->pyramid.coder == LAM_CODER_HOST)
            assert_ok(lam_sink_write_pieces(sink, level, box, plain, 4 + count * unit, &err));
        else
            assert_ok(lam_sink_write_pieces(
                sink, level, box, piece, lam_block_encode(piece, plain + 1, count, unit, sink->pyramid.coder),
                &err));
        free(piece);
        free(plain);
    }
}

static specimen next_level(const lam_sink *sink, int level, const specimen *from)
{
    const int64_t *size = sink->pyramid.level[level].size;
    const specimen next = specimen_create(size[0], size[1], size[2], from->volume.dtype, 0);
    lam_pyramid_halve(&sink->pyramid, level, next.voxels, lam_box_of(size), from->voxels,
                      lam_box_of(from->volume.size));
    return next;
}

static void levels_that_come_encoded_give_the_same_bytes(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        const trial t = draw(seed);
        lam_sink *sink = create(&t);
        const int encoded = 1 + (int)(seed % 3);
        specimen level = t.made;
        for (int i = 0; i <= encoded && i < sink->pyramid.levels; i++) {
            if (i > 0) {
                const specimen next = next_level(sink, i, &level);
                free(level.voxels);
                level = next;
            }
            if (i < encoded)
                write_encoded(sink, i, &level);
            else
                assert_ok(lam_sink_write_level(sink, i, lam_box_of(level.volume.size), level.voxels, &err));
        }
        assert_int_equal(commit(sink), t.hash);
        free(level.voxels);
    }
}

static void a_store_with_a_level_missing_never_appears(void **state)
{
    (void)state;
    const trial t = {specimen_create(20, 20, 4, LAM_U8, 0), {.zarr.levels = 2}};
    lam_sink *sink = create(&t);
    write_encoded(sink, 0, &t.made);
    assert_fails(lam_sink_commit(sink, &err), LAM_ERR_INTERNAL, "never");
    lam_sink_close(sink, false);
    assert_string_equal(listing_of("."), "");
    free(t.made.voxels);
}

static void interrupt(const trial *t, lam_box box)
{
    lam_sink *sink = create(t);
    write_box(sink, &t->made, box);
    lam_sink_close(sink, true);
}

static void any_other_split_finishes_an_interrupted_store(void **state)
{
    (void)state;
    int resumed = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        const trial t = draw(seed);
        for (uint64_t stop = 0, random = seed; stop < 2; stop++) {
            lam_box box = lam_box_of(t.made.volume.size);
            const int axis = (int)random_between(&random, LAM_X, LAM_Z);
            box.hi[axis] -= random_between(&random, 0, box.hi[axis] / 2);
            interrupt(&t, box);
        }
        lam_sink *sink = create(&t);
        resumed += write_in_pieces(sink, &t.made, seed) > 0;
        assert_int_equal(commit(sink), t.hash);
        free(t.made.voxels);
    }
    assert_true(resumed > CASES / 2);
}

static void damage_or_other_chunks_start_afresh(void **state)
{
    (void)state;
    for (int change = 0; change < 4; change++) {
        trial t = {specimen_create(20, 20, 12, LAM_U16, 0),
                   {.force = true, .resume = true, .zarr.chunk = {8}}};
        interrupt(&t, lam_box_of((int64_t[]){20, 20, 9}));
        assert_int_equal(change == 1   ? unlink(PART "/0/0/1/2")
                         : change == 2 ? truncate(PART "/0/0/1/2", 99)
                                       : 0,
                         0);
        t.params.zarr.chunk[LAM_X] = change == 3 ? 4 : 8;
        notebook book;
        t.params.notices = notices_into(&book);
        lam_sink *sink = create(&t);
        assert_int_equal(write_in_pieces(sink, &t.made, 1), change ? 0 : 20 * 20 * 8);
        assert_int_equal(strstr(book.text, "afresh") != NULL, change != 0);
        commit(sink);
        assert_path_holds("out.zarr", &t.made);
        free(t.made.voxels);
    }
}

static void a_change_to_one_chunk_is_noticed(void **state)
{
    (void)state;
    const specimen made = specimen_create(20, 20, 12, LAM_U16, 0);
    save_specimen("in.zarr", &made, &(lam_sink_params){.zarr.chunk = {8}}, 0);
    lam_source *before, *after;
    assert_ok(lam_source_open("in.zarr", NULL, &before, &err));
    assert_ok(lam_source_check_unchanged(before, &err));
    assert_int_equal(rename("in.zarr/0/0/0/0", "in.zarr/0/1/2/2"), 0);
    assert_fails(lam_source_check_unchanged(before, &err), LAM_ERR_IO, "changed");
    assert_ok(lam_source_open("in.zarr", NULL, &after, &err));
    assert_string_not_equal(before->stamp, after->stamp);
    lam_source_close(before);
    lam_source_close(after);
    free(made.voxels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tmpfs_test(any_boxes_in_any_order_give_the_same_bytes),
        tmpfs_test(levels_that_come_encoded_give_the_same_bytes),
        tmpfs_test(a_store_with_a_level_missing_never_appears),
        tmpfs_test(any_other_split_finishes_an_interrupted_store),
        tmpfs_test(damage_or_other_chunks_start_afresh),
        tmpfs_test(a_change_to_one_chunk_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
