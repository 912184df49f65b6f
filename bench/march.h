/* Times a prepared operation with its input, which is random, and its output on the device. */
#ifndef LAM_BENCH_MARCH_H
#define LAM_BENCH_MARCH_H

#include "common.h"
#include "stream/worker.h"

#define PATTERN_FLOATS INT64_C(4194301) /* a prime, so that no two planes are alike */

static inline lam_window whole_window(const rig *r, const lam_volume *volume)
{
    const lam_view view = lam_view_over(lam_box_of(volume->size), volume->size[LAM_Z], 1);
    return (lam_window){view, allocate(r, LAM_MEMORY_DEVICE, lam_view_bytes(view))};
}

/* Strides come as the executor would bring them. */
static inline double time_march(const rig *r, const lam_chain *chain, const lam_unit *unit, lam_call call)
{
    lam_error err;
    const lam_op *op = chain->ops[0];
    const double start = lam_host_seconds();
    for (lam_front front = lam_unit_start(unit, chain); front.z[1] < op->out.size[LAM_Z];) {
        const lam_front before = front;
        MUST(lam_unit_advance(unit, chain, &front, &err));
        call.out = lam_box_with(call.march.out, LAM_Z, before.z[1], front.z[1]);
        call.fed_before = before.z[0];
        call.fed = front.z[0];
        if (!lam_box_is_empty(call.out) || op->type->carries_state)
            MUST(op->type->run(op, &call, &err));
    }
    finish(r, r->queue);
    return lam_host_seconds() - start;
}

typedef struct timing {
    double seconds;
    uint64_t checksum;
} timing;

static inline timing time_op(const char *backend, const lam_op *op, int64_t stride)
{
    lam_error err;
    const rig r = open_rig(backend);
    MUST(op->type->load(op, r.device, &err));

    lam_chain chain = {.ops = {op}, .count = 1};
    lam_unit unit;
    lam_chain_aim(&chain, lam_box_of(op->out.size));
    lam_unit_trace(&unit, &chain, chain.region[1]);
    lam_unit_lay_out(&unit, &chain, stride);
    lam_call call = {
        .march = lam_unit_march(&unit, 0),
        .input = whole_window(&r, &op->in),
        .output = whole_window(&r, &op->out),
        .queue = r.queue,
        .device = lam_device_describe(r.device),
    };
    call.scratch = allocate(&r, LAM_MEMORY_DEVICE,
                            op->type->scratch ? op->type->scratch(op, &call.march, call.device) : 0);
    call.table = allocate(&r, LAM_MEMORY_DEVICE, lam_table_bytes(&op->table));
    MUST(lam_worker_send_table(&(lam_worker){.device = r.device, .compute = r.queue}, 0, &op->table,
                               call.table, &call.texture, &err));
    const lam_span pattern = allocate(&r, LAM_MEMORY_PINNED, PATTERN_FLOATS * (int64_t)sizeof(float));
    fill_random(lam_span_host(pattern, LAM_WRITE), 0, PATTERN_FLOATS);
    repeat_pattern(&r, call.input.span, pattern);

    double seconds[REPEATS];
    time_march(&r, &chain, &unit, call);
    for (int i = 0; i < REPEATS; i++)
        seconds[i] = time_march(&r, &chain, &unit, call);

    /* The end of the result, by which to tell that two variants did the same work. */
    const int64_t bytes = lam_min(pattern.bytes, call.output.span.bytes);
    MUST(lam_queue_copy(r.queue, lam_span_part(pattern, 0, bytes),
                        lam_span_part(call.output.span, call.output.span.bytes - bytes, bytes), &err));
    finish(&r, r.queue);
    return (timing){median(seconds), checksum(lam_span_host(pattern, LAM_READ), bytes)};
}

#endif
