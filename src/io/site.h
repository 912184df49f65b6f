/* Where a box of a source or a sink lies, if that is in device memory. Only src/stream can go there. */
#ifndef LAM_IO_SITE_H
#define LAM_IO_SITE_H

#include <stdint.h>

typedef struct lam_site {
    const struct lam_resident *home;
    int64_t offset, stride[3]; /* in bytes: of the box's corner in the home's memory, and from there on */
} lam_site;

#endif
