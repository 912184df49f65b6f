/* Finds the axis about which a scan turns, from its poses. It need not be z, nor pass through the origin. */
#ifndef LAM_OPS_CT_FILTER_AXIS_H
#define LAM_OPS_CT_FILTER_AXIS_H

#include "ops/ct/geometry.h"

#define LAM_TRY_ITERATING "use an iterative method, such as --method sirt or cgls"

/* A view as the axis sees it. Vectors are in the directions of weight_math.h: ahead, aside and along. */
typedef struct lam_bearing {
    double angle, height; /* about the axis and along it */
    double radius;        /* from the axis to a cone's source */
    double lean;          /* of a parallel beam, out of the plane that is square to the axis */
    double ray[3];        /* to pixel (0, 0): from a cone's source, else from the axis */
    double across[3], up[3];
} lam_bearing;

/* Fills one bearing for each view, or refuses a scan that has no one axis. */
lam_status lam_axis_find(const lam_geometry *geometry, lam_bearing *bearings, lam_error *err);

#endif
