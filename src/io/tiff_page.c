#include "io/tiff_page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/chunks.h"
#include "io/tiff_handle.h"

static lam_cells pieces_of(const lam_tiff_form *form)
{
    return lam_cells_touching((lam_box){{0}, {form->size[0], form->size[1], form->planes}}, form->piece);
}

static int64_t piece_row_bytes(const lam_tiff_form *form)
{
    return lam_div_up(form->piece[LAM_X] * form->bits, 8);
}

/* The last strip is short, but tiles are whole even where they overhang. */
static lam_box stored_box(TIFF *tiff, const lam_tiff_form *form, lam_box piece)
{
    if (!TIFFIsTiled(tiff))
        piece.hi[LAM_Y] = lam_min(piece.hi[LAM_Y], form->size[1]);
    return piece;
}

/* A bound on what one stored byte can decode to, by which a false header is known before any allocation. */
static int64_t greatest_ratio(uint16_t compression)
{
    switch (compression) {
    case COMPRESSION_NONE:
        return 1;
    case COMPRESSION_PACKBITS:
        return 64;
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
    case COMPRESSION_LZW:
        return 4096;
    default:
        return 1 << 20;
    }
}

/* Checks the strips or tiles of one plane, and finds out whether they form a plain array. */
static lam_status locate_plane(lam_tiff_handle *handle, const lam_tiff_form *form, lam_tiff_page *page,
                               lam_error *err)
{
    TIFF *tiff = handle->tiff;
    const lam_cells pieces = pieces_of(form);
    const int64_t count = lam_box_area(pieces.range), first = page->plane * count;
    uint16_t fill_order = FILLORDER_MSB2LSB;
    TIFFGetField(tiff, TIFFTAG_FILLORDER, &fill_order);
    bool is_plain = form->compression == COMPRESSION_NONE && form->piece[LAM_X] == form->size[0] &&
                    form->bits == form->sample.bits && fill_order == FILLORDER_MSB2LSB;

    const uint64_t file_bytes = handle->file->bytes;
    const uint64_t start = TIFFGetStrileOffset(tiff, first);
    uint64_t next = start;
    for (int64_t i = first; i < first + count; i++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, i), bytes = TIFFGetStrileByteCount(tiff, i);
        const lam_box box = stored_box(tiff, form, lam_cells_get(&pieces, i));
        const int64_t decoded = piece_row_bytes(form) * lam_box_extent(box, LAM_Y);
        const uint64_t least = lam_div_up(decoded, greatest_ratio(form->compression));
        const bool is_cut = offset > file_bytes || bytes > file_bytes - offset || least > file_bytes - offset;
        handle->ran_off_the_end |= is_cut;
        if (is_cut || offset == 0 || bytes < least)
            return lam_tiff_handle_fail(handle, err);
        is_plain = is_plain && offset == next;
        next = offset + decoded;
    }
    page->pixels = is_plain ? (int64_t)start : 0;
    return LAM_OK;
}

static lam_tiff_meta read_meta(TIFF *tiff)
{
    const char *description = NULL;
    float x = 0, y = 0;
    uint16_t unit = RESUNIT_NONE;
    TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &x);
    TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &y);
    TIFFGetField(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    return lam_tiff_meta_parse(description ? description : "", (double[]){x, y}, unit);
}

static lam_status check_fits(const lam_tiff_index *index, const lam_tiff_form *form, const char *name,
                             lam_error *err)
{
    if (form->size[0] != index->size[0] || form->size[1] != index->size[1] ||
        lam_sample_name(form->sample) != lam_sample_name(index->sample))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: page %" PRId64 " is %" PRId64 " x %" PRId64 " %s, but the first is %" PRId64
                        " x %" PRId64 " %s; save the volume's pages in a file of their own",
                        name, index->size[2] + 1, form->size[0], form->size[1], lam_sample_name(form->sample),
                        index->size[0], index->size[1], lam_sample_name(index->sample));
    /* tifffile stores an array of three or four planes as if they were colours, and says so. */
    if (form->planes > 1 && (index->size[2] || index->meta.shape[LAM_Z] != form->planes))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: has %d colour planes a page; save it as greyscale", name,
                        form->planes);
    if (index->meta.is_hyperstack)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has more than three dimensions; save one channel and one "
                        "time point a file",
                        name);
    if (index->meta.first_series > 1 && index->size[2] >= index->meta.first_series)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: holds several OME series; save one volume a file", name);
    return lam_volume_check_size((int64_t[]){form->size[0], form->size[1], index->size[2] + form->planes},
                                 name, err);
}

