/* The back-projector of FBP and FDK: from a stack of sinograms to the volume.
 *
 * A voxel becomes `scale` times the sum, over the views in ascending order, of the sinograms' bilinear
 * interpolant where the voxel lands, divided by w squared; see lam_geometry_matrix(). Beyond the detector the
 * pixels are zero. The bytes are the same for any split, but differ by rounding between back ends. */
#ifndef LAM_OPS_CT_BACK_BACK_H
#define LAM_OPS_CT_BACK_BACK_H

#include "ops/ct/geometry.h"
#include "stream/op.h"

typedef struct lam_back_params {
    const lam_geometry *geometry; /* borrowed until the operation is destroyed */
    double scale;
    double radius; /* voxels farther than this from the z axis are zero and cost nothing; 0 for no limit */
} lam_back_params;

/* An operation that is yet to be prepared, or NULL when out of memory. Its input must have the size of
 * geometry->sinograms. */
lam_op *lam_back_create(const lam_back_params *params);

#endif
