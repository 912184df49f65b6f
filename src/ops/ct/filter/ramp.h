/* The first half of filtered back-projection: weights, padding and the ramp filter.
 *
 * It turns line integrals into sinograms q whose sum over the views of q(column, row) / w^2, as
 * lam_geometry_matrix() places a voxel, is the attenuation per voxel length there. Every weight follows from
 * the poses alone. The bytes are the same for every split and every back end. */
#ifndef LAM_OPS_CT_FILTER_RAMP_H
#define LAM_OPS_CT_FILTER_RAMP_H

#include "ops/ct/geometry.h"
#include "stream/op.h"

/* What the ramp is multiplied by, from the sharpest to the smoothest. */
typedef enum lam_taper {
    LAM_TAPER_NONE,
    LAM_TAPER_SHEPP_LOGAN,
    LAM_TAPER_COSINE,
    LAM_TAPER_HAMMING,
    LAM_TAPER_HANN,
    LAM_TAPER_PARZEN,
} lam_taper;

typedef struct lam_ramp_params {
    const lam_geometry *geometry; /* of the input; checked, and borrowed until the operation is prepared */
    lam_taper taper;
    double cutoff;       /* where the taper ends, as a share of the Nyquist frequency; 0 means 1 */
    double scale;        /* multiplies the result; 0 means 1 */
    double radius;       /* only voxels this near the z axis matter; 0 for the whole volume */
    lam_notices notices; /* prepare() says where the result can only be approximate */
} lam_ramp_params;

/* Unprepared; NULL when out of memory. prepare() refuses, with LAM_ERR_USAGE, a scan that filtering along
 * the detector's rows cannot reconstruct. */
lam_op *lam_ramp_create(const lam_ramp_params *params);

/* The geometry of the operation's output, for the back-projector. Filtered rows do not end where the detector
 * does, so it has more columns wherever the voxels that matter land beyond it. Release `wide->poses` with
 * free(). Fails as prepare() does, but posts no notices. */
lam_status lam_ramp_geometry(const lam_ramp_params *params, lam_geometry *wide, lam_error *err);

/* The radius, in voxels, of the circle about the axis in which every line is measured: to the detector's
 * farther edge where the scan sees each line from both sides, else to its nearer. It ignores
 * geometry->volume, so it can choose it. Fails as prepare() does. */
lam_status lam_field_radius(const lam_geometry *geometry, double *radius, lam_error *err);

#endif
