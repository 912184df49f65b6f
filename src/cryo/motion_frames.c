/* Stored frames: their way to the device, their gain, and their bad pixels. */
#include <math.h>
#include <stdlib.h>

#include "cryo/motion_parts.h"
#include "stream/resident.h"

#define HOT_SIGMAS 6
#define HOT_ROUNDS 4    /* the hottest pixels inflate the noise, and so hide the rest */
#define SWING_LIMITS 10 /* far more than any pixel that the rounds have spared */

/* ---- Reading ----
 *
 * It runs beside the alignment of the movie before, which changes m->shape. The frames are alike in every
 * shape. */

typedef struct loader {
    const lam_motion *m;
    lam_source *movie;
    lam_span to;
    int64_t first, frames, bands;
} loader;

static lam_status load_band(void *context, int64_t index, int lane, lam_error *err)
{
    const loader *l = context;
    const lam_motion *m = l->m;
    LAM_TRY(lam_check_stop(m->deadline.stop, err));

    const int64_t height = m->usual.frame.height, row_bytes = m->usual.stored_bytes / height;
    const int64_t frame = index / l->bands, top = index % l->bands * m->chunk_rows,
                  rows = lam_min(m->chunk_rows, height - top);
    const lam_box box = {{0, top, l->first + frame},
                         {m->usual.frame.width, top + rows, l->first + frame + 1}};
    const lam_span to =
        lam_span_part(l->to, frame * lam_pooled(m->usual.stored_bytes) + top * row_bytes, rows * row_bytes);
    if (lam_source_is_resident(l->movie))
        return lam_resident_read(l->movie, box, to, err);
    if (m->device->is_host_memory)
        return lam_source_read(l->movie, box, lam_span_host(to, LAM_WRITE), err);

    const lam_span pinned = lam_span_part(lam_worker_lane(m->worker, lane), 0, to.bytes);
    LAM_TRY(lam_source_read(l->movie, box, lam_span_host(pinned, LAM_WRITE), err));
    LAM_TRY(lam_queue_copy(m->worker->upload, to, pinned, err));
    LAM_TRY(lam_event_record(m->worker->moved[lane], m->worker->upload, err));
    return lam_event_wait(m->worker->moved[lane], m->deadline, err);
}

static lam_status load(const lam_motion *m, lam_source *movie, int64_t first, int64_t frames, lam_span to,
                       lam_error *err)
{
    loader l = {m, movie, to, first, frames, lam_div_up(m->usual.frame.height, m->chunk_rows)};
    return lam_team_run(m->worker->team, frames * l.bands, load_band, &l, err);
}

lam_status lam_motion_load(lam_motion *m, int slot, lam_source *movie, lam_error *err)
{
    return m->slot_count ? load(m, movie, 0, m->usual.frames, lam_buffer_span(m->slots[slot]), err) : LAM_OK;
}

static lam_status launch_on_frame(lam_motion *m, const lam_motion_step *step, int64_t frame,
                                  bool adds_magnitudes, lam_span to, lam_error *err)
{
    const motion_shape *s = &m->shape;
    lam_span stored = m->stored;
    if (m->slot_count) {
        stored = lam_span_part(lam_buffer_span(m->slots[m->slot]), frame * lam_pooled(s->stored_bytes),
                               s->stored_bytes);
    } else {
        LAM_TRY(lam_motion_wait(m, err));
        LAM_TRY(load(m, m->movie, frame, 1, stored, err));
    }
    const motion_frame_params params = {lam_motion_grid(m->device, s->frame.width, s->frame.height),
                                        (int32_t)s->frame.pitch, m->params.dtype, (float)m->level,
                                        adds_magnitudes};
    return lam_motion_launch(m, step, &params, MOTION_SPANS(stored, m->gain, to), err);
}

lam_status lam_motion_prepare(lam_motion *m, int64_t frame, lam_span to, lam_error *err)
{
    return launch_on_frame(m, &lam_step_prepare, frame, false, to, err);
}

/* Into m->image, without the gain. */
static lam_status add_frames(lam_motion *m, bool adds_magnitudes, lam_error *err)
{
    LAM_TRY(lam_queue_fill(m->worker->compute, m->image, 0, err));
    for (int64_t frame = 0; frame < m->shape.frames; frame++)
        LAM_TRY(launch_on_frame(m, &lam_step_add, frame, adds_magnitudes, m->image, err));
    return LAM_OK;
}

/* ---- The gain ---- */

lam_status lam_motion_send_gain(lam_motion *m, lam_error *err)
{
    const lam_motion_params *p = &m->params;
    for (int64_t at = 0; at < m->gain.bytes; at += m->shape.tray_bytes) {
        const lam_span tray =
            lam_span_part(lam_buffer_span(m->tray), 0, lam_min(m->shape.tray_bytes, m->gain.bytes - at));
        float *to = lam_span_host(tray, LAM_WRITE);
        for (int64_t i = at / (int64_t)sizeof *to; i < (at + tray.bytes) / (int64_t)sizeof *to; i++) {
            const float gain = p->defects && p->defects[i] ? 0 : p->gain ? p->gain[i] : 1;
            *to++ = gain > 0 && isfinite(gain) ? gain : 0;
        }
        LAM_TRY(lam_queue_copy(m->worker->compute, lam_span_part(m->gain, at, tray.bytes), tray, err));
        LAM_TRY(lam_motion_wait(m, err));
    }
    return LAM_OK;
}

