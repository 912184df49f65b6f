/* Finding one's way in an HDF5 file. Call these between lam_hdf5_enter() and lam_hdf5_leave(). */
#ifndef LAM_IO_HDF5_FIND_H
#define LAM_IO_HDF5_FIND_H

#include <limits.h>

#include "io/hdf5_library.h"

typedef struct lam_hdf5_choice {
    int64_t candidates;        /* distinct datasets of numbers with two or more dimensions */
    char path[PATH_MAX];       /* of the obvious one, or empty */
    bool is_main;              /* the file marks that one as its main volume */
    char listing[600];         /* the candidates */
    char dangling[400];        /* the links that lead nowhere */
    char unreadable[PATH_MAX]; /* an object that is there but does not open, or empty */
    bool misses_best;          /* one of those two kinds is likelier to be the volume than any candidate */
} lam_hdf5_choice;

/* Searches the group at `start`, following links. The obvious volume is the only one with three dimensions,
 * else the only one that DXchange or NeXus marks as the main data, else the only image. Nothing is obvious
 * if a likelier one is missing: a flat field or a detector's mask must not stand in for the scan. */
lam_status lam_hdf5_choose(hid_t file, const char *start, lam_hdf5_choice *choice, lam_error *err);

/* The same search, which shows `see` each name of each dataset that opens. A group is entered only once. */
typedef void lam_hdf5_visitor(void *user, const char *path, hid_t dataset);
lam_status lam_hdf5_visit(hid_t file, const char *start, lam_hdf5_visitor *see, void *user, lam_error *err);

/* The same for every name of an object. */
uint64_t lam_hdf5_identity(hid_t object);

/* The status of the file that holds `object`, which a link may have led out of the one that was opened. */
bool lam_hdf5_file_of(hid_t object, char path[PATH_MAX], struct stat *status);

#endif
