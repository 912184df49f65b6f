/* For a plain dataset the library only lays the file out; the voxels then go in as they do for any flat
 * format. Compressed chunks are made by the writing threads and handed over whole.
 *
 * An existing file is never changed in place. If it holds anything besides the dataset, the part starts as a
 * copy of it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "io/chunks.h"
#include "io/hdf5_filter.h"
#include "io/hdf5_place.h"
#include "io/reader.h"
#include "io/writer.h"

enum {
    CHUNK_WIDTH = 256,
    CHUNK_HEIGHT = 128,
    STRUCTURE_BYTES = 1 << 20,      /* more than the groups, headers and padding of any path take */
    CHUNK_OVERHEAD_BYTES = 2048,    /* an entry in the index, and what a compressed edge's padding comes to */
    MAX_HELD_BACK_BYTES = 32 << 20, /* the most that the library caches by default */
    ALIGNMENT = 4096,
};

struct hdf5 {
    lam_flat_output flat;
    lam_hdf5_place place;
    int level;
    bool was_hdf5; /* the target exists as such */
    char target_path[PATH_MAX], part_path[PATH_MAX];
    hid_t file, dataset; /* open while compressed chunks come in */
    int64_t chunks, reserved;
};

static lam_status examine_target(struct hdf5 *self, lam_error *err)
{
    const lam_output *output = &self->flat.output;
    char first = 0;
    if (output->target.existing.st_mode) {
        lam_file file;
        LAM_TRY(lam_file_open(&file, self->target_path, err));
        self->was_hdf5 = lam_hdf5_recognise(&file);
        lam_read_fully(file.fd, 0, 1, &first);
        lam_file_close(&file);
    }
    const bool is_nexus = lam_path_has_extension(output->target.leaf, ".nxs .nx .nx5");
    lam_hdf5_enter();
    const lam_status status = lam_hdf5_place_find(&self->place, self->was_hdf5 ? self->target_path : NULL,
                                                  output->dataset, is_nexus, output->sink.name, err);
    lam_hdf5_leave();
    self->place.has_company |= self->was_hdf5 && first != '\211'; /* a user's block before the signature */
    self->place.keep_bits = (uint8_t)output->keep_bits;
    return status;
}

static lam_status hdf5_plan(lam_output *output, lam_error *err)
{
    struct hdf5 *self = (struct hdf5 *)output;
    const lam_target *target = &output->target;
    const int64_t *size = output->sink.volume.size;
    LAM_TRY(lam_hdf5_load(output->sink.name, err));
    lam_format(self->target_path, PATH_MAX, "%s/%s", target->parent_path, target->leaf);
    if (lam_format(self->part_path, PATH_MAX, "%s/%s", target->parent_path, target->part_leaf) ==
        PATH_MAX - 1)
        return lam_fail_system(err, ENAMETOOLONG, output->sink.name, "create");
    LAM_TRY(examine_target(self, err));

    if (self->was_hdf5 && output->dataset && !self->place.is_occupied) /* adding a dataset loses nothing */
        output->needs_force = false;
    output->may_replace = target->exists;
    output->variant = lam_hash(0, self->place.path, strlen(self->place.path));
    if (self->place.has_company)
        output->variant = lam_hash_file(output->variant, &target->existing);
    const int64_t kept_bytes = self->place.has_company ? target->existing.st_size : 0;
    lam_flat_plan(output, kept_bytes + STRUCTURE_BYTES); /* an estimate, until the file is laid out */

    self->level = output->params->deflate_level;
    if (self->level) {
        int64_t *grain = output->sink.grain;
        grain[LAM_X] = lam_min(CHUNK_WIDTH, size[LAM_X]);
        grain[LAM_Y] = lam_min(CHUNK_HEIGHT, size[LAM_Y]);
        const int64_t chunks = lam_cells_touching(lam_box_of(size), (int64_t[]){grain[0], grain[1], 1}).count;
        output->largest_file = lam_deflate_bound(output->bytes) + chunks * CHUNK_OVERHEAD_BYTES;
        output->bytes = kept_bytes + STRUCTURE_BYTES;
        output->no_resume = "compressed HDF5 is not readable until it is complete";
        output->no_sharing = "compressed HDF5 has one writer; leave out --deflate, or use .zarr";
    }
    return LAM_OK;
}