/* How well the gain, so turned, undoes the roughness of the sum: a correlation, 1 at best. */
static lam_status match(lam_motion *m, lam_gain_advice turn, double *fit, lam_error *err)
{
    const motion_plane *frame = &m->shape.frame;
    const int64_t along_x = turn.flips_x ? -1 : 1, along_y = turn.flips_y ? -frame->width : frame->width;
    const motion_match_params params = {
        .grid = lam_motion_grid(m->device, frame->width - 1, frame->height - 1),
        .origin = turn.flips_x * (frame->width - 1) + turn.flips_y * (frame->height - 1) * frame->width,
        .step_x = turn.transposes ? along_y : along_x,
        .step_y = turn.transposes ? along_x : along_y,
        .pitch = (int32_t)frame->pitch,
    };
    LAM_TRY(lam_motion_measure(m, &lam_step_match, &params, MOTION_SPANS(m->image, m->gain), 0, err));
    LAM_TRY(lam_motion_wait(m, err));
    double sums[MOTION_MOST_SUMS];
    lam_motion_total(m, &lam_step_match, &params.grid, 0, sums);
    *fit = sums[1] > 0 && sums[2] > 0 ? -sums[0] / sqrt(sums[1] * sums[2]) : 0;
    return LAM_OK;
}

lam_status lam_motion_check_gain(lam_motion *m, int slot, lam_source *movie, lam_gain_advice *advice,
                                 lam_error *err)
{
    const motion_plane *frame = &m->shape.frame;
    m->movie = movie;
    m->slot = slot;
    *advice = (lam_gain_advice){0};
    LAM_TRY(add_frames(m, false, err));

    /* "Clearly" is half as good again, and by far more than chance. */
    double to_beat;
    LAM_TRY(match(m, *advice, &to_beat, err));
    to_beat = 1.5 * fmax(to_beat, 0) + 10 / sqrt((double)(frame->width * frame->height));
    for (int i = 1; i < (frame->width == frame->height ? 8 : 4); i++) {
        const lam_gain_advice turn = {i & 1, i & 2, i & 4};
        double fit;
        LAM_TRY(match(m, turn, &fit, err));
        if (fit > to_beat) {
            to_beat = fit;
            *advice = turn;
        }
    }
    return LAM_OK;
}

/* ---- Hot pixels ---- */

static lam_status tally(lam_motion *m, const lam_motion_step *step, const motion_hot_params *params,
                        double sums[MOTION_MOST_SUMS], lam_error *err)
{
    LAM_TRY(lam_motion_measure(m, step, params, MOTION_SPANS(m->image, m->gain, m->spare), 0, err));
    LAM_TRY(lam_motion_wait(m, err));
    lam_motion_total(m, step, &params->grid, 0, sums);
    return LAM_OK;
}

static lam_status find_excess(lam_motion *m, const motion_hot_params *params, double *level, double *noise,
                              lam_error *err)
{
    double sums[MOTION_MOST_SUMS];
    LAM_TRY(tally(m, &lam_step_excess, params, sums, err));
    *level = sums[1] / sums[0];
    *noise = sqrt(sums[2] / sums[0]);
    return isfinite(*noise)
               ? LAM_OK
               : lam_fail(err, LAM_ERR_DATA, "its values are too large to square; the file may be damaged");
}

/* Values of both signs cancel in the sum, but not once the frames are shifted. Their magnitudes show them. */
static lam_status mark_swings(lam_motion *m, motion_hot_params params, int64_t *hot_pixels, lam_error *err)
{
    double sums[MOTION_MOST_SUMS], level, noise;
    LAM_TRY(add_frames(m, true, err));
    LAM_TRY(find_excess(m, &params, &level, &noise, err));
    params.level = 0; /* the swings inflate the mean */
    params.limit *= SWING_LIMITS;
    LAM_TRY(tally(m, &lam_step_mark, &params, sums, err));
    *hot_pixels += (int64_t)sums[0];
    return LAM_OK;
}

lam_status lam_motion_inspect(lam_motion *m, int64_t *hot_pixels, lam_error *err)
{
    const motion_shape *s = &m->shape;
    motion_hot_params params = {lam_motion_grid(m->device, s->frame.width, s->frame.height),
                                (int32_t)s->frame.pitch};
    double sums[MOTION_MOST_SUMS];
    LAM_TRY(add_frames(m, false, err));
    LAM_TRY(tally(m, &lam_step_revive, &params, sums, err));
    if (sums[0] == 0)
        return lam_fail(err, LAM_ERR_DATA, "the gain and the defects leave no pixel; check those files");
    if (sums[2] > 0)
        return lam_fail(err, LAM_ERR_DATA,
                        "%.0f of its pixels are not finite (NaN or infinity) in some frame", sums[2]);
    if (sums[3] == 0)
        return lam_fail(err, LAM_ERR_DATA, "it is blank: all of its pixels are alike");
    params.level = (float)(sums[1] / sums[0]);

    for (int round = 0; round < HOT_ROUNDS; round++) {
        double level, noise;
        LAM_TRY(find_excess(m, &params, &level, &noise, err));
        m->level = level / (double)s->frames;
        m->noise = noise / sqrt((double)s->frames);
        if (noise <= 1e-6 * fabs(level))
            return lam_fail(err, LAM_ERR_DATA, "it is blank: nearly all of its pixels are alike");

        /* Where electrons are few, their counts have a longer tail than a Gaussian's. */
        params.level = (float)level;
        params.limit = (float)(HOT_SIGMAS * noise * (1 + fmin(1, noise / fabs(level))));
        LAM_TRY(tally(m, &lam_step_mark, &params, sums, err));
        *hot_pixels += (int64_t)sums[0];
        if (sums[0] == 0)
            break;
    }
    const lam_dtype dtype = m->params.dtype;
    return dtype == LAM_I16 || dtype == LAM_F16 || dtype == LAM_F32 ? mark_swings(m, params, hot_pixels, err)
                                                                    : LAM_OK;
}
