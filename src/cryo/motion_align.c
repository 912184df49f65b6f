/* The rounds of the alignment. The device compares each small frame with the others, and the host decides.
 * All lengths here are in small pixels. */
#include <math.h>
#include <string.h>

#include "cryo/motion_parts.h"

enum {
    MOST_SEARCHES = 16,
    MOST_REFINEMENTS = 30,
    MOST_FITS = 3, /* among those; later ones would only follow the noise */
    MOST_LOCAL_ROUNDS = 16,
    LEAST_CELLS = 3, /* along each side */
};

/* A step below the first length, or well within the noise, ends the rounds. One still above the second fails.
 */
#define SETTLED 0.01
#define UNSETTLED 0.25
#define MOST_UNCERTAINTY 4 /* of the mean of all frames */

/* Shares of the motion that an alignment follows. Strong local motion leaves about a third. */
#define PINNED 0.15
#define FREED 0.5

/* Binned frames are given up if each is less certain than this, or if they fail with less signal than that.
 */
#define ROUGH_PIXELS 0.08
#define PLAIN_SIGNIFICANCE 3

static motion_align_params params_for(const lam_motion *m, motion_grid grid, int64_t frame)
{
    const motion_plane *small = &m->shape.small;
    const double width = (double)small->width, height = (double)small->height, *at = m->path.at[frame];
    return (motion_align_params){
        .grid = grid,
        .bins = (int32_t)small->bins,
        .rows = (int32_t)small->height,
        .shift = {(float)(at[0] / width), (float)(at[1] / height)},
        .step = {(float)(1 / width), (float)(1 / height)},
        .rings = (float)m->spectrum.rings,
        .others = (float)(m->shape.frames - 1),
    };
}

static motion_grid bins_of(const lam_motion *m, const motion_plane *plane)
{
    return lam_motion_grid(m->device, plane->bins, plane->height);
}

/* Launches a step on a frame's spectrum, the totals and the model. */
static lam_status launch_on(lam_motion *m, const lam_motion_step *step, motion_grid grid, int64_t frame,
                            lam_span out, lam_error *err)
{
    const motion_align_params params = params_for(m, grid, frame);
    const lam_span spans[] = {lam_motion_place(m, frame), m->totals, m->model, out};
    return step->sums ? lam_motion_measure(m, step, &params, spans, frame, err)
                      : lam_motion_launch(m, step, &params, spans, err);
}

/* ---- The small frames, and their model ---- */

static lam_status make_small_frames(lam_motion *m, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const double factor = (double)s->factor;
    const motion_bin_params bin = {
        .grid = lam_motion_grid(m->device, s->small.width, s->small.height),
        .from_pitch = (int32_t)s->frame.pitch,
        .to_pitch = (int32_t)s->small.pitch,
        .factor = (int32_t)s->factor,
        .width = (int32_t)s->filled[0],
        .height = (int32_t)s->filled[1],
        .level = (float)(m->level * factor * factor),
        .scale =
            (float)(1 / (m->noise * factor * sqrt((double)(s->filled[0] * s->filled[1])))), /* bins near 1 */
        .slope = 1 / (float)s->fade,
    };
    LAM_TRY(lam_queue_fill(m->worker->compute, lam_span_part(m->totals, 0, MOTION_PLANES * s->small.bytes), 0,
                           err));
    LAM_TRY(lam_queue_fill(m->worker->compute, m->model, 0, err));
    for (int64_t frame = 0; frame < s->frames; frame++) {
        const lam_span small = lam_motion_place(m, frame);
        LAM_TRY(lam_motion_prepare(m, frame, m->image, err));
        LAM_TRY(lam_motion_launch(m, &lam_step_bin, &bin, MOTION_SPANS(m->image, small), err));
        LAM_TRY(lam_motion_transform(m, LAM_FFT_FORWARD, &s->small, small, err));
        LAM_TRY(launch_on(m, &lam_step_gather, bins_of(m, &s->small), frame, (lam_span){0}, err));
        LAM_TRY(lam_motion_put_back(m, frame, err));
    }
    return LAM_OK;
}

/* Adds up the frames as the path moves them. */
static lam_status move_frames(lam_motion *m, lam_error *err)
{
    const motion_plane *small = &m->shape.small;
    LAM_TRY(lam_queue_fill(m->worker->compute,
                           lam_span_part(m->totals, MOTION_MOVED * small->bytes, 2 * small->bytes), 0, err));
    for (int64_t frame = 0; frame < m->shape.frames; frame++) {
        LAM_TRY(lam_motion_take(m, frame, err));
        LAM_TRY(launch_on(m, &lam_step_move, bins_of(m, small), frame, (lam_span){0}, err));
    }
    return LAM_OK;
}

