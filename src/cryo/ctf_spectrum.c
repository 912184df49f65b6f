/* The mean power of windows that overlap by half or more, added in a fixed order.
 *
 * Windows have no taper, which would cost both pixels and the contrast of fine rings. What their edges and
 * an image's gradients add lies along the axes, which the fit leaves out. */
#include <stdlib.h>

#include "cryo/ctf_parts.h"
#include "cryo/ctf_spectrum_math.h"
#include "gpu/cpu_kernel.h"
#include "gpu/fft.h"
#include "stream/transfer.h"

enum {
    LEAST_SIDE = 64,
    USUAL_WINDOW = 512,
    CHUNK_BYTES = 1 << 20,
};

/* A ring comes from pixels that lie 2 lambda defocus k apart, so it is a window's length in angstroms that
 * decides which rings it shows. Fine pixels get a large window, of whose spectrum only the middle is kept. */
#define WINDOW_ANGSTROM 800.0

extern const lam_module lam_module_ctf_spectrum;

LAM_INLINE void cut_row(const lam_block *block)
{
    spectrum_cut(*(const spectrum_params *)block->params, block->spans[0], block->spans[1], block->index, 0,
                 1);
}
LAM_CPU_KERNEL(cut_row)

LAM_INLINE void add_row(const lam_block *block)
{
    spectrum_add(*(const spectrum_params *)block->params, block->spans[1], block->spans[2], block->index, 0,
                 1);
}
LAM_CPU_KERNEL(add_row)

static const lam_kernel cut = {"lam_spectrum_cut", &lam_module_ctf_spectrum, SPECTRUM_THREADS,
                               .cpu = LAM_CPU_VARIANTS(cut_row)};
static const lam_kernel add = {"lam_spectrum_add", &lam_module_ctf_spectrum, SPECTRUM_THREADS,
                               .cpu = LAM_CPU_VARIANTS(add_row)};

/* ---- The plan ---- */

typedef struct layout {
    int64_t side[2], count[2]; /* of the windows */
    lam_spectrum spectrum;
    lam_dtype dtype;
    int64_t window_bytes, sum_bytes, work_bytes;
} layout;

static int64_t window_side(const lam_ctf_params *params, int64_t size, double pixel_angstrom)
{
    if (params->window)
        return lam_min(params->window, size);
    const double wanted = fmax(USUAL_WINDOW, WINDOW_ANGSTROM / pixel_angstrom);
    if (1.3 * wanted < (double)size) /* else two windows would be nearly the same */
        return lam_fft_good_length((int64_t)wanted);
    int64_t side = size;
    while (side > 2 && lam_fft_good_length(side) != side)
        side--;
    return side;
}

static layout lay_out(const lam_ctf_params *params, const lam_micrograph *image,
                      const lam_device_info *device)
{
    layout l = {.dtype = image->source ? image->source->volume.dtype : LAM_F32};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t side = l.side[axis] =
            window_side(params, image->size[axis], image->pixel_angstrom[axis]);
        l.count[axis] = 1 + lam_div_up(2 * (image->size[axis] - side), side);
        l.spectrum.step[axis] = 1 / ((double)side * image->pixel_angstrom[axis]);
        l.spectrum.reach[axis] =
            (int64_t)fmin((double)(side - 1) / 2, ceil(lam_ctf_farthest(params) / l.spectrum.step[axis]));
    }
    l.window_bytes = l.side[1] * lam_fft_bins(l.side[0]) * 2 * (int64_t)sizeof(float);
    l.sum_bytes = lam_spectrum_bins(&l.spectrum) * (int64_t)sizeof(float);
    l.work_bytes = lam_fft2_work_bytes(device, l.side[0], l.side[1]);
    return l;
}

/* How much of a source the device holds at a time. */
enum piece {
    ONE_WINDOW,
    ROW_OF_WINDOWS,
    WHOLE_IMAGE,
};

