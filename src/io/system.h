/* System calls on file descriptors, carried through, and their errors in words. */
#ifndef LAM_IO_SYSTEM_H
#define LAM_IO_SYSTEM_H

#include "core/box.h"
#include "core/error.h"

/* Equal runs of bytes, evenly spaced both in a file and in memory. */
typedef struct lam_rows {
    int64_t offset; /* of the first, in the file */
    int64_t count, bytes;
    int64_t file_pitch, memory_pitch;
} lam_rows;

static inline lam_rows lam_one_row(int64_t offset, int64_t bytes)
{
    return (lam_rows){offset, 1, bytes, bytes, bytes};
}

static inline int64_t lam_rows_end(lam_rows rows)
{
    return rows.offset + (rows.count - 1) * rows.file_pitch + rows.bytes;
}

/* The same bytes as a single row, if there is no gap on either side. */
static inline lam_rows lam_rows_join(lam_rows rows)
{
    const bool has_no_gaps = rows.file_pitch == rows.bytes && rows.memory_pitch == rows.bytes;
    return has_no_gaps ? lam_one_row(rows.offset, rows.count * rows.bytes) : rows;
}

/* Reads until done or at the file's end. Returns the count, or -1 with errno set. */
int64_t lam_read_fully(int fd, int64_t offset, int64_t bytes, void *to);

/* These return 0 or an errno value. `writes_back` sends long runs on their way to the disk at once. */
int lam_write_fully(int fd, int64_t offset, int64_t bytes, const void *from);
int lam_write_rows(int fd, lam_rows rows, const void *from, bool writes_back);

/* Refuses a length beyond the process's limit, which a write would answer with a fatal signal. */
lam_status lam_check_file_limit(int64_t bytes, const char *name, lam_error *err);

/* Refuses if the file system that holds `fd` says that it has no room for `bytes` more. */
lam_status lam_check_free_space(int fd, int64_t bytes, const char *name, lam_error *err);

/* "NAME: cannot ACTION: CAUSE; CURE", from an errno value. */
#define lam_fail_system(err, code, name, action) (lam_error_from_errno(err, code, name, action), LAM_ERR_IO)
void lam_error_from_errno(lam_error *err, int code, const char *name, const char *action);

#endif
