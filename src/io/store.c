/* write() holds the inode's lock. On a disk that is no limit, but on tmpfs it lets one thread at a time
 * allocate and copy. Faults on a shared mapping run in parallel, though each byte then costs twice as much.
 * So on tmpfs a thread uses write() if the lock is free, and the mapping if it would have to wait. */
#include "io/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/host.h"
#include "io/huge.h"

enum {
    MAX_RESERVERS = 4,
    RESERVE_PIECE_BYTES = 16 << 20, /* the longest that a cancellation or a write() has to wait */
    MIN_MAPPED_BYTES = 64 << 10,    /* below this the two calls to madvise() cost more than they save */
    MAX_MAPPED_BYTES = 4 << 20,     /* of the file, resident at a time for each thread */
    MAX_MAPPED_SPARSENESS = 8,      /* pitch over row length: pages in the gaps get mapped in vain */
};

struct lam_store {
    int fd;
    const char *name;
    int64_t bytes, page_bytes;
    lam_huge *mapping; /* of the whole file, or NULL */
    bool writes_back;
    atomic_int lock_users; /* threads in a call that takes the inode's lock */

    pthread_t reservers[MAX_RESERVERS];
    int reserver_count;
    _Atomic int64_t reserved; /* the end of the pieces that they have taken */
    atomic_bool is_closing;
    atomic_int space_error; /* an errno value */
};

static void *reserve(void *argument)
{
    lam_store *store = argument;
    store->lock_users++;
    for (int64_t offset; !store->is_closing &&
                         (offset = atomic_fetch_add(&store->reserved, RESERVE_PIECE_BYTES)) < store->bytes;) {
        const int64_t bytes = lam_min(RESERVE_PIECE_BYTES, store->bytes - offset);
        if (store->mapping && lam_huge_claim(store->mapping, offset, bytes) && bytes == RESERVE_PIECE_BYTES)
            continue;
        if (TEMP_FAILURE_RETRY(fallocate(store->fd, 0, offset, bytes))) {
            /* Anything else means that this file system cannot reserve; the writes will tell. */
            if (errno == ENOSPC || errno == EDQUOT)
                store->space_error = errno;
            break;
        }
    }
    store->lock_users--;
    return NULL;
}

lam_status lam_store_join(int fd, const char *name, int64_t bytes, bool is_lasting, lam_store **out,
                          lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_check_file_limit(bytes, name, err));
    lam_store *store = *out = calloc(1, sizeof *store);
    if (!store)
        return lam_fail_memory(err, "the output");
    store->fd = fd;
    store->name = name;
    store->bytes = bytes;
    store->page_bytes = sysconf(_SC_PAGESIZE);

    struct statfs system;
    if (fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC)
        store->mapping = lam_huge_map(fd, bytes);
    else
        store->writes_back = is_lasting;
    return LAM_OK;
}

lam_status lam_store_create(int fd, const char *name, int64_t bytes, bool is_lasting, lam_store **out,
                            lam_error *err)
{
    *out = NULL;
    LAM_TRY(lam_check_file_limit(bytes, name, err));
    if (ftruncate(fd, bytes))
        return lam_fail_system(err, errno, name, "write");
    LAM_TRY(lam_store_join(fd, name, bytes, is_lasting, out, err));
    lam_store *store = *out;

    /* A disk reserves space at once, but tmpfs has to clear it. */
    const int64_t reservers = store->mapping ? lam_clamp(lam_host_threads() / 4, 1, MAX_RESERVERS) : 1;
    while (bytes > RESERVE_PIECE_BYTES && store->reserver_count < reservers &&
           pthread_create(&store->reservers[store->reserver_count], NULL, reserve, store) == 0)
        store->reserver_count++;
    if (store->reserver_count == 0)
        reserve(store);
    return LAM_OK;
}

/* Their calls cannot be counted, so the lock is taken to be always in use. */
void lam_store_share(lam_store *store)
{
    store->lock_users++;
}

static lam_status check_space(const lam_store *store, lam_error *err)
{
    const int code = store->space_error;
    return code ? lam_fail_system(err, code, store->name, "write") : LAM_OK;
}

lam_status lam_store_await_space(lam_store *store, lam_error *err)
{
    while (store->reserver_count > 0)
        pthread_join(store->reservers[--store->reserver_count], NULL);
    return check_space(store, err);
}

void lam_store_destroy(lam_store *store)
{
    if (!store)
        return;
    store->is_closing = true;
    lam_store_await_space(store, NULL);
    lam_huge_unmap(store->mapping);
    free(store);
}

/* Populating first turns a full file system from SIGBUS into a false result, as it does an old kernel. */
static bool put_mapped(const lam_store *store, lam_rows rows, const char *from)
{
    const int64_t start = lam_round_down(rows.offset, store->page_bytes);
    const int64_t length = lam_rows_end(rows) - start;
    const bool is_backed = madvise(store->mapping->data + start, length, MADV_POPULATE_WRITE) == 0;
    for (int64_t row = 0; is_backed && row < rows.count; row++)
        memcpy(store->mapping->data + rows.offset + row * rows.file_pitch, from + row * rows.memory_pitch,
               rows.bytes);
    madvise(store->mapping->data + start, length, MADV_DONTNEED); /* the pages stay in the file */
    return is_backed;
}

static lam_status put_piece(lam_store *store, lam_rows rows, const char *from, lam_error *err)
{
    if (store->mapping)
        lam_huge_claim(store->mapping, rows.offset, lam_rows_end(rows) - rows.offset);
    if (store->mapping && store->lock_users && rows.count * rows.bytes >= MIN_MAPPED_BYTES &&
        (rows.count == 1 || rows.file_pitch <= MAX_MAPPED_SPARSENESS * rows.bytes) &&
        put_mapped(store, rows, from))
        return LAM_OK;

    store->lock_users++;
    const int code = lam_write_rows(store->fd, rows, from, store->writes_back);
    store->lock_users--;
    return code ? lam_fail_system(err, code, store->name, "write") : LAM_OK;
}

lam_status lam_store_put(lam_store *store, lam_rows rows, const void *from, lam_error *err)
{
    LAM_TRY(check_space(store, err));
    rows = lam_rows_join(rows);
    const int64_t batch = lam_max(1, MAX_MAPPED_BYTES / rows.file_pitch);
    for (int64_t row = 0; row < rows.count; row += batch) {
        for (int64_t done = 0; done < rows.bytes; done += MAX_MAPPED_BYTES) {
            lam_rows piece = rows;
            piece.offset += row * rows.file_pitch + done;
            piece.count = lam_min(batch, rows.count - row);
            piece.bytes = lam_min(MAX_MAPPED_BYTES, rows.bytes - done);
            LAM_TRY(put_piece(store, piece, (const char *)from + row * rows.memory_pitch + done, err));
        }
    }
    return LAM_OK;
}

lam_status lam_store_put_box(lam_store *store, const lam_layout *layout, lam_box box, const void *voxels,
                             lam_error *err)
{
    for (const char *from = voxels; !lam_box_is_empty(box);) {
        const lam_rows rows = lam_layout_take_rows(layout, &box);
        LAM_TRY(lam_store_put(store, rows, from, err));
        from += rows.count * rows.bytes;
    }
    return LAM_OK;
}
