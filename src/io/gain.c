#include "io/gain.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/floats.h"
#include "io/loan.h"
#include "io/numbers.h"
#include "io/path.h"

typedef struct image {
    int64_t size[2];
    float *values;
    bool is_tiff;
} image;

/* The way up that the movie is. Free the values also after a failure. */
static lam_status read_image(const char *path, const lam_movie *movie, image *out, lam_error *err)
{
    lam_source *source;
    if (lam_path_has_extension(path, ".dm3 .dm4"))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: DigitalMicrograph files are not read; convert it with IMOD's dm2mrc", path);
    LAM_TRY((movie->eer_group ? lam_source_open : lam_image_open)(path, NULL, &source, err));
    const int64_t *size = source->volume.size;
    *out = (image){{size[LAM_X], size[LAM_Y]}, .is_tiff = !strcmp(source->type->format, "tiff")};
    const lam_status status = lam_source_read_image(source, &out->values, err);
    lam_source_close(source);
    return status;
}

int64_t lam_gain_turn_source(lam_gain_turn turn, const int64_t size[2], int64_t x, int64_t y)
{
    int64_t width = size[turn.rotation % 2], height = size[1 - turn.rotation % 2];
    x = turn.flip == 2 ? width - 1 - x : x;
    y = turn.flip == 1 ? height - 1 - y : y;
    for (int i = 0; i < turn.rotation; i++) { /* a turn took (y, width - 1 - x) here */
        const int64_t was_x = y, was_width = height;
        y = width - 1 - x;
        x = was_x;
        height = width;
        width = was_width;
    }
    return y * width + x;
}

/* Also finds by how much the turned image has to be enlarged to cover a frame. */
static lam_status read_for_frames(const char *path, lam_gain_turn turn, const lam_movie *movie, image *from,
                                  int *shift, lam_error *err)
{
    LAM_TRY(read_image(path, movie, from, err));
    const int64_t *size = movie->frames->volume.size;
    const int64_t width = from->size[turn.rotation % 2], height = from->size[1 - turn.rotation % 2];
    bool fits_turned = false;
    for (*shift = 0; *shift <= 2; ++*shift) {
        if (width << *shift == size[LAM_X] && height << *shift == size[LAM_Y])
            return LAM_OK;
        fits_turned |= height << *shift == size[LAM_X] && width << *shift == size[LAM_Y];
    }
    return lam_fail(
        err, LAM_ERR_USAGE,
        "%s: is %" PRId64 " x %" PRId64 "%s, but the frames of %s are %" PRId64 " x %" PRId64 "; %s", path,
        width, height, turn.rotation % 2 ? " once turned" : "", movie->frames->name, size[LAM_X], size[LAM_Y],
        fits_turned ? "it needs a quarter turn" : "give the one that belongs to this camera and mode");
}

/* Makes factors of the values; what is not a positive number marks a dead pixel. */
static lam_status make_factors(image *gain, bool divides, const char *path, const lam_notices *notices,
                               lam_error *err)
{
    const int64_t count = gain->size[0] * gain->size[1];
    int64_t alive = 0, absurd = 0;
    double sum = 0;
    for (float *value = gain->values; value < gain->values + count; value++) {
        const bool is_absurd = !isfinite(*value) || *value < 0;
        absurd += is_absurd;
        *value = is_absurd ? 0 : *value;
        alive += *value > 0;
        sum += *value;
    }
    if (alive <= count / 2)
        return lam_fail(err, LAM_ERR_DATA,
                        "%s: most of its values are not above 0, so it is no gain reference; check the name",
                        path);
    if (absurd)
        lam_notice(notices, "%s: %" PRId64 " values are negative or not finite, and count as dead pixels",
                   path, absurd);
    if (divides)
        lam_notice(
            notices,
            "%s: the frames are divided by it, as EER movies are by any reference but a .gain or TIFF file",
            path);
    for (float *value = gain->values; divides && value < gain->values + count; value++)
        *value = *value > sum / (double)count * 1e-6 ? (float)(sum / (double)count / *value) : 0;
    return LAM_OK;
}

