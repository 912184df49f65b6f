/* The library lets in one thread at a time, so it is asked for as little as possible: for a plain array or
 * chunk only where it is, for a compressed chunk only its stored bytes, and for a virtual dataset only which
 * planes of which others it has. It decodes the rest itself. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/hdf5_dataset.h"
#include "io/hdf5_filter.h"
#include "io/hdf5_planes.h"
#include "io/reader.h"

enum {
    MIN_PLACED_BYTES = 64 << 10, /* smaller chunks are better joined in the cache */
    MAX_PLACED_CHUNKS = 1 << 14, /* to find where one is, the library walks past all before it */
};

struct hdf5 {
    lam_source source;
    lam_hdf5_dataset dataset;

    /* With none of these three, reads go to the library. */
    lam_chunks *chunks;
    lam_source *stack;        /* of a virtual dataset's parts */
    _Atomic int64_t *offsets; /* of chunks in `file`; 0 until known, and -1 for one that was never written */
    lam_file file;
};

static bool has_signature(const lam_file *file, int64_t offset)
{
    char found[8];
    return lam_read_fully(file->fd, offset, 8, found) == 8 && !memcmp(found, "\211HDF\r\n\032\n", 8);
}

bool lam_hdf5_recognise(const lam_file *file)
{
    /* It may follow a user's block, as in MATLAB's files. But MRC's extended header can be HDF5 too. */
    char found[4] = "";
    lam_read_fully(file->fd, 208, 4, found);
    const int64_t last = memcmp(found, "MAP", 3) == 0 ? 0 : file->opened.st_size;
    for (int64_t offset = 0; offset <= last; offset = lam_max(512, 2 * offset))
        if (has_signature(file, offset))
            return true;
    return false;
}

static void to_selection(const lam_hdf5_dataset *dataset, lam_box box, hsize_t *start, hsize_t *count)
{
    for (int i = 0; i < dataset->rank; i++) {
        start[i] = 0;
        count[i] = 1;
    }
    for (int axis = 0; axis < 3 && dataset->dimensions[axis] >= 0; axis++) {
        start[dataset->dimensions[axis]] = box.lo[axis];
        count[dataset->dimensions[axis]] = lam_box_extent(box, axis);
    }
}

static lam_status read_through_library(const struct hdf5 *self, lam_box box, void *samples, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
    to_selection(dataset, box, start, count);
    /* Where nothing was ever written and there is no fill value, the library leaves memory as it is. */
    memset(samples, 0, lam_box_voxels(box) * dataset->sample.bits / 8);
    lam_hdf5_enter();
    const hid_t stored = lam_h5.Dget_space(dataset->id),
                packed = lam_h5.Screate_simple(dataset->rank, count, NULL);
    lam_status status = LAM_OK;
    if (lam_h5.Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) < 0 ||
        lam_h5.Dread(dataset->id, dataset->memory_type, packed, stored, H5P_DEFAULT, samples) < 0)
        status = lam_hdf5_fail(err, self->source.name, "read");
    lam_hdf5_drop(packed);
    lam_hdf5_drop(stored);
    lam_hdf5_leave();
    return status;
}

static lam_status read_box(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct hdf5 *self = (struct hdf5 *)source;
    const lam_sample sample = self->dataset.sample;
    void *samples = sample.bits > 32 ? malloc(lam_box_voxels(box) * sample.bits / 8) : voxels;
    if (!samples)
        return lam_fail_memory(err, "reading");
    lam_status status = read_through_library(self, box, samples, err);
    if (!status)
        status = lam_sample_deliver(voxels, samples, sample, lam_box_voxels(box), source->name, err);
    if (samples != voxels)
        free(samples);
    return status;
}

/* Returns the length, or 0 if the chunk is absent, is larger than `room`, or cannot be read. */
static int64_t fetch_chunk(const lam_hdf5_dataset *dataset, lam_box chunk, void *to, int64_t room,
                           uint32_t *skipped)
{
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK], bytes = 0;
    to_selection(dataset, chunk, start, count);
    lam_hdf5_enter();
    bool is_read = lam_h5.Dget_chunk_storage_size(dataset->id, start, &bytes) >= 0 && bytes > 0 &&
                   bytes <= (hsize_t)room;
#if H5_VERS_MAJOR >= 2
    is_read =
        is_read && lam_h5.Dread_chunk(dataset->id, H5P_DEFAULT, start, skipped, to, &(size_t){room}) >= 0;
#else
    is_read = is_read && lam_h5.Dread_chunk(dataset->id, H5P_DEFAULT, start, skipped, to) >= 0;
