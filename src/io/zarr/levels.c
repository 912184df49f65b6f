/* Voxels gather in bricks: the fewest blocks that make whole voxels of the next level, which is usually two,
 * one behind the other. The thread that completes a brick encodes it, halves it and hands the half on. */
#include <stdlib.h>
#include <string.h>

#include "codec/block.h"
#include "io/zarr/output.h"

#define SLAB_VOXELS (1 << 18) /* that are derived at a time, from eight times as many */

struct brick {
    lam_record record;
    int64_t voxels; /* that have come */
    lam_parcel parcel;
};

/* Packed voxels. */
typedef struct patch {
    lam_box box;
    const char *voxels;
} patch;

void lam_zarr_release_brick(void *record)
{
    free(((struct brick *)record)->parcel.memory);
    free(record);
}

static int streamed_levels(const lam_zarr_output *self)
{
    const lam_sink *sink = &self->output.sink;
    return sink->streamed_levels ? sink->streamed_levels : sink->pyramid.levels;
}

static bool is_last(const lam_zarr_output *self, int level)
{
    return level + 1 == streamed_levels(self);
}

static int64_t step_of(const lam_zarr_output *self, int level, int axis)
{
    const lam_level *l = lam_zarr_level(self, level);
    return is_last(self, level) ? 1 : l[1].factor[axis] / l->factor[axis];
}

/* Boxes that share out a level share out the next. Empty after the last. */
static lam_box half_of(const lam_zarr_output *self, int level, lam_box box)
{
    for (int axis = 0; axis < 3; axis++) {
        const int64_t step = step_of(self, level, axis);
        box = lam_box_with(box, axis, box.lo[axis] / step, box.hi[axis] / step);
    }
    return is_last(self, level) ? (lam_box){0} : box;
}

static lam_cells bricks_touching(const lam_zarr_output *self, int level, lam_box box)
{
    lam_cells blocks = lam_zarr_blocks(self, level, box);
    for (int axis = 0; axis < 3; axis++)
        blocks.shape[axis] *= blocks.shape[axis] % 2 ? step_of(self, level, axis) : 1;
    return lam_cells_touching(box, blocks.shape);
}

/* `box` lies in one chunk. */
static lam_status encode(lam_zarr_output *self, int level, lam_box box, patch from, lam_error *err)
{
    const lam_cells blocks = lam_zarr_blocks(self, level, box);
    const int64_t block_bytes = lam_zarr_block_bytes(self, level);
    char *voxels = malloc(block_bytes + blocks.count * lam_piece_room(block_bytes));
    if (!voxels)
        return lam_fail_memory(err, "compressing");
    char *pieces = voxels + block_bytes;
    int64_t bytes = 0, length = 1;
    for (int64_t i = 0; i < blocks.count && length; i++, bytes += length) {
        const lam_box block = lam_cells_get(&blocks, i);
        if (!lam_box_contains(box, block))
            memset(voxels, 0, block_bytes);
        lam_copy_box(voxels, block, from.voxels, from.box, lam_box_intersect(block, box), self->voxel_bytes);
        length = lam_zarr_encode(self, level, pieces + bytes, voxels);
    }
    const lam_status status = length ? lam_zarr_put_pieces(self, level, box, pieces, bytes, err)
                                     : lam_fail_memory(err, "compressing");
    free(voxels);
    return status;
}

// NOLINTBEGIN(misc-no-recursion): once for each level

static lam_status finish_brick(lam_zarr_output *self, int level, lam_box brick, patch from, lam_error *err)
{
    const lam_cells chunks = lam_cells_touching(brick, lam_zarr_level(self, level)->chunk);
    for (int64_t i = 0; i < chunks.count; i++) {
        const lam_box box = lam_box_intersect(lam_cells_get(&chunks, i), brick);
        if (!lam_zarr_is_held(self, level, box))
            LAM_TRY(encode(self, level, box, from, err));
    }

    const lam_box half = half_of(self, level, brick);
    if (lam_box_is_empty(half))
        return LAM_OK;
    void *voxels = malloc(lam_box_voxels(half) * self->voxel_bytes);
    if (!voxels)
        return lam_fail_memory(err, "the pyramid");
    lam_pyramid_halve(&self->output.sink.pyramid, level + 1, voxels, half, from.voxels, from.box);
    const lam_status status = lam_zarr_put_voxels(self, level + 1, half, voxels, err);
    free(voxels);
    return status;
}

