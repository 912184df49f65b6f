/* The small things in an HDF5 file. Call these between lam_hdf5_enter() and lam_hdf5_leave(). */
#ifndef LAM_IO_HDF5_FIELD_H
#define LAM_IO_HDF5_FIELD_H

#include "io/hdf5_library.h"

/* An attribute that is one string; "" if there is none, or if it does not fit. */
void lam_hdf5_text(hid_t object, const char *attribute, char *text, size_t size);

/* The dataset's "units", or its "unit". */
void lam_hdf5_units(hid_t dataset, char *text, size_t size);

/* Returns the rank, or -1 unless `object` is a dataset of numbers. */
int lam_hdf5_shape(hid_t object, hsize_t shape[H5S_MAX_RANK]);

typedef struct lam_hdf5_quantity {
    double value; /* NaN if there is none */
    char units[32];
} lam_hdf5_quantity;

/* The first value of the dataset at `path`: many files repeat a setting for each frame. */
lam_hdf5_quantity lam_hdf5_quantity_at(hid_t group, const char *path);

#endif
