/* Telling whether a file is still the one that it was. */
#ifndef LAM_IO_STAMP_H
#define LAM_IO_STAMP_H

#include <stdbool.h>
#include <sys/stat.h>

#include "core/error.h"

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

#endif
