/* The bytes of one chunk as they lie in a file, and the way from there to its values. */
#ifndef LAM_IO_ZARR_STORED_H
#define LAM_IO_ZARR_STORED_H

#include "io/file.h"

typedef struct lam_stored {
    const lam_file *file;
    int64_t offset, bytes;
    int64_t plain_bytes; /* once decoded */
} lam_stored;

typedef enum lam_compressor {
    LAM_UNCOMPRESSED,
    LAM_BLOSC,
    LAM_ZSTD,
    LAM_GZIP,
    LAM_ZLIB,
} lam_compressor;

typedef struct lam_encoding {
    lam_compressor compressor;
    bool has_checksum; /* a CRC-32C after all the rest */
} lam_encoding;

/* Decodes `bytes` from `start` on. Of plain and Blosc chunks with no checksum, little more than that is read.
 */
lam_status lam_stored_read(lam_stored stored, lam_encoding encoding, int64_t start, int64_t bytes, void *to,
                           lam_error *err);

/* Whether the last four bytes are the CRC-32C of the others. */
bool lam_checksum_holds(const void *data, int64_t bytes);
uint32_t lam_crc32c(const void *data, int64_t bytes);

/* "FILE: the chunk is damaged: CAUSE; CURE". */
#define lam_fail_damaged(err, file, cause)                                                       \
    lam_fail(err, LAM_ERR_FORMAT, "%s: the chunk is damaged: %s; copy or write the store again", \
             (file)->name, cause)

#endif
