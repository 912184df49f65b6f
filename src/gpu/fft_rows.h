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

/* Neighbouring threads take this many columns, so that both their reads and their writes fill sectors. */
#define LAM_FFT_ABREAST 8

struct lam_fft_columns_params {
    int64_t pitch; /* in bins */
    int32_t first; /* columns are numbered through all the images */
    int32_t length, across, columns, batch;
    int32_t is_inverse, is_inward;
};

#endif
