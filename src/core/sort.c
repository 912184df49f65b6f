#include "core/sort.h"

#include <stdlib.h>

static int compare_floats(const void *first, const void *second)
{
    const float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

void lam_sort_floats(float *values, int64_t count)
{
    qsort(values, count, sizeof *values, compare_floats);
}

static int compare_ranked(const void *left, const void *right)
{
    const lam_ranked *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void lam_rank(lam_ranked *items, int64_t count)
{
    qsort(items, count, sizeof *items, compare_ranked);
}
