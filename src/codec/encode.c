#include "codec/encode.h"

#include <string.h>

#include "codec/block.h"
#include "codec/encode_math.h"

extern const lam_module lam_module_encode;

static void encode_block(const lam_block *block)
{
    const encode_params *p = block->params;
    const encode_place place = encode_find_block(p, (uint32_t)block->index);
    const int64_t size = p->voxel_bytes, row_bytes = p->block_width * size;
    uint8_t voxels[4 * LAM_BLOCK_VOXELS];
    if (place.columns < p->block_width || place.rows < p->block_rows)
        memset(voxels, 0, p->block_rows * row_bytes);
    for (int64_t row = 0; row < place.rows; row++)
        memcpy(voxels + row * row_bytes,
               (const uint8_t *)block->spans[1] + (place.first + row * p->width) * size,
               place.columns * size);
    ((uint32_t *)block->spans[2])[block->index] =
        (uint32_t)lam_block_encode((uint8_t *)block->spans[0] + block->index * p->slot_bytes, voxels,
                                   (int64_t)p->block_width * p->block_rows, p->voxel_bytes, p->coder);
}

const lam_kernel lam_encode_kernel = {"lam_encode", &lam_module_encode, ENCODE_THREADS, sizeof(encode_room),
                                      .cpu = {encode_block}};

static int64_t chunks_across(const lam_level *level, lam_box box)
{
    return lam_div_up(lam_box_extent(box, LAM_X), level->chunk[LAM_X]);
}

int64_t lam_encode_pieces(const lam_level *level, lam_box box)
{
    return chunks_across(level, box) * lam_div_up(lam_box_extent(box, LAM_Y), level->block_rows) *
           lam_box_extent(box, LAM_Z);
}

int64_t lam_encode_first_piece(const lam_level *level, lam_box box, lam_box part)
{
    lam_box before = box;
    int64_t pieces = 0;
    for (int i = 0; i < 3; i++) {
        const int axis = (int[]){LAM_Y, LAM_X, LAM_Z}[i];
        pieces += lam_encode_pieces(level, lam_box_with(before, axis, box.lo[axis], part.lo[axis]));
        before = lam_box_with(before, axis, part.lo[axis], part.hi[axis]);
    }
    return pieces;
}

int64_t lam_encode_slot_bytes(const lam_pyramid *pyramid, int level)
{
    const lam_level *l = &pyramid->level[level];
    return lam_piece_room(l->chunk[LAM_X] * l->block_rows * lam_dtype_bytes(pyramid->dtype));
}

lam_status lam_encode(lam_queue *queue, const lam_pyramid *pyramid, int level, lam_packed from,
                      lam_span slots, lam_span lengths, lam_error *err)
{
    const lam_level *l = &pyramid->level[level];
    const encode_params params = {
        .width = (uint32_t)lam_box_extent(from.box, LAM_X),
        .height = (uint32_t)lam_box_extent(from.box, LAM_Y),
        .planes = (uint32_t)lam_box_extent(from.box, LAM_Z),
        .chunks_across = (uint32_t)chunks_across(l, from.box),
        .block_width = (uint32_t)l->chunk[LAM_X],
        .block_rows = (uint32_t)l->block_rows,
        .bands = (uint32_t)(l->chunk[LAM_Y] / l->block_rows),
        .reciprocal = (uint32_t)lam_div_up(INT64_C(1) << 31, l->chunk[LAM_X]),
        .slot_bytes = (uint32_t)lam_encode_slot_bytes(pyramid, level),
        .voxel_bytes = (int32_t)lam_dtype_bytes(pyramid->dtype),
        .coder = pyramid->coder,
    };
    const lam_launch launch = {
        .kernel = &lam_encode_kernel,
        .blocks = lam_encode_pieces(l, from.box),
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{slots, LAM_WRITE}, {from.span, LAM_READ}, {lengths, LAM_WRITE}},
    };
    return lam_queue_launch(queue, &launch, err);
}