static lam_status fit_model(lam_motion *m, lam_error *err)
{
    const motion_grid *grid = &m->shape.survey;
    LAM_TRY(launch_on(m, &lam_step_survey, *grid, 0, m->yield, err));
    LAM_TRY(lam_motion_wait(m, err));
    lam_motion_model_fit(&m->spectrum, grid,
                         lam_motion_posted(m, lam_motion_tile_count(grid) * MOTION_MOST_SUMS, 0));

    const lam_span letter = lam_span_part(lam_buffer_span(m->letter), 0, m->model.bytes);
    memcpy(lam_span_host(letter, LAM_WRITE), m->spectrum.table, letter.bytes);
    return lam_queue_copy(m->worker->compute, m->model, letter, err);
}

static void start_model(lam_motion *m)
{
    const motion_shape *s = &m->shape;
    lam_motion_model *model = &m->spectrum;
    model->frames = s->frames;
    model->size[0] = s->small.width;
    model->size[1] = s->small.height;
    model->fill = (double)((s->filled[0] - s->fade) * (s->filled[1] - s->fade)) /
                  (double)(s->small.width * s->small.height);
    model->rings =
        fmin((double)lam_min(s->small.width, s->small.height) / s->survey.tile_width, 1.4 * MOTION_RINGS);
}

/* ---- Whole frames ---- */

static lam_status search_once(lam_motion *m, int round, lam_motion_search *search, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const int64_t area = s->window[0] * s->window[1];
    const motion_window_params window = {lam_motion_grid(m->device, s->window[0], s->window[1]),
                                         (int32_t)s->map.width, (int32_t)s->map.height,
                                         (int32_t)s->map.pitch};
    for (int64_t frame = 0; frame < s->frames; frame++) {
        LAM_TRY(lam_motion_take(m, frame, err));
        LAM_TRY(launch_on(m, &lam_step_correlate, bins_of(m, &s->map), frame, m->image, err));
        LAM_TRY(lam_motion_transform(m, LAM_FFT_INVERSE, &s->map, m->image, err));
        LAM_TRY(lam_motion_launch(m, &lam_step_window, &window, MOTION_SPANS(m->image, m->yield), err));
        LAM_TRY(lam_motion_post(m, area, frame, err));
    }
    LAM_TRY(lam_motion_wait(m, err));
    const double cell[2] = {(double)s->small.width / (double)s->map.width,
                            (double)s->small.height / (double)s->map.height};
    *search = lam_motion_path_search(&m->path, lam_motion_posted(m, area * s->frames, 0), cell, round);
    return LAM_OK;
}

static lam_status refine_once(lam_motion *m, double *step, lam_error *err)
{
    const motion_shape *s = &m->shape;
    for (int64_t frame = 0; frame < s->frames; frame++) {
        LAM_TRY(lam_motion_take(m, frame, err));
        LAM_TRY(launch_on(m, &lam_step_slope, s->slope, frame, m->yield, err));
    }
    LAM_TRY(lam_motion_wait(m, err));
    for (int64_t frame = 0; frame < s->frames; frame++) {
        double sums[MOTION_MOST_SUMS];
        lam_motion_total(m, &lam_step_slope, &s->slope, frame, sums);
        const double once = 4 * M_PI, twice = 8 * M_PI * M_PI;
        m->path.slopes[frame] = (lam_motion_slope){{once * sums[0], once * sums[1]},
                                                   {twice * sums[2], twice * sums[3], twice * sums[4]}};
    }
    *step = lam_motion_path_refine(&m->path);
    return LAM_OK;
}

typedef struct verdict {
    double significance, step;
    bool is_on_limit;
} verdict;

