#include "gpu/gather.h"

#include <inttypes.h>
#include <string.h>

#include "core/box.h"
#include "gpu/backend.h"
#include "gpu/gather_math.h"

/* On the host a block must be worth waking a thread for. */
#define CPU_BLOCK_BYTES (256 << 10)

/* Between these, a warp for each piece was measured to beat the tiles. */
#define LEAST_WARP_SLOT_BYTES 256
#define MOST_WARP_SLOT_BYTES (32 << 10)

/* ---- Choosing a mode ---- */

static const char *objection(const lam_device_info *device, lam_gather_mode mode)
{
    if (mode < LAM_GATHER_COPIES || mode > LAM_GATHER_PACKED)
        return "there is no such mode";
    if ((mode == LAM_GATHER_PADDED || mode == LAM_GATHER_PACKED) && device->is_host_memory)
        return "the pieces are in host memory already, and this mode would copy them twice";
    if (mode == LAM_GATHER_MAPPED && !device->has_mapped_memory)
        return "its kernels cannot write to host memory";
    return NULL;
}

lam_status lam_gather_choose(const lam_device_info *device, lam_gather_mode wanted, lam_gather_mode *mode,
                             lam_error *err)
{
    /* Modes 2 and 3 both fill the bus, but mode 2 holds up other kernels all the while. */
    const lam_gather_mode best = device->is_host_memory ? LAM_GATHER_MAPPED : LAM_GATHER_PACKED;
    *mode = wanted == LAM_GATHER_AUTO ? best : wanted;
    if (!objection(device, *mode))
        return LAM_OK;

    char valid[32] = "auto";
    for (lam_gather_mode other = LAM_GATHER_COPIES; other <= LAM_GATHER_PACKED; other++)
        if (!objection(device, other))
            lam_append(valid, sizeof valid, ", %d", other);
    return lam_fail(err, LAM_ERR_USAGE, "%s device %d cannot gather in mode %d: %s; choose one of %s",
                    device->backend, device->index, *mode, objection(device, *mode), valid);
}

/* ---- Walking a column on the host ---- */

typedef struct walk {
    lam_share share;
    lam_starts starts;
    int64_t at, end, shift; /* as in lam_reach */
    int32_t piece;
} walk;

static walk walk_over(lam_share share, lam_starts starts, lam_reach reach)
{
    return (walk){share,       starts,
                  reach.first, reach.end,
                  reach.shift, lam_piece_at(share, starts, 0, (int32_t)share.pieces - 1, reach.first)};
}

/* What comes next, while `at` is short of `end`. The caller moves `at` on by as much as it takes. */
static lam_stretch look_ahead(walk *w)
{
    while (w->starts[w->piece + 1] * w->share.element_bytes <= w->at)
        w->piece++;
    const lam_stretch stretch = lam_stretch_at(w->share, w->starts, w->piece, w->at);
    return (lam_stretch){stretch.source, lam_min(stretch.bytes, w->end - w->at)};
}

/* Packs as far as `from` reaches, which holds the stretch `held` of the slots. */
static void pack_on_host(walk *w, char *to, const char *from, lam_stretch held)
{
    while (w->at < w->end) {
        const lam_stretch next = look_ahead(w);
        const int64_t bytes = lam_min(next.bytes, held.source + held.bytes - next.source);
        if (bytes <= 0)
            return;
        memcpy(to + (w->at + w->shift), from + (next.source - held.source), bytes);
        w->at += bytes;
    }
}

/* ---- The kernels ---- */

static void sum_block(const lam_block *block)
{
    const lam_measure_params *p = block->params;
    const uint32_t *lengths = block->spans[1];
    int64_t *table = block->spans[0], total = 0, overlong = p->pieces;
    for (int64_t i = 0; i < p->pieces; i++) {
        table[i] = total;
        total += lam_min(lengths[i], p->slot);
        overlong = lengths[i] > p->slot ? lam_min(overlong, i) : overlong;
    }
    table[p->pieces + LAM_TABLE_TOTAL] = total;
    table[p->pieces + LAM_TABLE_OVERLONG] = overlong;
    table[p->pieces + LAM_TABLE_OVERLONG_LENGTH] = overlong < p->pieces ? lengths[overlong] : 0;
}

static void pack_block(const lam_block *block)
{
    const lam_share share = *(const lam_share *)block->params;
    lam_reach reach = lam_share_reach(share, block->spans[2]);
    const int64_t part = lam_div_up(lam_max(reach.end - reach.first, 0), share.blocks);
    reach.first += block->index * part;
    reach.end = lam_min(reach.end, reach.first + part);
    walk w = walk_over(share, block->spans[2], reach);
    pack_on_host(&w, block->spans[0], block->spans[1], (lam_stretch){0, share.pieces * share.slot_bytes});
}

extern const lam_module lam_module_gather;
static const lam_kernel sum_kernel = {"lam_gather_sum",
                                      &lam_module_gather,
                                      LAM_GATHER_THREADS,
                                      LAM_GATHER_THREADS * sizeof(int64_t),
                                      {sum_block}};
