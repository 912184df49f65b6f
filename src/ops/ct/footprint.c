#include "ops/ct/footprint.h"

#include <math.h>
#include <stdlib.h>

#define MAX_GROUPS 256

typedef struct range {
    double lo, hi;
} range;

static const range everything = {-INFINITY, INFINITY}, nothing = {INFINITY, -INFINITY};

/* Unlike fmin() and fmax(), these are single instructions. */
static double lesser(double a, double b)
{
    return a < b ? a : b;
}

static double greater(double a, double b)
{
    return a > b ? a : b;
}

static range join(range a, range b)
{
    return (range){lesser(a.lo, b.lo), greater(a.hi, b.hi)};
}

/* A plane as one view sees it: the point (x, y) from its middle lands on row (n . p) / (w . p), with
 * p = (x, y, 1). */
typedef struct sight {
    double n[3], w[3];
} sight;

static range rows_of_rectangle(const sight *s, const double half[2])
{
    if (s->w[2] <= fabs(s->w[0]) * half[0] + fabs(s->w[1]) * half[1])
        return everything;
    range rows = nothing;
    for (int corner = 0; corner < 4; corner++) {
        const double p[3] = {corner & 1 ? half[0] : -half[0], corner & 2 ? half[1] : -half[1], 1};
        const double row = lam_dot(s->n, p) / lam_dot(s->w, p);
        rows = join(rows, (range){row, row});
    }
    return rows;
}

/* The points that land on one row form a line, and those of the first and last row touch the circle. That is
 * a quadratic in the row, here counted from the middle's. */
static range rows_of_disc(const sight *s, double radius)
{
    const double r2 = radius * radius, a = s->w[2] * s->w[2] - r2 * (s->w[0] * s->w[0] + s->w[1] * s->w[1]);
    if (!(a > 0 && s->w[2] > 0))
        return everything;
    const double middle = s->n[2] / s->w[2];
    const double nx = s->n[0] - middle * s->w[0], ny = s->n[1] - middle * s->w[1];
    const double b = r2 * (nx * s->w[0] + ny * s->w[1]), root = sqrt(b * b + a * r2 * (nx * nx + ny * ny));
    return (range){middle - (root + b) / a, middle + (root - b) / a};
}

/* Widens each plane's range of rows to hold this view's, with the planes moved by `lift`. */
static void add_view(range *planes, const lam_geometry *geometry, int64_t view, double radius, double spread,
                     double lift)
{
    double m[3][4];
    lam_geometry_matrix(geometry, view, m);
    const int64_t *size = geometry->volume;
    const double middle[3] = {(double)(size[LAM_X] - 1) / 2, (double)(size[LAM_Y] - 1) / 2, lift};
    const double half[2] = {middle[0] + spread, middle[1] + spread};
    const double n = lam_dot(m[1], middle) + m[1][3], w = lam_dot(m[2], middle) + m[2][3];

    /* A kernel's error grows with the terms of its sums, and as w shrinks. */
    double terms = 0, nearest = m[2][3];
    for (int i = 0; i < 3; i++) {
        terms += (fabs(m[1][i]) + fabs(m[2][i]) * (double)geometry->sinograms[LAM_ROW]) * (double)size[i];
        nearest += lesser(0, m[2][i] * (double)(size[i] - 1));
    }
    const double slack = 0.02 + 1e-6 * (terms / nearest + (double)geometry->sinograms[LAM_ROW]);

    for (int64_t z = 0; z < size[LAM_Z]; z++) {
        const sight s = {{m[1][0], m[1][1], n + m[1][2] * (double)z},
                         {m[2][0], m[2][1], w + m[2][2] * (double)z}};
        const range box = rows_of_rectangle(&s, half), disc = rows_of_disc(&s, radius + spread * sqrt(2));
        planes[z] =
            join(planes[z], (range){greater(box.lo, disc.lo) - slack, lesser(box.hi, disc.hi) + slack});
    }
}

/* Stores the envelope, since need() may not move back where rows fall as z rises. */
static void store_group(lam_footprint *footprint, int group, const range *planes)
{
    const int64_t count = footprint->geometry->volume[LAM_Z];
    const double rows = (double)footprint->geometry->sinograms[LAM_ROW];
    double lo = rows - 1, hi = 1;
    for (int64_t up = 0, down = count - 1; up < count; up++, down--) {
        lo = lesser(lo, floor(planes[down].lo));
        hi = greater(hi, floor(planes[up].hi) + 2);
        footprint->low[down * footprint->groups + group] = (int32_t)greater(lo, 0);
        footprint->high[up * footprint->groups + group] = (int32_t)lesser(hi, rows);
    }
}

static int64_t first_view(const lam_footprint *footprint, int group)
{
    return footprint->geometry->sinograms[LAM_VIEW] * group / footprint->groups;
}

lam_status lam_footprint_init(lam_footprint *footprint, const lam_geometry *geometry, double radius,
                              double spread, lam_error *err)
{
    const int64_t count = geometry->volume[LAM_Z];
    const int groups = (int)lam_min(geometry->sinograms[LAM_VIEW], MAX_GROUPS);
    *footprint = (lam_footprint){.geometry = geometry, .groups = groups, .end = groups};
    footprint->low = malloc(count * groups * sizeof *footprint->low);
    footprint->high = malloc(count * groups * sizeof *footprint->high);
    range *planes = calloc(count, sizeof *planes);
    if (!footprint->low || !footprint->high || !planes) {
        free(planes);
        return lam_fail_memory(err, "the geometry");
    }

    for (int group = 0; group < groups; group++) {
        for (int64_t z = 0; z < count; z++)
            planes[z] = nothing;
        for (int64_t view = first_view(footprint, group); view < first_view(footprint, group + 1); view++) {
            add_view(planes, geometry, view, radius, spread, spread);
            if (spread > 0)
                add_view(planes, geometry, view, radius, spread, -spread);
        }
        store_group(footprint, group, planes);
    }
    free(planes);
    return LAM_OK;
}

void lam_footprint_release(lam_footprint *footprint)
{
    free(footprint->low);
    free(footprint->high);
}

void lam_footprint_divide(lam_footprint *part, int index, int count)
{
    part->first = part->groups * index / count;
    part->end = part->groups * (index + 1) / count;
}

lam_box lam_footprint_need(const lam_footprint *footprint, lam_box out)
{
    const int64_t last = footprint->geometry->volume[LAM_Z] - 1;
    const int32_t *low = footprint->low + lam_clamp(out.lo[LAM_Z], 0, last) * footprint->groups;
    const int32_t *high = footprint->high + lam_clamp(out.hi[LAM_Z] - 1, 0, last) * footprint->groups;
    int32_t lo = INT32_MAX, hi = 0;
    for (int group = footprint->first; group < footprint->end; group++) {
        lo = low[group] < lo ? low[group] : lo;
        hi = high[group] > hi ? high[group] : hi;
    }
    return (lam_box){{0, first_view(footprint, footprint->first), lo},
                     {footprint->geometry->sinograms[LAM_COLUMN], first_view(footprint, footprint->end), hi}};
}
