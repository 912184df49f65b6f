/* A TIFF file with one page for each plane. */
#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/reader.h"
#include "io/tiff_page.h"

struct tiff {
    lam_source source;
    lam_file file;
    lam_tiff_index index;
    lam_chunks *chunks; /* if any page needs decoding */
    bool reads_once;
};

bool lam_tiff_recognise(const char head[4])
{
    return !memcmp(head, "II*\0", 4) || !memcmp(head, "II+\0", 4) || !memcmp(head, "MM\0*", 4) ||
           !memcmp(head, "MM\0+", 4);
}

static lam_status read_pages(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct tiff *self = (struct tiff *)source;
    const lam_tiff_index *index = &self->index;
    const int64_t plane_bytes = lam_box_area(box) * lam_dtype_bytes(source->volume.dtype);
    char *to = voxels;
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++, to += plane_bytes)
        LAM_TRY(lam_tiff_page_read(&self->file, &index->pages[z], index->size, index->sample, box, to, err));
    return LAM_OK;
}

static lam_status tiff_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct tiff *self = (struct tiff *)source;
    /* Decoding the strips at both ends twice costs less than taking all through the cache. */
    const bool is_long =
        lam_box_extent(box, LAM_X) == self->index.size[LAM_X] &&
        lam_box_extent(box, LAM_Y) >= lam_min(4 * self->index.piece[LAM_Y], self->index.size[LAM_Y]);
    return !self->chunks || (self->reads_once && is_long) ? read_pages(source, box, voxels, err)
                                                          : lam_chunks_read(self->chunks, box, voxels, err);
}

static lam_status tiff_check_unchanged(lam_source *source, lam_error *err)
{
    return lam_file_check_unchanged(&((struct tiff *)source)->file, err);
}

static void tiff_close(lam_source *source)
{
    struct tiff *self = (struct tiff *)source;
    lam_chunks_destroy(self->chunks);
    lam_file_close(&self->file);
    free(self->index.pages);
    free(self);
}

lam_status lam_tiff_open(lam_file *file, const lam_source_params *params, lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"tiff", tiff_read, tiff_close, tiff_check_unchanged};
    lam_tiff_index index;
    LAM_TRY(lam_tiff_index_read(file, &index, err));
    const lam_volume meta = lam_tiff_meta_volume(&index.meta);
    if (index.contiguous) {
        const lam_layout layout = {
            index.contiguous, {index.size[0], index.size[1], index.size[2]}, index.sample};
        free(index.pages);
        return lam_flat_open(file, &(lam_flat_source){"tiff", layout, {LAM_X, LAM_Y, LAM_Z}, meta}, params,
                             out, err);
    }

    struct tiff *self = lam_source_allocate(sizeof *self, &type, file->name);
    if (!self) {
        free(index.pages);
        return lam_fail_memory(err, "the input");
    }
    self->index = index;
    self->reads_once = params->reads_once;
    self->source.volume = meta;
    lam_file_move(&self->file, file, self->source.name);
    lam_source_describe(&self->source, index.size, index.sample);
    lam_source_stamp(&self->source, lam_hash_file(0, &self->file.opened));

    const int64_t piece[3] = {index.piece[0], index.piece[1], 1};
    const lam_status status =
        piece[0] ? lam_chunks_create(&self->source, piece, read_pages, params, &self->chunks, err) : LAM_OK;
    return lam_source_hand_over(&self->source, status, out);
}
