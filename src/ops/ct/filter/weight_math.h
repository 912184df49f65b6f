/* What a line integral is multiplied by before it is filtered; shared by C, CUDA and OpenCL.
 *
 * A scan may measure one line several times: from both ends, and on each turn of a helix. Each measurement
 * has a trust, which falls smoothly to zero where the data end, and weighs its share of the line's whole
 * trust. This is Parker's weight in the general form of Noo et al. (2002), and serves offset detectors and
 * helices too. */
#ifndef LAM_OPS_CT_FILTER_WEIGHT_MATH_H
#define LAM_OPS_CT_FILTER_WEIGHT_MATH_H

#include "core/exact.h"

#define WEIGHT_PI 3.14159265F
#define WEIGHT_GAPS 3

/* Directions as one view has them. */
enum {
    WEIGHT_AHEAD, /* along the beam, and square to the axis */
    WEIGHT_ASIDE,
    WEIGHT_ALONG, /* the axis */
};

typedef struct weight_view {
    /* From a cone's source to pixel (0, 0), and on to the next column and row. In a parallel beam only
     * WEIGHT_ASIDE is used, and counts from the axis. */
    float ray[3], across[3], up[3];
    float radius; /* from the axis to the source */
    float angle;  /* from the start of the arc */
    float gain;   /* all that is the same for the whole view */
} weight_view;

typedef enum weight_sharing {
    WEIGHT_EVEN,    /* the gain says it all */
    WEIGHT_OPPOSED, /* a line may be measured again from its other end */
    WEIGHT_HELICAL,
} weight_sharing;

typedef struct weight_scan {
    int32_t is_cone, sharing;
    float arc[2], gaps[WEIGHT_GAPS][2]; /* from and to; unused gaps lie far away */
    float side_base, side_slope;        /* trust rises with the distance from the short side's edge */
    float middle_row, row_slope;        /* and, in a helix, from the top and the bottom */
    float rows_per_rad;                 /* how a point on the axis moves over the detector */
    int32_t turns;                      /* how many turns away it may still be seen */
} weight_scan;

LAM_INLINE float weight_reciprocal(float positive)
{
    const float root = lam_rsqrt(positive);
    return root * root;
}

LAM_INLINE float weight_rise(float x)
{
    x = lam_fmin(lam_fmax(x, 0.0F), 1.0F);
    return x * x * (3.0F - 2.0F * x);
}

/* Within 1e-5 from -1 to 1: Abramowitz and Stegun, 4.4.47. */
LAM_INLINE float weight_atan(float x)
{
    const float s = x * x;
    return x * (0.9998660F + s * (-0.3302995F + s * (0.1801410F + s * (-0.0851330F + s * 0.0208351F))));
}

LAM_INLINE float weight_trust(const weight_scan *scan, float angle, float aside)
{
    float inside = lam_fmin(angle - scan->arc[0], scan->arc[1] - angle);
    for (int i = 0; i < WEIGHT_GAPS; i++)
        inside = lam_fmin(inside, lam_fmax(scan->gaps[i][0] - angle, angle - scan->gaps[i][1]));
    return weight_rise(inside * (6.0F / WEIGHT_PI)) * weight_rise(scan->side_base + scan->side_slope * aside);
}

LAM_INLINE float weight_row_trust(const weight_scan *scan, float row)
{
    return weight_rise(1.0F - lam_fmax(row - scan->middle_row, scan->middle_row - row) * scan->row_slope);
}

/* The line passes `aside` of the axis, and its other end lies `bend` past the opposite view. In a helix,
 * rays count as one line if they come closest to the axis at the same point. */
LAM_INLINE float weight_share(const weight_scan *scan, int32_t sharing, float angle, float aside, float bend,
                              float row, float rows_per_rad)
{
    float own = weight_trust(scan, angle, aside), others = 0.0F;
    if (sharing == WEIGHT_OPPOSED) {
        const float past = angle + bend;
        others = weight_trust(scan, past + (past < WEIGHT_PI ? WEIGHT_PI : -WEIGHT_PI), -aside);
    } else {
        own *= weight_row_trust(scan, row);
        for (int32_t halves = -2 * scan->turns - 1; halves <= 2 * scan->turns + 1; halves++) {
            const float later = (float)halves * WEIGHT_PI + (halves & 1 ? bend : 0.0F);
            if (halves != 0)
                others += weight_trust(scan, angle + later, halves & 1 ? -aside : aside) *
                          weight_row_trust(scan, row + later * rows_per_rad);
        }
    }
    return 1.0F - others * weight_reciprocal(own + others + 1e-20F);
}

/* `is_cone` and `sharing` are the scan's, apart so that a caller can make them constants.
 *
 * A cone's own factor is the Jacobian from source and column to parallel rays, times the cosine that lays
 * the ray flat. It is Feldkamp's for an upright detector, and for any other it keeps a sample that does not
 * change along the axis exact. */
LAM_INLINE float weight_at(const weight_scan *scan, bool is_cone, int32_t sharing, const weight_view *view,
                           float column, float row)
{
    float start[3], ray[3];
    for (int i = 0; i < 3; i++) {
        start[i] = view->ray[i] + row * view->up[i];
        ray[i] = start[i] + column * view->across[i];
    }
    float weight = view->gain, aside = ray[WEIGHT_ASIDE], bend = 0.0F, rows_per_rad = scan->rows_per_rad;
    if (is_cone) {
        const float ahead = ray[WEIGHT_AHEAD], flat = ahead * ahead + aside * aside;
        const float area = start[WEIGHT_AHEAD] * view->across[WEIGHT_ASIDE] -
                           start[WEIGHT_ASIDE] * view->across[WEIGHT_AHEAD];
        weight *= ahead * lam_rsqrt(flat + ray[WEIGHT_ALONG] * ray[WEIGHT_ALONG]) * lam_rsqrt(area * area);

        const float unit = lam_rsqrt(flat), sine = aside * unit, cosine = ahead * unit;
        bend = 4.0F * weight_atan(sine * weight_reciprocal(1.0F + cosine));
        aside = view->radius * sine;
        rows_per_rad *= weight_reciprocal(cosine * cosine);
    }
    if (sharing == WEIGHT_EVEN)
        return weight;
    return weight * weight_share(scan, sharing, view->angle, aside, bend, row, rows_per_rad);
}

#endif
