/* Draws pairs of opposite parallel projections from a scan, for the search for its centre. */
#ifndef LAM_CT_OPPOSITES_H
#define LAM_CT_OPPOSITES_H

#include "core/sort.h"
#include "ct/center.h"
#include "ops/ct/filter/arc.h"
#include "ops/ct/geometry.h"

/* A sample's views in the order of their angles, which count from the start of the arc. */
typedef struct lam_sorted_views {
    const lam_center_sample *sample;
    lam_arc arc;
    lam_ranked *order;
} lam_sorted_views;

static inline const float *lam_sorted_line(const lam_sorted_views *views, int64_t rank, int64_t row)
{
    return views->sample->values +
           (row * views->sample->views + views->order[rank].index) * views->sample->columns;
}

typedef struct lam_opposites {
    int64_t columns, rows;
    double source_detector;
    lam_arc arc;
    double blur; /* the Gaussian's sigma, in columns */

    /* The views, averaged over steps in which no detail moves by much more than the blur, and without
     * stripes.
     */
    int64_t bins;
    double step, *angles;
    float *values; /* the column varies fastest, then the row */

    double *bends; /* for each column, from a parallel ray's angle to that of the view that holds it */
} lam_opposites;

/* The blur is raised where the views are too sparse for it. Release the result whatever the status. */
lam_status lam_opposites_init(lam_opposites *opposites, const lam_sorted_views *views, double blur,
                              lam_error *err);
void lam_opposites_release(lam_opposites *opposites);

/* The first sides lie at `count` angles from `first` on, and the others `lag` short of half a turn later. */
typedef struct lam_pairs {
    int64_t count;
    double first, step;
    double lag; /* 0 unless the scan's ends do not overlap; there is then one pair */
} lam_pairs;

/* Assumes a centre for sorting a cone's rays, and spreads at most `most` pairs over what is seen twice. */
lam_pairs lam_opposites_aim(lam_opposites *opposites, double center, int64_t most);

/* The floats that lam_opposites_draw() needs. */
int64_t lam_opposites_work(const lam_opposites *opposites);

/* `slopes` gets each row's blurred derivative at this angle, and 0 where the scan does not tell; `known` gets
 * 0 for such a column and 1 for the others. Unless `mirror` is NaN, column u also needs `mirror` - u on the
 * detector. */
void lam_opposites_draw(const lam_opposites *opposites, double angle, double mirror, float *slopes,
                        float *known, float *work);

#endif