/* From no motion at all. The stance holds for the search and the first refinement. */
static lam_status attempt(lam_motion *m, lam_motion_stance stance, verdict *v, lam_error *err)
{
    memset(m->path.at, 0, m->shape.frames * sizeof *m->path.at);
    m->spectrum.stance = stance;
    LAM_TRY(move_frames(m, err));
    LAM_TRY(fit_model(m, err));
    const double as_they_are = lam_motion_model_evidence(&m->spectrum);

    const double places = (double)(m->shape.window[0] * m->shape.window[1]);
    for (int round = 0; round < MOST_SEARCHES; round++) {
        lam_motion_search search;
        LAM_TRY(search_once(m, round, &search, err));
        LAM_TRY(move_frames(m, err));
        LAM_TRY(fit_model(m, err));
        *v = (verdict){fmax(as_they_are, lam_motion_model_aligned_evidence(&m->spectrum, places)), INFINITY,
                       search.is_on_limit};
        if (search.has_settled || (round >= MOST_SEARCHES / 2 && v->significance < 0.5))
            break;
    }
    if (!(v->significance >= 1))
        return LAM_OK;

    m->spectrum.stance = LAM_MOTION_NEUTRAL;
    for (int round = 0; round < MOST_REFINEMENTS; round++) {
        LAM_TRY(refine_once(m, &v->step, err));
        LAM_TRY(move_frames(m, err));
        if (round < MOST_FITS)
            LAM_TRY(fit_model(m, err));
        if (round > 0 && v->step <= fmax(SETTLED, fmin(m->path.uncertainty / 20, UNSETTLED / 2)))
            break;
    }
    return LAM_OK;
}

static lam_status judge(const lam_motion *m, const verdict *v, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const int64_t reach = s->window[0] / 2 * s->factor * s->small.width / s->map.width;
    if (!(v->significance >= 1))
        return lam_fail(
            err, LAM_ERR_DATA,
            "its frames share no signal, only noise or a pattern of the detector's (%.2f of what is needed)",
            v->significance);
    if (v->is_on_limit)
        return lam_fail(err, LAM_ERR_DATA,
                        "the alignment ended on its search limit, about %lld pixels from the mean position",
                        (long long)reach);
    if (m->path.uncertainty > MOST_UNCERTAINTY * sqrt((double)s->frames))
        return lam_fail(err, LAM_ERR_DATA, "its frames share too little signal to be aligned");
    if (!(v->step <= UNSETTLED))
        return lam_fail(err, LAM_ERR_DATA,
                        "the alignment did not converge: frames still move by %.1f pixels a round",
                        v->step * (double)s->factor);
    return LAM_OK;
}

static lam_status align_as(lam_motion *m, const motion_shape *shape, double *significance, lam_error *err)
{
    m->shape = *shape;
    memcpy(m->path.window, shape->window, sizeof shape->window);
    start_model(m);
    LAM_TRY(make_small_frames(m, err));

    verdict v;
    LAM_TRY(attempt(m, LAM_MOTION_NEUTRAL, &v, err));
    if (!(v.significance >= 1)) {
        LAM_TRY(attempt(m, LAM_MOTION_HOPEFUL, &v, err));
    } else if (lam_motion_model_followed(&m->spectrum) < PINNED) {
        /* If it is no better for suspecting the pattern, the specimen itself changes. */
        LAM_TRY(attempt(m, LAM_MOTION_SUSPICIOUS, &v, err));
        if (judge(m, &v, NULL) || lam_motion_model_followed(&m->spectrum) < FREED)
            LAM_TRY(attempt(m, LAM_MOTION_NEUTRAL, &v, err));
    }
    *significance = v.significance;
    LAM_TRY(lam_motion_wait(m, err)); /* a movie that fails leaves no work behind */
    return judge(m, &v, err);
}

/* Binning saves most of the work, but a faint specimen with fine detail needs all of its frequencies. */
static lam_status align_whole_frames(lam_motion *m, double *significance, lam_error *err)
{
    const lam_status usual = align_as(m, &m->usual, significance, err);
    const bool is_rough = m->path.uncertainty * (double)m->usual.factor > ROUGH_PIXELS &&
                          lam_motion_model_is_fine(&m->spectrum);
    if (m->finest.factor == m->usual.factor ||
        (usual ? usual != LAM_ERR_DATA || *significance > PLAIN_SIGNIFICANCE : !is_rough))
        return usual;
    const lam_status finest = align_as(m, &m->finest, significance, err);
    return finest == LAM_ERR_DATA && !usual ? align_as(m, &m->usual, significance, err) : finest;
}

/* ---- Local motion ---- */

