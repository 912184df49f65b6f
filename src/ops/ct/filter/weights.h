/* Works out what kind of scan a geometry describes, and from that the numbers of weight_math.h. */
#ifndef LAM_OPS_CT_FILTER_WEIGHTS_H
#define LAM_OPS_CT_FILTER_WEIGHTS_H

#include "ops/ct/filter/weight_math.h"
#include "ops/ct/geometry.h"

typedef struct lam_weights {
    weight_scan scan;
    double field_radius;
} lam_weights;

/* `views`, which may be NULL, gets one entry for each view, with `scale` in its gain. */
lam_status lam_weights_find(const lam_geometry *geometry, double scale, const lam_notices *notices,
                            lam_weights *weights, weight_view *views, lam_error *err);

#endif
