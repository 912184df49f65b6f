/* Movies, gain references and defects: which way up each comes. */
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#include "io/gain.h"
#include "support/files.h"

static void save_floats(const char *path, int64_t width, int64_t height, const float *values)
{
    const specimen image = {{{width, height, 1}, LAM_F32}, (char *)values};
    save_specimen(path, &image, &(lam_sink_params){.force = true}, 0);
}

/* One strip a frame. A compression that libtiff lacks is stored as it comes. */
static void save_tiff(const char *path, uint32_t width, uint32_t height, uint16_t compression, int frames,
                      uint8_t *data, size_t bytes)
{
    TIFF *tiff = TIFFOpen(path, "w");
    assert_non_null(tiff);
    for (int i = 0; i < frames; i++) {
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height);
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, height);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, compression);
        assert_int_equal((compression == COMPRESSION_LZW ? TIFFWriteEncodedStrip
                                                         : TIFFWriteRawStrip)(tiff, 0, data, (tmsize_t)bytes),
                         bytes);
        assert_true(TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
}

static lam_movie open_movie(const char *path, int64_t group, int64_t upsampling)
{
    lam_error err;
    lam_movie movie;
    assert_ok(lam_movie_open(path, &(lam_movie_params){.eer_group = group, .eer_upsampling = upsampling},
                             &movie, &err));
    return movie;
}

/* 3 x 2 pixels. One electron lies in pixel (1, 1), in its last quarter along x and its second along y. */
static lam_movie open_eer(int64_t upsampling)
{
    const uint32_t bits = 4 | 1 << 7 | 3 << 9 | 1 << 11;
    save_tiff("in.eer", 3, 2, 65001, 5, (uint8_t[]){bits & 255, bits >> 8, 0}, 3);
    return open_movie("in.eer", 2, upsampling);
}

static void a_tiff_movie_is_upside_down(void **state)
{
    (void)state;
    lam_error err;
    uint8_t read[12];
    save_tiff("in.tif", 2, 3, COMPRESSION_LZW, 2, (uint8_t[]){1, 2, 3, 4, 5, 6}, 6);
    const lam_movie movie = open_movie("in.tif", 0, 0);
    assert_ok(lam_source_read(movie.frames, (lam_box){{0}, {2, 3, 2}}, read, &err));
    assert_memory_equal(read, ((uint8_t[]){5, 6, 3, 4, 1, 2, 5, 6, 3, 4, 1, 2}), 12);
    assert_ok(lam_source_read(movie.frames, (lam_box){{1, 0, 1}, {2, 2, 2}}, read, &err));
    assert_memory_equal(read, ((uint8_t[]){6, 4}), 2);
    lam_source_close(movie.frames);
}

static void a_super_resolution_byte_holds_two_pixels(void **state)
{
    (void)state;
    lam_error err;
    const size_t bytes = (size_t)3710 * 7676;
    uint8_t *frame = calloc(bytes, 1), read[3];
    assert_non_null(frame);
    memcpy(frame + 5, (uint8_t[]){0x21, 0x43}, 2);
    save_tiff("in.tif", 3710, 7676, COMPRESSION_NONE, 1, frame, bytes);
    free(frame);
    const lam_movie movie = open_movie("in.tif", 0, 0);
    assert_int_equal(movie.frames->volume.size[LAM_X], 7420);
    assert_ok(lam_source_read(movie.frames, (lam_box){{11, 7675, 0}, {14, 7676, 1}}, read, &err));
    assert_memory_equal(read, ((uint8_t[]){2, 3, 4}), 3);
    lam_source_close(movie.frames);
}

static void an_electron_keeps_its_place_within_the_pixel(void **state)
{
    (void)state;
    lam_error err;
    for (int64_t zoom = 1; zoom <= 4; zoom *= 2) {
        const lam_movie movie = open_eer(zoom);
        uint8_t read[96], wanted[96] = {0};
        wanted[5 * zoom / 4 * 3 * zoom + 7 * zoom / 4] = 2;
        assert_true(movie.frames->volume.size[LAM_Z] == 2 && movie.eer_dropped == 1);
        assert_ok(lam_source_read(movie.frames, (lam_box){{0, 0, 1}, {3 * zoom, 2 * zoom, 2}}, read, &err));
        assert_memory_equal(read, wanted, 6 * zoom * zoom);
        lam_source_close(movie.frames);
    }
}

