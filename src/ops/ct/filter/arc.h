/* How a scan's views cover the circle, whatever their order and spacing. */
#ifndef LAM_OPS_CT_FILTER_ARC_H
#define LAM_OPS_CT_FILTER_ARC_H

#include <stdint.h>

#include "ops/ct/geometry.h"

#define LAM_ARC_GAPS 3

/* A step between neighbours is a gap if it is over 5 degrees and far wider than the scan's other wide steps.
 * Anything less is bridged by the views on either side. */
typedef struct lam_arc {
    double start, length; /* from the end of the widest gap to its start; the whole period if there is none */
    double covered;       /* the sum of the shares */
    int gap_count;        /* within the arc; only the first few are listed */
    double gaps[LAM_ARC_GAPS][2]; /* from and to, counted from the start */
} lam_arc;

/* Angles count modulo `period`. `shares`, which may be NULL, gets the angle that each view stands for:
 * halfway to each neighbour, evenly divided among repeats, and as much beside a gap as on the other side. */
lam_status lam_arc_measure(const double *angles, int64_t count, double period, lam_arc *arc, double *shares,
                           lam_error *err);

#endif
