/* Every format, written and read in random boxes by several threads. The Python tests judge the files. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tiffio.h>
#include <unistd.h>
#include <zlib.h>

#include "io/tiff_write.h"
#include "support/files.h"

static lam_error err;

static void any_split_gives_the_same_file(void **state)
{
    (void)state;
    const char *const paths[][2] = {
        {"a.mrc", "b.mrc"}, {"a.tif", "b.tif"}, {"a.npy", "b.npy"}, {"a.h5", "b.h5"}};
    static const int64_t sizes[][3] = {{1, 1, 1}, {1, 7, 3}, {131, 1, 2}, {67, 13, 11}, {401, 163, 2}};
    const lam_sink_params params = {.force = true};
    for (int i = 0; i < LAM_COUNT(paths); i++) {
        for (int n = 0; n < LAM_COUNT(sizes); n++) {
            specimen made = specimen_create(sizes[n][0], sizes[n][1], sizes[n][2], LAM_I8 + (i + n) % 5, n);
            save_specimen(paths[i][0], &made, &params, 2 * n + i);
            save_specimen(paths[i][1], &made, &params, 2 * n + i + 1);
            assert_files_equal(paths[i][0], paths[i][1]);
            assert_path_holds(paths[i][0], &made);
            free(made.voxels);
        }
    }
}

static void slices_and_compressed_chunks_come_back(void **state)
{
    (void)state;
    specimen made = specimen_create(521, 199, 3, LAM_F32, 1);
    for (uint64_t seed = 0; seed < 2; seed++) {
        save_specimen("slices", &made, &(lam_sink_params){.force = true}, seed);
        assert_path_holds("slices", &made);
        save_specimen("packed.h5:/a/b", &made, &(lam_sink_params){.force = true, .deflate_level = 1}, seed);
        assert_path_holds("packed.h5", &made);
    }
    assert_string_equal(listing_of("."), "packed.h5 slices");
    free(made.voxels);
}

/* Rows far apart are read and written one by one, and boxes of several megabytes in parts. */
static void wide_rows_come_back(void **state)
{
    (void)state;
    specimen made = specimen_create(3001, 200, 2, LAM_F32, 1);
    lam_sink *sink;
    assert_ok(lam_sink_create("wide.mrc", &made.volume, NULL, &sink, &err));
    write_box(sink, &made, lam_box_with(lam_box_of(made.volume.size), LAM_X, 0, 64));
    write_box(sink, &made, lam_box_with(lam_box_of(made.volume.size), LAM_X, 64, 3001));
    assert_ok(lam_sink_commit(sink, &err));
    lam_sink_close(sink, false);
    assert_path_holds("wide.mrc", &made);

    assert_ok(lam_sink_create("whole.mrc", &made.volume, NULL, &sink, &err));
    write_box(sink, &made, lam_box_of(made.volume.size));
    assert_ok(lam_sink_commit(sink, &err));
    lam_sink_close(sink, false);
    assert_files_equal("whole.mrc", "wide.mrc");
    free(made.voxels);
}

static void save_with_libtiff(const char *path, const specimen *made, const char *mode, int compression,
                              int bits)
{
    const int64_t *size = made->volume.size;
    TIFF *tiff = TIFFOpen(path, mode);
    assert_non_null(tiff);
    uint8_t *row = malloc(2 * size[LAM_X]);
    const uint16_t *from = (uint16_t *)made->voxels;
    for (int64_t z = 0; z < size[LAM_Z]; z++) {
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)size[LAM_X]);
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)size[LAM_Y]);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, bits);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, compression);
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, 7);
        for (uint32_t y = 0; y < size[LAM_Y]; y++, from += size[LAM_X]) {
            memset(row, 0, 2 * size[LAM_X]);
            for (int64_t bit = 0; bits < 16 && bit < bits * size[LAM_X]; bit++)
                row[bit / 8] |= (from[bit / bits] >> (bits - 1 - bit % bits) & 1) << (7 - bit % 8);
            if (bits == 16)
                memcpy(row, from, 2 * size[LAM_X]);
            assert_int_equal(TIFFWriteScanline(tiff, row, y, 0), 1);
        }
        assert_true(TIFFWriteDirectory(tiff));
    }
    free(row);
    TIFFClose(tiff);
}

static void strips_decode_in_parallel(void **state)
{
    (void)state;
    specimen made = specimen_create(401, 400, 3, LAM_U16, 1);
    for (int64_t i = 0; i < lam_box_voxels(lam_box_of(made.volume.size)); i++)
        ((uint16_t *)made.voxels)[i] &= 0xfff;
    save_with_libtiff("lzw.tif", &made, "wb8", COMPRESSION_LZW, 16);
    assert_path_holds("lzw.tif", &made);
    save_with_libtiff("plain.tif", &made, "wb", COMPRESSION_NONE, 16);
    assert_path_holds("plain.tif", &made);
    save_with_libtiff("twelve.tif", &made, "w", COMPRESSION_NONE, 12);
    assert_path_holds("twelve.tif", &made);
    free(made.voxels);
}

