/* A window's lines along one axis, copied a batch at a time into rows that have room for their transforms,
 * and from there into another window. */
#ifndef LAM_OPS_BIN_LINES_H
#define LAM_OPS_BIN_LINES_H

#include "gpu/fft.h"
#include "ops/bin/fourier_math.h"
#include "stream/op.h"

typedef struct lam_lines {
    const lam_call *call;
    int axis;
    int64_t length; /* of a line in `from` */
    lam_window from, to;
    lam_box out;     /* the start of each row goes to the line's start, of which this is kept */
    lam_span work;   /* lam_lines_bytes(), and then what the batches get */
    double scale;    /* on the way in */
    bool has_levels; /* a line goes without its rough mean, and gets it back on the way out */
} lam_lines;

typedef struct lam_line_batch {
    const lam_lines *lines;
    fourier_params place; /* which lines these are */
    lam_fft_rows rows;
    lam_span work;
} lam_line_batch;

typedef lam_status lam_line_treatment(const void *context, const lam_line_batch *batch, lam_error *err);

/* For up to `count` lines. */
int64_t lam_lines_bytes(int64_t length, int64_t count);
lam_status lam_lines_load(lam_device *device, lam_error *err);
lam_status lam_lines_run(const lam_lines *lines, lam_line_treatment *treat, const void *context,
                         lam_error *err);

/* For a treatment: transforms the rows in place, and launches a kernel with them as span 0. */
lam_status lam_line_batch_fft(const lam_line_batch *batch, lam_fft_direction direction, int64_t length,
                              lam_error *err);
lam_status lam_line_batch_launch(const lam_line_batch *batch, const lam_kernel *kernel, int64_t blocks,
                                 const void *params, size_t params_bytes, lam_error *err);

#endif
