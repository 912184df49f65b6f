/* What is known of each image of a tilt series, gathered from the files that come with it. */
#ifndef LAM_CRYO_TILT_SERIES_H
#define LAM_CRYO_TILT_SERIES_H

#include "core/volume.h"
#include "io/alignment.h"
#include "io/mdoc.h"
#include "ops/cryo/tilt/correct.h"

/* As the options give them; any may be NULL. */
typedef struct lam_series_files {
    const char *stack; /* where angles are looked for that nothing else gives */
    const char *angles, *xf, *aln;
    const char *dose, *dose_order, *defocus; /* each may be a number or a word instead */
    const double *angle_range;
} lam_series_files;

typedef struct lam_tilt_series {
    lam_alignment alignment; /* with every angle */
    lam_exposure *exposures; /* one for each of its images; in the raw image's axes */
    lam_mdoc mdoc;           /* the last that was read; its count is 0 if there was none */
} lam_tilt_series;

/* Release it also after a failure. */
lam_status lam_tilt_series_read(lam_tilt_series *series, const lam_series_files *files, int64_t sections,
                                const lam_notices *notices, lam_error *err);
void lam_tilt_series_release(lam_tilt_series *series);

/* Gives each image's place among the images, by rising angle. Release it with free(); NULL when out of
 * memory.
 */
int64_t *lam_tilt_series_places(const lam_tilt_series *series);

#endif
