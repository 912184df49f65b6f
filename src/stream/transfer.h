/* Moves one stride in and another out at once, on all of a worker's threads. */
#ifndef LAM_STREAM_TRANSFER_H
#define LAM_STREAM_TRANSFER_H

#include "core/trace.h"
#include "io/sink.h"
#include "io/source.h"
#include "stream/worker.h"

typedef struct lam_transfer {
    lam_source *source;
    lam_sink *sink;
    lam_box in, out;                 /* in the source's and the sink's coordinates; either may be empty */
    lam_span to_device, from_device; /* staging, which no queued work may be using */
    int64_t chunk_bytes;
    lam_deadline deadline;
    lam_track track;
} lam_transfer;

/* When this returns LAM_OK, `in` is on the device and `out` is written. */
lam_status lam_transfer_run(lam_worker *worker, const lam_transfer *transfer, lam_error *err);

#endif
