/* Paganin's filter, shared by every back end. Rows are transformed as they arrive, and wait in a ring. Each
 * frequency then has its own kernel from row to row: the filter's transform along that axis. Only the lowest
 * reach far, so that takes a few dozen products a sample for any length of the filter. */
#ifndef LAM_OPS_CT_PREP_PAGANIN_MATH_H
#define LAM_OPS_CT_PREP_PAGANIN_MATH_H

#include "ops/ct/prep/prep_math.h"

#define PAGANIN_GROUP 32 /* floats of a spectrum that share one reach */
#define PAGANIN_ROWS 8   /* that a thread sums at once */
#define PAGANIN_VIEWS 4  /* in a tile, on the way in and out */

/* The table starts with two numbers for each group: its reach, and its first line. A line is PAGANIN_GROUP
 * floats of the table, and a group has one for each distance up to its reach, then PAGANIN_ROWS - 1 of zeros.
 */
typedef struct paganin_params {
    prep_grid grid; /* for the sums, each plane of it stands for PAGANIN_ROWS rows */
    lam_view in, out;
    lam_view ring, sums; /* in the scratch; the sums start with row z0 */
    int64_t sums_offset;
    int32_t z0, z1;
    int32_t columns, rows;
    int32_t padding; /* before the first column, in a row to be transformed */
} paganin_params;

/* Transmissions are held between these. The transforms could not tell a lower one from their rounding. */
#define PAGANIN_DARKEST 1e-6F
#define PAGANIN_MOST_EXPONENT 30.0F

LAM_INLINE float paganin_inward(float line_integral)
{
    return prep_exp(prep_clamp(-line_integral, -PAGANIN_MOST_EXPONENT, PAGANIN_MOST_EXPONENT));
}

LAM_INLINE float paganin_outward(float transmission)
{
    return prep_minus_log(lam_fmax(transmission, PAGANIN_DARKEST));
}

LAM_INLINE int32_t paganin_column(const paganin_params *p, int32_t x)
{
    return prep_max(prep_min(x - p->padding, p->columns - 1), 0);
}

LAM_INLINE int64_t paganin_sum_at(const paganin_params *p, int32_t x, int32_t view, int32_t row)
{
    return p->sums_offset + lam_view_offset(p->sums, x, view, row - p->z0);
}

/* Sums PREP_LANES floats from x on. Rows beyond an output's own reach add zero to it, so it does not matter
 * which others share its turn. */
LAM_INLINE void paganin_sum(const paganin_params *p, LAM_GLOBAL float *scratch, LAM_GLOBAL const float *table,
                            int32_t x, int32_t view, int32_t turn)
{
    LAM_GLOBAL const float *group = table + (int64_t)2 * (x / PAGANIN_GROUP);
    LAM_GLOBAL const float *weights = table + (int64_t)group[1] * PAGANIN_GROUP + x % PAGANIN_GROUP;
    const int32_t reach = (int32_t)group[0], z0 = p->z0 + turn * PAGANIN_ROWS;
    const int32_t count = prep_min(PAGANIN_ROWS, p->z1 - z0);

    float sums[PAGANIN_ROWS][PREP_LANES] = {{0.0F}};
    for (int32_t j = -reach; j < count + reach; j++) {
        const int32_t row = prep_max(prep_min(z0 + j, p->rows - 1), 0);
        LAM_GLOBAL const float *values = scratch + lam_view_offset(p->ring, x, view, row);
        LAM_UNROLLED (i, PAGANIN_ROWS) {
            LAM_GLOBAL const float *line = weights + (int64_t)prep_max(j - i, i - j) * PAGANIN_GROUP;
            PREP_EACH_LANE (lane)
                sums[i][lane] = lam_fma(line[lane], values[lane], sums[i][lane]);
        }
    }
    LAM_UNROLLED (i, PAGANIN_ROWS)
        if (i < count) {
            LAM_GLOBAL float *to = scratch + paganin_sum_at(p, x, view, z0 + i);
            PREP_EACH_LANE (lane)
                to[lane] = sums[i][lane];
        }
}

#endif
