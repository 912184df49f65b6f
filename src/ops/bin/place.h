/* Where a binned volume lies. */
#ifndef LAM_OPS_BIN_PLACE_H
#define LAM_OPS_BIN_PLACE_H

#include "core/volume.h"

/* Sets the voxel size, origin and start of `out`, so that it overlays `in` in a viewer. Along each axis, its
 * voxel j lies at `in`'s coordinate shift + j * spacing. An unknown voxel size stays unknown. */
void lam_bin_place(lam_volume *out, const lam_volume *in, const double spacing[3], const double shift[3]);

#endif
