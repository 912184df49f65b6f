/* What fft_rows.kernel shares with its host. */
#ifndef LAM_GPU_FFT_ROWS_H
#define LAM_GPU_FFT_ROWS_H

#include "core/exact.h"

#define LAM_FFT_THREADS 256

struct lam_fft_rows_params {
    int64_t pitch; /* of the caller's rows */
    int32_t length, rows;
    int32_t batch, is_inverse;
};

#endif
