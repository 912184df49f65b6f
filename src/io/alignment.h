/* How the images of a tilt series are to be moved, as IMOD (.xf) or AreTomo (.aln) found it. */
#ifndef LAM_IO_ALIGNMENT_H
#define LAM_IO_ALIGNMENT_H

#include "core/error.h"

/* The point p of the raw image lies at matrix p + shift in the aligned one, whose tilt axis runs along y.
 * Both count from their image's centre, in pixels of the stack that was aligned. */
typedef struct lam_aligned {
    double matrix[2][2], shift[2];
    double angle_deg;    /* NaN in an .xf */
    int64_t section;     /* of the stack at hand, from 0 */
    int64_t raw_section; /* of the stack that still had its dark images */
} lam_aligned;

typedef struct lam_alignment {
    lam_aligned *images; /* by rising section, without the dark ones; release it with free() */
    int64_t count, raw_count;
    double columns, rows; /* of the stack that was aligned; 0 if unknown */
} lam_alignment;

/* These refuse a file that does not fit a stack of so many sections. An .aln fits whether or not that still
 * has the dark images. */
lam_status lam_alignment_read_xf(const char *path, int64_t sections, lam_alignment *out, lam_error *err);
lam_status lam_alignment_read_aln(const char *path, int64_t sections, const lam_notices *notices,
                                  lam_alignment *out, lam_error *err);

/* For a stack that is aligned already. */
lam_status lam_alignment_none(int64_t sections, lam_alignment *out, lam_error *err);

#endif
