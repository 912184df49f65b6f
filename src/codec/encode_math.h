/* Where the blocks of a box lie. */
#ifndef LAM_CODEC_ENCODE_MATH_H
#define LAM_CODEC_ENCODE_MATH_H

#include "codec/frame_math.h"

/* A thread has ENCODE_SHARE symbols of one stream. */
#define ENCODE_THREADS 256
#define ENCODE_SHARE (LAM_BLOCK_VOXELS / ENCODE_THREADS)

/* Span 0 is the slots, span 1 the packed box and span 2 the pieces' lengths. */
typedef struct encode_params {
    uint32_t width, height, planes; /* of the box */
    uint32_t chunks_across;
    uint32_t block_width, block_rows, bands; /* `bands` blocks make a plane of a chunk */
    uint32_t reciprocal;                     /* 2^31 over `block_width`, rounded up */
    uint32_t slot_bytes;
    int32_t voxel_bytes, coder;
} encode_params;

typedef struct encode_place {
    int64_t first;          /* in voxels */
    uint32_t columns, rows; /* inside the box; the rest is zero */
} encode_place;

LAM_INLINE encode_place encode_find_block(const encode_params *p, uint32_t index)
{
    /* The last row of chunks may have fewer bands. */
    const uint32_t full_row = p->chunks_across * p->planes * p->bands,
                   first_band = index / full_row * p->bands;
    const uint32_t bands_left = (p->height + p->block_rows - 1) / p->block_rows - first_band;
    const uint32_t bands = bands_left < p->bands ? bands_left : p->bands, rest = index % full_row;
    const uint32_t x = rest / bands / p->planes * p->block_width, z = rest / bands % p->planes;
    const uint32_t y = (first_band + rest % bands) * p->block_rows;
    encode_place place;
    place.first = ((int64_t)z * p->height + y) * p->width + x;
    place.columns = p->width - x < p->block_width ? p->width - x : p->block_width;
    place.rows = p->height - y < p->block_rows ? p->height - y : p->block_rows;
    return place;
}

/* A GPU block's shared memory. */
typedef struct encode_room {
    uint32_t packed[LAM_BLOCK_VOXELS / 4];                  /* the four streams, back to back */
    uint8_t symbols[LAM_BLOCK_VOXELS + 4 * ENCODE_THREADS]; /* a word after each share spreads the banks */
    uint32_t share_bits[ENCODE_THREADS], stream_bits[4];
    uint32_t varying, runs, squares, takes_code;
    huffman_code code;
} encode_room;

#endif
