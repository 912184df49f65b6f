/* Which part of the sinograms a box of the volume projects onto: need() and divide() for a back-projector.
 *
 * Only the rows follow the box, and only its planes decide them. Over an orbit a tile sweeps as many rows and
 * columns as its distance from the axis allows, so a plan's memory would gain nothing from more. */
#ifndef LAM_OPS_CT_FOOTPRINT_H
#define LAM_OPS_CT_FOOTPRINT_H

#include "ops/ct/geometry.h"

/* The views fall into groups of neighbours, and a part of an operation takes whole groups. */
typedef struct lam_footprint {
    const lam_geometry *geometry;
    int groups;          /* also the most parts */
    int first, end;      /* the groups of this part */
    int32_t *low, *high; /* the half-open range of rows, by plane and then by group */
} lam_footprint;

/* Covers both rows on either side of where a point lands, with room for float's rounding, for all points that
 * are within `spread` along each axis of a voxel within `radius` of the z axis. The radius may be infinite.
 * Release it also after a failure. */
lam_status lam_footprint_init(lam_footprint *footprint, const lam_geometry *geometry, double radius,
                              double spread, lam_error *err);
void lam_footprint_release(lam_footprint *footprint);

/* Turns a bytewise copy of the whole into one of `count` parts, whose views ascend with `index`. */
void lam_footprint_divide(lam_footprint *part, int index, int count);

/* All columns, the part's views, and at least one row; inside the sinograms, and monotonic as need() must be.
 */
lam_box lam_footprint_need(const lam_footprint *footprint, lam_box out);

#endif
