/* While the device computes stride n, the host writes out stride n - 1 and reads in stride n + 1. Strides
 * take turns at two sets of staging buffers, and follow one another across units without a gap.
 *
 * All kernels are in one queue, and the host alone orders them against the transfers: it launches a stride
 * once its input has arrived and its turn's last output has left, and moves a turn's staging only once the
 * kernels that used it have ended. */
#include "stream/pipeline.h"

#include <inttypes.h>
#include <math.h>

#include "core/host.h"
#include "stream/chunks.h"
#include "stream/stage.h"
#include "stream/stash.h"
#include "stream/transfer.h"

/* A wait fails after this long, plus many times what the plan expects of a stride. */
#define PATIENCE_SECONDS 60
#define PATIENCE_FACTOR 200

#define MAX_PIECES 64

typedef struct stride {
    bool exists;
    lam_unit unit;
    lam_front from, to;
    double launched_at;
} stride;

typedef struct pipeline {
    lam_sweep_run *shared;
    lam_run *run;
    const lam_chain *chain;
    lam_worker *worker;
    lam_deadline deadline;
    lam_track device_track;
    double device_free_at;
    lam_span windows[LAM_MAX_OPS + 1], scratch[LAM_MAX_OPS], tables[LAM_MAX_OPS], in[2], faults;
    lam_outlet outlet;
    lam_span operands[LAM_MAX_OPS][LAM_MAX_OPERANDS][2];
    lam_texture *textures[LAM_MAX_OPS];
    lam_box pieces[MAX_PIECES]; /* what is left of the unit that was taken last; the next is on top */
    int piece_count;
} pipeline;

static lam_box planes_of(const stride *s, int level)
{
    return s->exists ? lam_box_with(s->unit.box[level], LAM_Z, s->from.z[level], s->to.z[level])
                     : (lam_box){0};
}

/* A box as a source or a sink knows it, with each channel a plane of its own. */
static lam_box stored_box(lam_box box, int channels, bool is_swapped)
{
    return lam_box_swap_if(lam_box_with(box, LAM_Z, box.lo[LAM_Z] * channels, box.hi[LAM_Z] * channels),
                           is_swapped);
}

static lam_box sink_box(const pipeline *p, lam_box box)
{
    const int level = p->chain->count;
    return stored_box(lam_box_from(box, p->chain->region[level].lo), lam_chain_channels(p->chain, level),
                      p->chain->swaps_output);
}

static lam_status take_memory(pipeline *p, lam_error *err)
{
    const lam_tiling *tiling = &p->shared->sweep->tiling;
    lam_pool *pool = p->worker->pool;
    lam_pool_reset(pool);
    LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, sizeof(lam_faults), "faults", &p->faults, err));
    for (int turn = 0; turn < 2; turn++)
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, tiling->in_bytes, "input staging", &p->in[turn], err));
    LAM_TRY(lam_outlet_open(&p->outlet, &tiling->outlet, p->worker, p->run->gather, err));
    for (int i = 0; i <= p->chain->count; i++)
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, tiling->window_bytes[i], "window", &p->windows[i], err));
    for (int i = 0; i < p->chain->count; i++) {
        const lam_op *op = p->chain->ops[i];
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, tiling->scratch_bytes[i], op->type->name, &p->scratch[i],
                              err));
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, lam_table_bytes(&op->table), op->type->name, &p->tables[i],
                              err));
        for (int j = 0; j < 2 * op->operand_count; j++)
            LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, tiling->operand_bytes[i], "operand staging",
                                  &p->operands[i][j / 2][j % 2], err));
        LAM_TRY(lam_worker_send_table(p->worker, i, &op->table, p->tables[i], &p->textures[i], err));
    }
    p->faults = lam_span_part(p->faults, 0, sizeof(lam_faults));
    return lam_queue_fill(p->worker->compute, p->faults, 0, err);
}

/* ---- Choosing strides ---- */

