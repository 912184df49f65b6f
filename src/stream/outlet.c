#include "stream/outlet.h"

#include "codec/encode.h"
#include "core/host.h"
#include "stream/chunks.h"

/* ---- Memory ---- */

/* An encoded level needs three large buffers, whatever the mode. In mode 3 the slots are free once they are
 * packed, so one set serves both turns, and the pieces take the place of the voxels that they came from. In
 * the others it is the slots that wait for the host. */
typedef struct level_bytes {
    int64_t large, plane_before, lengths, table;
} level_bytes;

static lam_box largest_box(const lam_outlet_shape *shape, int level)
{
    if (level == 0)
        return lam_box_of(shape->stride);
    if (level == shape->pyramid->levels)
        return (lam_box){0};
    const lam_level *l = &shape->pyramid->level[level];
    const int64_t planes = lam_round_up(shape->stride[LAM_Z], l->factor[LAM_Z]);
    return lam_level_box(l, lam_box_with(lam_box_of(shape->stride), LAM_Z, 0, planes));
}

static level_bytes bytes_of_level(const lam_outlet_shape *shape, int level)
{
    const lam_box box = largest_box(shape, level);
    const int64_t pieces = lam_encode_pieces(&shape->pyramid->level[level], box);
    return (level_bytes){pieces * lam_encode_slot_bytes(shape->pyramid, level),
                         lam_box_area(box) * shape->voxel_bytes, pieces * (int64_t)sizeof(uint32_t),
                         lam_gather_table_bytes(pieces)};
}

static int64_t raw_bytes(const lam_outlet_shape *shape)
{
    return lam_box_voxels(largest_box(shape, shape->encoded)) * shape->voxel_bytes;
}

int64_t lam_outlet_device_bytes(const lam_outlet_shape *shape)
{
    int64_t total = 2 * lam_pooled(raw_bytes(shape));
    for (int level = 0; level < shape->encoded; level++) {
        const level_bytes b = bytes_of_level(shape, level);
        total += 3 * lam_pooled(b.large) + lam_pooled(b.plane_before) + lam_pooled(b.lengths) +
                 2 * lam_pooled(b.table);
    }
    return total;
}

/* Mode 1 takes half of a lane's room for the padded slots. */
int64_t lam_outlet_least_chunk_bytes(const lam_outlet_shape *shape)
{
    int64_t most = 0;
    for (int level = 0; level < shape->encoded; level++)
        most = lam_max(most, 2 * lam_encode_slot_bytes(shape->pyramid, level));
    return most;
}

lam_status lam_outlet_load(lam_device *device, lam_gather_mode wanted, lam_error *err)
{
    lam_gather_mode mode;
    LAM_TRY(lam_gather_choose(lam_device_describe(device), wanted, &mode, err));
    LAM_TRY(lam_kernel_load(device, &lam_encode_kernel, err));
    LAM_TRY(lam_kernel_load(device, &lam_halve_kernel, err));
    return lam_gather_load(device, err);
}

static lam_status open_level(struct lam_outlet_level *l, level_bytes bytes, lam_pool *pool, lam_error *err)
{
    for (int turn = 0; turn < 2; turn++) {
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, bytes.large, "encoder", &l->leaving[turn], err));
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, bytes.table, "gather", &l->tables[turn], err));
    }
    LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, bytes.large, "encoder", &l->passing, err));
    LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, bytes.lengths, "gather", &l->lengths, err));
    return lam_pool_take(pool, LAM_PERMANENT, bytes.plane_before, "pyramid", &l->plane_before, err);
}

lam_status lam_outlet_open(lam_outlet *outlet, const lam_outlet_shape *shape, lam_worker *worker,
                           lam_gather_mode wanted, lam_error *err)
{
    *outlet = (lam_outlet){*shape, worker};
    for (int turn = 0; turn < 2; turn++)
        LAM_TRY(lam_pool_take(worker->pool, LAM_PERMANENT, raw_bytes(shape), "output staging",
                              &outlet->raw[turn], err));
    if (!shape->encoded)
        return LAM_OK;

    int64_t table_bytes = 0;
    for (int level = 0; level < shape->encoded; level++) {
        LAM_TRY(open_level(&outlet->levels[level], bytes_of_level(shape, level), worker->pool, err));
        table_bytes = lam_max(table_bytes, outlet->levels[level].tables[0].bytes);
    }
    LAM_TRY(lam_worker_reserve_sums(worker, table_bytes * 2 * shape->encoded, err));
    for (int i = 0; i < 2 * shape->encoded; i++)
        outlet->levels[i / 2].host_tables[i % 2] =
            lam_span_part(lam_buffer_span(worker->sums), i * table_bytes, table_bytes);
    return lam_gather_choose(lam_device_describe(worker->device), wanted, &outlet->mode, err);
}

