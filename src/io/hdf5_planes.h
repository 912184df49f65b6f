/* A virtual dataset that only stacks whole planes of others, as a detector's files are joined into a scan.
 * Read from its parts, it is as fast as they are; through the library, one thread reads and decodes at a
 * time. */
#ifndef LAM_IO_HDF5_PLANES_H
#define LAM_IO_HDF5_PLANES_H

#include "io/hdf5_dataset.h"

/* Adds mapping `index`, which draws on `part`, whose `name` is "file:/path", to the dataset's planes. Call it
 * between lam_hdf5_enter() and lam_hdf5_leave(). */
void lam_hdf5_planes_map(lam_hdf5_dataset *dataset, hid_t properties, size_t index, hid_t part,
                         const char *name);
void lam_hdf5_planes_release(lam_hdf5_planes *planes);

/* Once every plane is mapped. */
lam_status lam_hdf5_planes_open(const lam_hdf5_planes *planes, const char *name,
                                const lam_source_params *params, lam_source **out, lam_error *err);

#endif