static void count_progress(const pipeline *p, double share_of_sweep)
{
    lam_run_advance(p->run, share_of_sweep * p->shared->sweep->tiling.seconds);
}

static double share_of(const pipeline *p, lam_box out)
{
    return (double)lam_box_voxels(out) / (double)lam_box_voxels(p->chain->region[p->chain->count]);
}

static int64_t planes_held(const pipeline *p, lam_box box)
{
    if (!p->chain->swaps_output)
        return lam_outlet_planes_held(&p->outlet, p->shared->sink, sink_box(p, box));
    int64_t z = box.lo[LAM_Z];
    while (z < box.hi[LAM_Z] &&
           lam_sink_planes_held(p->shared->sink, sink_box(p, lam_box_with(box, LAM_Z, z, z + 1))) ==
               lam_box_extent(box, LAM_Y))
        z++;
    return z - box.lo[LAM_Z];
}

/* Takes off the box's first planes, as far as an interrupted run finished them. */
static lam_status adopt_planes(pipeline *p, lam_box *box, lam_error *err)
{
    const lam_box before = *box;
    for (const int64_t end = box->lo[LAM_Z] + planes_held(p, *box); box->lo[LAM_Z] < end; box->lo[LAM_Z]++) {
        const lam_box plane = lam_box_with(*box, LAM_Z, box->lo[LAM_Z], box->lo[LAM_Z] + 1);
        LAM_TRY(lam_check_stop(p->deadline.stop, err));
        LAM_TRY(lam_sink_adopt(p->shared->sink, sink_box(p, plane), err));
    }
    const lam_box adopted = lam_box_with(before, LAM_Z, before.lo[LAM_Z], box->lo[LAM_Z]);
    atomic_fetch_add(&p->run->resumed_voxels, lam_box_voxels(adopted));
    if (!lam_box_is_empty(adopted))
        count_progress(p, share_of(p, adopted));
    return LAM_OK;
}

/* A run that was split in another way has left its work anywhere in our units. This puts the box back as two
 * pieces, cut at a side of such work, unless there is none. */
static bool cut_at_held(pipeline *p, lam_box box)
{
    const int64_t *corner = p->chain->region[p->chain->count].lo, *grain = p->shared->sweep->tiling.grain;
    const lam_box held =
        lam_box_swap_if(lam_sink_largest_held(p->shared->sink, sink_box(p, box)), p->chain->swaps_output);
    if (lam_box_is_empty(held) || p->piece_count + 2 > MAX_PIECES)
        return false;
    int axis = -1;
    int64_t cut = 0;
    for (int i = LAM_X; i <= LAM_Z; i++) {
        int64_t lo = corner[i] + held.lo[i], hi = corner[i] + held.hi[i];
        lo = lo == box.lo[i] ? lo : corner[i] + lam_round_up(held.lo[i], grain[i]);
        hi = hi == box.hi[i] ? hi : corner[i] + lam_round_down(held.hi[i], grain[i]);
        if (lo >= hi)
            return false;
        if (lo > box.lo[i] || (hi < box.hi[i] && i != LAM_Z)) {
            axis = i;
            cut = lo > box.lo[i] ? lo : hi;
        }
    }
    if (axis < 0)
        return false;
    p->pieces[p->piece_count++] = lam_box_with(box, axis, cut, box.hi[axis]);
    p->pieces[p->piece_count++] = lam_box_with(box, axis, box.lo[axis], cut);
    return true;
}

