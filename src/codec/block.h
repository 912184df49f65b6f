/* The host's side of the codec, which turns a block of voxels into a piece.
 *
 * A piece is a little-endian 32-bit word and as many bytes as that says. It is a block of a Blosc chunk whose
 * flags are LAM_BLOSC_FLAGS, byte for byte: a zstd frame of the shuffled voxels, or those themselves if the
 * frame would be no shorter. But with LAM_PIECE_PLAIN set in the word, the bytes are the block's voxels as
 * they came, left for another codec. */
#ifndef LAM_CODEC_BLOCK_H
#define LAM_CODEC_BLOCK_H

#include "codec/pyramid.h"

#define LAM_BLOCK_VOXELS 16384
#define LAM_BLOSC_FLAGS 0x91 /* zstd, not split, byte shuffle */
#define LAM_PIECE_PLAIN 0x80000000U

/* The room that a piece needs while it is made. In the end it has at most 4 + `block_bytes`. */
static inline int64_t lam_piece_room(int64_t block_bytes)
{
    return lam_round_up(block_bytes + 64, 16);
}

/* Encodes 1 to LAM_BLOCK_VOXELS voxels of 1, 2 or 4 bytes, exactly as any device does, and returns the length
 * of the piece. Neither pointer need be aligned. */
int64_t lam_block_encode(void *piece, const void *voxels, int64_t count, int voxel_bytes, lam_coder coder);

#endif
