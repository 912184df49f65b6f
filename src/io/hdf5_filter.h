/* HDF5's two usual filters, shuffle and then deflate, done here so that they run outside the library's lock.
 */
#ifndef LAM_IO_HDF5_FILTER_H
#define LAM_IO_HDF5_FILTER_H

#include "core/box.h"

/* Shuffling stores the first byte of each of `count` values, then the second of each, and so on. */
void lam_shuffle(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int unit);
void lam_unshuffle(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int unit);

/* Room that always suffices for lam_deflate(). */
static inline int64_t lam_deflate_bound(int64_t bytes)
{
    return bytes + bytes / 256 + 256;
}

/* Both use zlib's framing. This returns the length, or 0 when out of memory. */
int64_t lam_deflate(void *to, const void *from, int64_t bytes, int level);

/* Returns whether the data is sound and comes to exactly `to_bytes`. */
bool lam_undeflate(void *to, int64_t to_bytes, const void *from, int64_t from_bytes);

#endif
