/* From a path to the array that it means, and to what OME's metadata says about that array. */
#ifndef LAM_IO_ZARR_IMAGE_H
#define LAM_IO_ZARR_IMAGE_H

#include <limits.h>

#include "io/zarr/array.h"

typedef struct lam_zarr_image {
    char path[PATH_MAX]; /* of the array's folder */
    lam_zarr_array array;
    int dimensions[3]; /* of the array, for x, y and z; -1 for none. All others have length 1. */
    lam_volume volume; /* all but the type */
} lam_zarr_image;

/* `path` names an array, a multiscale image, whose finest level is taken, or a group with only one of either.
 */
lam_status lam_zarr_image_find(const char *path, const lam_notices *notices, lam_zarr_image *image,
                               lam_error *err);

#endif
