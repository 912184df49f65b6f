#include "io/zarr/stored.h"

#include <libdeflate.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "io/hdf5_filter.h"
#include "io/zarr/blosc_chunk.h"

static uint32_t crc_table[256];

static void fill_crc_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
        crc_table[byte] = crc;
    }
}

uint32_t lam_crc32c(const void *data, int64_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_crc_table);
    uint32_t crc = UINT32_MAX;
    for (int64_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ crc_table[(crc ^ ((const uint8_t *)data)[i]) & 0xff];
    return ~crc;
}

bool lam_checksum_holds(const void *data, int64_t bytes)
{
    uint32_t stated;
    bytes -= (int64_t)sizeof stated;
    if (bytes < 0)
        return false;
    memcpy(&stated, (const char *)data + bytes, sizeof stated);
    return stated == lam_crc32c(data, bytes);
}

static bool gunzip(void *to, int64_t to_bytes, const void *from, int64_t from_bytes)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    const bool is_sound = state && libdeflate_gzip_decompress(state, from, from_bytes, to, to_bytes, NULL) ==
                                       LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return is_sound;
}

/* Returns whether the data is sound and comes to exactly `to_bytes`. */
static bool expand(lam_compressor compressor, void *to, int64_t to_bytes, const void *from,
                   int64_t from_bytes)
{
    switch (compressor) {
    case LAM_BLOSC:
        return lam_blosc_expand(to, to_bytes, from, from_bytes);
    case LAM_ZSTD:
        return ZSTD_decompress(to, to_bytes, from, from_bytes) == (size_t)to_bytes;
    case LAM_GZIP:
        return gunzip(to, to_bytes, from, from_bytes);
    case LAM_ZLIB:
        return lam_undeflate(to, to_bytes, from, from_bytes);
    case LAM_UNCOMPRESSED:
        break;
    }
    memcpy(to, from, lam_min(to_bytes, from_bytes));
    return to_bytes == from_bytes;
}

static lam_status decode_whole(lam_stored stored, lam_encoding encoding, void *packed, void *to,
                               lam_error *err)
{
    LAM_TRY(lam_file_read(stored.file, stored.offset, stored.bytes, packed, err));
    if (encoding.has_checksum && !lam_checksum_holds(packed, stored.bytes))
        return lam_fail_damaged(err, stored.file, "its checksum is wrong");
    stored.bytes -= encoding.has_checksum ? (int64_t)sizeof(uint32_t) : 0;
    if (!expand(encoding.compressor, to, stored.plain_bytes, packed, stored.bytes))
        return lam_fail_damaged(err, stored.file, "it does not decode to a chunk's length");
    return LAM_OK;
}

lam_status lam_stored_read(lam_stored stored, lam_encoding encoding, int64_t start, int64_t bytes, void *to,
                           lam_error *err)
{
    if (!encoding.has_checksum && encoding.compressor == LAM_BLOSC)
        return lam_blosc_read(stored, start, bytes, to, err);
    if (!encoding.has_checksum && encoding.compressor == LAM_UNCOMPRESSED)
        return stored.bytes == stored.plain_bytes
                   ? lam_file_read(stored.file, stored.offset + start, bytes, to, err)
                   : lam_fail_damaged(err, stored.file, "it does not have a chunk's length");

    const bool is_whole = bytes == stored.plain_bytes;
    char *packed = malloc(stored.bytes + (is_whole ? 0 : stored.plain_bytes) + 1);
    if (!packed)
        return lam_fail_memory(err, "decoding a chunk");
    char *plain = is_whole ? to : packed + stored.bytes;
    const lam_status status = decode_whole(stored, encoding, packed, plain, err);
    if (!status && !is_whole)
        memcpy(to, plain + start, bytes);
    free(packed);
    return status;
}