static lam_box window_box(const layout *l, const lam_micrograph *image, int64_t index)
{
    lam_box box = {.lo[LAM_Z] = image->section, .hi[LAM_Z] = image->section + 1};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t place = axis == LAM_X ? index % l->count[LAM_X] : index / l->count[LAM_X];
        const int64_t start = place * (image->size[axis] - l->side[axis]) / lam_max(1, l->count[axis] - 1);
        box = lam_box_with(box, axis, start, start + l->side[axis]);
    }
    return box;
}

static lam_box piece_around(lam_box window, const lam_micrograph *image, enum piece piece)
{
    for (int axis = 0; axis < (int)piece; axis++)
        window = lam_box_with(window, axis, 0, image->size[axis]);
    return window;
}

static int64_t piece_bytes(const layout *l, const lam_micrograph *image, enum piece piece)
{
    const lam_box box = piece_around(window_box(l, image, 0), image, piece);
    return image->source ? lam_box_area(box) * lam_dtype_bytes(l->dtype) : 0;
}

static int64_t device_bytes(const layout *l, const lam_micrograph *image, enum piece piece)
{
    return lam_pooled(l->window_bytes) + lam_pooled(l->sum_bytes) + lam_pooled(l->work_bytes) +
           lam_pooled(piece_bytes(l, image, piece));
}

void lam_spectrum_needs(const lam_ctf_params *params, const lam_micrograph *image,
                        const lam_device_info *device, int64_t *least_bytes, int64_t *most_bytes)
{
    const layout l = lay_out(params, image, device);
    *least_bytes = device_bytes(&l, image, ONE_WINDOW);
    *most_bytes = device_bytes(&l, image, WHOLE_IMAGE);
}

/* ---- The work ---- */

typedef struct averager {
    lam_worker *worker;
    const lam_micrograph *image;
    lam_deadline deadline;
    layout l;
    enum piece piece;
    lam_span pixels, window, sums, work;
} averager;

static lam_status take_memory(averager *a, lam_error *err)
{
    const layout *l = &a->l;
    const int64_t row_bytes = a->image->size[LAM_X] * lam_dtype_bytes(l->dtype);
    LAM_TRY(lam_worker_reserve(a->worker, device_bytes(l, a->image, a->piece),
                               a->image->source ? lam_max(CHUNK_BYTES, row_bytes) : 0, err));
    LAM_TRY(lam_worker_reserve_sums(a->worker, l->sum_bytes, err));

    lam_pool *pool = a->worker->pool;
    lam_pool_reset(pool);
    LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, l->window_bytes, "a window", &a->window, err));
    LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, l->sum_bytes, "a spectrum", &a->sums, err));
    if (l->work_bytes)
        LAM_TRY(lam_pool_take(pool, LAM_PERMANENT, l->work_bytes, "transforms", &a->work, err));
    if (!a->image->source)
        return LAM_OK;
    return lam_pool_take(pool, LAM_PERMANENT, piece_bytes(l, a->image, a->piece), "pixels", &a->pixels, err);
}

static lam_status finish(const averager *a, lam_error *err)
{
    LAM_TRY(lam_event_record(a->worker->ended[0], a->worker->compute, err));
    return lam_event_wait(a->worker->ended[0], a->deadline, err);
}

static lam_status bring(const averager *a, lam_box box, lam_error *err)
{
    const lam_transfer transfer = {
        .in = {{a->image->source, box, a->pixels}},
        .in_count = 1,
        .chunk_bytes = a->worker->chunk_bytes,
        .deadline = a->deadline,
    };
    LAM_TRY(finish(a, err));
    return lam_transfer_run(a->worker, &transfer, err);
}

