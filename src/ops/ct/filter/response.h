/* The filter's part of the table that ramp_math.h describes. */
#ifndef LAM_OPS_CT_FILTER_RESPONSE_H
#define LAM_OPS_CT_FILTER_RESPONSE_H

#include "ops/ct/filter/ramp.h"
#include "ops/ct/filter/ramp_math.h"

/* How the output's columns lie about the input's. */
typedef struct lam_widths {
    int64_t in, out;
    int64_t before; /* output column `before` is input column 0 */
} lam_widths;

/* The cheapest way to convolve such rows, with the table's parts from factor `start` on. The tails come last.
 */
ramp_layout lam_response_lay_out(lam_widths widths, int64_t start);

lam_status lam_response_fill(ramp_factor *table, const ramp_layout *layout, lam_widths widths,
                             lam_taper taper, double cutoff, lam_error *err);

#endif
