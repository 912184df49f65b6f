/* The noise level of a volume, from a bounded sample that its shape alone decides. */
#ifndef LAM_OPS_NOISE_H
#define LAM_OPS_NOISE_H

#include "stream/op.h"

/* Gives the standard deviation of white noise that would look as rough, or 0 if the sample shows none.
 * `axes` says along which the data varies. */
lam_status lam_noise_estimate(lam_probe *probe, const int64_t size[3], const bool axes[3], double *sigma,
                              lam_error *err);

#endif
