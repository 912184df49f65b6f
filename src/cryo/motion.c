/* Sizes and memory, and the order of the work. */
#include <math.h>
#include <stdlib.h>

#include "cryo/motion_parts.h"

enum {
    LEAST_SIDE = 16,
    CHUNK_BYTES = 2 << 20,
    MOST_SMALL_PIXELS = 1 << 22,
    LEAST_SMALL_SIDE = 512,     /* frames are not binned to less */
    LEAST_MAP_SIDE = 256,       /* nor their spectra cropped to less for the search */
    MOST_FINE_PIXELS = 3 << 19, /* larger frames have signal enough when binned */
    WINDOW_REACH = 48,
};

/* A single frame has next to no signal beyond twice this. */
#define SMALL_PIXEL_ANGSTROM 2.4

/* ---- Sizes ---- */

static motion_plane plane_of(int64_t width, int64_t height)
{
    const int64_t bins = lam_fft_bins(width);
    return (motion_plane){width, height, bins, 2 * bins, 2 * bins * height * (int64_t)sizeof(float)};
}

static void shape_alignment(motion_shape *s, const lam_motion_params *p, const lam_device_info *device,
                            bool is_fine)
{
    const int64_t most = is_fine ? 1 : lam_max(1, lam_min(p->size[0], p->size[1]) / LEAST_SMALL_SIDE);
    const double by_area = ceil(sqrt((double)(p->size[0] * p->size[1]) / MOST_SMALL_PIXELS));
    s->factor =
        (int64_t)fmin(fmax(round(SMALL_PIXEL_ANGSTROM / p->pixel_angstrom), fmax(by_area, 1)), (double)most);

    int64_t small[2], map[2];
    for (int axis = 0; axis < 2; axis++) {
        s->filled[axis] = p->size[axis] / s->factor;
        small[axis] = lam_fft_good_length(s->filled[axis]);
        map[axis] = lam_min(small[axis], lam_fft_good_length(lam_max(LEAST_MAP_SIDE, small[axis] / 2)));
        s->window[axis] = 2 * lam_min(WINDOW_REACH, map[axis] / 3) + 1;
    }
    s->small = plane_of(small[0], small[1]);
    s->map = plane_of(map[0], map[1]);

    const int64_t side = lam_min(small[0], small[1]), tile = lam_clamp(side / 128, 2, 16);
    s->fade = lam_clamp(side / 32, 2, 16);
    s->survey = lam_motion_tiles(s->small.bins, small[1], tile, tile);
    s->slope = lam_motion_tiles(s->small.bins, small[1],
                                device->runs_cpu_kernels ? s->small.bins : MOTION_THREADS, 16);
    s->most_cells = p->is_rigid ? 0 : (small[0] / MOTION_CELL) * (small[1] / MOTION_CELL);
}

int64_t lam_motion_binned(int64_t side, double binning)
{
    return lam_max(1, llround((double)side / fmax(binning, 1)));
}

static motion_shape shape_of(const lam_motion_params *p, const lam_device_info *device, bool is_fine)
{
    const int64_t width = p->size[0], height = p->size[1];
    motion_shape s = {
        .frame = plane_of(width, height),
        .sum = plane_of(lam_motion_binned(width, p->binning), lam_motion_binned(height, p->binning)),
        .frames = p->size[2],
        .stored_bytes = width * height * lam_dtype_bytes(p->dtype),
    };
    shape_alignment(&s, p, device, is_fine && width * height <= MOST_FINE_PIXELS);
    if (p->thumbnail_side > 0) {
        s.thumbnail_factor = lam_min(lam_div_up(lam_max(s.sum.width, s.sum.height), p->thumbnail_side),
                                     lam_min(s.sum.width, s.sum.height));
        s.thumbnail[0] = s.sum.width / s.thumbnail_factor;
        s.thumbnail[1] = s.sum.height / s.thumbnail_factor;
    }

    const motion_grid pixels = lam_motion_grid(device, width, height);
    const int64_t once =
        lam_max(lam_motion_tile_count(&pixels), lam_motion_tile_count(&s.survey)) * MOTION_MOST_SUMS;
    const int64_t each = lam_max(s.window[0] * s.window[1],
                                 lam_max(lam_motion_tile_count(&s.slope), s.most_cells) * MOTION_MOST_SUMS);
    s.yield_bytes = lam_max(once, each) * (int64_t)sizeof(float);
    s.tray_bytes = lam_max(lam_max(once, each * s.frames) * (int64_t)sizeof(float),
                           lam_min(2 * CHUNK_BYTES, s.frame.bytes));
    return s;
}

