/* The way from a chain's last window to a store. The device encodes the first levels of the pyramid, so only
 * their pieces cross the bus; the next level crosses it raw, and the store makes the rest from that.
 *
 * Other sinks are the case where no level is encoded and level 0 is the raw one. Boxes are the sink's. */
#ifndef LAM_STREAM_OUTLET_H
#define LAM_STREAM_OUTLET_H

#include "core/trace.h"
#include "gpu/gather.h"
#include "io/sink.h"
#include "stream/worker.h"

/* What is left after these is too little to keep a device busy, or to hold the host up. */
#define LAM_MAX_ENCODED 2

/* All that an outlet's memory depends on. */
typedef struct lam_outlet_shape {
    const lam_pyramid *pyramid; /* may be NULL if no level is encoded */
    int encoded;
    int64_t stride[3]; /* the largest box that leaves at once */
    int64_t voxel_bytes;
} lam_outlet_shape;

int64_t lam_outlet_device_bytes(const lam_outlet_shape *shape);

/* The least that a lane's part of the ring must hold for the pieces' sake. */
int64_t lam_outlet_least_chunk_bytes(const lam_outlet_shape *shape);

typedef struct lam_outlet {
    lam_outlet_shape shape;
    lam_worker *worker;
    lam_gather_mode mode;
    struct lam_outlet_level {
        lam_span leaving[2], passing; /* what the host fetches from, by turn, and what only kernels use */
        lam_span plane_before, lengths, tables[2], host_tables[2];
    } levels[LAM_MAX_ENCODED];
    lam_span raw[2];
} lam_outlet;

/* Loads the kernels, after refusing a mode that the device cannot run. */
lam_status lam_outlet_load(lam_device *device, lam_gather_mode wanted, lam_error *err);

/* Takes permanent memory from the worker's pool. */
lam_status lam_outlet_open(lam_outlet *outlet, const lam_outlet_shape *shape, lam_worker *worker,
                           lam_gather_mode wanted, lam_error *err);

/* As lam_sink_planes_held(), but so that the rest of the box starts on the grain. */
int64_t lam_outlet_planes_held(const lam_outlet *outlet, const lam_sink *sink, lam_box box);

/* Where a stride's voxels of one level are put, packed. Level 0 is the caller's to fill. */
lam_span lam_outlet_voxels(const lam_outlet *outlet, int level, int turn);

/* Enqueues all that follows from level 0. The boxes of a unit come in order; its first starts on the grain.
 */
lam_status lam_outlet_encode(const lam_outlet *outlet, lam_box box, int turn, lam_error *err);

/* The raw level's share of a box. */
lam_box lam_outlet_raw_box(const lam_outlet *outlet, lam_box box);

/* A stride whose kernels have ended. */
typedef struct lam_outflow {
    const lam_outlet *outlet;
    lam_sink *sink;
    lam_box box;
    int turn;
} lam_outflow;

/* A parcel is what the stride adds to one chunk of the store. Several lanes may deliver parcels at once. */
int64_t lam_outflow_parcels(const lam_outflow *flow);
lam_status lam_outflow_deliver(const lam_outflow *flow, int64_t parcel, lam_deadline deadline,
                               lam_track track, lam_error *err);

#endif
