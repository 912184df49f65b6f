/* An input file that many threads read at once. */
#ifndef LAM_IO_FILE_H
#define LAM_IO_FILE_H

#include "io/stamp.h"
#include "io/system.h"

typedef struct lam_inflater lam_inflater;

typedef struct lam_file {
    int fd;
    const char *name;       /* for messages; the caller keeps it alive */
    int64_t bytes;          /* with an inflater, the most that the contents can come to */
    struct stat opened;     /* as it was when opened */
    lam_inflater *inflater; /* if set, reads see the decompressed contents */
} lam_file;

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

#endif
