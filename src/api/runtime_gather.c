/* The public gather: checks the caller's pieces, finds the workspace, and takes gpu/gather.h through its
 * steps. */
#include <inttypes.h>

#include "api/runtime.h"
#include "core/box.h"
#include "core/sized.h"
#include "gpu/gather.h"

/* Pinning more would take longer than mode 1 saves by it. */
#define MAX_BOUNCE_BYTES (64 << 20)

/* A shorter copy would hide less than it costs. */
#define LEAST_HEAD_BYTES (256 << 10)

#define REFUSE(err, ...) lam_fail(err, LAM_ERR_USAGE, "lam_runtime_gather: " __VA_ARGS__)

static lam_status check_buffer(const lam_runtime *runtime, const char *name, const lam_runtime_buffer *buffer,
                               lam_place place, lam_error *err)
{
    if (!buffer)
        return REFUSE(err, "%s is NULL", name);
    if (buffer->runtime != runtime)
        return REFUSE(err, "%s belongs to another runtime", name);
    if (buffer->place != place)
        return REFUSE(err, "%s must be a buffer made with %s", name,
                      place == LAM_ON_HOST ? "LAM_ON_HOST" : "LAM_ON_DEVICE");
    return LAM_OK;
}

static lam_status take_input(const lam_runtime *runtime, const char *name, const lam_runtime_buffer *buffer,
                             int64_t elements, int element_bytes, lam_span *span, lam_error *err)
{
    LAM_TRY(check_buffer(runtime, name, buffer, LAM_ON_DEVICE, err));
    if (element_bytes < 1)
        return REFUSE(err, "%s has elements of %d bytes; use 1 or more", name, element_bytes);
    if (buffer->span.bytes / element_bytes < elements)
        return REFUSE(err, "%s holds %" PRId64 " bytes, too few for %" PRId64 " elements of %d", name,
                      buffer->span.bytes, elements, element_bytes);
    *span = lam_span_part(buffer->span, 0, elements * element_bytes);
    return LAM_OK;
}

static lam_status take_pieces(const lam_runtime *runtime, const lam_pieces *given, lam_gather *gather,
                              lam_error *err)
{
    lam_pieces ours, *pieces = &ours;
    LAM_TRY(LAM_SIZED_READ(lam_pieces, element_bytes, pieces, given, err));
    if (pieces->count < 0 || pieces->count > INT32_MAX)
        return REFUSE(err, "count is %" PRId64 "; use 0 to %d", pieces->count, INT32_MAX);
    if (pieces->slot_elements < 0 || pieces->slot_elements > UINT32_MAX)
        return REFUSE(err, "slot_elements is %" PRId64 "; use 0 to %u", pieces->slot_elements, UINT32_MAX);
    if (pieces->column_count < 1 || pieces->column_count > LAM_MAX_COLUMNS)
        return REFUSE(err, "column_count is %d; use 1 to %d", pieces->column_count, LAM_MAX_COLUMNS);
    if (!pieces->columns || !pieces->element_bytes)
        return REFUSE(err, "%s is NULL", pieces->columns ? "element_bytes" : "columns");

    gather->pieces = pieces->count;
    gather->slot = pieces->slot_elements;
    gather->column_count = pieces->column_count;
    for (int i = 0; i < pieces->column_count; i++) {
        char name[32];
        lam_format(name, sizeof name, "column %d", i);
        gather->columns[i].element_bytes = pieces->element_bytes[i];
        LAM_TRY(take_input(runtime, name, pieces->columns[i], gather->pieces * gather->slot,
                           pieces->element_bytes[i], &gather->columns[i].slots, err));
    }
    return take_input(runtime, "lengths", pieces->lengths, pieces->count, sizeof(uint32_t), &gather->lengths,
                      err);
}

/* Workspace only grows, so calls of a like size allocate nothing. */
static lam_status reserve(lam_runtime *runtime, lam_runtime_buffer **kept, lam_place place, int64_t bytes,
                          lam_span *span, lam_error *err)
{
    if (!*kept || (*kept)->span.bytes < bytes) {
        lam_runtime_buffer_destroy(*kept);
        const lam_status status = lam_runtime_buffer_create(runtime, place, bytes, kept, err);
        if (status) {
            lam_error_prefix(err, "the gather's workspace");
            return status;
        }
    }
    *span = lam_span_part((*kept)->span, 0, bytes);
    return LAM_OK;
}