#endif
    lam_hdf5_leave();
    return is_read ? (int64_t)bytes : 0;
}

/* Works to and fro between two buffers, and returns the one with the samples; NULL if that did not work. */
static uint8_t *decode_chunk(const lam_hdf5_dataset *dataset, lam_box chunk, uint8_t *buffers, int64_t room)
{
    const int unit = dataset->sample.bits / 8;
    const int64_t count = lam_box_voxels(chunk);
    uint32_t skipped = 0;
    int64_t at = 0;
    const int64_t bytes = fetch_chunk(dataset, chunk, buffers, room, &skipped);
    if (dataset->deflate_bit & ~skipped) {
        at = room;
        if (!bytes || !lam_undeflate(buffers + at, count * unit, buffers, bytes))
            return NULL;
    } else if (bytes != count * unit) {
        return NULL;
    }
    if (dataset->shuffle_bit & ~skipped) {
        lam_unshuffle(buffers + room - at, buffers + at, count, unit);
        at = room - at;
    }
    return buffers + at;
}

static lam_status read_chunks(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &((struct hdf5 *)source)->dataset;
    const lam_cells cells = lam_cells_touching(box, dataset->chunk);
    const int64_t room =
        lam_deflate_bound(lam_box_voxels(lam_box_of(dataset->chunk)) * dataset->sample.bits / 8);
    uint8_t *buffers = malloc(2 * room);
    if (!buffers)
        return lam_fail_memory(err, "a chunk");

    lam_status status = LAM_OK;
    for (int64_t i = 0; i < cells.count && !status; i++) {
        lam_box held = lam_cells_get(&cells, i);
        const lam_box part = lam_box_intersect(held, box);
        uint8_t *samples = decode_chunk(dataset, held, buffers, room);
        if (samples) {
            status = lam_sample_deliver(samples, samples, dataset->sample, lam_box_voxels(held), source->name,
                                        err);
        } else { /* the library knows the fill value, and how to describe damage */
            held = part;
            samples = buffers;
            status = read_box(source, part, samples, err);
        }
        if (!status)
            lam_copy_box(voxels, box, samples, held, part, lam_dtype_bytes(source->volume.dtype));
    }
    free(buffers);
    return status;
}

static int64_t place_of(const struct hdf5 *self, lam_box chunk)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    const lam_box all = lam_cells_touching(lam_box_of(dataset->volume.size), dataset->chunk).range;
    _Atomic int64_t *offset =
        &self->offsets[lam_index_in(all, lam_cells_touching(chunk, dataset->chunk).range)];
    const int64_t known = atomic_load(offset);
    if (known)
        return known;
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK], bytes = 0;
    haddr_t address = HADDR_UNDEF;
    to_selection(dataset, chunk, start, count);
    lam_hdf5_enter();
    lam_h5.Dget_chunk_info_by_coord(dataset->id, start, &(unsigned){0}, &address, &bytes);
    lam_hdf5_leave();
    const bool is_whole = bytes == (hsize_t)(lam_box_voxels(chunk) * dataset->sample.bits / 8);
    const int64_t found = is_whole && address && address < (haddr_t)self->file.bytes ? (int64_t)address : -1;
    *offset = found;
    return found;
}

/* For chunks that are whole rows of one plane, so that the box's part of each follows that of the last. */
static lam_status read_in_place(struct hdf5 *self, lam_box box, char *voxels, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    const lam_cells cells = lam_cells_touching(box, dataset->chunk);
    for (int64_t i = 0; i < cells.count; i++) {
        const lam_box chunk = lam_cells_get(&cells, i), part = lam_box_intersect(chunk, box);
        const lam_layout layout = {
            place_of(self, chunk), {dataset->chunk[LAM_X], dataset->chunk[LAM_Y], 1}, dataset->sample};
        LAM_TRY(layout.offset < 0
                    ? read_box(&self->source, part, voxels, err)
                    : lam_layout_read(&layout, &self->file, lam_box_from(part, chunk.lo), voxels, err));
        voxels += lam_box_voxels(part) * lam_dtype_bytes(self->source.volume.dtype);
    }
    return LAM_OK;
}

static lam_status hdf5_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    struct hdf5 *self = (struct hdf5 *)source;
    if (self->stack)
        return lam_source_read(self->stack, box, voxels, err);
    if (self->offsets)
        return read_in_place(self, box, voxels, err);
    return self->chunks ? lam_chunks_read(self->chunks, box, voxels, err)
                        : read_box(source, box, voxels, err);
}

