/* Small files that a job writes beside its output, such as a profile. */
#ifndef LAM_IO_SIDE_FILE_H
#define LAM_IO_SIDE_FILE_H

#include <stdbool.h>

#include "core/error.h"

/* Finds what would stop the writing. Insisting on the extension keeps a slip from replacing a volume. */
lam_status lam_side_file_check(const char *path, const char *extension, bool force, lam_error *err);

/* The file appears whole or not at all. */
lam_status lam_side_file_write(const char *path, const void *bytes, size_t size, lam_error *err);

/* The text of such a file, put together piece by piece. Starts as all zero. */
typedef struct lam_draft {
    char *text;
    size_t length, room;
    bool has_failed; /* memory ran out */
} lam_draft;

/* Appends up to two paths' length, in the C locale. */
void lam_draft_print(lam_draft *draft, const char *format, ...) LAM_PRINTF(2, 3);

/* Releases the text, whether or not it could be written. */
lam_status lam_draft_write(lam_draft *draft, const char *path, lam_error *err);

#endif