static lam_motion outline_of(const lam_motion_params *params, const lam_device_info *device)
{
    lam_motion m = {.device = device,
                    .params = *params,
                    .usual = shape_of(params, device, false),
                    .finest = shape_of(params, device, true),
                    .tables_dose = -1};
    m.finest.yield_bytes = lam_max(m.finest.yield_bytes, m.usual.yield_bytes);
    m.finest.tray_bytes = m.usual.tray_bytes = lam_max(m.finest.tray_bytes, m.usual.tray_bytes);
    m.shape = m.finest;
    return m;
}

/* ---- Memory, which is measured by the finest shape ---- */

#define PLANES(m)                                                                                   \
    {                                                                                               \
        &(m)->usual.frame, &(m)->usual.sum, &(m)->usual.small, &(m)->usual.map, &(m)->finest.small, \
            &(m)->finest.map                                                                        \
    }

static lam_span carve(lam_buffer *room, int64_t *used, int64_t bytes)
{
    const lam_span span = {bytes ? room : NULL, *used, bytes};
    *used += lam_pooled(bytes);
    return span;
}

/* Places the spans in m->room, which need not exist yet, and returns its size. */
static int64_t lay_out(lam_motion *m, bool holds_shelf)
{
    const motion_shape *s = &m->shape;
    const motion_plane *planes[] = PLANES(m);
    int64_t used = 0, fft_bytes = 0;
    for (int i = 0; i < LAM_COUNT(planes); i++)
        fft_bytes = lam_max(fft_bytes, lam_fft2_work_bytes(m->device, planes[i]->width, planes[i]->height));
    m->fft_work = carve(m->room, &used, fft_bytes);
    m->gain = carve(m->room, &used, s->frame.width * s->frame.height * (int64_t)sizeof(float));
    m->image = carve(m->room, &used, lam_max(s->frame.bytes, s->small.bytes));
    m->spare = carve(m->room, &used, m->image.bytes);
    m->yield = carve(m->room, &used, s->yield_bytes);
    m->model = carve(m->room, &used, sizeof m->spectrum.table);
    m->tables = carve(m->room, &used, sizeof(float[MOTION_TABLES][MOTION_TABLE]));
    m->stored = carve(m->room, &used, m->slot_count ? 0 : s->stored_bytes);

    int64_t summing = used;
    m->totals = carve(m->room, &used, MOTION_PLANES * s->small.bytes);
    m->in_hand = holds_shelf ? (lam_span){0} : m->spare;

    const bool is_wanted[] = {m->params.frame_dose > 0, true, m->params.has_halves, m->params.has_halves};
    m->sums = (lam_span){m->room, summing};
    for (int i = 0; i < LAM_MOTION_IMAGES; i++)
        m->sum[i] = carve(m->room, &summing, is_wanted[i] ? s->sum.bytes : 0);
    m->sums.bytes = summing - m->sums.offset;
    return lam_max(used, summing);
}

static int64_t shelf_bytes(const motion_shape *s)
{
    return s->frames * lam_pooled(s->small.bytes);
}

static int64_t slot_bytes(const motion_shape *s)
{
    return s->frames * lam_pooled(s->stored_bytes);
}

/* The more memory there is, the more stays on the device: the small frames, which are read most often, then
 * the movie, then the next movie. */
enum {
    HOLDS_NOTHING,
    HOLDS_SHELF,
    HOLDS_MOVIE,
    HOLDS_MOVIES,
};

