/* Cuts one chain's output into units of work: the quickest way that fits the budget. */
#ifndef LAM_STREAM_TILING_H
#define LAM_STREAM_TILING_H

#include <stdatomic.h>

#include "stream/chain.h"
#include "stream/fleet.h"
#include "stream/outlet.h"

/* What a job may use. Every worker has the same budget. */
typedef struct lam_budget {
    const lam_device_info *devices; /* each worker's; times are estimated for the first */
    int workers;
    int threads;            /* host threads, for all workers together */
    const lam_fleet *fleet; /* NULL unless ranks share the job; the three above are then this one's part */
    int64_t device_bytes;
    bool is_all_free;        /* the device has no more than that to spare */
    int host_shares;         /* if the host's budget is what limits it: by how much that is larger */
    int64_t spill_bytes;     /* host memory for what waits between sweeps; more goes to a file */
    int resident_ends;       /* how many of the job's input and output lie on the only worker's device */
    const atomic_bool *stop; /* optional: ends the planning, which can take long for thousands of parts */
} lam_budget;

typedef struct lam_tiling {
    int64_t tile[3], cuts[3]; /* the last unit along an axis may be smaller */
    int64_t stride;
    int64_t grain[3]; /* a unit may be cut further on multiples of this */

    /* The most that any unit takes. Staging holds a stride as it crosses the bus; there are two of each. */
    int64_t window_bytes[LAM_MAX_OPS + 1], scratch_bytes[LAM_MAX_OPS], operand_bytes[LAM_MAX_OPS];
    int64_t in_bytes, out_bytes;
    lam_outlet_shape outlet;
    int64_t device_bytes, texture_bytes; /* in all, and the part of that outside the pool */
    int64_t least_chunk_bytes; /* what cannot be cut for a transfer: a row in, or the sink's grain out */

    double seconds, stride_seconds; /* estimates, good for comparing plans */
    double read_factor;             /* voxels read, over those needed */
} lam_tiling;

/* Units start on multiples of `grain`, counted from the corner of the chain's output. Returns false if
 * nothing fits. */
bool lam_tiling_choose(lam_tiling *tiling, const lam_chain *chain, const int64_t grain[2],
                       const lam_budget *budget);

/* The smallest budget for which lam_tiling_choose() succeeds. */
int64_t lam_tiling_least_bytes(const lam_chain *chain, const int64_t grain[2], const lam_budget *budget);

/* A box is one stride of one unit. */
int64_t lam_tiling_boxes(const lam_tiling *tiling, const lam_chain *chain);
int64_t lam_tiling_units(const lam_tiling *tiling);
lam_box lam_tiling_unit(const lam_tiling *tiling, const lam_chain *chain, int64_t index);

#endif