static void gzip_serves_any_box(void **state)
{
    (void)state;
    specimen made = specimen_create(301, 200, 5, LAM_I16, 1);
    save_specimen("in.mrc", &made, NULL, 1);
    size_t bytes;
    void *plain = load_bytes("in.mrc", &bytes);
    gzFile packed = gzopen("in.mrc.gz", "wb1");
    assert_int_equal(gzwrite(packed, plain, bytes), bytes);
    assert_int_equal(gzclose(packed), Z_OK);
    assert_path_holds("in.mrc.gz", &made);
    free(plain);
    free(made.voxels);
}

static void tiff_turns_big_when_it_must(void **state)
{
    (void)state;
    for (int is_big = 0; is_big < 2; is_big++) {
        const lam_volume volume = {{1024, 1024, 4095 + is_big}, LAM_U8, {20, 40, 60}};
        uint8_t head[LAM_TIFF_HEAD_BYTES];
        lam_tiff_compose_head(&volume, volume.size[LAM_Z], 0, head);
        save_bytes("head.tif", head, sizeof head);
        assert_int_equal(truncate("head.tif", INT64_C(5) << 30), 0);
        TIFF *tiff = TIFFOpen("head.tif", "rm");
        float resolution = 0;
        assert_true(tiff && TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &resolution));
        assert_true(resolution == 0.25F && TIFFGetStrileOffset(tiff, 0) == LAM_TIFF_HEAD_BYTES);
        assert_int_equal(TIFFIsBigTIFF(tiff), is_big);
        TIFFClose(tiff);
    }
}

static void a_change_to_the_input_is_noticed(void **state)
{
    (void)state;
    const char *const paths[][2] = {{"a.mrc", "a.mrc"},
                                    {"a.tif", "a.tif"},
                                    {"a.h5", "a.h5"},
                                    {"z.h5", "z.h5"},
                                    {"a", "a/slice_0001.tif"}};
    specimen made = specimen_create(9, 8, 3, LAM_F32, 1);
    for (int i = 0; i < LAM_COUNT(paths); i++) {
        save_specimen(paths[i][0], &made, &(lam_sink_params){.deflate_level = paths[i][0][0] == 'z'}, 1);
        lam_source *before, *after;
        assert_ok(lam_source_open(paths[i][0], NULL, &before, &err));
        assert_ok(lam_source_open(paths[i][0], NULL, &after, &err));
        assert_string_equal(before->stamp, after->stamp);
        lam_source_close(after);

        assert_int_equal(utimensat(AT_FDCWD, paths[i][1], (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
        assert_fails(lam_source_check_unchanged(before, &err), LAM_ERR_IO, "changed");
        assert_ok(lam_source_open(paths[i][0], NULL, &after, &err));
        assert_string_not_equal(before->stamp, after->stamp);
        lam_source_close(after);
        lam_source_close(before);
    }
    free(made.voxels);
}

static void a_file_that_shrinks_fails_the_read(void **state)
{
    (void)state;
    specimen made = specimen_create(9, 8, 3, LAM_F32, 1);
    save_specimen("in.mrc", &made, NULL, 1);
    lam_source *source;
    assert_ok(lam_source_open("in.mrc", NULL, &source, &err));
    assert_int_equal(truncate("in.mrc", 1500), 0);
    const lam_box column = lam_box_with(lam_box_of(made.volume.size), LAM_X, 2, 5);
    assert_fails(lam_source_read(source, column, made.voxels, &err), LAM_ERR_IO, "ends too soon");
    lam_source_close(source);
    free(made.voxels);
}

static void what_is_no_file_is_refused_without_waiting(void **state)
{
    (void)state;
    lam_source *source;
    assert_int_equal(mkfifo("pipe.mrc", 0600), 0);
    save_bytes("empty.mrc", "", 0);
    assert_fails(lam_source_open("pipe.mrc", NULL, &source, &err), LAM_ERR_IO, "not a regular file");
    assert_fails(lam_source_open("empty.mrc", NULL, &source, &err), LAM_ERR_FORMAT, "empty");
    assert_fails(lam_source_open("absent.h5:/a", NULL, &source, &err), LAM_ERR_IO, "absent.h5: cannot open");
    assert_null(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(any_split_gives_the_same_file),
        tmpfs_test(any_split_gives_the_same_file),
        tmpfs_test(slices_and_compressed_chunks_come_back),
        folder_test(wide_rows_come_back),
        tmpfs_test(wide_rows_come_back),
        folder_test(strips_decode_in_parallel),
        folder_test(gzip_serves_any_box),
        folder_test(tiff_turns_big_when_it_must),
        tmpfs_test(a_change_to_the_input_is_noticed),
        folder_test(a_file_that_shrinks_fails_the_read),
        folder_test(what_is_no_file_is_refused_without_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
