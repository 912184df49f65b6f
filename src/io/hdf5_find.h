/* Finding one's way in an HDF5 file. Call these between lam_hdf5_enter() and lam_hdf5_leave(). */
#ifndef LAM_IO_HDF5_FIND_H
#define LAM_IO_HDF5_FIND_H

#include <limits.h>

#include "io/hdf5_library.h"

typedef struct lam_hdf5_choice {
    int64_t candidates;  /* distinct datasets of numbers with two or more dimensions */
    char path[PATH_MAX]; /* of the obvious one, or empty */
    char listing[600];   /* the candidates; if there are none, the links that lead nowhere */
} lam_hdf5_choice;

/* Searches the group at `start`, following links. The obvious volume is the only one with three dimensions,
 * else the only one that DXchange or NeXus marks as the main data, else the only image. */
lam_status lam_hdf5_choose(hid_t file, const char *start, lam_hdf5_choice *choice, lam_error *err);

/* The status of the file that holds `object`, which a link may have led out of the one that was opened. */
bool lam_hdf5_file_of(hid_t object, char path[PATH_MAX], struct stat *status);

#endif
