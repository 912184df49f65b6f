/* Moves one stride in and another out at once, on all of a worker's threads. */
#ifndef LAM_STREAM_TRANSFER_H
#define LAM_STREAM_TRANSFER_H

#include "core/trace.h"
#include "io/sink.h"
#include "io/source.h"
#include "stream/outlet.h"

/* Boxes are in the source's or the sink's coordinates, and may be empty. No queued work may be using the
 * staging. */
typedef struct lam_inflow {
    lam_source *source;
    lam_box box;
    lam_span staging;
} lam_inflow;

#define LAM_MAX_INFLOWS (1 + LAM_MAX_OPS * LAM_MAX_OPERANDS)

typedef struct lam_transfer {
    lam_inflow in[LAM_MAX_INFLOWS];
    int in_count;
    lam_outflow out; /* all zero for none */
    int64_t chunk_bytes;
    lam_deadline deadline;
    lam_track track;
} lam_transfer;

/* When this returns LAM_OK, `in` is on the device and `out` is written. */
lam_status lam_transfer_run(lam_worker *worker, const lam_transfer *transfer, lam_error *err);

#endif
