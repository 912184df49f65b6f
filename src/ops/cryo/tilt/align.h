/* From the raw images of a tilt series to aligned ones, of any pixel size, in one interpolation.
 *
 * Each image loses its level, a robust mean of its border, so that it can fade to zero beyond its edges. The
 * bytes are the same for every split and every back end. */
#ifndef LAM_OPS_CRYO_TILT_ALIGN_H
#define LAM_OPS_CRYO_TILT_ALIGN_H

#include "stream/op.h"

#define LAM_ALIGN_MOST_SPACING 64

/* The point p of the output lies at matrix p + shift in the input's section. Both count pixels from their
 * image's centre. */
typedef struct lam_placement {
    double matrix[2][2], shift[2];
    int64_t section;
} lam_placement;

typedef struct lam_align_params {
    const lam_placement
        *placements; /* one for each plane of the output, by rising section; copied by prepare() */
    int64_t size[3]; /* of the output */
    double spacing;  /* of its pixels, in the input's; finer detail than they hold is removed */
    double gain;
} lam_align_params;

/* Unprepared; NULL when out of memory. */
lam_op *lam_align_create(const lam_align_params *params);

#endif
