/* Where in an HDF5 file an output goes, and making room for it there. Call these between lam_hdf5_enter() and
 * lam_hdf5_leave(). */
#ifndef LAM_IO_HDF5_PLACE_H
#define LAM_IO_HDF5_PLACE_H

#include "core/volume.h"
#include "io/hdf5_library.h"

enum {
    LAM_HDF5_MAX_PATH = 1024
};

typedef struct lam_hdf5_place {
    char path[LAM_HDF5_MAX_PATH]; /* as "/a/b" */
    bool is_nexus;                /* new groups get NeXus classes */
    bool is_occupied;             /* the existing file has a dataset there */
    bool has_company;             /* and anything else */
    uint8_t keep_bits;            /* becomes an attribute unless 0; for the caller to set once it is found */
} lam_hdf5_place;

/* `wanted` is NULL for the default: the obvious volume of the existing file, else a usual name. `existing` is
 * that file's path, or NULL. */
lam_status lam_hdf5_place_find(lam_hdf5_place *place, const char *existing, const char *wanted, bool is_nexus,
                               const char *name, lam_error *err);

/* Creates the dataset in `file`, with any groups that it needs, in place of what was there. `chunk` is x and
 * y of a compressed chunk; if `level` is 0, the dataset is one array instead, allocated but not filled. */
lam_status lam_hdf5_place_create(const lam_hdf5_place *place, hid_t file, const lam_volume *volume,
                                 const int64_t chunk[2], int level, const char *name, hid_t *dataset,
                                 lam_error *err);

#endif