static int64_t bytes_to_hold(lam_motion *m, int holds)
{
    m->slot_count = holds > HOLDS_SHELF ? holds - HOLDS_SHELF : 0;
    return lay_out(m, holds >= HOLDS_SHELF) + (holds >= HOLDS_SHELF) * shelf_bytes(&m->shape) +
           m->slot_count * slot_bytes(&m->shape);
}

void lam_motion_needs(const lam_motion_params *params, const lam_device_info *device, int64_t *least_bytes,
                      int64_t *most_bytes)
{
    lam_motion m = outline_of(params, device);
    *least_bytes = bytes_to_hold(&m, HOLDS_NOTHING);
    *most_bytes = bytes_to_hold(&m, HOLDS_MOVIES);
}

static bool can_hold(lam_motion *m, int holds, int64_t budget_bytes)
{
    const int64_t largest = lam_max(holds >= HOLDS_SHELF ? shelf_bytes(&m->shape) : 0,
                                    holds >= HOLDS_MOVIE ? slot_bytes(&m->shape) : 0);
    return bytes_to_hold(m, holds) <= budget_bytes && largest <= m->device->max_buffer_bytes;
}

static lam_status take_device_memory(lam_motion *m, int64_t budget_bytes, lam_error *err)
{
    lam_device *device = m->worker->device;
    int holds = HOLDS_MOVIES;
    while (holds >= HOLDS_NOTHING && !can_hold(m, holds, budget_bytes))
        holds--;
    if (holds < HOLDS_NOTHING)
        return lam_fail(
            err, LAM_ERR_BUDGET,
            "a budget of %s is too small for frames of %lld x %lld; the smallest that works is --memory %s",
            lam_bytes_label(budget_bytes).text, (long long)m->params.size[0], (long long)m->params.size[1],
            lam_bytes_label(bytes_to_hold(m, HOLDS_NOTHING)).text);

    const bool holds_shelf = holds >= HOLDS_SHELF;
    LAM_TRY(lam_buffer_create(device, LAM_MEMORY_DEVICE, lay_out(m, holds_shelf), &m->room, err));
    lay_out(m, holds_shelf);
    LAM_TRY(lam_buffer_create(device, holds_shelf ? LAM_MEMORY_DEVICE : LAM_MEMORY_PINNED,
                              shelf_bytes(&m->shape), &m->shelf, err));
    for (int i = 0; i < m->slot_count; i++)
        LAM_TRY(lam_buffer_create(device, LAM_MEMORY_DEVICE, slot_bytes(&m->shape), &m->slots[i], err));
    return LAM_OK;
}

static lam_status take_host_memory(lam_motion *m, lam_error *err)
{
    const motion_shape *s = &m->shape;
    const int64_t row_bytes = s->stored_bytes / s->frame.height, grain = lam_max(m->params.row_grain, 1);
    m->chunk_rows = lam_min(lam_max(lam_round_down(CHUNK_BYTES / row_bytes, grain), grain), s->frame.height);
    if (!m->device->is_host_memory)
        LAM_TRY(lam_worker_reserve(m->worker, LAM_POOL_ALIGN, m->chunk_rows * row_bytes, err));
    LAM_TRY(lam_buffer_create(m->worker->device, LAM_MEMORY_PINNED, s->tray_bytes, &m->tray, err));
    LAM_TRY(lam_buffer_create(m->worker->device, LAM_MEMORY_PINNED, m->tables.bytes, &m->letter, err));

    m->shifts = calloc(s->frames, sizeof *m->shifts);
    m->thumbnail = calloc(s->thumbnail[0] * s->thumbnail[1] + 1, sizeof *m->thumbnail);
    if (!m->shifts || !m->thumbnail || !lam_motion_path_init(&m->path, s->frames, s->window) ||
        !lam_motion_field_init(&m->field, s->frames, s->most_cells))
        return lam_fail_memory(err, "motion correction");
    return LAM_OK;
}

