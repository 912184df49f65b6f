/* The noise level of a volume, from a bounded sample that its shape alone decides. */
#ifndef LAM_OPS_NOISE_H
#define LAM_OPS_NOISE_H

#include "stream/op.h"

#define LAM_NOISE_BOXES 64

/* Chooses the sample, and returns how many boxes it has. */
int lam_noise_sample(const int64_t size[3], lam_box boxes[LAM_NOISE_BOXES]);

/* Gives the standard deviation of white noise that would look as rough, or 0 if the sample shows none. `axes`
 * says along which the data varies. */
lam_status lam_noise_estimate(const lam_inquiry *sample, const float *voxels, const bool axes[3],
                              double *sigma, lam_error *err);

#endif
