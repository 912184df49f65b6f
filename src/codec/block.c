#include "codec/block.h"

#include <string.h>

#include "codec/frame_math.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are stored as they are");

typedef struct block {
    const uint8_t *voxels;
    uint32_t count;
    int voxel_bytes;
} block;

/* `voxel_bytes` is a constant wherever this is inlined, so the loops around it vectorise. */
LAM_INLINE uint32_t voxel_at(const uint8_t *voxels, size_t index, int voxel_bytes)
{
    uint32_t word;
    uint16_t half;
    if (voxel_bytes == 4)
        return memcpy(&word, voxels + 4 * index, 4), word;
    if (voxel_bytes == 2)
        return memcpy(&half, voxels + 2 * index, 2), half;
    return voxels[index];
}

/* Gives the bits in which any voxel differs from the first, and counts the runs. */
LAM_INLINE uint32_t survey_as(block b, int voxel_bytes, uint32_t *runs)
{
    const uint32_t first = voxel_at(b.voxels, 0, voxel_bytes);
    uint32_t varying = 0;
    for (size_t i = 0; i < b.count; i++)
        varying |= voxel_at(b.voxels, i, voxel_bytes) ^ first;
    *runs = 0;
    for (size_t i = 0; i + FRAME_GROUP <= b.count; i += FRAME_GROUP) {
        const uint8_t *group = b.voxels + i * voxel_bytes;
        *runs += memcmp(group, group + voxel_bytes, (FRAME_GROUP - 1) * (size_t)voxel_bytes) == 0;
    }
    return varying;
}

static uint32_t survey(block b, uint32_t *runs)
{
    return b.voxel_bytes == 4   ? survey_as(b, 4, runs)
           : b.voxel_bytes == 2 ? survey_as(b, 2, runs)
                                : survey_as(b, 1, runs);
}

LAM_INLINE void take_plane_as(uint8_t *restrict to, block b, int voxel_bytes, int plane)
{
    for (size_t i = 0; i < b.count; i++)
        to[i] = (uint8_t)(voxel_at(b.voxels, i, voxel_bytes) >> 8 * plane);
}

static void take_plane(uint8_t *restrict to, block b, int plane)
{
    if (b.voxel_bytes == 4)
        take_plane_as(to, b, 4, plane);
    else if (b.voxel_bytes == 2)
        take_plane_as(to, b, 2, plane);
    else
        memcpy(to, b.voxels, b.count);
}

/* Several tallies, so that equal neighbours do not wait for one another. Returns the sum of the squares. */
#define TALLIES 8

static uint32_t count_symbols(huffman_code *h, const uint8_t *symbols, uint32_t count)
{
    uint32_t tallies[TALLIES][256] = {0}, squares = 0;
    size_t i = 0;
    for (; i + TALLIES <= count; i += TALLIES)
        for (int k = 0; k < TALLIES; k++)
            tallies[k][symbols[i + k]]++;
    for (; i < count; i++)
        tallies[0][symbols[i]]++;
    for (int symbol = 0; symbol < 256; symbol++) {
        uint32_t sum = 0;
        for (int k = 0; k < TALLIES; k++)
            sum += tallies[k][symbol];
        h->counts[symbol] = sum;
        squares += sum * sum;
    }
    return squares;
}

/* By rank, as on a GPU: the comparisons vectorise, and none is a branch. */
static void sort_symbols(huffman_code *h)
{
    int32_t keys[256];
    h->used = 0;
    for (uint32_t symbol = 0; symbol < 256; symbol++)
        if (h->counts[symbol])
            keys[h->used++] = (int32_t)huffman_key(h->counts[symbol], symbol);
    for (uint32_t i = 0; i < h->used; i++) {
        uint32_t rank = 0;
        for (uint32_t k = 0; k < h->used; k++)
            rank += keys[k] < keys[i];
        h->keys[rank] = keys[i];
    }
}

