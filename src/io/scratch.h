/* Files with no name, which go when they are closed. */
#ifndef LAM_IO_SCRATCH_H
#define LAM_IO_SCRATCH_H

#include "io/file.h"

typedef struct lam_scratch {
    lam_file file;
    char name[512];
} lam_scratch;

/* Where they go unless told: $TMPDIR, else /var/tmp, which unlike /tmp is seldom held in memory. */
const char *lam_scratch_default(void);

/* `directory` may be NULL for the default. */
lam_status lam_scratch_open(lam_scratch *scratch, const char *directory, lam_error *err);

#endif