/* Takes the next unit, or piece of one, that has work left. */
static lam_status take_unit(pipeline *p, stride *s, lam_error *err)
{
    const lam_tiling *tiling = &p->shared->sweep->tiling;
    lam_box box;
    s->exists = false;
    do {
        if (p->piece_count == 0) {
            int64_t index;
            LAM_TRY(lam_deal_take(&p->shared->units, &index, err));
            if (index >= lam_tiling_units(tiling))
                return LAM_OK;
            p->pieces[p->piece_count++] = lam_tiling_unit(tiling, p->chain, index);
            p->run->units_taken++;
        }
        box = p->pieces[--p->piece_count];
        LAM_TRY(adopt_planes(p, &box, err));
    } while (lam_box_is_empty(box) || cut_at_held(p, box));

    s->exists = true;
    lam_unit_trace(&s->unit, p->chain, box);
    lam_unit_lay_out(&s->unit, p->chain, tiling->stride);
    s->to = lam_unit_start(&s->unit, p->chain);
    return LAM_OK;
}

/* Turns a stride into the one after it. */
static lam_status step_on(pipeline *p, stride *s, lam_error *err)
{
    const int last = p->chain->count;
    if (!s->exists || s->to.z[last] == s->unit.box[last].hi[LAM_Z])
        LAM_TRY(take_unit(p, s, err));
    s->from = s->to;
    return s->exists ? lam_unit_advance(&s->unit, p->chain, &s->to, err) : LAM_OK;
}

/* ---- On the device ---- */

static lam_stage stage_of(const pipeline *p, const stride *s, int level, lam_span staging, lam_dtype dtype,
                          bool is_spill)
{
    return (lam_stage){
        .staging = staging,
        .dtype = dtype,
        .window = {s->unit.view[level], p->windows[level]},
        .box = planes_of(s, level),
        .keeps_nonfinite = is_spill || p->run->nan == LAM_NAN_KEEP,
        .faults = p->faults,
        .device = lam_device_describe(p->worker->device),
    };
}

static lam_span host_faults(const pipeline *p, int turn)
{
    return lam_span_part(lam_buffer_span(p->worker->faults), turn * (int64_t)sizeof(lam_faults),
                         sizeof(lam_faults));
}

/* Gives a call its operands. Those that are on the device already need only be packed. */
static lam_status bring_operands(const pipeline *p, int op, int turn, lam_call *call, lam_error *err)
{
    for (int i = 0; i < p->chain->ops[op]->operand_count && !lam_box_is_empty(call->out); i++) {
        const lam_source *source = p->chain->ops[op]->operands[i];
        const lam_window *held = lam_source_window(source);
        if (source)
            call->operands[i] = p->operands[op][i][turn];
        if (held)
            LAM_TRY(lam_stage_pack(call->queue,
                                   &(lam_stage){.staging = call->operands[i],
                                                .dtype = LAM_F32,
                                                .window = *held,
                                                .box = call->out,
                                                .keeps_nonfinite = true,
                                                .faults = p->faults,
                                                .device = call->device},
                                   err));
    }
    return LAM_OK;
}

