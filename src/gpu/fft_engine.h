/* What an FFT library provides to gpu/fft.c, under the rules of gpu/backend.h. */
#ifndef LAM_GPU_FFT_ENGINE_H
#define LAM_GPU_FFT_ENGINE_H

#include "gpu/backend.h"
#include "gpu/fft.h"

/* The alignment of the spans that a GPU library is given, enough for any OpenCL sub-buffer. */
#define LAM_FFT_ALIGN 4096

typedef struct lam_fft_plan {
    struct lam_fft_plan *next;
    lam_device *device;
    int64_t length;
    int64_t batch;        /* rows at a time, on a GPU */
    int64_t spare_bytes;  /* the most that a GPU library may ask for */
    pthread_mutex_t lock; /* held while a batch is enqueued */
} lam_fft_plan;

/* Complex columns as long as the plan, transformed in place. */
typedef struct lam_fft_columns {
    lam_fft_rows bins;
    int64_t across, images;
    bool is_inverse;
} lam_fft_columns;

struct lam_fft_engine {
    size_t plan_size;
    bool (*is_missing)(void);            /* optional: then lam_fft_stockham stands in */
    lam_status (*check)(lam_error *err); /* optional: can it be used? */
    lam_status (*plan)(lam_fft_plan *plan, lam_error *err);
    void (*destroy)(lam_fft_plan *plan);

    /* Either the first two, for all of a call, or else one forward transform of a batch of packed complex
     * rows, in place. */
    lam_status (*run)(lam_queue *queue, lam_fft_plan *plan, const lam_fft *fft, lam_error *err);
    lam_status (*run_columns)(lam_queue *queue, lam_fft_plan *plan, const lam_fft_columns *columns,
                              lam_error *err);
    lam_status (*run_batch)(lam_queue *queue, lam_fft_plan *plan, lam_span data, lam_span spare,
                            lam_error *err);
};

extern const lam_fft_engine lam_fft_fftw, lam_fft_cufft, lam_fft_vkfft, lam_fft_stockham;

#endif