static lam_status add_window(const averager *a, lam_box window, lam_box held, lam_error *err)
{
    const layout *l = &a->l;
    const lam_box place = lam_box_from(window, held.lo);
    const spectrum_params params = {
        .corner = place.lo[LAM_Y] * lam_box_extent(held, LAM_X) + place.lo[LAM_X],
        .pixel_pitch = lam_box_extent(held, LAM_X),
        .dtype = l->dtype,
        .width = (int32_t)l->side[0],
        .height = (int32_t)l->side[1],
        .bins = (int32_t)lam_fft_bins(l->side[0]),
        .reach_x = (int32_t)l->spectrum.reach[0],
        .reach_y = (int32_t)l->spectrum.reach[1],
        .weight = (float)(1 / sqrt((double)(lam_box_area(window) * l->count[0] * l->count[1]))),
    };
    const lam_fft_rows rows = {a->window, 2 * (int64_t)params.bins};
    const lam_fft2 fft = {LAM_FFT_FORWARD, l->side[0], l->side[1], 1, rows, rows, a->work};
    const lam_launch cutting = {&cut, params.height, &params, sizeof params,
                                .args = {{a->pixels, LAM_READ}, {a->window, LAM_WRITE}}};
    const lam_launch adding = {&add, 2 * params.reach_y + 1, &params, sizeof params,
                               .args = {[1] = {a->window, LAM_READ}, {a->sums, LAM_READ | LAM_WRITE}}};
    LAM_TRY(lam_queue_launch(a->worker->compute, &cutting, err));
    LAM_TRY(lam_queue_fft2(a->worker->compute, &fft, err));
    return lam_queue_launch(a->worker->compute, &adding, err);
}

static lam_status average(const averager *a, lam_span result, lam_error *err)
{
    LAM_TRY(lam_fft2_load(a->worker->device, a->l.side[0], a->l.side[1], err));
    LAM_TRY(lam_queue_fill(a->worker->compute, a->sums, 0, err));
    lam_box held = {0};
    for (int64_t index = 0; index < a->l.count[0] * a->l.count[1]; index++) {
        const lam_box window = window_box(&a->l, a->image, index);
        if (!lam_box_contains(held, window)) {
            held = piece_around(window, a->image, a->piece);
            if (a->image->source)
                LAM_TRY(bring(a, held, err));
        }
        LAM_TRY(add_window(a, window, held, err));
    }
    LAM_TRY(lam_queue_copy(a->worker->compute, result, a->sums, err));
    return finish(a, err);
}

/* ---- Both ways to a spectrum ---- */

static lam_status check_size(const lam_micrograph *image, lam_error *err)
{
    if (lam_min(image->size[0], image->size[1]) >= LEAST_SIDE)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_DATA, "%lld x %lld pixels are too few to show rings; it takes %d each way",
                    (long long)image->size[0], (long long)image->size[1], LEAST_SIDE);
}

static lam_status check_values(const float *values, int64_t count, lam_error *err)
{
    bool varies = false;
    for (int64_t i = 0; i < count; i++) {
        if (!lam_is_finite(values[i]))
            return lam_fail(err, LAM_ERR_DATA, "the image has values that are not finite, or far too large");
        varies |= values[i] != values[0];
    }
    return varies ? LAM_OK : lam_fail(err, LAM_ERR_DATA, "the image is blank");
}

/* The transform of a spectrum has rings too, which fit a wrong defocus. A spectrum gives itself away by its
 * symmetry: a pixel is far closer to the one opposite it, across the centre, than to its neighbour. */
static lam_status refuse_spectrum(const lam_micrograph *image, lam_error *err)
{
    enum {
        REACH = LEAST_SIDE / 4,
        COUNT = (2 * REACH + 1) * (2 * REACH + 1),
    };
    const int64_t x = image->size[LAM_X] / 2, y = image->size[LAM_Y] / 2;
    const lam_box centre = {{x, y, image->section}, {x + 1, y + 1, image->section + 1}};
    float stored[COUNT], pixels[COUNT];
    LAM_TRY(lam_source_read(image->source, lam_box_grow(centre, REACH, REACH, 0), stored, err));
    lam_dtype_to_float(pixels, stored, image->source->volume.dtype, COUNT);

    int twins = 0;
    for (int i = 1; i < COUNT; i++)
        twins += 10 * fabsf(pixels[i] - pixels[COUNT - 1 - i]) < fabsf(pixels[i] - pixels[i - 1]);
    if (twins < COUNT * 3 / 4)
        return LAM_OK;
    return lam_fail(
        err, LAM_ERR_DATA,
        "it is symmetric about its centre, so it is a spectrum and no micrograph; give --spectrum");
}