static void assert_gain(const char *path, lam_gain_turn turn, const lam_movie *movie, const float wanted[6])
{
    lam_error err;
    float gain[24];
    assert_ok(lam_gain_read(path, turn, movie, &(lam_notices){0}, gain, &err));
    assert_memory_equal(gain, wanted, 6 * sizeof(float));
}

static void a_gain_is_turned_and_then_flipped(void **state)
{
    (void)state;
    lam_error err;
    const float values[] = {1, 2, 3, 4, 5, 6};
    save_floats("wide.mrc", 3, 2, values);
    save_floats("wide.tif", 3, 2, values);
    save_floats("tall.mrc", 2, 3, values);
    const lam_movie movie = open_movie("wide.mrc", 0, 0);
    assert_gain("wide.mrc", (lam_gain_turn){0}, &movie, values);
    assert_gain("wide.tif", (lam_gain_turn){0}, &movie, (float[]){4, 5, 6, 1, 2, 3});
    assert_gain("wide.mrc", (lam_gain_turn){0, 2}, &movie, (float[]){3, 2, 1, 6, 5, 4});
    assert_gain("wide.mrc", (lam_gain_turn){2, 0}, &movie, (float[]){6, 5, 4, 3, 2, 1});
    assert_gain("tall.mrc", (lam_gain_turn){1, 0}, &movie,
                (float[]){5, 3, 1, 6, 4, 2}); /* (x, y) to (2 - y, x) */
    assert_gain("tall.mrc", (lam_gain_turn){1, 1}, &movie, (float[]){6, 4, 2, 5, 3, 1});
    assert_gain("tall.mrc", (lam_gain_turn){3, 0}, &movie, (float[]){2, 4, 6, 1, 3, 5});
    assert_fails(
        lam_gain_read("tall.mrc", (lam_gain_turn){0}, &movie, &(lam_notices){0}, (float[6]){0}, &err),
        LAM_ERR_USAGE, "quarter turn");
    lam_source_close(movie.frames);
}

static void eer_has_its_own_rules_for_gains(void **state)
{
    (void)state;
    const float values[] = {1, 2, 4, 0, 1, 4};
    save_floats("gain.tif", 3, 2, values);
    save_floats("gain.mrc", 3, 2, values);
    const lam_movie movie = open_eer(1), finer = open_eer(2);
    assert_gain("gain.tif", (lam_gain_turn){0}, &movie, values);
    assert_gain("gain.mrc", (lam_gain_turn){0}, &movie, (float[]){2, 1, 0.5F, 0, 2, 0.5F});
    assert_gain("gain.tif", (lam_gain_turn){0}, &finer, (float[]){1, 1, 2, 2, 4, 4});
    lam_source_close(movie.frames);
    lam_source_close(finer.frames);
}

static void defects_come_as_rectangles_or_as_an_image(void **state)
{
    (void)state;
    lam_error err;
    uint8_t mask[6];
    save_floats("map.mrc", 3, 2, (float[]){0, 0, 1, 0, 0, 0});
    const lam_movie movie = open_movie("map.mrc", 0, 0);
    assert_ok(lam_defects_read("map.mrc", &movie, mask, &err));
    assert_memory_equal(mask, ((uint8_t[]){0, 0, 1, 0, 0, 0}), 6);

    const char list[] = "# x y w h\r\n1 1 9 1\r\n\r\n0 0 1 1\r\n";
    save_bytes("list.txt", list, strlen(list));
    assert_ok(lam_defects_read("list.txt", &movie, mask, &err));
    assert_memory_equal(mask, ((uint8_t[]){1, 0, 0, 0, 1, 1}), 6);
    save_bytes("list.txt", "3 0 1 1", 7);
    assert_fails(lam_defects_read("list.txt", &movie, mask, &err), LAM_ERR_FORMAT,
                 "'3 0 1 1' is no rectangle");
    lam_source_close(movie.frames);
}

int main(void)
{
    TIFFSetWarningHandler(NULL);
    const struct CMUnitTest tests[] = {
        folder_test(a_tiff_movie_is_upside_down),
        folder_test(a_super_resolution_byte_holds_two_pixels),
        folder_test(an_electron_keeps_its_place_within_the_pixel),
        folder_test(a_gain_is_turned_and_then_flipped),
        folder_test(eer_has_its_own_rules_for_gains),
        folder_test(defects_come_as_rectangles_or_as_an_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
