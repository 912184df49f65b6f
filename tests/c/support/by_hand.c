#include "support/by_hand.h"

#include <stdlib.h>
#include <string.h>

#include "stream/plan.h"
#include "support/trial.h"

by_hand by_hand_open(const char *backend)
{
    lam_error err;
    if (!trial_backend_starts(trial_backend(backend)))
        skip();
    by_hand b = {0};
    assert_ok(lam_device_open(trial_backend(backend), 0, 2, &b.device, &err));
    assert_ok(lam_queue_create(b.device, &b.queue, &err));
    assert_ok(lam_event_create(b.device, &b.event, &err));
    return b;
}

void by_hand_close(by_hand *b)
{
    lam_event_destroy(b->event);
    lam_queue_destroy(b->queue);
    lam_device_close(b->device);
}

lam_op *by_hand_prepare(lam_op *op, const int64_t size[3])
{
    lam_error err;
    const lam_volume in = {.size = {size[LAM_X], size[LAM_Y], size[LAM_Z]}, .dtype = LAM_F32};
    assert_non_null(op);
    assert_ok(lam_op_prepare(op, &in, &err));
    return op;
}

int64_t by_hand_least_budget(const lam_op *op)
{
    lam_error err;
    const lam_goal goal = {&op, 1, LAM_F32, LAM_F32, lam_box_of(op->out.size), {1, 1}};
    const lam_budget budget = {&(lam_device_info){.runs_cpu_kernels = true}, .workers = 1};
    int64_t least;
    assert_ok(lam_plan_least_bytes(&goal, &budget, &least, &err));
    return least;
}

static lam_span allocate(by_hand *b, lam_memory memory, int64_t bytes)
{
    lam_error err;
    assert_ok(lam_buffer_create(b->device, memory, bytes, &b->buffers[b->count], &err));
    return lam_buffer_span(b->buffers[b->count++]);
}

/* `values` may be NULL for NaN. */
static lam_span upload(by_hand *b, const float *values, int64_t bytes)
{
    lam_error err;
    const lam_span span = allocate(b, LAM_MEMORY_DEVICE, bytes);
    if (!values) {
        assert_ok(lam_queue_fill(b->queue, span, UINT32_MAX, &err));
        return span;
    }
    const lam_span pinned = allocate(b, LAM_MEMORY_PINNED, bytes);
    memcpy(lam_span_host(pinned, LAM_WRITE), values, bytes);
    assert_ok(lam_queue_copy(b->queue, span, pinned, &err));
    return span;
}

/* A ring that holds `need`, and NaN wherever it has room. */
static lam_window upload_input(by_hand *b, const float *input, lam_box all, lam_box need, uint64_t *seed)
{
    lam_view view = lam_view_over(need, INT32_MAX, 1);
    view.depth += (int32_t)random_between(seed, 0, 2);
    float *ring = malloc(lam_view_bytes(view));
    assert_non_null(ring);
    memset(ring, 0xff, lam_view_bytes(view));
    EACH_VOXEL (need)
        ring[lam_view_offset(view, (int32_t)x, (int32_t)y, (int32_t)z)] = input[index_in(all, x, y, z)];
    const lam_window window = {view, upload(b, ring, lam_view_bytes(view))};
    free(ring);
    return window;
}

/* Replaces `sums`, which are `out` packed, and are the operand if `resumes`. */
static void run_call(by_hand *b, const lam_op *op, const float *input, lam_box out, bool resumes, float *sums,
                     uint64_t *seed)
{
    lam_error err;
    const lam_box need = lam_op_input(op, out);
    lam_call call = {.march = {need, out, lam_max(lam_box_extent(need, LAM_Z), lam_box_extent(out, LAM_Z))},
                     .out = out,
                     .fed = need.hi[LAM_Z],
                     .input = upload_input(b, input, lam_box_of(op->in.size), need, seed),
                     .output = {lam_view_over(out, INT32_MAX, 1)},
                     .table = upload(b, op->table.values, lam_table_bytes(&op->table)),
                     .queue = b->queue,
                     .device = lam_device_describe(b->device)};
    call.output.span = upload(b, NULL, lam_view_bytes(call.output.view));
    call.scratch = upload(b, NULL, lam_max(op->type->scratch(op, &call.march, call.device), 4));
    if (resumes)
        call.operands[0] = upload(b, sums, lam_box_voxels(out) * (int64_t)sizeof *sums);
    assert_ok(op->type->run(op, &call, &err));

    const lam_span result = allocate(b, LAM_MEMORY_PINNED, call.output.span.bytes);
    assert_ok(lam_queue_copy(b->queue, result, call.output.span, &err));
    assert_ok(lam_event_record(b->event, b->queue, &err));
    assert_ok(lam_event_wait(b->event, (lam_deadline){.seconds = 600}, &err));
    const float *ring = lam_span_host(result, LAM_READ);
    EACH_VOXEL (out)
        sums[index_in(out, x, y, z)] =
            ring[lam_view_offset(call.output.view, (int32_t)x, (int32_t)y, (int32_t)z)];
    while (b->count > 0)
        lam_buffer_destroy(b->buffers[--b->count]);
}

float *by_hand_run(by_hand *b, const lam_op *op, const float *input, lam_box out, int parts, uint64_t *seed)
{
    float *sums = calloc(lam_max(lam_box_voxels(out), 1), sizeof *sums);
    assert_non_null(sums);
    for (int index = 0; index < parts; index++) {
        lam_op *part = lam_op_copy(op);
        assert_non_null(part);
        if (parts > 1)
            op->type->divide(part, index, parts);
        run_call(b, part, input, out, index > 0, sums, seed);
        free(part);
    }
    return sums;
}

bool by_hand_split_agrees(by_hand *b, const lam_op *op, const float *input, const float *whole,
                          uint64_t *seed)
{
    const lam_box all = lam_box_of(op->out.size);
    lam_box box;
    for (int i = 0; i < 3; i++) {
        box.lo[i] = random_between(seed, 0, all.hi[i] - 1);
        box.hi[i] = random_between(seed, box.lo[i] + 1, lam_min(all.hi[i], box.lo[i] + 100));
    }
    float *piece =
        by_hand_run(b, op, input, box, (int)random_between(seed, 1, lam_min(op->max_parts, 4)), seed);
    bool agrees = true;
    EACH_VOXEL (box)
        agrees &=
            lam_float_bits(piece[index_in(box, x, y, z)]) == lam_float_bits(whole[index_in(all, x, y, z)]);
    free(piece);
    return agrees;
}

uint64_t from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}
