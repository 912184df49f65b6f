/* The encoder on a device. */
#ifndef LAM_CODEC_ENCODE_H
#define LAM_CODEC_ENCODE_H

#include "codec/halve.h"

extern const lam_kernel lam_encode_kernel;

/* A box that starts at the side of a chunk in x and y has a piece for each block that it touches. They come
 * by chunk, x fastest, and for each of those all planes of the box in turn: a chunk's follow one another as
 * in its file. `part` is some planes of the box in one chunk. */
int64_t lam_encode_pieces(const lam_level *level, lam_box box);
int64_t lam_encode_first_piece(const lam_level *level, lam_box box, lam_box part);
int64_t lam_encode_slot_bytes(const lam_pyramid *pyramid, int level);

/* Enqueues the making of each piece in a slot of its own, and of its length in bytes, a uint32_t. */
lam_status lam_encode(lam_queue *queue, const lam_pyramid *pyramid, int level, lam_packed from,
                      lam_span slots, lam_span lengths, lam_error *err);

#endif