static lam_status enqueue(pipeline *p, const stride *s, int turn, lam_error *err)
{
    const lam_chain *chain = p->chain;
    lam_queue *queue = p->worker->compute;
    const lam_window *held_in = lam_source_window(p->shared->source),
                     *held_out = lam_sink_window(p->shared->sink);
    lam_stage in = stage_of(p, s, 0, p->in[turn], chain->in_dtype, p->shared->source != p->run->input);
    lam_stage out = stage_of(p, s, chain->count, lam_outlet_voxels(&p->outlet, 0, turn), chain->out_dtype,
                             p->shared->sweep->keep != LAM_KEEP_OUTPUT);
    out.must_fit_u8 = p->run->must_fit_u8 && out.dtype == LAM_U16;
    out.keep_bits = chain->keep_bits;
    in.is_swapped = chain->swaps_input;
    out.is_swapped = chain->swaps_output;

    if (p->run->trace)
        LAM_TRY(lam_event_record(p->worker->began[turn], queue, err));
    if (p->shared->source && !lam_box_is_empty(in.box))
        LAM_TRY(held_in ? lam_window_copy(queue, in.window, *held_in, in.box, err)
                : lam_source_is_resident(p->shared->source)
                    ? lam_resident_unpack(queue, p->shared->source, &in, err)
                    : lam_stage_unpack(queue, &in, err));
    for (int i = 0; i < chain->count; i++) {
        lam_call call = {
            .march = lam_unit_march(&s->unit, i),
            .out = planes_of(s, i + 1),
            .fed_before = s->from.z[i],
            .fed = s->to.z[i],
            .input = {s->unit.view[i], p->windows[i]},
            .output = {s->unit.view[i + 1], p->windows[i + 1]},
            .scratch = p->scratch[i],
            .table = p->tables[i],
            .texture = p->textures[i],
            .queue = queue,
            .device = in.device,
        };
        LAM_TRY(bring_operands(p, i, turn, &call, err));
        if (!lam_box_is_empty(call.out) || (chain->ops[i]->type->carries_state && call.fed > call.fed_before))
            LAM_TRY(chain->ops[i]->type->run(chain->ops[i], &call, err));
    }
    if (!lam_box_is_empty(out.box))
        LAM_TRY(held_out ? lam_window_copy(queue, *held_out, out.window, out.box, err)
                : lam_sink_is_resident(p->shared->sink)
                    ? lam_resident_pack(queue, p->shared->sink, sink_box(p, out.box), &out, err)
                    : lam_stage_pack(queue, &out, err));
    LAM_TRY(lam_outlet_encode(&p->outlet, sink_box(p, out.box), turn, err));
    LAM_TRY(lam_queue_copy(queue, host_faults(p, turn), p->faults, err));
    return lam_event_record(p->worker->ended[turn], queue, err);
}

static lam_status await(pipeline *p, const stride *s, int turn, lam_error *err)
{
    LAM_TRY(lam_event_wait(p->worker->ended[turn], p->deadline, err));
    if (p->run->trace) {
        /* The device gives the length; it began when it was both launched and free. */
        double seconds;
        LAM_TRY(lam_event_seconds(p->worker->began[turn], p->worker->ended[turn], &seconds, err));
        const double start = fmax(s->launched_at, p->device_free_at);
        p->device_free_at = start + seconds;
        lam_trace_add(p->device_track, "compute", start, p->device_free_at);
    }
    return LAM_OK;
}

static lam_status name_step(const pipeline *p, lam_status status, lam_error *err)
{
    if (status) {
        char name[256];
        lam_chain_name(p->chain, name, sizeof name);
        lam_error_prefix(err, "%s", name);
    }
    return status;
}

static lam_status refuse_value(const pipeline *p, const stride *s, lam_faults faults, lam_error *err)
{
    const lam_sink *sink = p->shared->sink;
    const float value = lam_bits_float(faults.magnitude >> 1 | faults.magnitude << 31);
    const lam_dtype dtype = p->run->must_fit_u8          ? LAM_U8
                            : lam_sink_is_resident(sink) ? lam_resident_dtype(sink)
                                                         : p->chain->out_dtype;
    int64_t at[3];
    lam_box_locate(lam_box_swap_if(planes_of(s, p->chain->count), p->chain->swaps_output), ~faults.bad_output,
                   at);
    if (isfinite(value) || p->run->nan == LAM_NAN_KEEP)
        return lam_fail_misfit(err, sink->name, at, dtype, value);

    char place[96];
    lam_format(place, sizeof place, "x %" PRId64 ", y %" PRId64 ", z %" PRId64, at[LAM_X], at[LAM_Y],
               at[LAM_Z]);
    const char *cure = "scale the data down";
    for (int i = 0; i < p->chain->count; i++)
        cure = p->chain->ops[i]->type->overflow_cure ? p->chain->ops[i]->type->overflow_cure : cure;
    return name_step(p, lam_fail(err, LAM_ERR_DATA, "the result overflows float32 near %s; %s", place, cure),
                     err);
}

