/* Where an HDF5 dataset's values lie: in one array, in chunks, or in other files, which must all be there. */
#ifndef LAM_IO_HDF5_STORAGE_H
#define LAM_IO_HDF5_STORAGE_H

#include "io/hdf5_dataset.h"

/* Fills in the members from `offset` on. `is_plain` says that the stored type is the one that is delivered.
 */
lam_status lam_hdf5_examine_storage(lam_hdf5_dataset *dataset, bool is_plain, const char *file,
                                    lam_error *err);

#endif
