#include "io/movie.h"

#include <stdlib.h>
#include <string.h>

#include "io/eer.h"
#include "io/reader.h"

/* A TIFF movie, upside down and perhaps with two pixels in each byte. */
struct upturned {
    lam_source source;
    lam_source *stored;
    bool is_packed;
};

/* Gatan's super-resolution files claim bytes and half the width. Only their size gives them away. */
static bool is_packed(const lam_volume *volume)
{
    static const int64_t sizes[][2] = {{5760, 8184}, {4092, 11520}, {3710, 7676}, {3838, 7420}};
    for (int i = 0; i < LAM_COUNT(sizes); i++)
        if (volume->dtype == LAM_U8 && memcmp(volume->size, sizes[i], sizeof sizes[i]) == 0)
            return true;
    return false;
}

static void reverse_rows(uint8_t *image, int64_t rows, int64_t row_bytes)
{
    for (int64_t y = 0; y < rows / 2; y++) {
        uint8_t *restrict top = image + y * row_bytes, *restrict bottom = image + (rows - 1 - y) * row_bytes;
        for (int64_t x = 0; x < row_bytes; x++) {
            const uint8_t was = top[x];
            top[x] = bottom[x];
            bottom[x] = was;
        }
    }
}

/* The low half of a byte comes first. */
static lam_status read_packed(lam_source *stored, lam_box box, uint8_t *pixels, lam_error *err)
{
    const lam_box bytes = lam_box_with(box, LAM_X, box.lo[LAM_X] / 2, lam_div_up(box.hi[LAM_X], 2));
    const int64_t width = lam_box_extent(box, LAM_X), pitch = lam_box_extent(bytes, LAM_X);
    uint8_t *packed = malloc(lam_box_voxels(bytes));
    if (!packed)
        return lam_fail_memory(err, "a frame");
    const lam_status status = lam_source_read(stored, bytes, packed, err);
    for (int64_t row = 0; !status && row < lam_box_extent(box, LAM_Y) * lam_box_extent(box, LAM_Z); row++)
        for (int64_t i = 0, x = box.lo[LAM_X] % 2; i < width; i++, x++)
            pixels[row * width + i] = packed[row * pitch + x / 2] >> x % 2 * 4 & 15;
    free(packed);
    return status;
}

static lam_status upturned_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct upturned *self = (struct upturned *)source;
    const int64_t height = source->volume.size[LAM_Y], rows = lam_box_extent(box, LAM_Y);
    const int64_t row_bytes = lam_box_extent(box, LAM_X) * lam_dtype_bytes(source->volume.dtype);
    box = lam_box_with(box, LAM_Y, height - box.hi[LAM_Y], height - box.lo[LAM_Y]);
    LAM_TRY(self->is_packed ? read_packed(self->stored, box, voxels, err)
                            : lam_source_read(self->stored, box, voxels, err));
    for (int64_t z = 0; z < lam_box_extent(box, LAM_Z); z++)
        reverse_rows((uint8_t *)voxels + z * rows * row_bytes, rows, row_bytes);
    return LAM_OK;
}

static lam_status upturned_check_unchanged(lam_source *source, lam_error *err)
{
    return lam_source_check_unchanged(((struct upturned *)source)->stored, err);
}

static void upturned_close(lam_source *source)
{
    lam_source_close(((struct upturned *)source)->stored);
    free(source);
}

lam_status lam_image_open(const char *path, const lam_source_params *params, lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"tiff", upturned_read, upturned_close, upturned_check_unchanged};
    lam_source_params once = params ? *params : (lam_source_params){0};
    once.reads_once = true;
    LAM_TRY(lam_source_open(path, &once, out, err));
    if (strncmp((*out)->type->format, "tiff", 4) != 0)
        return LAM_OK;

    struct upturned *self = malloc(sizeof *self);
    if (!self) {
        lam_source_close(*out);
        *out = NULL;
        return lam_fail_memory(err, "the input");
    }
    *self = (struct upturned){**out, *out, is_packed(&(*out)->volume)};
    self->source.type = &type;
    self->source.volume.size[LAM_X] *= self->is_packed ? 2 : 1;
    *out = &self->source;
    return LAM_OK;
}

lam_status lam_movie_open(const char *path, const lam_movie_params *params, lam_movie *movie, lam_error *err)
{
    static const lam_movie_params defaults;
    params = params ? params : &defaults;
    *movie = (lam_movie){0};
    lam_file file;
    char head[4];
    const bool is_eer = !lam_file_open(&file, path, NULL) &&
                        !lam_file_read(&file, 0, sizeof head, head, NULL) && lam_tiff_recognise(head) &&
                        lam_eer_recognise(&file);
    const lam_status status = is_eer ? lam_eer_open(&file, params, movie, err)
                                     : lam_image_open(path, &params->source, &movie->frames, err);
    lam_file_close(&file);
    return status;
}