static const lam_kernel tiles_kernel = {"lam_gather_tiles", &lam_module_gather, LAM_GATHER_THREADS,
                                        .cpu = {pack_block}};
static const lam_kernel warps_kernel = {"lam_gather_warps", &lam_module_gather, LAM_GATHER_THREADS};

lam_status lam_gather_load(lam_device *device, lam_error *err)
{
    LAM_TRY(lam_kernel_load(device, &sum_kernel, err));
    LAM_TRY(lam_kernel_load(device, &tiles_kernel, err));
    return device->info.runs_cpu_kernels ? LAM_OK : lam_kernel_load(device, &warps_kernel, err);
}

static lam_share share_of(const lam_gather *gather, int column, int64_t offset, int64_t bytes)
{
    const int64_t element_bytes = gather->columns[column].element_bytes;
    lam_share share = {gather->pieces, gather->slot * element_bytes, element_bytes, 0, offset, bytes};
    for (int earlier = 0; earlier < column; earlier++)
        share.earlier_bytes += gather->columns[earlier].element_bytes;
    return share;
}

static lam_status launch_pack(const lam_gather *gather, lam_queue *queue, lam_share share, lam_span slots,
                              lam_span to, lam_error *err)
{
    const lam_device_info *device = &queue->device->info;
    const bool crosses_bus = gather->mode == LAM_GATHER_MAPPED && !device->is_host_memory;
    const bool by_warps = !crosses_bus && !device->runs_cpu_kernels &&
                          share.slot_bytes >= LEAST_WARP_SLOT_BYTES &&
                          share.slot_bytes <= MOST_WARP_SLOT_BYTES;
    const int64_t most_bytes = lam_min(to.bytes, share.pieces * share.slot_bytes);
    if (most_bytes == 0)
        return LAM_OK;
    share.blocks = by_warps
                       ? lam_div_up(share.pieces, LAM_GATHER_WARPS)
                       : lam_div_up(most_bytes, device->is_host_memory ? CPU_BLOCK_BYTES : LAM_GATHER_TILE);

    /* One block for each multiprocessor fills the bus; more would only keep other kernels waiting. */
    share.blocks = lam_min(share.blocks, (int64_t)device->processors * (crosses_bus ? 1 : 64));
    const lam_launch launch = {by_warps ? &warps_kernel : &tiles_kernel, share.blocks, &share, sizeof share,
                               .args = {{to, LAM_WRITE}, {slots, LAM_READ}, {gather->table, LAM_READ}}};
    return lam_queue_launch(queue, &launch, err);
}

/* ---- On the device ---- */

int64_t lam_gather_table_bytes(int64_t pieces)
{
    return (pieces + LAM_TABLE_TAIL) * (int64_t)sizeof(int64_t);
}

static lam_span table_in(const lam_gather *gather, lam_span room)
{
    return lam_span_part(room, 0, lam_gather_table_bytes(gather->pieces));
}

static bool holds(lam_span span, int64_t bytes, int64_t alignment)
{
    return span.bytes >= bytes && span.offset % alignment == 0;
}

static lam_status check(const lam_gather *gather, lam_error *err)
{
    LAM_REQUIRE(gather->mode >= LAM_GATHER_COPIES && gather->mode <= LAM_GATHER_PACKED, err,
                "a gather's mode is not settled");
    LAM_REQUIRE(gather->pieces >= 0 && gather->pieces <= INT32_MAX && gather->slot >= 0 &&
                    gather->slot <= UINT32_MAX && gather->column_count >= 0 &&
                    gather->column_count <= LAM_MAX_COLUMNS,
                err, "a gather's counts are out of range");
    const int64_t table_bytes = lam_gather_table_bytes(gather->pieces);
    LAM_REQUIRE(holds(gather->lengths, 4 * gather->pieces, 4) && holds(gather->table, table_bytes, 8) &&
                    holds(gather->host_table, table_bytes, 8),
                err, "a gather's lengths or tables are too short, or not aligned");
    for (int i = 0; i < gather->column_count; i++) {
        const struct lam_column *column = &gather->columns[i];
        LAM_REQUIRE(column->element_bytes > 0 &&
                        column->slots.bytes / column->element_bytes >= gather->pieces * gather->slot,
                    err, "a gather's column %d is shorter than its slots", i);
    }
    return LAM_OK;
}

lam_status lam_gather_measure(const lam_gather *gather, lam_queue *queue, lam_error *err)
{
    LAM_TRY(check(gather, err));
    const lam_span table = table_in(gather, gather->table);
    const lam_device_info *device = &queue->device->info;
    const int64_t rounds = lam_max(lam_div_up(gather->pieces, LAM_GATHER_ROUND), 1);
    const int64_t part = lam_div_up(rounds, device->runs_cpu_kernels ? 1 : device->processors);
    const lam_measure_params params = {gather->pieces, gather->slot, part * LAM_GATHER_ROUND};
    const lam_launch launch = {&sum_kernel, lam_div_up(rounds, part), &params, sizeof params,
                               .args = {{table, LAM_WRITE}, {gather->lengths, LAM_READ}}};
    LAM_TRY(lam_queue_launch(queue, &launch, err));
    return lam_queue_copy(queue, table_in(gather, gather->host_table), table, err);
}

