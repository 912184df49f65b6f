/* Arrays that grow by one, and need not store their capacity. */
#ifndef LAM_CORE_GROW_H
#define LAM_CORE_GROW_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Makes room for one more in an array of `count` that only ever grew this way. NULL leaves it as it was. */
static inline void *lam_grow(void *array, int64_t count, size_t unit)
{
    const bool is_full = (count & (count - 1)) == 0;
    return is_full ? realloc(array, (count ? 2 * count : 1) * unit) : array;
}

#endif
