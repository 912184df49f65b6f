/* Turns flats and a dark into the table that normalize_math.h describes, and finds the dead pixels. */
#ifndef LAM_OPS_CT_PREP_FIELDS_H
#define LAM_OPS_CT_PREP_FIELDS_H

#include "ops/ct/prep/prep.h"

typedef struct lam_fields {
    float *table; /* release it with free(), also after a failure */
    int64_t table_floats;
    int64_t row_lines;
    double level; /* of the beam where it is bright, in the dimmest flat */
    int64_t dead_pixels;
    int64_t reach[3]; /* from a dead pixel to those that fill it */
} lam_fields;

lam_status lam_fields_make(lam_fields *fields, const lam_normalize_params *params, const int64_t size[3],
                           lam_error *err);

#endif
