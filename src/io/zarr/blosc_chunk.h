/* Blosc's first format: a header, the offset of each block from the header's start, and the blocks. Blocks
 * are coded apart, so a chunk can be written, and read, a few at a time. */
#ifndef LAM_IO_ZARR_BLOSC_CHUNK_H
#define LAM_IO_ZARR_BLOSC_CHUNK_H

#include "io/zarr/stored.h"

typedef struct lam_blosc_header {
    uint8_t version, codec_version, flags, voxel_bytes;
    uint32_t plain_bytes, block_bytes;
    uint32_t bytes; /* of the chunk, this header included */
} lam_blosc_header;

/* One of libblosc's codecs, with byte shuffle. */
typedef struct lam_blosc_codec {
    const char *name;
    int level;
    uint8_t flags; /* of a chunk's header */
} lam_blosc_codec;

extern const lam_blosc_codec lam_blosc_zstd, lam_blosc_lz4;

/* Makes a piece (codec/block.h) of at most LAM_BLOCK_VOXELS voxels. Returns its length, which is at most 4
 * more than `bytes`, or 0 when out of memory. */
int64_t lam_blosc_encode(const lam_blosc_codec *codec, void *piece, const void *voxels, int64_t bytes,
                         int voxel_bytes);

/* Reads the header, and checks it against both lengths. */
lam_status lam_blosc_read_header(lam_stored stored, lam_blosc_header *header, lam_error *err);

/* As lam_stored_read(). */
lam_status lam_blosc_read(lam_stored stored, int64_t start, int64_t bytes, void *to, lam_error *err);

/* For a chunk in memory. Returns whether it is sound and comes to exactly `to_bytes`. */
bool lam_blosc_expand(void *to, int64_t to_bytes, const void *from, int64_t from_bytes);

#endif
