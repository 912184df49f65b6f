/* The source behind every format whose voxels are one plain array. */
#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/reader.h"

struct flat {
    lam_source source;
    lam_source_class type;
    lam_file file;
    lam_layout layout;
    int axes[3];
    lam_chunks *bricks; /* if the axes are permuted: one plane may then touch every part of the file */
};

static inline void gather(char *to, const char *from, lam_box box, const int64_t step[3], size_t unit)
{
    for (int64_t z = 0; z < lam_box_extent(box, LAM_Z); z++)
        for (int64_t y = 0; y < lam_box_extent(box, LAM_Y); y++)
            for (int64_t x = 0; x < lam_box_extent(box, LAM_X); x++, to += unit)
                memcpy(to, from + (z * step[LAM_Z] + y * step[LAM_Y] + x * step[LAM_X]) * unit, unit);
}

static lam_status read_brick(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct flat *self = (struct flat *)source;
    lam_box stored_box;
    int64_t step[3], count = 1;
    for (int i = 0; i < 3; i++) {
        const int axis = self->axes[i];
        stored_box.lo[i] = box.lo[axis];
        stored_box.hi[i] = box.hi[axis];
        step[axis] = count;
        count *= box.hi[axis] - box.lo[axis];
    }
    const int64_t unit = lam_dtype_bytes(source->volume.dtype);
    char *stored = malloc(count * unit);
    if (!stored)
        return lam_fail_memory(err, "reordering axes");
    const lam_status status = lam_layout_read(&self->layout, &self->file, stored_box, stored, err);
    if (!status && unit == 4) /* a constant size makes each copy one instruction */
        gather(voxels, stored, box, step, 4);
    else if (!status && unit == 2)
        gather(voxels, stored, box, step, 2);
    else if (!status)
        gather(voxels, stored, box, step, 1);
    free(stored);
    return status;
}

static lam_status flat_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct flat *self = (struct flat *)source;
    if (self->bricks)
        return lam_chunks_read(self->bricks, box, voxels, err);
    return lam_layout_read(&self->layout, &self->file, box, voxels, err);
}

static lam_status flat_check_unchanged(lam_source *source, lam_error *err)
{
    return lam_file_check_unchanged(&((struct flat *)source)->file, err);
}

static void flat_close(lam_source *source)
{
    struct flat *self = (struct flat *)source;
    lam_chunks_destroy(self->bricks);
    lam_file_close(&self->file);
    free(self);
}

static lam_status create_bricks(struct flat *self, const lam_source_params *params, lam_error *err)
{
    /* Long along the file's rows, for few reads; shallow in z, for a small cache. The odd lengths keep the
     * strides of gather() from mapping to a single set of the processor's cache. */
    int64_t shape[3] = {80, 80, 8};
    shape[self->axes[0]] = 272;
    return lam_chunks_create(&self->source, shape, read_brick, params, &self->bricks, err);
}

lam_status lam_flat_open(lam_file *file, const lam_flat_source *flat, const lam_source_params *params,
                         lam_source **out, lam_error *err)
{
    LAM_TRY(lam_layout_check(&flat->layout, file, err));
    struct flat *self = lam_source_allocate(sizeof *self, NULL, file->name);
    if (!self)
        return lam_fail_memory(err, "the input");
    self->type = (lam_source_class){flat->format, flat_read, flat_close, flat_check_unchanged};
    self->source.type = &self->type;
    self->source.volume = flat->meta;
    self->layout = flat->layout;

    int64_t size[3];
    for (int i = 0; i < 3; i++) {
        self->axes[i] = flat->axes[i];
        size[flat->axes[i]] = flat->layout.size[i];
    }
    lam_source_describe(&self->source, size, flat->layout.sample);
    const int64_t reading[] = {flat->layout.offset, flat->layout.sample.is_big_endian};
    lam_source_stamp(&self->source, lam_hash(lam_hash_file(0, &file->opened), reading, sizeof reading));

    const bool is_permuted = flat->axes[0] != LAM_X || flat->axes[1] != LAM_Y;
    const lam_status status = is_permuted ? create_bricks(self, params, err) : LAM_OK;
    if (status) {
        free(self);
        return status;
    }
    lam_file_move(&self->file, file, self->source.name);
    *out = &self->source;
    return LAM_OK;
}