/* Learns from the part where its voxels are. */
static bool hdf5_can_resume(lam_output *output)
{
    struct hdf5 *self = (struct hdf5 *)output;
    lam_hdf5_enter();
    const hid_t file = lam_h5.Fopen(self->part_path, H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t dataset = lam_h5.Oopen(file, self->place.path, H5P_DEFAULT);
    const int64_t offset = (int64_t)lam_h5.Dget_offset(dataset);
    lam_hdf5_drop(dataset);
    lam_hdf5_drop(file);
    lam_hdf5_leave();
    output->bytes = lseek(output->target.part, 0, SEEK_END);
    self->flat.layout.offset = lam_clamp(offset, 0, output->bytes);
    return offset > 0 && lam_layout_end(&self->flat.layout) <= output->bytes;
}

static lam_status copy_existing(const struct hdf5 *self, lam_error *err)
{
    const lam_output *output = &self->flat.output;
    lam_file from;
    LAM_TRY(lam_file_open(&from, self->target_path, err));
    int code = 0;
    for (int64_t left = from.bytes; left > 0 && !code;) {
        ssize_t count =
            copy_file_range(from.fd, NULL, output->target.part, NULL, left, 0); /* may share blocks */
        if (count < 0)
            count = sendfile(output->target.part, from.fd, NULL, left);
        code = count > 0 || errno == EINTR ? 0 : count ? errno : EIO;
        left -= lam_max(count, 0);
    }
    lam_file_close(&from);
    return code ? lam_fail_system(err, code, output->sink.name, "copy what else it holds") : LAM_OK;
}

/* After a write that fails, the library can no longer close the file, or even exit. So a full disk is found
 * for it, by reserving what it may write next: a chunk, and all of the index that it still holds back. */
static lam_status reserve_ahead(struct hdf5 *self, lam_error *err)
{
    const lam_output *output = &self->flat.output;
    const int64_t length = lseek(output->target.part, 0, SEEK_END);
    const int64_t wanted =
        length + STRUCTURE_BYTES + lam_min(self->chunks * CHUNK_OVERHEAD_BYTES, MAX_HELD_BACK_BYTES);
    if (wanted <= self->reserved)
        return LAM_OK;
    const int64_t start = lam_max(length, self->reserved);
    if (fallocate(output->target.part, FALLOC_FL_KEEP_SIZE, start, wanted + STRUCTURE_BYTES - start) &&
        (errno == ENOSPC || errno == EDQUOT))
        return lam_fail_system(err, errno, output->sink.name, "write");
    self->reserved = wanted + STRUCTURE_BYTES;
    return LAM_OK;
}

static lam_status close_file(struct hdf5 *self, lam_error *err)
{
    if (self->file <= 0)
        return LAM_OK;
    lam_hdf5_drop(self->dataset);
    const bool is_closed = lam_h5.Fclose(self->file) >= 0;
    self->dataset = self->file = 0;
    return is_closed ? LAM_OK : lam_hdf5_fail(err, self->flat.output.sink.name, "write");
}

static lam_status lay_out(struct hdf5 *self, lam_error *err)
{
    const lam_sink *sink = &self->flat.output.sink;
    LAM_TRY(reserve_ahead(self, err));
    const hid_t access = lam_h5.Pcreate(*lam_h5.P_CLS_FILE_ACCESS_ID);
    if (!self->level)
        lam_h5.Pset_alignment(access, 16 * ALIGNMENT, ALIGNMENT);
    self->file = self->place.has_company
                     ? lam_h5.Fopen(self->part_path, H5F_ACC_RDWR, access)
                     : lam_h5.Fcreate(self->part_path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const lam_status status = self->file < 0 ? lam_hdf5_fail(err, sink->name, "create") : LAM_OK;
    lam_hdf5_drop(access);
    LAM_TRY(status);
    self->reserved = 0; /* creating the file has emptied it */
    LAM_TRY(reserve_ahead(self, err));
    LAM_TRY(lam_hdf5_place_create(&self->place, self->file, &sink->volume, sink->grain, self->level,
                                  sink->name, &self->dataset, err));
    return self->level ? LAM_OK : close_file(self, err);
}

static lam_status hdf5_begin(lam_output *output, lam_error *err)
{
    struct hdf5 *self = (struct hdf5 *)output;
    if (self->place.has_company && self->place.is_occupied)
        lam_notice(&output->params->notices, "%s: replacing the dataset %s, and keeping the rest of the file",
                   output->sink.name, self->place.path);
    if (output->held.count)
        return lam_flat_begin(output, err);

    if (self->place.has_company)
        LAM_TRY(copy_existing(self, err));
    lam_hdf5_enter();
    const lam_status status = lay_out(self, err);
    lam_hdf5_leave();
    if (status || self->level)
        return status;
    if (!hdf5_can_resume(output))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s: HDF5 gave the dataset no place", output->sink.name);
    return lam_flat_begin(output, err);
}

static lam_status write_chunk(struct hdf5 *self, lam_box chunk, const void *data, int64_t bytes,
                              lam_error *err)
{
    const hsize_t start[] = {chunk.lo[LAM_Z], chunk.lo[LAM_Y], chunk.lo[LAM_X]};
    lam_hdf5_enter();
    self->chunks++;
    lam_status status = reserve_ahead(self, err);
    if (!status && lam_h5.Dwrite_chunk(self->dataset, H5P_DEFAULT, 0, start, bytes, data) < 0)
        status = lam_hdf5_fail(err, self->flat.output.sink.name, "write");
    lam_hdf5_leave();
    return status;
}

static lam_status hdf5_write(lam_output *output, lam_box box, const void *voxels, lam_error *err)
{
    struct hdf5 *self = (struct hdf5 *)output;
    if (!self->level)
        return lam_flat_write(output, box, voxels, err);

    const int64_t *grain = output->sink.grain, count = grain[LAM_X] * grain[LAM_Y];
    const int unit = (int)lam_dtype_bytes(output->sink.volume.dtype);
    const lam_cells chunks = lam_cells_touching(box, (int64_t[]){grain[LAM_X], grain[LAM_Y], 1});
    uint8_t *shuffled = malloc(count * unit + lam_deflate_bound(count * unit));
    if (!shuffled)
        return lam_fail_memory(err, "compression");
    uint8_t *data = shuffled + count * unit;

    lam_status status = LAM_OK;
    for (int64_t i = 0; i < chunks.count && !status; i++) {
        const lam_box chunk = lam_cells_get(&chunks, i), part = lam_box_intersect(chunk, box);
        if (lam_box_voxels(part) < count)
            memset(data, 0, count * unit);
        lam_copy_box(data, chunk, voxels, box, part, unit);
        lam_shuffle(shuffled, data, count, unit);
        const int64_t bytes = lam_deflate(data, shuffled, count * unit, self->level);
        status = bytes ? write_chunk(self, chunk, data, bytes, err) : lam_fail_memory(err, "compression");
    }
    free(shuffled);
    return status;
}

static lam_status hdf5_finish(lam_output *output, lam_error *err)
{
    struct hdf5 *self = (struct hdf5 *)output;
    lam_hdf5_enter();
    const lam_status status = close_file(self, err);
    lam_hdf5_leave();
    LAM_TRY(status);
    if (self->level &&
        ftruncate(output->target.part, lseek(output->target.part, 0, SEEK_END))) /* frees the reserve */
        return lam_fail_system(err, errno, output->sink.name, "write");
    /* What another program has put there since would be lost. */
    return self->was_hdf5 ? lam_check_path_unchanged(&output->target.existing, self->target_path, err)
                          : LAM_OK;
}

static void hdf5_release(lam_output *output)
{
    struct hdf5 *self = (struct hdf5 *)output;
    lam_flat_release(output);
    if (self->file > 0) {
        lam_hdf5_enter();
        close_file(self, NULL);
        lam_hdf5_leave();
    }
}

const lam_writer lam_hdf5_writer = {
    .struct_bytes = sizeof(struct hdf5),
    .plan = hdf5_plan,
    .can_resume = hdf5_can_resume,
    .begin = hdf5_begin,
    .write = hdf5_write,
    .share = lam_flat_share,
    .finish = hdf5_finish,
    .release = hdf5_release,
};