int64_t lam_outlet_planes_held(const lam_outlet *outlet, const lam_sink *sink, lam_box box)
{
    const int64_t held = lam_sink_planes_held(sink, box);
    if (!outlet->shape.encoded || held == lam_box_extent(box, LAM_Z))
        return held;
    int64_t grain[3];
    lam_pyramid_grain(outlet->shape.pyramid, outlet->shape.encoded, grain);
    return lam_round_down(held, grain[LAM_Z]);
}

lam_span lam_outlet_voxels(const lam_outlet *outlet, int level, int turn)
{
    if (level == outlet->shape.encoded)
        return outlet->raw[turn];
    const struct lam_outlet_level *l = &outlet->levels[level];
    return outlet->mode == LAM_GATHER_PACKED ? l->leaving[turn] : l->passing;
}

static lam_box box_at(const lam_outlet *outlet, int level, lam_box box)
{
    const lam_pyramid *pyramid = outlet->shape.pyramid;
    return level == 0                ? box
           : level < pyramid->levels ? lam_level_box(&pyramid->level[level], box)
                                     : (lam_box){0};
}

lam_box lam_outlet_raw_box(const lam_outlet *outlet, lam_box box)
{
    return box_at(outlet, outlet->shape.encoded, box);
}

static lam_gather gather_of(const lam_outlet *outlet, int level, lam_box box, int turn)
{
    const struct lam_outlet_level *l = &outlet->levels[level];
    const int64_t pieces = lam_encode_pieces(&outlet->shape.pyramid->level[level], box);
    const int64_t slot = lam_encode_slot_bytes(outlet->shape.pyramid, level);
    return (lam_gather){
        .mode = outlet->mode,
        .pieces = pieces,
        .slot = slot,
        .lengths = l->lengths,
        .column_count = 1,
        .columns = {{outlet->mode == LAM_GATHER_PACKED ? l->passing : l->leaving[turn], 1}},
        .table = l->tables[turn],
        .host_table = l->host_tables[turn],
        .packed = l->leaving[turn],
    };
}

/* ---- On the device ---- */

/* A stride may end between the two planes of a pair. */
static lam_status keep_odd_plane(const lam_outlet *outlet, int level, lam_packed voxels, lam_error *err)
{
    if (voxels.box.hi[LAM_Z] % 2 == 0)
        return LAM_OK;
    const int64_t bytes = lam_box_area(voxels.box) * outlet->shape.voxel_bytes;
    const int64_t last = (lam_box_extent(voxels.box, LAM_Z) - 1) * bytes;
    return lam_queue_copy(outlet->worker->compute,
                          lam_span_part(outlet->levels[level].plane_before, 0, bytes),
                          lam_span_part(voxels.span, last, bytes), err);
}

lam_status lam_outlet_encode(const lam_outlet *outlet, lam_box box, int turn, lam_error *err)
{
    const lam_pyramid *pyramid = outlet->shape.pyramid;
    lam_queue *queue = outlet->worker->compute;
    lam_packed fine = {box, lam_outlet_voxels(outlet, 0, turn)};
    for (int level = 0; level < outlet->shape.encoded && !lam_box_is_empty(fine.box); level++) {
        const lam_packed coarse = {box_at(outlet, level + 1, box),
                                   lam_outlet_voxels(outlet, level + 1, turn)};
        if (!lam_box_is_empty(coarse.box))
            LAM_TRY(
                lam_halve(queue, pyramid, level + 1, coarse, fine, outlet->levels[level].plane_before, err));
        LAM_TRY(keep_odd_plane(outlet, level, fine, err));

        const lam_gather gather = gather_of(outlet, level, fine.box, turn);
        LAM_TRY(lam_encode(queue, pyramid, level, fine, gather.columns[0].slots, gather.lengths, err));
        LAM_TRY(lam_gather_measure(&gather, queue, err));
        LAM_TRY(lam_gather_pack(&gather, queue, err));
        fine = coarse;
    }
    return LAM_OK;
}

/* ---- On the host ---- */