static lam_status add_directory(lam_tiff_handle *handle, lam_tiff_index *index, lam_error *err)
{
    uint32_t kind = 0;
    TIFFGetField(handle->tiff, TIFFTAG_SUBFILETYPE, &kind);
    if (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK))
        return LAM_OK;

    lam_tiff_form form;
    LAM_TRY(lam_tiff_handle_form(handle, &form, err));
    if (index->size[2] == 0)
        *index = (lam_tiff_index){{form.size[0], form.size[1]}, form.sample, read_meta(handle->tiff)};
    LAM_TRY(check_fits(index, &form, handle->file->name, err));

    for (int plane = 0; plane < form.planes; plane++) {
        lam_tiff_page *pages = lam_grow(index->pages, index->size[2], sizeof *pages);
        if (!pages)
            return lam_fail_memory(err, "a list of TIFF pages");
        index->pages = pages;
        lam_tiff_page *page = &index->pages[index->size[2]++];
        *page = (lam_tiff_page){.directory = (int64_t)TIFFCurrentDirOffset(handle->tiff), .plane = plane};
        LAM_TRY(locate_plane(handle, &form, page, err));
        if (!page->pixels && !index->piece[0])
            memcpy(index->piece, form.piece, sizeof index->piece);
    }
    return LAM_OK;
}

static lam_status walk(lam_tiff_handle *handle, lam_tiff_index *index, lam_error *err)
{
    for (;;) {
        /* libtiff takes a link to the next directory that is cut off for the end of the chain. */
        if (handle->ran_off_the_end)
            return lam_tiff_handle_fail(handle, err);
        LAM_TRY(add_directory(handle, index, err));
        /* Past 4 GiB, the offsets in an ImageJ file mean nothing. */
        const bool has_outgrown_offsets = !TIFFIsBigTIFF(handle->tiff) && handle->file->bytes > UINT32_MAX &&
                                          index->meta.images > 1 && !index->piece[0];
        if (TIFFLastDirectory(handle->tiff) || has_outgrown_offsets)
            return index->size[2] ? LAM_OK : lam_tiff_handle_fail(handle, err);
        handle->ran_off_the_end = false;
        handle->complaint[0] = '\0';
        if (!TIFFReadDirectory(handle->tiff))
            return lam_tiff_handle_fail(handle, err);
    }
}

static lam_status find_contiguous(const lam_file *file, lam_tiff_index *index, lam_error *err)
{
    lam_layout layout = {
        index->pages[0].pixels, {index->size[0], index->size[1], index->size[2]}, index->sample};
    const lam_tiff_meta *meta = &index->meta;
    const bool shape_fits = meta->shape[LAM_X] == index->size[0] && meta->shape[LAM_Y] == index->size[1];
    const int64_t promised = shape_fits ? meta->shape[LAM_Z] : meta->images;
    if (promised > index->size[2]) {
        /* ImageJ needs no directory but the first: the other planes follow its pixels. */
        layout.size[2] = promised;
        if (index->size[2] > 1 || !layout.offset)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: header lists %" PRId64 " images, file holds %" PRId64
                            "; check that the copy finished",
                            file->name, promised, index->size[2]);
        LAM_TRY(lam_layout_check(&layout, file, err));
    }
    for (int64_t z = 0; z < index->size[2]; z++)
        if (!layout.offset || index->pages[z].pixels != layout.offset + z * lam_layout_plane_bytes(&layout))
            return LAM_OK;

    /* tifffile stores a volume that is one voxel wide as a single page. */
    const bool is_column = layout.size[2] == 1 && meta->shape[LAM_X] == 1 &&
                           meta->shape[LAM_Y] == layout.size[0] && meta->shape[LAM_Z] == layout.size[1];
    memcpy(index->size, is_column ? meta->shape : layout.size, sizeof index->size);
    index->contiguous = layout.offset;
    return LAM_OK;
}