static lam_status hdf5_check_unchanged(lam_source *source, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &((struct hdf5 *)source)->dataset;
    for (int64_t i = 0; i < dataset->file_count; i++)
        LAM_TRY(lam_check_path_unchanged(&dataset->files[i].opened, dataset->files[i].path, err));
    return LAM_OK;
}

static void hdf5_close(lam_source *source)
{
    struct hdf5 *self = (struct hdf5 *)source;
    lam_chunks_destroy(self->chunks);
    lam_source_close(self->stack);
    free(self->offsets);
    lam_file_close(&self->file);
    lam_hdf5_enter();
    lam_hdf5_dataset_close(&self->dataset);
    lam_hdf5_leave();
    free(self);
}

static lam_status open_flat(const struct hdf5 *self, const lam_source_params *params, lam_source **out,
                            lam_error *err)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    lam_flat_source flat = {
        "hdf5", {dataset->offset, .sample = dataset->sample}, {LAM_X, LAM_Y, LAM_Z}, dataset->volume};
    memcpy(flat.layout.size, dataset->volume.size, sizeof flat.layout.size);
    lam_file file;
    LAM_TRY(lam_file_open(&file, dataset->files[0].path, err));
    file.name = self->source.name;
    const lam_status status = lam_flat_open(&file, &flat, params, out, err);
    lam_file_close(&file);
    return status;
}

/* Leaves `offsets` NULL unless the chunks are fit for read_in_place(). */
static lam_status prepare_places(struct hdf5 *self, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    const int64_t *chunk = dataset->chunk;
    const int64_t count = lam_cells_touching(lam_box_of(dataset->volume.size), chunk).count;
    if (!dataset->is_decodable || dataset->is_filtered || chunk[LAM_X] < dataset->volume.size[LAM_X] ||
        chunk[LAM_Z] > 1 || chunk[LAM_X] * chunk[LAM_Y] * dataset->sample.bits / 8 < MIN_PLACED_BYTES ||
        count > MAX_PLACED_CHUNKS)
        return LAM_OK;
    LAM_TRY(lam_file_open(&self->file, dataset->files[0].path, err));
    /* After a user's block, the library's versions disagree on where addresses count from. */
    if (!has_signature(&self->file, 0))
        return LAM_OK;
    self->offsets = calloc(count, sizeof *self->offsets);
    return self->offsets ? LAM_OK : lam_fail_memory(err, "a list of chunks");
}

static lam_status describe(struct hdf5 *self, const lam_source_params *params, lam_error *err)
{
    const lam_hdf5_dataset *dataset = &self->dataset;
    self->source.volume = dataset->volume;
    lam_source_describe(&self->source, dataset->volume.size, dataset->sample);
    for (int64_t i = 0; i < dataset->file_count; i++)
        lam_source_stamp(&self->source, lam_hash_file(dataset->path_hash, &dataset->files[i].opened));
    const int64_t *size = dataset->volume.size;
    if (params->reads_along_y && dataset->planes.mapped == size[LAM_Z])
        return lam_hdf5_planes_open(&dataset->planes, self->source.name, params, &self->stack, err);
    if (params->reads_along_y && dataset->is_filtered && !dataset->chunk[0]) /* or each slab decodes it all */
        return lam_chunks_create(&self->source, (int64_t[]){size[LAM_X], size[LAM_Y], 1}, read_box, params,
                                 &self->chunks, err);
    if (!dataset->chunk[0])
        return LAM_OK;
    LAM_TRY(prepare_places(self, err));
    if (self->offsets)
        return LAM_OK;
    return lam_chunks_create(&self->source, dataset->chunk, dataset->is_decodable ? read_chunks : read_box,
                             params, &self->chunks, err);
}

lam_status lam_hdf5_open(const lam_path *path, const lam_source_params *params, lam_source **out,
                         lam_error *err)
{
    static const lam_source_class type = {"hdf5", hdf5_read, hdf5_close, hdf5_check_unchanged};
    LAM_TRY(lam_hdf5_load(path->file, err));
    struct hdf5 *self = lam_source_allocate(sizeof *self, &type, path->whole);
    if (!self)
        return lam_fail_memory(err, "the input");
    self->file.fd = -1;
    lam_hdf5_enter();
    lam_status status =
        lam_hdf5_dataset_open(&self->dataset, path->file, path->dataset, &params->notices, err);
    lam_hdf5_leave();
    if (status || !self->dataset.offset)
        return lam_source_hand_over(&self->source, status ? status : describe(self, params, err), out);

    status = open_flat(self, params, out, err);
    hdf5_close(&self->source);
    return status;
}
