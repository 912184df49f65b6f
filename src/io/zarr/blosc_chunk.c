#include "io/zarr/blosc_chunk.h"

#include <blosc.h>
#include <stdlib.h>
#include <string.h>

#include "codec/block.h"
#include "io/hdf5_filter.h"

enum {
    HEADER_BYTES = sizeof(lam_blosc_header),
    WORD_BYTES = sizeof(uint32_t),
};

const lam_blosc_codec lam_blosc_zstd = {"zstd", 2, LAM_BLOSC_FLAGS}, lam_blosc_lz4 = {"lz4", 5, 0x31};

/* libblosc makes only whole chunks. Given the shuffled voxels as plain bytes, it makes one of a single block
 * that is not split, and that block is the piece. */
int64_t lam_blosc_encode(const lam_blosc_codec *codec, void *piece, const void *voxels, int64_t bytes,
                         int voxel_bytes)
{
    uint8_t *shuffled = malloc(2 * bytes + BLOSC_MAX_OVERHEAD);
    if (!shuffled)
        return 0;
    uint8_t *chunk = shuffled + bytes;
    lam_shuffle(shuffled, voxels, bytes / voxel_bytes, voxel_bytes);
    const int length = blosc_compress_ctx(codec->level, BLOSC_NOSHUFFLE, 1, bytes, shuffled, chunk,
                                          bytes + BLOSC_MAX_OVERHEAD, codec->name, bytes, 1);
    lam_blosc_header header = {0};
    if (length >= HEADER_BYTES)
        memcpy(&header, chunk, sizeof header);

    const int before = HEADER_BYTES + 2 * WORD_BYTES;
    const bool is_coded = header.block_bytes == bytes && !(header.flags & BLOSC_MEMCPYED);
    const uint32_t word = (uint32_t)(is_coded ? length - before : bytes);
    memcpy(piece, &word, WORD_BYTES);
    memcpy((char *)piece + WORD_BYTES, is_coded ? chunk + before : shuffled, word);
    free(shuffled);
    return length > 0 ? WORD_BYTES + (int64_t)word : 0;
}

bool lam_blosc_expand(void *to, int64_t to_bytes, const void *from, int64_t from_bytes)
{
    size_t plain_bytes;
    return blosc_cbuffer_validate(from, from_bytes, &plain_bytes) == 0 && plain_bytes == (size_t)to_bytes &&
           blosc_decompress_ctx(from, to, to_bytes, 1) == to_bytes;
}

static int64_t table_end(int64_t blocks)
{
    return HEADER_BYTES + blocks * WORD_BYTES;
}

lam_status lam_blosc_read_header(lam_stored stored, lam_blosc_header *header, lam_error *err)
{
    if (stored.bytes < HEADER_BYTES)
        return lam_fail_damaged(err, stored.file, "it is cut short");
    LAM_TRY(lam_file_read(stored.file, stored.offset, HEADER_BYTES, header, err));
    if (header->version != BLOSC_VERSION_FORMAT || header->plain_bytes != stored.plain_bytes ||
        !header->block_bytes || header->block_bytes > header->plain_bytes || header->bytes > INT32_MAX)
        return lam_fail_damaged(err, stored.file, "it has no Blosc header that suits the array");
    const int64_t least = header->flags & BLOSC_MEMCPYED
                              ? HEADER_BYTES + stored.plain_bytes
                              : table_end(lam_div_up(stored.plain_bytes, header->block_bytes));
    if (header->bytes > stored.bytes || header->bytes < least)
        return lam_fail_damaged(err, stored.file, "it is cut short");
    return LAM_OK;
}

/* Some of a chunk's blocks, and the bytes that hold them. */
typedef struct excerpt {
    lam_blosc_header header;
    uint32_t *offsets; /* of all blocks */
    int64_t blocks;
    int64_t first, count;
    int64_t start, end;
} excerpt;

/* Threads write blocks in any order, so the last one wanted ends where the nearest after it starts. */
static bool find_bytes(excerpt *e)
{
    int64_t last = 0;
    e->start = e->end = e->header.bytes;
    for (int64_t i = e->first; i < e->first + e->count; i++) {
        e->start = lam_min(e->start, e->offsets[i]);
        last = lam_max(last, e->offsets[i]);
    }
    for (int64_t i = 0; i < e->blocks; i++)
        if (e->offsets[i] > last)
            e->end = lam_min(e->end, e->offsets[i]);
    return e->start >= table_end(e->blocks) && last < e->end;
}

/* Makes a chunk of the excerpt alone, for libblosc to decode. `to` has room for whole blocks. */
static lam_status decode_excerpt(lam_stored stored, excerpt *e, void *to, lam_error *err)
{
    LAM_TRY(
        lam_file_read(stored.file, stored.offset + HEADER_BYTES, e->blocks * WORD_BYTES, e->offsets, err));
    if (!find_bytes(e))
        return lam_fail_damaged(err, stored.file, "a block lies outside it");
    const int64_t before = table_end(e->count), room = e->count * e->header.block_bytes;
    lam_blosc_header *chunk = malloc(before + e->end - e->start);
    if (!chunk)
        return lam_fail_memory(err, "decoding a chunk");
    *chunk = e->header;
    chunk->plain_bytes = (uint32_t)lam_min(room, stored.plain_bytes - e->first * e->header.block_bytes);
    chunk->bytes = (uint32_t)(before + e->end - e->start);
    for (int64_t i = 0; i < e->count; i++)
        ((uint32_t *)(chunk + 1))[i] = (uint32_t)(e->offsets[e->first + i] - e->start + before);

    lam_status status =
        lam_file_read(stored.file, stored.offset + e->start, e->end - e->start, (char *)chunk + before, err);
    if (!status && blosc_decompress_ctx(chunk, to, lam_min(room, INT32_MAX), 1) != (int)chunk->plain_bytes)
        status = lam_fail_damaged(err, stored.file, "a block does not decode");
    free(chunk);
    return status;
}

lam_status lam_blosc_read(lam_stored stored, int64_t start, int64_t bytes, void *to, lam_error *err)
{
    excerpt e;
    LAM_TRY(lam_blosc_read_header(stored, &e.header, err));
    if (e.header.flags & BLOSC_MEMCPYED)
        return lam_file_read(stored.file, stored.offset + HEADER_BYTES + start, bytes, to, err);

    const int64_t block_bytes = e.header.block_bytes;
    e.blocks = lam_div_up(stored.plain_bytes, block_bytes);
    e.first = start / block_bytes;
    e.count = lam_div_up(start + bytes, block_bytes) - e.first;
    const bool is_exact = e.count * block_bytes == bytes;
    e.offsets = malloc(e.blocks * WORD_BYTES + (is_exact ? 0 : e.count * block_bytes));
    if (!e.offsets)
        return lam_fail_memory(err, "decoding a chunk");
    char *plain = is_exact ? to : (char *)(e.offsets + e.blocks);
    const lam_status status = decode_excerpt(stored, &e, plain, err);
    if (!status && !is_exact)
        memcpy(to, plain + start % block_bytes, bytes);
    free(e.offsets);
    return status;
}
