/* Dose weighting and phase flipping of aligned tilt images, whose defocus changes from column to column.
 *
 * An image is filtered in strips that overlap, each for the defocus at its middle, and a pixel blends the two
 * that are nearest. The strips depend on the series alone, so the bytes are the same for every split. */
#ifndef LAM_OPS_CRYO_TILT_CORRECT_H
#define LAM_OPS_CRYO_TILT_CORRECT_H

#include "ops/cryo/optics.h"
#include "stream/op.h"

typedef struct lam_exposure {
    double dose;       /* so far, its own included; 0 for no weighting */
    lam_defocus focus; /* in the image's middle */
    double slope;      /* of the defocus, for each column */
} lam_exposure;

typedef struct lam_correct_params {
    const lam_exposure *exposures; /* one for each plane; borrowed until the operation is destroyed */
    lam_optics optics;
    double pixel_angstrom;
    bool flips_phases;
} lam_correct_params;

/* Unprepared; NULL when out of memory. */
lam_op *lam_correct_create(const lam_correct_params *params);

#endif
