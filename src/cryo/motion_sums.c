/* The sums. Local motion is undone by interpolation and the rest by phases, which blur nothing. */
#include <math.h>

#include "cryo/motion_parts.h"
#include "ops/cryo/optics.h"

/* The tables are spaced evenly in the square of the frequency, up to the corner of the sum's spectrum. */
static double table_unit(const motion_shape *s)
{
    const double x = (double)s->sum.width / (double)s->frame.width,
                 y = (double)s->sum.height / (double)s->frame.height;
    return sqrt((x * x + y * y) / 4 / (MOTION_TABLE - 2));
}

/* Grant and Grigorieff (eLife 4, 2015): sum(q F) / sqrt(sum(q^2)), with q = exp(-dose / (2 critical dose)).
 */
static lam_status send_tables(lam_motion *m, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const double dose = m->params.frame_dose, frames = (double)s->frames;
    if (dose == m->tables_dose)
        return LAM_OK;
    LAM_TRY(lam_motion_wait(m, err));

    const lam_span letter = lam_buffer_span(m->letter);
    float(*tables)[MOTION_TABLE] = lam_span_host(letter, LAM_WRITE);
    const double plain = 1 / (double)(s->frame.width * s->frame.height),
                 unit = table_unit(s) / m->params.pixel_angstrom;
    for (int i = 0; i < MOTION_TABLE; i++) {
        const double rate =
            i > 0 && dose > 0 ? dose / lam_critical_dose(m->params.voltage_kv, sqrt(i) * unit) : 0;
        const double squares = rate > 0 ? expm1(-frames * rate) / expm1(-rate) : dose > 0 ? frames : 1;
        tables[MOTION_KEEP][i] = 1;
        tables[MOTION_RATIO][i] = (float)exp(-rate / 2);
        tables[MOTION_RATIO_TWICE][i] = (float)exp(-rate);
        tables[MOTION_PLAIN_SCALE][i] = (float)plain;
        tables[MOTION_SCALE][i] = (float)(plain / sqrt(squares));
        tables[MOTION_EVEN_SCALE][i] = (float)(plain / sqrt(squares) * exp(-rate / 2));
    }
    m->tables_dose = dose;
    return lam_queue_copy(m->worker->compute, m->tables, letter, err);
}

static lam_status launch_on_sum(lam_motion *m, const lam_motion_step *step, lam_motion_image image, int table,
                                int64_t frame, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const double width = (double)s->frame.width, height = (double)s->frame.height, unit = table_unit(s);
    const motion_sum_params params = {
        .grid = lam_motion_grid(m->device, s->sum.bins, s->sum.height),
        .bins = (int32_t)s->frame.bins,
        .rows = (int32_t)s->frame.height,
        .table = table * MOTION_TABLE,
        .shift = {(float)(m->shifts[frame][0] / width), (float)(m->shifts[frame][1] / height)},
        .step = {(float)(1 / (width * unit)), (float)(1 / (height * unit))},
    };
    return m->sum[image].buffer
               ? lam_motion_launch(m, step, &params, MOTION_SPANS(m->image, m->sum[image], m->tables), err)
               : LAM_OK;
}

static lam_status add_frame(lam_motion *m, int64_t frame, bool is_warped, lam_error *err)
{
    const motion_shape *s = &m->shape;
    LAM_TRY(lam_motion_prepare(m, frame, is_warped ? m->spare : m->image, err));
    if (is_warped) {
        const double factor = (double)s->factor;
        motion_warp_params params = lam_motion_warp_params(m, &s->frame, factor, m->path.at[frame]);
        lam_motion_field_add(&m->field, frame, factor, params.field);
        lam_motion_field_add(&m->field, 0, -factor, params.field);
        LAM_TRY(lam_motion_launch(m, &lam_step_warp, &params, MOTION_SPANS(m->spare, m->image), err));
    }
    LAM_TRY(lam_motion_transform(m, LAM_FFT_FORWARD, &s->frame, m->image, err));
    LAM_TRY(launch_on_sum(m, &lam_step_accumulate, LAM_MOTION_PLAIN, MOTION_KEEP, frame, err));
    LAM_TRY(launch_on_sum(m, &lam_step_accumulate, LAM_MOTION_SUM, MOTION_RATIO, frame, err));
    return launch_on_sum(m, &lam_step_accumulate, frame % 2 ? LAM_MOTION_EVEN : LAM_MOTION_ODD,
                         MOTION_RATIO_TWICE, frame, err);
}

/* Block means, packed. */
static lam_status bin(lam_motion *m, lam_span from, int64_t pitch, int64_t factor, lam_span *to,
                      lam_error *err)
{
    const int64_t width = m->shape.sum.width / factor, height = m->shape.sum.height / factor;
    const motion_bin_params params = {
        .grid = lam_motion_grid(m->device, width, height),
        .from_pitch = (int32_t)pitch,
        .to_pitch = (int32_t)width,
        .factor = (int32_t)factor,
        .width = (int32_t)width,
        .height = (int32_t)height,
        .scale = 1 / (float)(factor * factor),
        .slope = 2,
    };
    *to = lam_span_part(*to, 0, width * height * (int64_t)sizeof(float));
    return lam_motion_launch(m, &lam_step_bin, &params, MOTION_SPANS(from, *to), err);
}

lam_status lam_motion_sum(lam_motion *m, lam_motion_result *result, lam_error *err)
{
    const motion_shape *s = &m->shape;
    LAM_TRY(send_tables(m, err));
    LAM_TRY(lam_queue_fill(m->worker->compute, m->sums, 0, err));
    for (int64_t frame = s->frames - 1; frame >= 0; frame--)
        LAM_TRY(add_frame(m, frame, frame > 0 && result->local_rms > 0, err));

    /* Each image is packed into the place that the one before it has left. */
    static const int scales[] = {MOTION_SCALE, MOTION_PLAIN_SCALE, MOTION_SCALE, MOTION_EVEN_SCALE};
    lam_span vacant = m->spare;
    for (lam_motion_image image = 0; image < LAM_MOTION_IMAGES; image++) {
        if (!m->sum[image].buffer)
            continue;
        LAM_TRY(launch_on_sum(m, &lam_step_normalize, image, scales[image], 0, err));
        LAM_TRY(lam_motion_transform(m, LAM_FFT_INVERSE, &s->sum, m->sum[image], err));
        result->images[image] = vacant;
        LAM_TRY(bin(m, m->sum[image], s->sum.pitch, 1, &result->images[image], err));
        vacant = m->sum[image];
    }
    if (!m->sum[LAM_MOTION_SUM].buffer)
        result->images[LAM_MOTION_SUM] = result->images[LAM_MOTION_PLAIN];
    if (!s->thumbnail_factor)
        return lam_motion_wait(m, err);
    LAM_TRY(bin(m, result->images[LAM_MOTION_SUM], s->sum.width, s->thumbnail_factor, &vacant, err));
    return lam_motion_fetch(m, m->thumbnail, vacant, err);
}
