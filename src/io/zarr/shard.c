#include "io/zarr/shard.h"

#include <stdlib.h>

static lam_status fail_index(const lam_file *file, lam_error *err)
{
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: the shard is cut short or its index is damaged; copy or write the store again",
                    file->name);
}

static lam_status find_index(const lam_file *file, lam_shard_index index, int64_t *offset, lam_error *err)
{
    const int64_t rest = file->bytes - lam_shard_index_bytes(index);
    *offset = index.is_at_start ? 0 : rest;
    return rest < 0 ? fail_index(file, err) : LAM_OK;
}

lam_status lam_shard_verify(const lam_file *file, lam_shard_index index, lam_error *err)
{
    int64_t offset;
    LAM_TRY(find_index(file, index, &offset, err));
    if (!index.has_checksum)
        return LAM_OK;
    const int64_t bytes = lam_shard_index_bytes(index);
    void *whole = malloc(bytes);
    lam_status status =
        whole ? lam_file_read(file, offset, bytes, whole, err) : lam_fail_memory(err, "a shard's index");
    if (!status && !lam_checksum_holds(whole, bytes))
        status = fail_index(file, err);
    free(whole);
    return status;
}

lam_status lam_shard_find(const lam_file *file, lam_shard_index index, int64_t chunk, lam_stored *stored,
                          lam_error *err)
{
    const uint64_t file_bytes = (uint64_t)file->bytes;
    lam_shard_entry entry = {0, file_bytes};
    if (index.chunks) {
        int64_t offset;
        LAM_TRY(find_index(file, index, &offset, err));
        LAM_TRY(lam_file_read(file, offset + chunk * (int64_t)sizeof entry, sizeof entry, &entry, err));
    }
    stored->file = NULL;
    if (entry.offset == UINT64_MAX && entry.bytes == UINT64_MAX)
        return LAM_OK;
    if (entry.offset > file_bytes || entry.bytes > file_bytes - entry.offset)
        return fail_index(file, err);
    *stored = (lam_stored){file, (int64_t)entry.offset, (int64_t)entry.bytes, stored->plain_bytes};
    return LAM_OK;
}