/* Last symbol first, and then a closing bit. It may write eight bytes past the length that it returns. */
static uint32_t put_stream(uint8_t *to, const uint16_t *codes, const uint8_t *symbols, size_t count)
{
    uint8_t *at = to;
    uint64_t pending = 0;
    uint32_t bits = 0;
    for (size_t batch = count % 4; count; batch = 4) {
        /* A batch is put together apart from `pending`, so that the next can start before it is stored. */
        uint64_t word = 0;
        uint32_t word_bits = 0;
        count -= batch;
        for (size_t k = 0; k < 4; k++) {
            const uint32_t code = k < batch ? codes[symbols[count + k]] : 0;
            word = word << (code & 15) | code >> 4;
            word_bits += code & 15;
        }
        pending |= word << bits;
        bits += word_bits;
        memcpy(at, &pending, sizeof pending);
        at += bits / 8;
        pending >>= bits & ~7U;
        bits %= 8;
    }
    *at = (uint8_t)(pending | 1U << bits);
    return (uint32_t)(at + 1 - to);
}

static uint32_t put_plane(uint8_t *to, const uint8_t *symbols, uint32_t count, bool is_last)
{
    huffman_code h;
    if (!plane_is_noise(count, count_symbols(&h, symbols, count))) {
        sort_symbols(&h);
        if (plane_takes_code(&h, count)) {
            const uint32_t quarter = plane_quarter(count);
            uint8_t *at = to + plane_streams(&h);
            uint64_t sizes = 0;
            for (size_t i = 0; i < 4; i++) {
                const uint64_t size =
                    put_stream(at, h.codes, symbols + i * quarter, i < 3 ? quarter : count - 3 * quarter);
                sizes |= size << 16 * i;
                at += size;
            }
            return plane_put_huffman(to, &h, count, sizes, is_last);
        }
    }
    plane_put_header(to, PLANE_RAW, count, is_last);
    memcpy(to + PLANE_HEADER, symbols, count);
    return PLANE_HEADER + count;
}

/* Returns the length of the frame. */
static uint32_t put_frame(uint8_t *piece, block b, uint32_t varying)
{
    uint32_t end = FRAME_PLANES;
    frame_put_header(piece, b.count * b.voxel_bytes);
    for (int plane = 0; plane < b.voxel_bytes; plane++) {
        const bool is_last = plane == b.voxel_bytes - 1;
        if (varying >> 8 * plane & 255) {
            uint8_t symbols[LAM_BLOCK_VOXELS];
            take_plane(symbols, b, plane);
            end += put_plane(piece + end, symbols, b.count, is_last);
        } else {
            plane_put_header(piece + end, PLANE_RUN, b.count, is_last);
            piece[end + PLANE_HEADER] = b.voxels[plane];
            end += PLANE_HEADER + 1;
        }
    }
    return end - FRAME_START;
}

int64_t lam_block_encode(void *piece, const void *voxels, int64_t count, int voxel_bytes, lam_coder coder)
{
    assert(count > 0 && count <= LAM_BLOCK_VOXELS);
    const block b = {voxels, (uint32_t)count, voxel_bytes};
    const uint32_t block_bytes = b.count * voxel_bytes;
    uint8_t *body = (uint8_t *)piece + FRAME_START;

    uint32_t runs;
    const uint32_t varying = survey(b, &runs);
    if (frame_is_plain(coder, b.count, runs, varying)) {
        frame_put(piece, block_bytes | LAM_PIECE_PLAIN, FRAME_START);
        memcpy(body, voxels, block_bytes);
        return FRAME_START + block_bytes;
    }
    uint32_t length = put_frame(piece, b, varying);
    if (length >= block_bytes) {
        length = block_bytes;
        for (int plane = 0; plane < voxel_bytes; plane++)
            take_plane(body + plane * count, b, plane);
    }
    frame_put(piece, length, FRAME_START);
    return FRAME_START + length;
}