static lam_status measure(lam_runtime *runtime, lam_gather *gather, int64_t *bytes, lam_error *err)
{
    const int64_t table_bytes = lam_gather_table_bytes(gather->pieces);
    LAM_TRY(reserve(runtime, &runtime->gather.table, LAM_ON_DEVICE, table_bytes, &gather->table, err));
    LAM_TRY(
        reserve(runtime, &runtime->gather.host_table, LAM_ON_HOST, table_bytes, &gather->host_table, err));
    LAM_TRY(lam_runtime_finish(runtime, runtime->queue, lam_gather_measure(gather, runtime->queue, err),
                               lam_runtime_deadline(table_bytes), err));
    return lam_gather_total(gather, bytes, err);
}

static lam_status send_part(lam_runtime *runtime, const lam_gather *gather, const lam_gather_lane *lane,
                            lam_span to, int64_t offset, int64_t bytes, lam_error *err)
{
    LAM_TRY(lam_gather_pack_part(gather, runtime->queue, offset, bytes, err));
    LAM_TRY(lam_event_record(runtime->event, runtime->queue, err));
    LAM_TRY(lam_queue_await(lane->queue, runtime->event, err));
    return lam_gather_fetch(gather, lane, offset, lam_span_part(to, offset, bytes), err);
}

static lam_status deliver(lam_runtime *runtime, lam_gather *gather, lam_span to, lam_error *err)
{
    int64_t widest = 0, padded = 0;
    for (int i = 0; i < gather->column_count; i++) {
        widest = lam_max(widest, gather->columns[i].slots.bytes);
        padded += gather->columns[i].slots.bytes;
    }
    lam_gather_lane lane = {runtime->download, runtime->event, lam_runtime_deadline(padded)};
    if (gather->mode == LAM_GATHER_PADDED)
        LAM_TRY(reserve(runtime, &runtime->gather.bounce, LAM_ON_HOST, lam_min(widest, MAX_BOUNCE_BYTES),
                        &lane.bounce, err));
    if (gather->mode == LAM_GATHER_PACKED)
        LAM_TRY(reserve(runtime, &runtime->gather.packed, LAM_ON_DEVICE, to.bytes, &gather->packed, err));

    /* Packing is over ten times as quick as the bus, so in mode 3 the first eighth's copy hides the rest of
     * it. */
    const int64_t head =
        gather->mode == LAM_GATHER_PACKED ? lam_round_down(to.bytes / 8, LEAST_HEAD_BYTES) : 0;
    lam_status status = head ? send_part(runtime, gather, &lane, to, 0, head, err) : LAM_OK;
    if (!status)
        status = send_part(runtime, gather, &lane, to, head, to.bytes - head, err);
    status = lam_runtime_finish(runtime, runtime->queue, status, lane.deadline, err);
    return lam_runtime_finish(runtime, runtime->download, status, lane.deadline, err);
}

lam_status lam_runtime_gather(lam_runtime *runtime, const lam_pieces *pieces, lam_gather_mode mode,
                              lam_runtime_buffer *to, int64_t *bytes, lam_error *err)
{
    if (bytes)
        *bytes = 0;
    if (!runtime || !bytes)
        return REFUSE(err, "%s is NULL", bytes ? "runtime" : "bytes");
    lam_gather gather = {0};
    LAM_TRY(take_pieces(runtime, pieces, &gather, err));
    LAM_TRY(lam_gather_choose(lam_device_describe(runtime->device), mode, &gather.mode, err));
    if (!to)
        return measure(runtime, &gather, bytes, err);

    LAM_TRY(check_buffer(runtime, "`to`", to, LAM_ON_HOST, err));
    LAM_TRY(measure(runtime, &gather, bytes, err));
    if (*bytes > to->span.bytes)
        return REFUSE(err, "the pieces take %" PRId64 " bytes, and `to` holds %" PRId64 "; make it larger",
                      *bytes, to->span.bytes);
    return deliver(runtime, &gather, lam_span_part(to->span, 0, *bytes), err);
}
