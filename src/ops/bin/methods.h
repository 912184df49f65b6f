/* The ways to bin. */
#ifndef LAM_OPS_BIN_METHODS_H
#define LAM_OPS_BIN_METHODS_H

#include "ops/bin/passes.h"

/* One pass for small blocks, else one for each axis. Only the factors decide, so the bytes never vary. */
const lam_bin_method *lam_bin_mean(const int64_t factor[3]);

extern const lam_bin_method lam_bin_lanczos, lam_bin_fourier;

/* The table that lam_bin_lanczos reads. Release its values with free(); they are NULL when out of memory. */
float *lam_bin_lanczos_weights(const lam_bin *bin, int64_t *count);

#endif
