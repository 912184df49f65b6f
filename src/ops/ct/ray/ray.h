/* The pair of linear maps on which iterative methods run: the projector, and its exact transpose.
 *
 * Both are internal operations. The constructors return one that has not been prepared, or NULL when out of
 * memory. `geometry` is borrowed, must have passed lam_geometry_check(), and must outlive the operation and
 * its copies. Their operands are for their own parts: leave them unset.
 *
 * The bytes are the same for any split on one back end, and equal within rounding across back ends. */
#ifndef LAM_OPS_CT_RAY_RAY_H
#define LAM_OPS_CT_RAY_RAY_H

#include "ops/ct/geometry.h"
#include "stream/op.h"

/* From a volume to sinograms: the integral along the whole line through each pixel's centre, in voxel
 * lengths, times `scale`. It follows Joseph (1982): a ray steps from plane to plane along its main axis and
 * is interpolated linearly in the other two. Beyond the volume there are zeros. */
lam_op *lam_ray_project_create(const lam_geometry *geometry, double scale);

/* From sinograms to a volume: the transpose of the projector with the same arguments. */
lam_op *lam_ray_adjoint_create(const lam_geometry *geometry, double scale);

#endif
