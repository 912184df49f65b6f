#include "io/layout.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    BAND_BYTES = 256 << 10 /* of stored samples that are converted at a time, to stay in cache */
};

lam_status lam_layout_check(const lam_layout *layout, const lam_file *file, lam_error *err)
{
    LAM_TRY(lam_volume_check_size(layout->size, file->name, err));
    const int64_t held = lam_max(0, file->bytes - layout->offset) / lam_layout_plane_bytes(layout);
    if (held >= layout->size[2])
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: truncated: header lists %" PRId64 " sections of %" PRId64 " x %" PRId64
                    ", file holds %s%" PRId64 "; check that the copy finished",
                    file->name, layout->size[2], layout->size[0], layout->size[1],
                    file->inflater ? "at most " : "", held);
}

lam_rows lam_layout_take_rows(const lam_layout *layout, lam_box *box)
{
    const int64_t pitch = lam_layout_row_bytes(layout), height = lam_box_extent(*box, LAM_Y);
    const int64_t planes = height == layout->size[1] ? lam_box_extent(*box, LAM_Z) : 1;
    const int64_t first = box->lo[LAM_X] * layout->sample.bits / 8;
    const int64_t bytes = lam_div_up(box->hi[LAM_X] * layout->sample.bits, 8) - first;
    const int64_t row = box->lo[LAM_Z] * layout->size[1] + box->lo[LAM_Y];
    box->lo[LAM_Z] += planes;
    return (lam_rows){layout->offset + row * pitch + first, planes * height, bytes, pitch, bytes};
}

static void unpack_nibbles(uint8_t *to, const uint8_t *from, lam_rows rows, int64_t x0, int64_t width)
{
    for (int64_t row = 0; row < rows.count; row++, from += rows.bytes)
        for (int64_t x = x0 % 2; x < x0 % 2 + width; x++)
            *to++ = (from[x / 2] >> (x % 2 * 4)) & 15;
}

/* For samples whose size changes on delivery, and that therefore cannot be read into place. */
static lam_status read_in_bands(const lam_layout *layout, const lam_file *file, lam_box box, lam_rows rows,
                                char *to, lam_error *err)
{
    const int64_t width = lam_box_extent(box, LAM_X);
    const int64_t to_pitch = width * lam_dtype_bytes(lam_sample_dtype(layout->sample));
    const int64_t band_rows = lam_min(rows.count, lam_div_up(BAND_BYTES, rows.bytes));
    uint8_t *stored = malloc(band_rows * rows.bytes);
    if (!stored)
        return lam_fail_memory(err, "reading");

    lam_status status = LAM_OK;
    for (int64_t row = 0; row < rows.count && !status; row += band_rows) {
        lam_rows band = rows;
        band.offset += row * rows.file_pitch;
        band.count = lam_min(band_rows, rows.count - row);
        char *place = to + row * to_pitch;
        status = lam_file_read_rows(file, band, stored, err);
        if (!status && layout->sample.bits == 4)
            unpack_nibbles((uint8_t *)place, stored, band, box.lo[LAM_X], width);
        else if (!status)
            status = lam_sample_deliver(place, stored, layout->sample, band.count * width, file->name, err);
    }
    free(stored);
    return status;
}

lam_status lam_layout_read(const lam_layout *layout, const lam_file *file, lam_box box, void *voxels,
                           lam_error *err)
{
    const int64_t voxel_bytes = lam_dtype_bytes(lam_sample_dtype(layout->sample));
    for (char *to = voxels; !lam_box_is_empty(box);) {
        const lam_rows rows = lam_layout_take_rows(layout, &box);
        const int64_t count = rows.count * lam_box_extent(box, LAM_X);
        if (layout->sample.bits == 8 * voxel_bytes) {
            LAM_TRY(lam_file_read_rows(file, rows, to, err));
            LAM_TRY(lam_sample_deliver(to, to, layout->sample, count, file->name, err));
        } else {
            LAM_TRY(read_in_bands(layout, file, box, rows, to, err));
        }
        to += count * voxel_bytes;
    }
    return LAM_OK;
}
