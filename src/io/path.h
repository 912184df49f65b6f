/* What the name of a volume says. */
#ifndef LAM_IO_PATH_H
#define LAM_IO_PATH_H

#include <limits.h>
#include <stdbool.h>

#include "core/error.h"

#define LAM_HDF5_EXTENSIONS ".h5 .hdf5 .hdf .he5 .nxs .nx .nx5"
#define LAM_NIKON_EXTENSION ".xtekct"
#define LAM_TIFF_EXTENSIONS ".tif .tiff"

typedef struct lam_path {
    const char *whole;
    char file[PATH_MAX];
    const char *dataset; /* within `whole`, or NULL */
} lam_path;

/* Splits "file.h5:/dataset". A colon counts only after an HDF5 extension or the name of an existing file, and
 * not in a name that itself exists. */
lam_status lam_path_split(const char *whole, lam_path *path, lam_error *err);

/* The last part's extension with its dot, or "". */
const char *lam_path_extension(const char *path);

/* Whether that is among `extensions`, which has spaces between them, in either case. */
bool lam_path_has_extension(const char *path, const char *extensions);

/* Whether the name ends in .zarr, with or without slashes after it. */
bool lam_path_names_store(const char *path);

#endif
