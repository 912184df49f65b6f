/* The TIFF slices in a folder, in the order of their numbers. */
#ifndef LAM_IO_SERIES_H
#define LAM_IO_SERIES_H

#include "core/box.h"
#include "core/error.h"

typedef struct lam_series {
    char **leaves;
    int64_t count;
    int64_t others; /* entries that are not slices */
} lam_series;

/* Whether the name has a TIFF extension and is not hidden. */
bool lam_series_is_slice(const char *leaf);

/* Lists the slices in no order. Release the series also after a failure. */
lam_status lam_series_list(const char *folder, lam_series *series, lam_error *err);
void lam_series_release(lam_series *series);

/* Sorts them, and refuses unless their names differ by one number that rises in even steps. */
lam_status lam_series_order(lam_series *series, const char *folder, lam_error *err);

#endif
