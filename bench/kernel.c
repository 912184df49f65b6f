/* Times one operation with its input and output on the device.
 *
 *     kernel BACKEND X,Y,Z STRIDE OPERATION [OPTION=VALUE]... */
#include <inttypes.h>

#include "common.h"
#include "ops/registry.h"
#include "stream/worker.h"

static lam_op *prepare(int count, char **words, const lam_volume *in)
{
    lam_error err;
    const lam_op_class *const *type = lam_ops;
    while (*type && strcmp((*type)->name, words[0]) != 0)
        type++;
    lam_op *op = *type ? lam_op_create(*type) : NULL;
    must(op ? LAM_OK : LAM_ERR_USAGE, &(lam_error){.message = "no such operation"});
    for (int i = 1; i < count; i++) {
        char *value = strchr(words[i], '=');
        if (value)
            *value++ = '\0';
        MUST(lam_options_set(op->type->options, op, words[0], words[i], value, &err));
    }
    MUST(lam_op_prepare(op, in, &err));
    if (op->type->measure) /* the options must leave nothing to measure */
        MUST(op->type->measure(op, NULL, &err));
    return op;
}

static lam_window whole_window(const rig *r, const lam_volume *volume)
{
    const lam_view view = lam_view_over(lam_box_of(volume->size), volume->size[LAM_Z], 1);
    return (lam_window){view, allocate(r, LAM_MEMORY_DEVICE, lam_view_bytes(view))};
}

/* Strides come as the executor would bring them. */
static double time_march(const rig *r, const lam_chain *chain, const lam_unit *unit, lam_call call)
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

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: kernel BACKEND X,Y,Z STRIDE OPERATION [OPTION=VALUE]..."};
    MUST(argc >= 5 ? LAM_OK : LAM_ERR_USAGE);
    lam_volume in = {.dtype = LAM_F32};
    parse_size(argv[2], in.size);
    const lam_op *op = prepare(argc - 4, argv + 4, &in);
    const rig r = open_rig(argv[1]);
    MUST(op->type->load(op, r.device, &err));

    lam_chain chain = {.ops = {op}, .count = 1};
    lam_unit unit;
    lam_chain_aim(&chain, lam_box_of(op->out.size));
    lam_unit_trace(&unit, &chain, chain.region[1]);
    lam_unit_lay_out(&unit, &chain, strtoll(argv[3], NULL, 10));
    lam_call call = {
        .march = lam_unit_march(&unit, 0),
        .input = whole_window(&r, &in),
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
    printf("{\"seconds\": %.6f, \"checksum\": \"%016" PRIx64 "\"}\n", median(seconds),
           checksum(lam_span_host(pattern, LAM_READ), bytes));
    return 0;
}
