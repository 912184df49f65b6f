/* Minimum, maximum, mean and deviation of a volume, with the same bits for any boxes in any order. */
#ifndef LAM_IO_STATS_H
#define LAM_IO_STATS_H

#include "core/volume.h"

enum {
    LAM_STATS_RUN = 64, /* rows are cut only at multiples of this */
    LAM_STATS_BINS = 256,
};

/* Exact sums of doubles: bin i counts units of 2^(8 i - 1075), and never carries into the next. */
typedef struct lam_stats {
    __int128 sum[LAM_STATS_BINS], squares[LAM_STATS_BINS];
    int64_t count;
    float min, max;
} lam_stats;

typedef struct lam_summary {
    bool is_finite; /* if not, the rest means nothing */
    float min, max, mean, deviation;
} lam_summary;

void lam_stats_init(lam_stats *stats);

/* Takes packed rows of `width` voxels. The plain version gives the same bits without vector instructions. */
void lam_stats_add(lam_stats *stats, const void *voxels, lam_dtype dtype, int64_t width, int64_t rows);
void lam_stats_add_plain(lam_stats *stats, const void *voxels, lam_dtype dtype, int64_t width, int64_t rows);

void lam_stats_merge(lam_stats *into, const lam_stats *from);
lam_summary lam_stats_summarise(const lam_stats *stats);

#endif
