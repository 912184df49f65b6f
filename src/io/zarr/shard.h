/* A shard: one file of many chunks, with an index of where each lies. */
#ifndef LAM_IO_ZARR_SHARD_H
#define LAM_IO_ZARR_SHARD_H

#include "io/zarr/stored.h"

#define LAM_MAX_SHARD_CHUNKS (INT64_C(1) << 24)

/* Both are UINT64_MAX for a chunk that is absent. */
typedef struct lam_shard_entry {
    uint64_t offset, bytes;
} lam_shard_entry;

typedef struct lam_shard_index {
    int64_t chunks; /* 0 where a file is a single chunk, with no index */
    bool is_at_start, has_checksum;
} lam_shard_index;

static inline int64_t lam_shard_index_bytes(lam_shard_index index)
{
    return index.chunks * (int64_t)sizeof(lam_shard_entry) + (index.has_checksum ? 4 : 0);
}

/* Reads the whole index, to see that it is there and that its checksum holds. */
lam_status lam_shard_verify(const lam_file *file, lam_shard_index index, lam_error *err);

/* Sets all of `stored` but `plain_bytes`. Its `file` is NULL for a chunk that is absent. */
lam_status lam_shard_find(const lam_file *file, lam_shard_index index, int64_t chunk, lam_stored *stored,
                          lam_error *err);

#endif