lam_status lam_gather_pack_part(const lam_gather *gather, lam_queue *queue, int64_t offset, int64_t bytes,
                                lam_error *err)
{
    for (int i = 0; gather->mode == LAM_GATHER_PACKED && i < gather->column_count; i++)
        LAM_TRY(launch_pack(gather, queue, share_of(gather, i, offset, bytes), gather->columns[i].slots,
                            lam_span_part(gather->packed, offset, bytes), err));
    return LAM_OK;
}

lam_status lam_gather_pack(const lam_gather *gather, lam_queue *queue, lam_error *err)
{
    return lam_gather_pack_part(gather, queue, 0, gather->packed.bytes, err);
}

/* ---- To the host ---- */

const int64_t *lam_gather_starts(const lam_gather *gather)
{
    return lam_span_host(table_in(gather, gather->host_table), LAM_READ);
}

lam_status lam_gather_total(const lam_gather *gather, int64_t *bytes, lam_error *err)
{
    const int64_t *tail = lam_gather_starts(gather) + gather->pieces;
    *bytes = 0;
    if (tail[LAM_TABLE_OVERLONG] < gather->pieces)
        return lam_fail(err, LAM_ERR_DATA,
                        "piece %" PRId64 " has %" PRId64 " elements, and its slot holds %" PRId64
                        "; check the lengths, or make the slots larger",
                        tail[LAM_TABLE_OVERLONG], tail[LAM_TABLE_OVERLONG_LENGTH], gather->slot);
    for (int i = 0; i < gather->column_count; i++)
        *bytes += tail[LAM_TABLE_TOTAL] * gather->columns[i].element_bytes;
    return LAM_OK;
}

static lam_status copy_pieces(walk *w, lam_queue *queue, lam_span to, lam_span slots, lam_error *err)
{
    while (w->at < w->end) {
        const lam_stretch next = look_ahead(w);
        LAM_TRY(lam_queue_copy(queue, lam_span_part(to, w->at + w->shift, next.bytes),
                               lam_span_part(slots, next.source, next.bytes), err));
        w->at += next.bytes;
    }
    return LAM_OK;
}

static lam_status copy_padded(walk *w, const lam_gather_lane *lane, lam_span to, lam_span slots,
                              lam_error *err)
{
    LAM_REQUIRE(lane->bounce.bytes > 0, err, "a gather in mode 1 has no bounce buffer");
    const int32_t last_piece =
        lam_piece_at(w->share, w->starts, w->piece, (int32_t)w->share.pieces - 1, w->end - 1);
    const int64_t source_end = lam_stretch_at(w->share, w->starts, last_piece, w->end - 1).source + 1;
    while (w->at < w->end) {
        lam_stretch held = look_ahead(w);
        held.bytes = lam_min(source_end - held.source, lane->bounce.bytes);
        const lam_span bounce = lam_span_part(lane->bounce, 0, held.bytes);
        LAM_TRY(lam_queue_copy(lane->queue, bounce, lam_span_part(slots, held.source, held.bytes), err));
        LAM_TRY(lam_event_record(lane->done, lane->queue, err));
        LAM_TRY(lam_event_wait(lane->done, lane->deadline, err));
        pack_on_host(w, lam_span_host(to, LAM_WRITE), lam_span_host(bounce, LAM_READ), held);
    }
    return LAM_OK;
}

static lam_status fetch_column(const lam_gather *gather, const lam_gather_lane *lane, int column,
                               int64_t offset, lam_span to, lam_error *err)
{
    const lam_span slots = gather->columns[column].slots;
    const lam_share share = share_of(gather, column, offset, to.bytes);
    const lam_reach reach = lam_share_reach(share, lam_gather_starts(gather));
    if (reach.first >= reach.end)
        return LAM_OK;
    if (gather->mode == LAM_GATHER_MAPPED)
        return launch_pack(gather, lane->queue, share, slots, to, err);
    walk w = walk_over(share, lam_gather_starts(gather), reach);
    return gather->mode == LAM_GATHER_COPIES ? copy_pieces(&w, lane->queue, to, slots, err)
                                             : copy_padded(&w, lane, to, slots, err);
}

lam_status lam_gather_fetch(const lam_gather *gather, const lam_gather_lane *lane, int64_t offset,
                            lam_span to, lam_error *err)
{
    int64_t total;
    LAM_TRY(lam_gather_total(gather, &total, err));
    const int64_t held = gather->mode == LAM_GATHER_PACKED ? lam_min(total, gather->packed.bytes) : total;
    LAM_REQUIRE(offset >= 0 && to.bytes <= held - offset, err, "a fetch reaches outside the gathered bytes");

    if (gather->mode != LAM_GATHER_PACKED)
        for (int i = 0; i < gather->column_count; i++)
            LAM_TRY(fetch_column(gather, lane, i, offset, to, err));
    else if (to.bytes > 0)
        LAM_TRY(lam_queue_copy(lane->queue, to, lam_span_part(gather->packed, offset, to.bytes), err));
    return lam_event_record(lane->done, lane->queue, err);
}
