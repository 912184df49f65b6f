/* The encoder on the host. */
#ifndef LAM_CODEC_BLOCK_H
#define LAM_CODEC_BLOCK_H

#include "codec/pyramid.h"

/* The room that a piece needs while it is made. In the end it has at most 4 + `block_bytes`. */
static inline int64_t lam_piece_room(int64_t block_bytes)
{
    return lam_round_up(block_bytes + 64, 16);
}

/* Encodes 1 to LAM_BLOCK_VOXELS voxels of 1, 2 or 4 bytes, exactly as any device does, and returns the length
 * of the piece. Neither pointer need be aligned. */
int64_t lam_block_encode(void *piece, const void *voxels, int64_t count, int voxel_bytes, lam_coder coder);

#endif
