/* Arrays as other libraries hand them over: in any order of axes, with gaps, backwards, unaligned or
 * big-endian, and in host memory or a device's. */
#ifndef LAM_TESTS_PLACED_H
#define LAM_TESTS_PLACED_H

#include "lamella/lamella.h"
#include "support/rig.h"

typedef struct placed {
    lam_array array; /* for the public API */
    test_rig *owner;
    lam_span memory; /* the owner's, unless that is NULL */
    char *block;     /* on the host, with guard bytes around and between the elements */
    int64_t bytes, origin;
} placed;

/* A copy of a packed array, laid out at random, or packed if `seed` is NULL. `owner` is a rig on the
 * simulator or on cuda, or NULL for the host. The upload is only enqueued, in the queue that is the array's
 * stream. */
placed place(const lam_array *packed, test_rig *owner, uint64_t *seed);

/* Brings the elements back into `packed`, which may be NULL, and fails if a guard byte has changed. Device
 * memory stays the rig's. */
void unplace(placed *from, const lam_array *packed);

#endif
