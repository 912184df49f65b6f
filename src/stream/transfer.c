/* A thread takes a chunk all the way: read, upload and wait, or download, wait and write. It is the number of
 * threads that keeps the bus busy in both directions, and each chunk stays in its thread's cache. */
#include "stream/transfer.h"

#include "core/host.h"
#include "stream/chunks.h"
#include "stream/resident.h"

/* Below this, the cost of a call outweighs the gain from another thread. */
#define LEAST_CHUNK_BYTES (256 << 10)

typedef struct mover {
    lam_worker *worker;
    const lam_transfer *transfer;
    lam_chunks in[LAM_MAX_INFLOWS], out;
    int64_t in_count, parcels;
} mover;

static lam_span chunk_span(lam_span staging, const lam_chunks *chunks, lam_box box, lam_dtype dtype)
{
    return lam_span_part(staging, lam_chunk_offset(chunks, box) * lam_dtype_bytes(dtype),
                         lam_box_voxels(box) * lam_dtype_bytes(dtype));
}

static bool has_bus(const lam_worker *worker)
{
    return !lam_device_describe(worker->device)->is_host_memory;
}

/* Where the host meets a chunk: in the lane's part of the ring, or else in staging itself. */
static lam_span host_span(const lam_worker *worker, int lane, lam_span staged)
{
    return has_bus(worker) ? lam_span_part(lam_worker_lane(worker, lane), 0, staged.bytes) : staged;
}

static lam_status cross_bus(const mover *m, lam_queue *queue, lam_span to, lam_span from, lam_track track,
                            double *clock, lam_error *err)
{
    if (!has_bus(m->worker))
        return LAM_OK;
    const char *name = queue == m->worker->upload ? "upload" : "download";
    lam_event *moved = m->worker->moved[track.lane];
    lam_status status = lam_queue_copy(queue, to, from, err);
    if (!status)
        status = lam_event_record(moved, queue, err);
    if (!status)
        status = lam_event_wait(moved, m->transfer->deadline, err);
    if (status)
        lam_error_prefix(err, "%s", name);
    lam_trace_lap(track, name, clock);
    return status;
}

static lam_status move_in(const mover *m, int64_t index, lam_track track, lam_error *err)
{
    const lam_inflow *flow = m->transfer->in;
    const lam_chunks *chunks = m->in;
    for (; index >= chunks->count; flow++, chunks++)
        index -= chunks->count;
    const lam_box box = lam_chunk_box(chunks, index);
    const lam_span staged = chunk_span(flow->staging, chunks, box, flow->source->volume.dtype);
    const lam_span host = host_span(m->worker, track.lane, staged);
    double clock = lam_host_seconds();

    LAM_TRY(lam_source_read(flow->source, box, lam_span_host(host, LAM_WRITE), err));
    lam_trace_lap(track, "read", &clock);
    return cross_bus(m, m->worker->upload, staged, host, track, &clock, err);
}

static lam_status move_out(const mover *m, int64_t index, lam_track track, lam_error *err)
{
    const lam_outflow *flow = &m->transfer->out;
    if (index < m->parcels)
        return lam_outflow_deliver(flow, index, m->transfer->deadline, track, err);

    const int level = flow->outlet->shape.encoded;
    const lam_box box = lam_chunk_box(&m->out, index - m->parcels);
    const lam_span staged = chunk_span(lam_outlet_voxels(flow->outlet, level, flow->turn), &m->out, box,
                                       flow->sink->volume.dtype);
    const lam_span host = host_span(m->worker, track.lane, staged);
    double clock = lam_host_seconds();

    LAM_TRY(cross_bus(m, m->worker->download, host, staged, track, &clock, err));
    const void *voxels = lam_span_host(host, LAM_READ);
    LAM_TRY(level ? lam_sink_write_level(flow->sink, level, box, voxels, err)
                  : lam_sink_write(flow->sink, box, voxels, err));
    lam_trace_lap(track, "write", &clock);
    return LAM_OK;
}

/* The two kinds of chunk are interleaved evenly. */
static lam_status move_chunk(void *context, int64_t index, int lane, lam_error *err)
{
    const mover *m = context;
    LAM_TRY(lam_check_stop(m->transfer->deadline.stop, err));

    lam_track track = m->transfer->track;
    track.lane = lane;
    const int64_t total = m->in_count + m->parcels + m->out.count, ins_before = index * m->in_count / total;
    if ((index + 1) * m->in_count / total > ins_before)
        return move_in(m, ins_before, track, err);
    return move_out(m, index - ins_before, track, err);
}

static lam_chunks cut_up(const mover *m, lam_box box, lam_dtype dtype, int64_t grain)
{
    const int64_t share = lam_box_voxels(box) * lam_dtype_bytes(dtype) / lam_team_lanes(m->worker->team);
    const int64_t bytes = lam_min(lam_max(share, LEAST_CHUNK_BYTES), m->transfer->chunk_bytes);
    return lam_chunks_of(box, bytes / lam_dtype_bytes(dtype), grain);
}

lam_status lam_transfer_run(lam_worker *worker, const lam_transfer *transfer, lam_error *err)
{
    mover m = {worker, transfer};
    for (int i = 0; i < transfer->in_count; i++) {
        const lam_inflow *flow = &transfer->in[i];
        if (lam_source_is_resident(flow->source) && !lam_box_is_empty(flow->box))
            LAM_TRY(lam_resident_read(flow->source, flow->box, flow->staging, err));
        else
            m.in[i] = cut_up(&m, flow->box, flow->source->volume.dtype, 1);
        m.in_count += m.in[i].count;
    }
    const lam_outflow *out = &transfer->out;
    if (out->sink) {
        m.parcels = lam_outflow_parcels(out);
        m.out = cut_up(&m, lam_outlet_raw_box(out->outlet, out->box), out->sink->volume.dtype,
                       out->sink->grain[LAM_Y]);
    }
    return lam_team_run(worker->team, m.in_count + m.parcels + m.out.count, move_chunk, &m, err);
}