static lam_status set_up(lam_motion *m, int64_t budget_bytes, lam_error *err)
{
    lam_device *device = m->worker->device;
    LAM_TRY(take_device_memory(m, budget_bytes, err));
    LAM_TRY(take_host_memory(m, err));
    LAM_TRY(lam_event_create(device, &m->done, err));
    LAM_TRY(lam_motion_load_steps(device, err));
    const motion_plane *planes[] = PLANES(m);
    for (int i = 0; i < LAM_COUNT(planes); i++)
        LAM_TRY(lam_fft2_load(device, planes[i]->width, planes[i]->height, err));
    return lam_motion_send_gain(m, err);
}

lam_status lam_motion_create(lam_worker *worker, const lam_motion_params *params, int64_t budget_bytes,
                             lam_deadline deadline, lam_motion **out, lam_error *err)
{
    *out = NULL;
    if (lam_min(params->size[0], params->size[1]) < LEAST_SIDE)
        return lam_fail(err, LAM_ERR_DATA,
                        "frames of %lld x %lld are too small to align; the least is %d a side",
                        (long long)params->size[0], (long long)params->size[1], LEAST_SIDE);
    lam_motion *m = malloc(sizeof *m);
    if (!m)
        return lam_fail_memory(err, "motion correction");
    *m = outline_of(params, lam_device_describe(worker->device));
    m->worker = worker;
    m->deadline = deadline;

    const lam_status status = set_up(m, budget_bytes, err);
    if (status)
        lam_motion_destroy(m);
    else
        *out = m;
    return status;
}

void lam_motion_destroy(lam_motion *m)
{
    if (!m)
        return;
    lam_buffer *buffers[] = {m->room, m->slots[0], m->slots[1], m->shelf, m->tray, m->letter};
    for (int i = 0; i < LAM_COUNT(buffers); i++)
        lam_buffer_destroy(buffers[i]);
    lam_event_destroy(m->done);
    lam_motion_path_release(&m->path);
    lam_motion_field_release(&m->field);
    free(m->shifts);
    free(m->thumbnail);
    free(m);
}

int64_t lam_motion_device_bytes(const lam_motion *m)
{
    return lam_buffer_span(m->room).bytes + (m->in_hand.buffer ? 0 : shelf_bytes(&m->finest)) +
           m->slot_count * slot_bytes(&m->shape);
}

int lam_motion_slots(const lam_motion *m)
{
    return m->slot_count;
}

void lam_motion_set_dose(lam_motion *m, double frame_dose)
{
    assert(m->sum[LAM_MOTION_SUM].buffer || frame_dose == 0);
    m->params.frame_dose = frame_dose;
}

/* ---- A movie ---- */

lam_status lam_motion_run(lam_motion *m, int slot, lam_source *movie, lam_motion_result *result,
                          lam_error *err)
{
    const motion_shape *s = &m->shape;
    m->movie = movie;
    m->slot = slot;
    *result = (lam_motion_result){
        .size = {s->sum.width, s->sum.height},
        .pixel_angstrom = {m->params.pixel_angstrom * ((double)s->frame.width / (double)s->sum.width),
                           m->params.pixel_angstrom * ((double)s->frame.height / (double)s->sum.height)},
        .shifts = (const double(*)[2])m->shifts,
        .thumbnail_size = {s->thumbnail[0], s->thumbnail[1]},
        .thumbnail = s->thumbnail_factor ? m->thumbnail : NULL,
    };
    LAM_TRY(lam_motion_inspect(m, &result->hot_pixels, err));
    LAM_TRY(lam_motion_align(m, &result->significance, err));

    for (int64_t frame = 0; frame < s->frames; frame++)
        for (int axis = 0; axis < 2; axis++)
            m->shifts[frame][axis] = (m->path.at[frame][axis] - m->path.at[0][axis]) * (double)s->factor;
    result->local_rms = lam_motion_field_rms(&m->field) * (double)s->factor;
    return lam_motion_sum(m, result, err);
}
