/* Fourier transforms of many real rows, and of real images: FFTW on the host, cuFFT on cuda, VkFFT on opencl,
 * and kernels of our own where one of the last two is missing.
 *
 * With one library and device model, a row's bytes depend on nothing but that row: not on how many others
 * there are, nor on where it lies. Across back ends, results agree within 1e-6 of the row's RMS. Neither
 * direction is normalised, so there and back multiplies by the length. */
#ifndef LAM_GPU_FFT_H
#define LAM_GPU_FFT_H

#include "gpu/device.h"

#define LAM_FFT_MAX_LENGTH (1 << 22)

typedef enum lam_fft_direction {
    LAM_FFT_FORWARD, /* samples to bins, with exp(-2 pi i j k / length) */
    LAM_FFT_INVERSE, /* bins to samples; the imaginary parts of bin 0 and of a Nyquist bin are ignored */
} lam_fft_direction;

/* A row of bins is this many pairs of floats, real then imaginary. */
static inline int64_t lam_fft_bins(int64_t length)
{
    return length / 2 + 1;
}

/* Rows of floats in device memory, from any multiple of 4 bytes. What lies between them is left alone. */
typedef struct lam_fft_rows {
    lam_span span;
    int64_t pitch; /* in floats */
} lam_fft_rows;

typedef struct lam_fft {
    lam_fft_direction direction;
    int64_t length; /* samples in a row: any from 1 to LAM_FFT_MAX_LENGTH */
    int64_t rows;
    lam_fft_rows from, to; /* apart, or else one span with one pitch; `from` is otherwise left as it was */
    lam_span work;         /* lam_fft_work_bytes(), apart from both and from the work of any other queue */
} lam_fft;

/* Whether our own kernels stand in for the back end's library. Starts no device. */
bool lam_fft_lacks_library(const lam_backend *backend);

/* LAM_ERR_BACKEND, with the cure, if it cannot transform. Starts no device. */
lam_status lam_fft_available(const lam_backend *backend, lam_error *err);

/* For either direction and any number of rows: none on the host, and on a GPU about 40M at most for rows of
 * up to 2^16. */
int64_t lam_fft_work_bytes(const lam_device_info *device, int64_t length);

/* Plans both directions now, which can take seconds. The device keeps the plan, and its small tables, until
 * it closes. */
lam_status lam_fft_load(lam_device *device, int64_t length, lam_error *err);

/* Only enqueues, once the length is loaded. */
lam_status lam_queue_fft(lam_queue *queue, const lam_fft *fft, lam_error *err);

/* ---- Images ---- */

/* An image becomes `height` rows of lam_fft_bins(width) bins: row j has the frequency j, or j - height beyond
 * the middle. Its bytes depend on nothing but that image. */
typedef struct lam_fft2 {
    lam_fft_direction direction;
    int64_t width, height;
    int64_t images; /* each follows the last row of the one before */
    lam_fft_rows from,
        to;        /* as for rows, but bins lie on multiples of 8 bytes, and the inverse spoils them */
    lam_span work; /* lam_fft2_work_bytes() */
} lam_fft2;

int64_t lam_fft2_work_bytes(const lam_device_info *device, int64_t width, int64_t height);
lam_status lam_fft2_load(lam_device *device, int64_t width, int64_t height, lam_error *err);
lam_status lam_queue_fft2(lam_queue *queue, const lam_fft2 *fft, lam_error *err);

/* The least even length from `least` on that all libraries are quick at. */
int64_t lam_fft_good_length(int64_t least);

#endif