static lam_status check_faults(const pipeline *p, const stride *s, int turn, lam_error *err)
{
    const lam_faults faults = *(const lam_faults *)lam_span_host(host_faults(p, turn), LAM_READ);
    if (faults.bad_input == STAGE_TOO_LARGE)
        return lam_fail_too_large(err, p->shared->source->name);
    if (faults.bad_input) {
        atomic_store(&p->run->saw_nonfinite, true);
        if (p->run->nan == LAM_NAN_ERROR)
            return lam_fail(err, LAM_ERR_DATA, "%s: a value is not finite", p->shared->source->name);
    }
    return faults.bad_output ? refuse_value(p, s, faults, err) : LAM_OK;
}

/* ---- On the host ---- */

static void add_inflow(lam_transfer *transfer, lam_source *source, lam_box box, lam_span staging)
{
    if (source && !lam_source_window(source))
        transfer->in[transfer->in_count++] = (lam_inflow){source, box, staging};
}

static lam_status exchange(pipeline *p, const stride *leaving, const stride *arriving, int turn,
                           lam_error *err)
{
    const lam_box out = planes_of(leaving, p->chain->count), nothing = {0};
    const bool has_left = lam_sink_window(p->shared->sink) || lam_sink_is_resident(p->shared->sink);
    lam_transfer transfer = {
        .out = {&p->outlet, p->shared->sink, has_left ? nothing : sink_box(p, out), turn},
        .chunk_bytes = lam_run_chunk_bytes(p->run, &p->shared->sweep->tiling),
        .deadline = p->deadline,
        .track = p->device_track,
    };
    if (!lam_source_is_resident(p->shared->source))
        add_inflow(&transfer, p->shared->source,
                   stored_box(planes_of(arriving, 0), lam_chain_channels(p->chain, 0), p->chain->swaps_input),
                   p->in[turn]);
    for (int i = 0; i < p->chain->count; i++)
        for (int j = 0; j < p->chain->ops[i]->operand_count; j++)
            add_inflow(&transfer, p->chain->ops[i]->operands[j], planes_of(arriving, i + 1),
                       p->operands[i][j][turn]);
    LAM_TRY(lam_transfer_run(p->worker, &transfer, err));
    if (lam_box_is_empty(out))
        return LAM_OK;
    LAM_TRY(lam_sink_mark_done(p->shared->sink, transfer.out.box, err));
    count_progress(p, share_of(p, out));
    return LAM_OK;
}

lam_status lam_pipeline_run(lam_sweep_run *shared, int worker, lam_error *err)
{
    lam_run *run = shared->run;
    const double patience = PATIENCE_SECONDS + PATIENCE_FACTOR * shared->sweep->tiling.stride_seconds;
    pipeline p = {
        .shared = shared,
        .run = run,
        .chain = &shared->sweep->chain,
        .worker = &run->workers[worker],
        .deadline = {run->timeout_seconds > 0 ? run->timeout_seconds : patience, run->stop},
        .device_track = {run->trace, worker, -1},
    };
    LAM_TRY(name_step(&p, take_memory(&p, err), err));

    stride before = {0}, now = {0};
    int turn = 1;
    do {
        if (now.exists) {
            now.launched_at = lam_host_seconds();
            LAM_TRY(name_step(&p, enqueue(&p, &now, turn, err), err));
        }
        turn = !turn; /* the turn of the stride before, and of the next */
        if (before.exists) {
            LAM_TRY(name_step(&p, await(&p, &before, turn, err), err));
            LAM_TRY(check_faults(&p, &before, turn, err));
        }
        stride next = now;
        LAM_TRY(step_on(&p, &next, err));
        LAM_TRY(exchange(&p, &before, &next, turn, err));
        before = now;
        now = next;
    } while (before.exists || now.exists);

    /* A worker that got no unit has yet to see its queue empty. */
    LAM_TRY(name_step(&p, lam_event_record(p.worker->ended[0], p.worker->compute, err), err));
    return name_step(&p, lam_event_wait(p.worker->ended[0], p.deadline, err), err);
}
