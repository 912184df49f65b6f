/* An input file that many threads read at once, and the system calls that all of this layer shares. */
#ifndef LAM_IO_FILE_H
#define LAM_IO_FILE_H

#include <sys/stat.h>

#include "core/box.h"
#include "core/error.h"

typedef struct lam_inflater lam_inflater;

typedef struct lam_file {
    int fd;
    const char *name;       /* for messages; the caller keeps it alive */
    int64_t bytes;          /* with an inflater, the most that the contents can come to */
    struct stat opened;     /* as it was when opened */
    lam_inflater *inflater; /* if set, reads see the decompressed contents */
} lam_file;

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

/* Opens a regular file; `path` becomes its name. Closing is harmless after a failure. */
lam_status lam_file_open(lam_file *file, const char *path, lam_error *err);
void lam_file_close(lam_file *file);

/* Likewise for a path that starts from an open folder. */
lam_status lam_file_open_at(lam_file *file, int folder, const char *path, const char *name, lam_error *err);

/* Hands the file over, leaving `from` closed. `name` is the new owner's copy. */
static inline void lam_file_move(lam_file *to, lam_file *from, const char *name)
{
    *to = *from;
    to->name = name;
    *from = (lam_file){.fd = -1, .name = from->name};
}

/* These read all that is asked for, or fail. */
lam_status lam_file_read(const lam_file *file, int64_t offset, int64_t bytes, void *to, lam_error *err);
lam_status lam_file_read_rows(const lam_file *file, lam_rows rows, void *to, lam_error *err);

/* Fails if the contents changed since the file was opened, or do not match their own checksum. */
lam_status lam_file_check_unchanged(const lam_file *file, lam_error *err);

#define lam_fail_changed(err, name) \
    lam_fail(err, LAM_ERR_IO, "%s: changed during the run; run again once nothing is writing to it", name)

/* Compares length and time of writing. Renaming, linking and unlinking change neither. */
lam_status lam_check_same_contents(const struct stat *before, const struct stat *now, const char *name,
                                   lam_error *err);

/* Likewise for a file that is not held open, and so may also have been replaced. */
lam_status lam_check_path_unchanged(const struct stat *before, const char *path, lam_error *err);

static inline bool lam_is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Folds bytes, or a file's identity and times, into a 64-bit hash. Start from 0. */
uint64_t lam_hash(uint64_t hash, const void *data, size_t bytes);
uint64_t lam_hash_file(uint64_t hash, const struct stat *status);

/* Reads until done or at the file's end. Returns the count, or -1 with errno set. */
int64_t lam_read_fully(int fd, int64_t offset, int64_t bytes, void *to);

/* These return 0 or an errno value. `writes_back` sends long runs on their way to the disk at once. */
int lam_write_fully(int fd, int64_t offset, int64_t bytes, const void *from);
int lam_write_rows(int fd, lam_rows rows, const void *from, bool writes_back);

/* Makes room for one more in an array of `count` that only ever grew this way. NULL leaves it as it was. */
void *lam_grow(void *array, int64_t count, size_t unit);

/* Refuses a length beyond the process's limit, which a write would answer with a fatal signal. */
lam_status lam_check_file_limit(int64_t bytes, const char *name, lam_error *err);

/* Refuses if the file system that holds `fd` says that it has no room for `bytes` more. */
lam_status lam_check_free_space(int fd, int64_t bytes, const char *name, lam_error *err);

/* Creates a file with no name in `directory`, or in $TMPDIR if that is NULL. */
typedef struct lam_scratch {
    lam_file file;
    char name[512];
} lam_scratch;

lam_status lam_scratch_open(lam_scratch *scratch, const char *directory, lam_error *err);

/* "NAME: cannot ACTION: CAUSE; CURE", from an errno value. */
#define lam_fail_system(err, code, name, action) (lam_error_from_errno(err, code, name, action), LAM_ERR_IO)
void lam_error_from_errno(lam_error *err, int code, const char *name, const char *action);

#endif