lam_status lam_spectrum_measure(lam_worker *worker, const lam_ctf_params *params, const lam_micrograph *image,
                                int64_t budget_bytes, lam_deadline deadline, lam_spectrum *out,
                                lam_error *err)
{
    *out = (lam_spectrum){0};
    LAM_TRY(check_size(image, err));
    if (image->source)
        LAM_TRY(refuse_spectrum(image, err));
    const lam_device_info *device = lam_device_describe(worker->device);
    averager a = {worker, image, deadline, lay_out(params, image, device), WHOLE_IMAGE, image->pixels};
    while (device_bytes(&a.l, image, a.piece) > lam_min(budget_bytes, device->max_buffer_bytes)) {
        if (a.piece == ONE_WINDOW)
            return lam_fail(
                err, LAM_ERR_BUDGET,
                "a budget of %s is too small for a spectrum; the smallest that works is --memory %s",
                lam_bytes_label(budget_bytes).text, lam_bytes_label(device_bytes(&a.l, image, a.piece)).text);
        a.piece--;
    }
    lam_worker_limit(worker, budget_bytes);
    LAM_TRY(take_memory(&a, err));
    const lam_span result = lam_span_part(lam_buffer_span(worker->sums), 0, a.l.sum_bytes);
    LAM_TRY(average(&a, result, err));

    const float *power = lam_span_host(result, LAM_READ);
    const int64_t bins = lam_spectrum_bins(&a.l.spectrum);
    LAM_TRY(check_values(power, bins, err));
    *out = a.l.spectrum;
    if (!(out->amplitudes = malloc(a.l.sum_bytes)))
        return lam_fail_memory(err, "a spectrum");
    for (int64_t i = 0; i < bins; i++)
        out->amplitudes[i] = sqrtf(power[i]);
    return LAM_OK;
}

lam_status lam_spectrum_read(const lam_micrograph *image, lam_spectrum *out, lam_error *err)
{
    *out = (lam_spectrum){0};
    LAM_TRY(check_size(image, err));
    lam_box box = {.lo[LAM_Z] = image->section, .hi[LAM_Z] = image->section + 1};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t origin = image->size[axis] / 2, reach = out->reach[axis] = (image->size[axis] - 1) / 2;
        out->step[axis] = 1 / ((double)image->size[axis] * image->pixel_angstrom[axis]);
        box = lam_box_with(box, axis, axis == LAM_X ? origin : origin - reach, origin + reach + 1);
    }
    const lam_dtype dtype = image->source->volume.dtype;
    const int64_t bins = lam_spectrum_bins(out);
    void *stored = malloc(bins * lam_dtype_bytes(dtype));
    float *amplitudes = malloc(bins * sizeof *amplitudes);
    lam_status status = stored && amplitudes ? lam_source_read(image->source, box, stored, err)
                                             : lam_fail_memory(err, "a spectrum");
    if (!status) {
        lam_dtype_to_float(amplitudes, stored, dtype, bins);
        status = check_values(amplitudes, bins, err);
    }
    int64_t negatives = 0;
    for (int64_t i = 0; !status && i < bins; i++)
        negatives += amplitudes[i] < 0;
    if (negatives > bins / 10)
        status =
            lam_fail(err, LAM_ERR_DATA,
                     "it has negative values, so it is no amplitude spectrum; for a micrograph, leave out "
                     "--spectrum");
    free(stored);
    if (status)
        free(amplitudes);
    else
        out->amplitudes = amplitudes;
    return status;
}
