/* The file only ever grows in length. What is dropped becomes a hole, so nothing has to track free space. */
#include "io/shelf.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE_BYTES = 4096
};

void lam_shelf_init(lam_shelf *shelf, int64_t memory_bytes, const char *folder)
{
    *shelf = (lam_shelf){folder, memory_bytes, PTHREAD_MUTEX_INITIALIZER, .scratch.file.fd = -1};
}

void lam_shelf_release(lam_shelf *shelf)
{
    lam_file_close(&shelf->scratch.file);
    pthread_mutex_destroy(&shelf->lock);
}

static lam_status reserve_in_file(lam_shelf *shelf, int64_t bytes, int64_t *offset, lam_error *err)
{
    pthread_mutex_lock(&shelf->lock);
    const lam_status status =
        shelf->scratch.file.fd < 0 ? lam_scratch_open(&shelf->scratch, shelf->folder, err) : LAM_OK;
    *offset = shelf->file_bytes;
    shelf->file_bytes += lam_round_up(bytes, PAGE_BYTES);
    pthread_mutex_unlock(&shelf->lock);
    return status ? status : lam_check_file_limit(*offset + bytes, shelf->scratch.name, err);
}

lam_status lam_shelf_reserve(lam_shelf *shelf, int64_t bytes, lam_parcel *parcel, lam_error *err)
{
    char *memory = atomic_fetch_sub(&shelf->spare_bytes, bytes) >= bytes ? malloc(bytes) : NULL;
    int64_t offset = -1;
    if (!memory) {
        shelf->spare_bytes += bytes;
        LAM_TRY(reserve_in_file(shelf, bytes, &offset, err));
    }
    *parcel = (lam_parcel){bytes, memory, offset};
    return LAM_OK;
}

lam_status lam_shelf_write(lam_shelf *shelf, const lam_parcel *parcel, lam_rows rows, const void *from,
                           lam_error *err)
{
    if (parcel->memory) {
        for (int64_t row = 0; row < rows.count; row++)
            memcpy(parcel->memory + rows.offset + row * rows.file_pitch,
                   (const char *)from + row * rows.memory_pitch, rows.bytes);
        return LAM_OK;
    }
    rows.offset += parcel->offset;
    const int code = lam_write_rows(shelf->scratch.file.fd, rows, from, false);
    return code ? lam_fail_system(err, code, shelf->scratch.name, "write") : LAM_OK;
}

lam_status lam_shelf_fetch(lam_shelf *shelf, lam_parcel *parcel, lam_error *err)
{
    if (parcel->memory)
        return LAM_OK;
    parcel->memory = malloc(parcel->bytes);
    if (!parcel->memory)
        return lam_fail_memory(err, "the output");
    return lam_file_read(&shelf->scratch.file, parcel->offset, parcel->bytes, parcel->memory, err);
}

void lam_shelf_drop(lam_shelf *shelf, lam_parcel *parcel)
{
    if (parcel->offset < 0 || !parcel->bytes)
        shelf->spare_bytes += parcel->bytes;
    else
        fallocate(shelf->scratch.file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, parcel->offset,
                  lam_round_up(parcel->bytes, PAGE_BYTES));
    free(parcel->memory);
    *parcel = (lam_parcel){0};
}