/* Whole cells, in the middle of what all the frames cover. */
static void place_cells(lam_motion *m)
{
    const motion_shape *s = &m->shape;
    int64_t cells[2];
    for (int axis = 0; axis < 2; axis++) {
        double least = 0, most = 0;
        for (int64_t frame = 0; frame < s->frames; frame++) {
            least = fmin(least, m->path.at[frame][axis]);
            most = fmax(most, m->path.at[frame][axis]);
        }
        const int64_t margin = s->fade / 2 + 1, first = (int64_t)ceil(most) + margin;
        const int64_t length = lam_max(0, s->filled[axis] + (int64_t)floor(least) - margin - first);
        cells[axis] = length / MOTION_CELL;
        m->corner[axis] = first + length % MOTION_CELL / 2;
    }
    lam_motion_field_reset(&m->field, cells[0], cells[1]);
}

motion_warp_params lam_motion_warp_params(const lam_motion *m, const motion_plane *plane, double factor,
                                          const double at[2])
{
    motion_warp_params params = {lam_motion_warp_grid(m->device, plane->width, plane->height),
                                 (int32_t)plane->pitch};
    for (int axis = 0; axis < 2; axis++) {
        const double half = (double)m->field.cells[axis] * MOTION_CELL / 2;
        params.scale[axis] = (float)(1 / (half * factor));
        params.offset[axis] = (float)((0.5 / factor + at[axis] - (double)m->corner[axis]) / half - 1);
    }
    return params;
}

static lam_status warp_small(lam_motion *m, int64_t frame, bool adds, lam_span to, lam_error *err)
{
    motion_warp_params params = lam_motion_warp_params(m, &m->shape.small, 1, (double[2]){0});
    params.adds = adds;
    lam_motion_field_add(&m->field, frame, 1, params.field);
    LAM_TRY(lam_motion_take(m, frame, err));
    return lam_motion_launch(m, &lam_step_warp, &params, MOTION_SPANS(lam_motion_place(m, frame), to), err);
}

static lam_status refine_locally(lam_motion *m, double *step, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const int64_t *cells = m->field.cells;
    const motion_pull_params pull = {
        lam_motion_tiles(cells[0] * MOTION_CELL, cells[1] * MOTION_CELL, MOTION_CELL, MOTION_CELL),
        (int32_t)s->small.pitch, (int32_t)m->corner[0], (int32_t)m->corner[1], 1 / (float)(s->frames - 1)};
    for (int64_t frame = 0; frame < s->frames; frame++)
        LAM_TRY(warp_small(m, frame, frame > 0, m->totals, err));
    for (int64_t frame = 0; frame < s->frames; frame++) {
        LAM_TRY(warp_small(m, frame, false, m->image, err));
        LAM_TRY(lam_motion_measure(m, &lam_step_pull, &pull, MOTION_SPANS(m->image, m->totals), frame, err));
    }
    LAM_TRY(lam_motion_wait(m, err));
    *step = lam_motion_field_refine(
        &m->field, !lam_motion_model_has_pattern(&m->spectrum),
        lam_motion_posted(m, cells[0] * cells[1] * lam_step_pull.sums * s->frames, 0));
    return LAM_OK;
}

static lam_status align_locally(lam_motion *m, lam_error *err)
{
    const motion_shape *s = &m->shape;
    place_cells(m);
    if (lam_min(m->field.cells[0], m->field.cells[1]) < LEAST_CELLS)
        return LAM_OK;
    for (int64_t frame = 0; frame < s->frames; frame++) {
        const lam_span small = lam_motion_place(m, frame);
        LAM_TRY(lam_motion_take(m, frame, err));
        LAM_TRY(launch_on(m, &lam_step_weigh, bins_of(m, &s->small), frame, small, err));
        LAM_TRY(lam_motion_transform(m, LAM_FFT_INVERSE, &s->small, small, err));
        LAM_TRY(lam_motion_put_back(m, frame, err));
    }

    double step = INFINITY;
    for (int round = 0; round < MOST_LOCAL_ROUNDS && step > SETTLED * (1 + lam_motion_field_rms(&m->field));
         round++)
        LAM_TRY(refine_locally(m, &step, err));
    if (!(step <= UNSETTLED)) /* the whole frames' alignment stands by itself */
        lam_motion_field_reset(&m->field, 0, 0);
    lam_motion_field_give_constant(&m->field, m->path.at);
    return LAM_OK;
}

lam_status lam_motion_align(lam_motion *m, double *significance, lam_error *err)
{
    memset(m->path.at, 0, m->shape.frames * sizeof *m->path.at);
    lam_motion_field_reset(&m->field, 0, 0);
    if (m->shape.frames == 1)
        return LAM_OK;
    LAM_TRY(align_whole_frames(m, significance, err));
    return m->params.is_rigid ? LAM_OK : align_locally(m, err);
}