lam_status lam_tiff_index_read(const lam_file *file, lam_tiff_index *index, lam_error *err)
{
    *index = (lam_tiff_index){0};
    lam_tiff_handle handle;
    LAM_TRY(lam_tiff_handle_open(&handle, file, 0, err));
    lam_status status = walk(&handle, index, err);
    TIFFClose(handle.tiff);
    if (!status)
        status = find_contiguous(file, index, err);
    if (status) {
        free(index->pages);
        index->pages = NULL;
    }
    return status;
}

/* Widens samples of under 16 bits, which come highest bit first. From the end, since it works in place. */
static void unpack(uint8_t *data, const lam_tiff_form *form, int64_t rows)
{
    const int64_t width = form->piece[LAM_X], unit = form->sample.bits / 8;
    for (int64_t y = rows - 1; y >= 0; y--) {
        const uint8_t *row = data + y * piece_row_bytes(form);
        for (int64_t x = width - 1; x >= 0; x--) {
            const int64_t first = x * form->bits, end = first + form->bits;
            uint32_t window = 0;
            for (int64_t byte = first / 8; byte < lam_div_up(end, 8); byte++)
                window = window << 8 | row[byte];
            const uint16_t value = (window >> (-end & 7)) & ((1U << form->bits) - 1);
            memcpy(data + (y * width + x) * unit, &value, unit);
        }
    }
}

static lam_status decode_piece(lam_tiff_handle *handle, const lam_tiff_form *form, lam_box piece, void *to,
                               lam_error *err)
{
    TIFF *tiff = handle->tiff;
    const int64_t index = lam_index_in(pieces_of(form).range, lam_cells_touching(piece, form->piece).range);
    const int64_t rows = lam_box_extent(piece, LAM_Y), bytes = rows * piece_row_bytes(form);
    if ((TIFFIsTiled(tiff) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, index, to, bytes) != bytes)
        return lam_tiff_handle_fail(handle, err);
    if (form->bits != form->sample.bits)
        unpack(to, form, rows);
    const lam_sample native = {form->sample.kind, form->sample.bits}; /* libtiff has swapped the bytes */
    return lam_sample_deliver(to, to, native, lam_box_voxels(piece), handle->file->name, err);
}

static lam_status decode_box(lam_tiff_handle *handle, const int64_t size[2], lam_sample sample, lam_box box,
                             void *voxels, lam_error *err)
{
    lam_tiff_form form;
    LAM_TRY(lam_tiff_handle_form(handle, &form, err));
    if (form.size[0] != size[0] || form.size[1] != size[1] || box.lo[LAM_Z] >= form.planes ||
        lam_sample_name(form.sample) != lam_sample_name(sample)) /* the file was changed under us */
        return lam_tiff_handle_fail(handle, err);
    void *decoded = malloc(form.piece[LAM_X] * form.piece[LAM_Y] * sample.bits / 8);
    if (!decoded)
        return lam_fail_memory(err, "a TIFF strip");

    const lam_cells pieces = lam_cells_touching(box, form.piece);
    lam_status status = LAM_OK;
    for (int64_t i = 0; i < pieces.count && !status; i++) {
        const lam_box piece = stored_box(handle->tiff, &form, lam_cells_get(&pieces, i));
        status = decode_piece(handle, &form, piece, decoded, err);
        if (!status)
            lam_copy_box(voxels, box, decoded, piece, lam_box_intersect(piece, box),
                         lam_dtype_bytes(lam_sample_dtype(sample)));
    }
    free(decoded);
    return status;
}

lam_status lam_tiff_page_read(const lam_file *file, const lam_tiff_page *page, const int64_t size[2],
                              lam_sample sample, lam_box box, void *voxels, lam_error *err)
{
    if (page->pixels) {
        const lam_layout layout = {page->pixels, {size[0], size[1], 1}, sample};
        return lam_layout_read(&layout, file, lam_box_with(box, LAM_Z, 0, 1), voxels, err);
    }
    lam_tiff_handle handle;
    LAM_TRY(lam_tiff_handle_open(&handle, file, page->directory, err));
    box = lam_box_with(box, LAM_Z, page->plane, page->plane + 1);
    const lam_status status = decode_box(&handle, size, sample, box, voxels, err);
    TIFFClose(handle.tiff);
    return status;
}
