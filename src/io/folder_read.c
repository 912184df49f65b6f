/* A folder with one TIFF file for each plane. There may be more than can be open at once, so each read opens
 * the ones that it needs. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/reader.h"
#include "io/series.h"
#include "io/tiff_page.h"

struct slice {
    lam_tiff_page page;
    lam_sample sample;
    struct stat opened;
};

struct folder {
    lam_source source;
    lam_series series;
    struct slice *slices;
    int64_t piece[3];   /* of the first slice that needs decoding, or 0 */
    lam_chunks *chunks; /* if any does */
};

static const char *path_of(const struct folder *self, int64_t z, char path[PATH_MAX])
{
    const char *name = self->source.name;
    lam_format(path, PATH_MAX, "%s%s%s", name, name[strlen(name) - 1] == '/' ? "" : "/",
               self->series.leaves[z]);
    return path;
}

static lam_status read_slices(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct folder *self = (struct folder *)source;
    const int64_t plane_bytes = lam_box_area(box) * lam_dtype_bytes(source->volume.dtype);
    lam_status status = LAM_OK;
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z] && !status; z++) {
        const struct slice *slice = &self->slices[z];
        char path[PATH_MAX], *to = (char *)voxels + (z - box.lo[LAM_Z]) * plane_bytes;
        lam_file file;
        LAM_TRY(lam_file_open(&file, path_of(self, z, path), err));
        status = lam_check_same_contents(&slice->opened, &file.opened, path, err);
        if (!status)
            status =
                lam_tiff_page_read(&file, &slice->page, source->volume.size, slice->sample, box, to, err);
        lam_file_close(&file);
    }
    return status;
}

static lam_status folder_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    lam_chunks *chunks = ((struct folder *)source)->chunks;
    return chunks ? lam_chunks_read(chunks, box, voxels, err) : read_slices(source, box, voxels, err);
}

static lam_status folder_check_unchanged(lam_source *source, lam_error *err)
{
    const struct folder *self = (struct folder *)source;
    char path[PATH_MAX];
    for (int64_t z = 0; z < self->series.count; z++)
        LAM_TRY(lam_check_path_unchanged(&self->slices[z].opened, path_of(self, z, path), err));
    return LAM_OK;
}

static void folder_close(lam_source *source)
{
    struct folder *self = (struct folder *)source;
    lam_chunks_destroy(self->chunks);
    lam_series_release(&self->series);
    free(self->slices);
    free(self);
}

static lam_status add_slice(struct folder *self, int64_t z, const lam_file *file, const lam_tiff_index *index,
                            lam_error *err)
{
    lam_source *source = &self->source;
    const int64_t *size = source->volume.size;
    if (index->size[LAM_Z] > 1)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has %" PRId64 " pages, but a slice has one; name that file "
                        "itself, or move it out of the folder",
                        file->name, index->size[LAM_Z]);
    if (z == 0) {
        source->volume = lam_tiff_meta_volume(&index->meta);
        lam_source_describe(source, (int64_t[]){index->size[0], index->size[1], self->series.count},
                            index->sample);
    }
    if (index->size[0] != size[0] || index->size[1] != size[1] ||
        lam_sample_name(index->sample) != source->stored_dtype)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: is %" PRId64 " x %" PRId64 " %s, but %s is %" PRId64 " x %" PRId64
                        " %s; move what does not belong out of the folder",
                        file->name, index->size[0], index->size[1], lam_sample_name(index->sample),
                        self->series.leaves[0], size[0], size[1], source->stored_dtype);

    self->slices[z] = (struct slice){index->pages[0], index->sample, file->opened};
    if (!self->piece[0])
        memcpy(self->piece, index->piece, sizeof index->piece);
    lam_source_stamp(source, lam_hash_file(0, &file->opened));
    return LAM_OK;
}

static lam_status open_slices(struct folder *self, const lam_source_params *params, lam_error *err)
{
    self->slices = calloc(self->series.count, sizeof *self->slices);
    if (!self->slices)
        return lam_fail_memory(err, "a list of slices");

    for (int64_t z = 0; z < self->series.count; z++) {
        char path[PATH_MAX];
        lam_file file;
        lam_tiff_index index;
        LAM_TRY(lam_file_open(&file, path_of(self, z, path), err));
        lam_status status = lam_tiff_index_read(&file, &index, err);
        if (!status)
            status = add_slice(self, z, &file, &index, err);
        free(index.pages);
        lam_file_close(&file);
        LAM_TRY(status);
    }
    LAM_TRY(lam_volume_check_size(self->source.volume.size, self->source.name, err));
    self->piece[LAM_Z] = 1;
    return self->piece[0]
               ? lam_chunks_create(&self->source, self->piece, read_slices, params, &self->chunks, err)
               : LAM_OK;
}

lam_status lam_folder_open_series(const char *path, lam_series *series, const lam_source_params *params,
                                  lam_source **out, lam_error *err)
{
    static const lam_source_class type = {"tiff-folder", folder_read, folder_close, folder_check_unchanged};
    struct folder *self = lam_source_allocate(sizeof *self, &type, path);
    if (!self)
        return lam_fail_memory(err, "the input");
    self->series = *series;
    *series = (lam_series){0};
    return lam_source_hand_over(&self->source, open_slices(self, params, err), out);
}

lam_status lam_folder_open(const char *path, const lam_source_params *params, lam_source **out,
                           lam_error *err)
{
    lam_series series;
    lam_status status = lam_series_list(path, &series, err);
    if (!status)
        status = lam_series_order(&series, path, err);
    if (!status)
        status = lam_folder_open_series(path, &series, params, out, err);
    lam_series_release(&series);
    return status;
}
