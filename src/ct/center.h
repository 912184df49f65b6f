/* Finds the column on which the axis of rotation lands. */
#ifndef LAM_CT_CENTER_H
#define LAM_CT_CENTER_H

#include <stdint.h>

#include "core/team.h"

/* A few rows of a scan: spread over the detector, or near the mid-plane of a cone. Up to eight are plenty,
 * and some may hold only air. */
typedef struct lam_center_sample {
    const float *values; /* finite line integrals, packed: the column varies fastest, then the view */
    int64_t columns, views, rows;
    const double *angles_rad; /* one for each view, in any order, as lam_orbit_pose() takes them */
    double source_detector;   /* in columns; 0 for a parallel beam */
} lam_center_sample;

/* Below this confidence a person should check the result. */
#define LAM_CENTER_DOUBTFUL 0.5

typedef struct lam_center {
    double column;     /* from 0, as lam_orbit.center[0] */
    double confidence; /* from 0 to 1: how much better the data agree there than elsewhere */
} lam_center;

/* The answer depends on the sample alone, not on `team`, which may be NULL. If there is a sample but no
 * column stands out, it is the detector's middle with a confidence of 0. Blank rows, and views that span much
 * less than half a turn, fail with LAM_ERR_USAGE and the bare reason. */
lam_status lam_center_find(const lam_center_sample *sample, lam_team *team, lam_center *center,
                           lam_error *err);

#endif
