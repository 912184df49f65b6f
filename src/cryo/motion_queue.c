#include <string.h>

#include "cryo/motion_parts.h"

static lam_span tray_part(const lam_motion *m, int64_t floats, int64_t index)
{
    const int64_t bytes = floats * (int64_t)sizeof(float);
    return lam_span_part(lam_buffer_span(m->tray), index * bytes, bytes);
}

lam_status lam_motion_launch(lam_motion *m, const lam_motion_step *step, const void *params,
                             const lam_span *spans, lam_error *err)
{
    return lam_queue_motion_step(m->worker->compute, step, params, spans, err);
}

lam_status lam_motion_post(lam_motion *m, int64_t floats, int64_t index, lam_error *err)
{
    const lam_span to = tray_part(m, floats, index);
    return lam_queue_copy(m->worker->compute, to, lam_span_part(m->yield, 0, to.bytes), err);
}

lam_status lam_motion_measure(lam_motion *m, const lam_motion_step *step, const void *params,
                              const lam_span *spans, int64_t index, lam_error *err)
{
    const int64_t floats = lam_motion_tile_count(params) * step->sums;
    const lam_span yield = lam_span_part(m->yield, 0, floats * (int64_t)sizeof(float));
    LAM_TRY(lam_motion_launch(m, step, params, MOTION_SPANS(spans[0], spans[1], spans[2], yield), err));
    return lam_motion_post(m, floats, index, err);
}

lam_status lam_motion_wait(lam_motion *m, lam_error *err)
{
    LAM_TRY(lam_event_record(m->done, m->worker->compute, err));
    return lam_event_wait(m->done, m->deadline, err);
}

const float *lam_motion_posted(lam_motion *m, int64_t floats, int64_t index)
{
    return lam_span_host(tray_part(m, floats, index), LAM_READ);
}

void lam_motion_total(lam_motion *m, const lam_motion_step *step, const motion_grid *grid, int64_t index,
                      double totals[MOTION_MOST_SUMS])
{
    const int64_t tiles = lam_motion_tile_count(grid);
    const float *sums = lam_motion_posted(m, tiles * step->sums, index);
    memset(totals, 0, MOTION_MOST_SUMS * sizeof *totals);
    for (int64_t tile = 0; tile < tiles; tile++)
        for (int k = 0; k < step->sums; k++)
            totals[k] += *sums++;
}

lam_status lam_motion_fetch(lam_motion *m, void *to, lam_span from, lam_error *err)
{
    if (m->device->is_host_memory) {
        LAM_TRY(lam_motion_wait(m, err));
        memcpy(to, lam_span_host(from, LAM_READ), from.bytes);
        return LAM_OK;
    }
    for (int64_t at = 0; at < from.bytes; at += m->shape.tray_bytes) {
        const lam_span tray =
            lam_span_part(lam_buffer_span(m->tray), 0, lam_min(m->shape.tray_bytes, from.bytes - at));
        LAM_TRY(lam_queue_copy(m->worker->compute, tray, lam_span_part(from, at, tray.bytes), err));
        LAM_TRY(lam_motion_wait(m, err));
        memcpy((char *)to + at, lam_span_host(tray, LAM_READ), tray.bytes);
    }
    return LAM_OK;
}

lam_status lam_motion_transform(lam_motion *m, lam_fft_direction direction, const motion_plane *plane,
                                lam_span span, lam_error *err)
{
    const lam_fft_rows rows = {span, plane->pitch};
    const lam_fft2 fft = {direction, plane->width, plane->height, 1, rows, rows, m->fft_work};
    return lam_queue_fft2(m->worker->compute, &fft, err);
}

static lam_span shelved(const lam_motion *m, int64_t frame)
{
    return lam_span_part(lam_buffer_span(m->shelf), frame * lam_pooled(m->shape.small.bytes),
                         m->shape.small.bytes);
}

lam_span lam_motion_place(const lam_motion *m, int64_t frame)
{
    return m->in_hand.buffer ? lam_span_part(m->in_hand, 0, m->shape.small.bytes) : shelved(m, frame);
}

lam_status lam_motion_take(lam_motion *m, int64_t frame, lam_error *err)
{
    return m->in_hand.buffer
               ? lam_queue_copy(m->worker->compute, lam_motion_place(m, frame), shelved(m, frame), err)
               : LAM_OK;
}

lam_status lam_motion_put_back(lam_motion *m, int64_t frame, lam_error *err)
{
    return m->in_hand.buffer
               ? lam_queue_copy(m->worker->compute, shelved(m, frame), lam_motion_place(m, frame), err)
               : LAM_OK;
}
