/* What the host reads of a scan before the run: its flats and darks, and a few rows in which to find the
 * centre. */
#ifndef LAM_CT_RAW_H
#define LAM_CT_RAW_H

#include "ct/rig.h"
#include "ops/ct/prep/prep.h"

typedef struct lam_raw {
    const lam_scan *scan;
    const lam_scene *scene;
    lam_team *team;
    lam_normalize_params fields; /* no flats for line integrals */
} lam_raw;

/* Averages the flats and the darks. Close `raw` also after a failure. */
lam_status lam_raw_read(lam_raw *raw, const lam_scan *scan, const lam_scene *scene, lam_error *err);
void lam_raw_close(lam_raw *raw);

/* Sets rig->center. */
lam_status lam_raw_find_center(const lam_raw *raw, lam_rig *rig, lam_error *err);

#endif