lam_status lam_gain_read(const char *path, lam_gain_turn turn, const lam_movie *movie,
                         const lam_notices *notices, float *gain, lam_error *err)
{
    const int64_t *size = movie->frames->volume.size;
    image from = {0};
    int shift = 0;
    lam_status status = read_for_frames(path, turn, movie, &from, &shift, err);
    if (!status)
        status = make_factors(&from, movie->eer_group && !from.is_tiff, path, notices, err);
    for (int64_t y = 0; !status && y < size[LAM_Y]; y++) {
        const int64_t first = lam_gain_turn_source(turn, from.size, 0, y >> shift);
        const int64_t step = lam_gain_turn_source(turn, from.size, 1, y >> shift) - first;
        for (int64_t x = 0; x < size[LAM_X]; x++)
            *gain++ = from.values[first + (x >> shift) * step];
    }
    free(from.values);
    return status;
}

static lam_status read_defect_image(const char *path, const lam_movie *movie, uint8_t *mask, lam_error *err)
{
    const int64_t *size = movie->frames->volume.size;
    image from = {0};
    int shift = 0;
    const lam_status status = read_for_frames(path, (lam_gain_turn){0}, movie, &from, &shift, err);
    for (int64_t y = 0; !status && y < size[LAM_Y]; y++)
        for (int64_t x = 0; x < size[LAM_X]; x++)
            *mask++ = from.values[(y >> shift) * from.size[0] + (x >> shift)] != 0;
    free(from.values);
    return status;
}

/* A rectangle may overhang the frame, but not miss it. */
static lam_status mark(const double numbers[4], const lam_movie *movie, const char *path, uint8_t *mask,
                       lam_error *err)
{
    const int64_t *size = movie->frames->volume.size, zoom = lam_max(1, movie->eer_upsampling);
    lam_box box = {.hi[LAM_Z] = 1};
    for (int axis = 0; axis < 2; axis++) {
        const double first = numbers[axis], length = numbers[axis + 2];
        if (first != floor(first) || length != floor(length) || first < 0 || length < 1 ||
            first * (double)zoom >= (double)size[axis])
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: '%g %g %g %g' is no rectangle in frames of %" PRId64 " x %" PRId64
                            "; each line is x, y, width and height, in whole pixels from 0",
                            path, numbers[0], numbers[1], numbers[2], numbers[3], size[LAM_X] / zoom,
                            size[LAM_Y] / zoom);
        box = lam_box_with(box, axis, (int64_t)first * zoom,
                           (int64_t)fmin((first + length) * (double)zoom, (double)size[axis]));
    }
    for (int64_t y = box.lo[LAM_Y]; y < box.hi[LAM_Y]; y++)
        memset(mask + y * size[LAM_X] + box.lo[LAM_X], 1, lam_box_extent(box, LAM_X));
    return LAM_OK;
}

static lam_status read_defect_list(const char *path, const lam_movie *movie, uint8_t *mask, lam_error *err)
{
    lam_numbers list;
    LAM_TRY(lam_numbers_read_rows(path, 4, &list, err));
    memset(mask, 0, lam_box_area(lam_box_of(movie->frames->volume.size)));
    lam_status status = LAM_OK;
    for (int64_t i = 0; i < list.rows && !status; i++)
        status = mark(list.values + 4 * i, movie, path, mask, err);
    free(list.values);
    return status;
}

lam_status lam_defects_read(const char *path, const lam_movie *movie, uint8_t *mask, lam_error *err)
{
    const lam_loan *loan = lam_loan_find(path);
    const bool is_image =
        loan ? loan->array.size[LAM_X] != 4
             : lam_path_has_extension(path, ".mrc .mrcs .map .gain .npy .dm3 .dm4 " LAM_TIFF_EXTENSIONS);
    LAM_TRY((is_image ? read_defect_image : read_defect_list)(path, movie, mask, err));
    const int64_t pixels = lam_box_area(lam_box_of(movie->frames->volume.size));
    int64_t defects = 0;
    for (int64_t i = 0; i < pixels; i++)
        defects += mask[i];
    if (defects > pixels / 2)
        return lam_fail(err, LAM_ERR_DATA,
                        "%s: marks most of the frame as defective; an image has to be 0 at good pixels",
                        path);
    return LAM_OK;
}
