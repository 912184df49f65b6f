/* Sorting numbers, none of which is NaN. */
#ifndef LAM_CORE_SORT_H
#define LAM_CORE_SORT_H

#include <stdint.h>

void lam_sort_floats(float *values, int64_t count);

typedef struct lam_ranked {
    double key;
    int64_t index;
} lam_ranked;

/* By key, and then by index. */
void lam_rank(lam_ranked *items, int64_t count);

#endif