static lam_status shelve(lam_zarr_output *self, struct brick *open, lam_box brick, patch from, lam_error *err)
{
    const int64_t unit = self->voxel_bytes;
    if (!open->parcel.bytes)
        LAM_TRY(lam_shelf_reserve(&self->shelf, lam_box_voxels(brick) * unit, &open->parcel, err));
    for (lam_box part = lam_box_intersect(brick, from.box); !lam_box_is_empty(part); part.lo[LAM_Z]++) {
        const lam_rows rows = {lam_index_in(brick, part) * unit, lam_box_extent(part, LAM_Y),
                               lam_box_extent(part, LAM_X) * unit, lam_box_extent(brick, LAM_X) * unit,
                               lam_box_extent(from.box, LAM_X) * unit};
        LAM_TRY(lam_shelf_write(&self->shelf, &open->parcel, rows,
                                from.voxels + lam_index_in(from.box, part) * unit, err));
        open->voxels += lam_box_area(part);
    }
    return LAM_OK;
}

static lam_status add_to_brick(lam_zarr_output *self, int level, lam_box brick, patch from, lam_error *err)
{
    if (lam_box_contains(from.box, brick))
        return finish_brick(self, level, brick, from, err);

    struct brick *open = lam_ledger_open(&self->bricks, lam_zarr_key(self, level, brick), sizeof *open);
    if (!open)
        return lam_fail_memory(err, "the pyramid");
    lam_status status = shelve(self, open, brick, from, err);
    const bool is_complete = open->voxels == lam_box_voxels(brick);
    lam_parcel parcel = open->parcel;
    lam_ledger_close(&self->bricks, &open->record, is_complete);
    if (!is_complete)
        return status;

    status = lam_shelf_fetch(&self->shelf, &parcel, err);
    if (!status)
        status = finish_brick(self, level, brick, (patch){brick, parcel.memory}, err);
    lam_shelf_drop(&self->shelf, &parcel);
    return status;
}

static lam_status add_from_disk(lam_zarr_output *self, int level, lam_box brick, lam_box part, lam_error *err)
{
    char *voxels = malloc(lam_box_voxels(part) * self->voxel_bytes);
    lam_status status =
        voxels ? lam_zarr_read_held(self, level, part, voxels, err) : lam_fail_memory(err, "resuming");
    if (!status)
        status = add_to_brick(self, level, brick, (patch){part, voxels}, err);
    free(voxels);
    return status;
}

/* A resumed run reads back only the coarsest level that is held at each place. */
lam_status lam_zarr_put_voxels(lam_zarr_output *self, int level, lam_box box, const void *voxels,
                               lam_error *err)
{
    if (lam_box_is_empty(box) || level >= streamed_levels(self))
        return LAM_OK;
    const lam_cells bricks = bricks_touching(self, level, box);
    for (int64_t i = 0; i < bricks.count; i++) {
        const lam_box brick = lam_zarr_clip(self, level, lam_cells_get(&bricks, i));
        const lam_box part = lam_box_intersect(brick, box);
        if (lam_zarr_is_held(self, level, brick) &&
            lam_zarr_is_held(self, level + 1, half_of(self, level, brick)))
            LAM_TRY(lam_zarr_put_voxels(self, level + 1, half_of(self, level, part), NULL, err));
        else if (voxels)
            LAM_TRY(add_to_brick(self, level, brick, (patch){box, voxels}, err));
        else
            LAM_TRY(add_from_disk(self, level, brick, part, err));
    }
    return LAM_OK;
}

// NOLINTEND(misc-no-recursion)

/* `slab` lies in one chunk. */
static lam_status derive_slab(lam_zarr_output *self, int level, lam_box slab, lam_error *err)
{
    const lam_level *l = lam_zarr_level(self, level);
    lam_box fine = slab;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t step = l->factor[axis] / l[-1].factor[axis];
        fine = lam_box_with(fine, axis, slab.lo[axis] * step, slab.hi[axis] * step);
    }
    const int64_t bytes = lam_box_voxels(slab) * self->voxel_bytes;
    char *voxels = malloc(bytes + lam_box_voxels(fine) * self->voxel_bytes);
    lam_status status = voxels ? lam_zarr_read_held(self, level - 1, fine, voxels + bytes, err)
                               : lam_fail_memory(err, "the pyramid");
    if (!status) {
        lam_pyramid_halve(&self->output.sink.pyramid, level, voxels, slab, voxels + bytes, fine);
        status = encode(self, level, slab, (patch){slab, voxels}, err);
    }
    free(voxels);
    return status;
}

lam_status lam_zarr_derive(lam_zarr_output *self, int level, lam_box file, lam_error *err)
{
    const lam_cells chunks = lam_cells_touching(file, lam_zarr_level(self, level)->chunk);
    for (int64_t i = 0; i < chunks.count && !lam_zarr_is_held(self, level, file); i++) {
        const lam_box chunk = lam_box_intersect(lam_cells_get(&chunks, i), file);
        const int64_t planes = lam_max(1, SLAB_VOXELS / lam_max(1, lam_box_area(chunk)));
        for (int64_t z = chunk.lo[LAM_Z]; z < chunk.hi[LAM_Z]; z += planes)
            LAM_TRY(derive_slab(self, level,
                                lam_box_with(chunk, LAM_Z, z, lam_min(z + planes, chunk.hi[LAM_Z])), err));
    }
    return LAM_OK;
}
