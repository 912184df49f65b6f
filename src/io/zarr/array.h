/* What an array's metadata says about its values and where they lie. */
#ifndef LAM_IO_ZARR_ARRAY_H
#define LAM_IO_ZARR_ARRAY_H

#include "io/sample.h"
#include "io/zarr/node.h"
#include "io/zarr/shard.h"

#define LAM_ZARR_MAX_RANK 16

typedef struct lam_zarr_array {
    int rank;
    int64_t shape[LAM_ZARR_MAX_RANK];
    int64_t file[LAM_ZARR_MAX_RANK]; /* the shape of a shard, or else of a chunk */
    int64_t chunk[LAM_ZARR_MAX_RANK];
    int64_t pitch[LAM_ZARR_MAX_RANK]; /* bytes between neighbours in a decoded chunk */
    int64_t chunk_bytes;
    lam_sample sample;
    uint8_t fill[8]; /* the value of an absent chunk, as a chunk would hold it */
    lam_encoding encoding;
    lam_shard_index index;
    bool has_prefix; /* a file's name starts with "c" */
    char separator;  /* between the parts of that name; 0 where Zarr 2 does not state it */
} lam_zarr_array;

/* Refuses what is damaged or cannot be read. The message starts with `name`. */
lam_status lam_zarr_array_parse(const lam_zarr_node *node, const char *name, lam_zarr_array *array,
                                lam_error *err);

#endif