/* The chunks that a box touches, counted in chunks. */
static lam_box chunks_under(const lam_level *level, lam_box box)
{
    if (lam_box_is_empty(box))
        return (lam_box){0};
    for (int axis = 0; axis < 3; axis++)
        box = lam_box_with(box, axis, box.lo[axis] / level->chunk[axis],
                           lam_div_up(box.hi[axis], level->chunk[axis]));
    return box;
}

static int64_t parcels_of(const lam_outflow *flow, int level)
{
    return lam_box_voxels(
        chunks_under(&flow->outlet->shape.pyramid->level[level], box_at(flow->outlet, level, flow->box)));
}

int64_t lam_outflow_parcels(const lam_outflow *flow)
{
    int64_t parcels = 0;
    for (int level = 0; level < flow->outlet->shape.encoded; level++)
        parcels += parcels_of(flow, level);
    return parcels;
}

static lam_box parcel_box(const lam_level *level, lam_box stride, int64_t index)
{
    int64_t chunk[3];
    lam_box_locate(chunks_under(level, stride), index, chunk);
    lam_box box;
    for (int axis = 0; axis < 3; axis++) {
        box.lo[axis] = chunk[axis] * level->chunk[axis];
        box.hi[axis] = box.lo[axis] + level->chunk[axis];
    }
    return lam_box_intersect(box, stride);
}

/* The box of the most pieces from `first` on that fit the room: whole planes, or else bands of one plane.
 * `starts` counts from the parcel's first piece. */
static lam_box next_load(const lam_level *level, lam_box parcel, const int64_t *starts, int64_t first,
                         int64_t room, int64_t *end)
{
    const int64_t bands = lam_div_up(lam_box_extent(parcel, LAM_Y), level->block_rows);
    const int64_t band = first % bands, z = parcel.lo[LAM_Z] + first / bands;
    const int64_t limit = band ? first - band + bands : bands * lam_box_extent(parcel, LAM_Z);
    int64_t count = 1;
    while (first + count < limit && starts[first + count + 1] - starts[first] <= room)
        count++;
    *end = first + (count < bands ? count : lam_round_down(count, bands));
    if (count >= bands)
        return lam_box_with(parcel, LAM_Z, z, z + count / bands);
    const int64_t y = parcel.lo[LAM_Y] + band * level->block_rows;
    const lam_box rows =
        lam_box_with(parcel, LAM_Y, y, lam_min(y + count * level->block_rows, parcel.hi[LAM_Y]));
    return lam_box_with(rows, LAM_Z, z, z + 1);
}

/* One lane takes a whole parcel, so that its pieces reach the store in order. */
lam_status lam_outflow_deliver(const lam_outflow *flow, int64_t parcel, lam_deadline deadline,
                               lam_track track, lam_error *err)
{
    const lam_outlet *outlet = flow->outlet;
    int level = 0;
    while (parcel >= parcels_of(flow, level))
        parcel -= parcels_of(flow, level++);
    const lam_level *l = &outlet->shape.pyramid->level[level];
    const lam_box stride = box_at(outlet, level, flow->box), box = parcel_box(l, stride, parcel);
    const lam_gather gather = gather_of(outlet, level, stride, flow->turn);
    const int64_t *starts = lam_gather_starts(&gather) + lam_encode_first_piece(l, stride, box);

    const lam_span ring = lam_worker_lane(outlet->worker, track.lane);
    const int64_t room = outlet->mode == LAM_GATHER_PADDED ? ring.bytes / 2 : ring.bytes;
    const lam_gather_lane lane = {outlet->worker->download, outlet->worker->moved[track.lane], deadline,
                                  lam_span_part(ring, room, ring.bytes - room)};
    double clock = lam_host_seconds();
    for (int64_t first = 0, end; first < lam_encode_pieces(l, box); first = end) {
        const lam_box load = next_load(l, box, starts, first, room, &end);
        const lam_span to = lam_span_part(ring, 0, starts[end] - starts[first]);
        lam_status status = lam_gather_fetch(&gather, &lane, starts[first], to, err);
        if (!status)
            status = lam_event_wait(lane.done, deadline, err);
        if (status) {
            lam_error_prefix(err, "%s", "download");
            return status;
        }
        lam_trace_lap(track, "download", &clock);
        LAM_TRY(lam_sink_write_pieces(flow->sink, level, load, lam_span_host(to, LAM_READ), to.bytes, err));
        lam_trace_lap(track, "write", &clock);
    }
    return LAM_OK;
}
