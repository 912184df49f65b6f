/* Small files that a job writes beside its output, such as a profile. */
#ifndef LAM_IO_SIDE_FILE_H
#define LAM_IO_SIDE_FILE_H

#include <stdbool.h>

#include "core/error.h"

/* Finds what would stop the writing. Insisting on the extension keeps a slip from replacing a volume. */
lam_status lam_side_file_check(const char *path, const char *extension, bool force, lam_error *err);

/* The file appears whole or not at all. */
lam_status lam_side_file_write(const char *path, const void *bytes, size_t size, lam_error *err);

#endif
