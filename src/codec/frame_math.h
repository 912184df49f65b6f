/* The choices and the headers of a piece, which the host and the devices must agree on. Its zstd frame
 * (RFC 8878) has one block for each byte plane: a run, raw bytes, or Huffman literals with no sequences. */
#ifndef LAM_CODEC_FRAME_MATH_H
#define LAM_CODEC_FRAME_MATH_H

#include "codec/huffman_math.h"
#include "codec/piece.h"

#define FRAME_START 4   /* after the piece's word */
#define FRAME_PLANES 13 /* where the first plane starts */
#define FRAME_GROUP 8   /* voxels; an aligned group of equal ones counts as a run */

enum {
    PLANE_RAW,
    PLANE_RUN,
    PLANE_HUFFMAN,
};

#define PLANE_HEADER 3
#define LITERALS_HEADER 5
#define JUMP_TABLE 6

/* A constant block stays with us: it takes a few bytes. */
LAM_INLINE bool frame_is_plain(int coder, uint32_t count, uint32_t runs, bool varies)
{
    return coder == LAM_CODER_HOST || (coder == LAM_CODER_AUTO && varies && 3 * FRAME_GROUP * runs >= count);
}

LAM_INLINE void frame_put(LAM_GLOBAL uint8_t *to, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * i);
}

/* The magic number; a single segment whose size takes four bytes; that size. */
LAM_INLINE void frame_put_header(LAM_GLOBAL uint8_t *piece, uint32_t block_bytes)
{
    frame_put(piece + FRAME_START, 0xa0fd2fb528UL, 5);
    frame_put(piece + FRAME_START + 5, block_bytes, 4);
}

LAM_INLINE void plane_put_header(LAM_GLOBAL uint8_t *plane, uint32_t kind, uint32_t size, bool is_last)
{
    frame_put(plane, size << 3 | kind << 1 | (is_last ? 1 : 0), PLANE_HEADER);
}

/* Whether a plane is so near to uniform that a code would save under 1%. The sum of the squared counts bounds
 * the entropy from below. */
LAM_INLINE bool plane_is_noise(uint32_t count, uint32_t squares)
{
    return count < 32 || (uint64_t)squares * 243 < (uint64_t)count * count;
}

/* Where the streams start, from the start of the plane. */
LAM_INLINE uint32_t plane_streams(LAM_LOCAL const huffman_code *h)
{
    return PLANE_HEADER + LITERALS_HEADER + h->description_bytes + JUMP_TABLE;
}

/* Builds the code, and takes it if it saves the readers' trouble a 64th. */
LAM_INLINE bool plane_takes_code(LAM_LOCAL huffman_code *h, uint32_t count)
{
    return huffman_build(h) && plane_streams(h) + h->bits / 8 + 5 < count - count / 64;
}

/* The symbols in each of the first three streams. The fourth has the rest. */
LAM_INLINE uint32_t plane_quarter(uint32_t count)
{
    return (count + 3) / 4;
}

/* Puts all but the streams, which take `sizes` bytes: 16 bits for each, the first lowest. Returns the length
 * of the plane. */
LAM_INLINE uint32_t plane_put_huffman(LAM_GLOBAL uint8_t *plane, LAM_LOCAL const huffman_code *h,
                                      uint32_t count, uint64_t sizes, bool is_last)
{
    const uint32_t end = plane_streams(h) + (uint32_t)(sizes * 0x0001000100010001UL >> 48);
    const uint64_t literals = end - PLANE_HEADER - LITERALS_HEADER;
    plane_put_header(plane, PLANE_HUFFMAN, end + 1 - PLANE_HEADER, is_last);
    /* Compressed, in four streams, with sizes of 18 bits. */
    frame_put(plane + PLANE_HEADER, literals << 22 | count << 4 | 3 << 2 | 2, LITERALS_HEADER);
    for (uint32_t i = 0; i < h->description_bytes; i++)
        plane[PLANE_HEADER + LITERALS_HEADER + i] = h->description[i];
    frame_put(plane + plane_streams(h) - JUMP_TABLE, sizes, JUMP_TABLE);
    plane[end] = 0; /* sequences */
    return end + 1;
}

#endif
