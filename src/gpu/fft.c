/* The checked layer: Fourier transforms.
 *
 * GPU libraries choose their algorithm by the size and alignment of a batch, and may pack two real rows into
 * one complex transform, which mixes their rounding. So they are shown only complex rows, in work memory, in
 * batches whose size follows from the length. */
#include <stdlib.h>

#include "core/box.h"
#include "gpu/fft_engine.h"
#include "gpu/fft_rows.h"

enum {
    BATCH_POINTS = 1 << 19, /* outweighs its launches, and stays in a card's cache between them */
    MOST_ROWS = 4096,       /* so that short rows need little memory */
};

extern const lam_module lam_module_fft_rows;
static const lam_kernel pack = {"lam_fft_pack", &lam_module_fft_rows, LAM_FFT_THREADS};
static const lam_kernel unpack = {"lam_fft_unpack", &lam_module_fft_rows, LAM_FFT_THREADS};
static const lam_kernel turn = {"lam_fft_turn", &lam_module_fft_rows, LAM_FFT_THREADS};

/* ---- Sizes ---- */

static int64_t batch_rows(int64_t length)
{
    return lam_min(lam_max(BATCH_POINTS / length, 1), MOST_ROWS);
}

static int64_t batch_bytes(int64_t length)
{
    return lam_round_up(batch_rows(length) * length * 2 * (int64_t)sizeof(float), LAM_FFT_ALIGN);
}

/* cuFFT documents eight times the data as its worst case, and a row more leaves it room for tables; VkFFT's
 * padding for Bluestein's method is less, and so is ours. */
static int64_t spare_bytes(int64_t length)
{
    return 8 * (batch_bytes(length) + length * 2 * (int64_t)sizeof(float));
}

int64_t lam_fft_work_bytes(const lam_device_info *device, int64_t length)
{
    return device->runs_cpu_kernels ? 0 : LAM_FFT_ALIGN + batch_bytes(length) + spare_bytes(length);
}

int64_t lam_fft2_work_bytes(const lam_device_info *device, int64_t width, int64_t height)
{
    return lam_max(lam_fft_work_bytes(device, width), lam_fft_work_bytes(device, height));
}

int64_t lam_fft_good_length(int64_t least)
{
    for (int64_t length = lam_round_up(lam_max(least, 1), 2);; length += 2) {
        int64_t rest = length;
        for (int factor = 2; factor <= 5; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return length;
    }
}

/* ---- Plans ---- */

bool lam_fft_lacks_library(const lam_backend *backend)
{
    return backend->fft->is_missing && backend->fft->is_missing();
}

static const lam_fft_engine *engine_of(const lam_backend *backend)
{
    return lam_fft_lacks_library(backend) ? &lam_fft_stockham : backend->fft;
}

lam_status lam_fft_available(const lam_backend *backend, lam_error *err)
{
    return engine_of(backend)->check ? engine_of(backend)->check(err) : LAM_OK;
}

static void destroy_plan(lam_fft_plan *plan)
{
    engine_of(plan->device->backend)->destroy(plan);
    pthread_mutex_destroy(&plan->lock);
    free(plan);
}

void lam_device_unload_ffts(lam_device *device)
{
    for (lam_fft_plan *plan = atomic_load(&device->ffts), *next; plan; plan = next) {
        next = plan->next;
        destroy_plan(plan);
    }
}

static lam_fft_plan *find_plan(lam_device *device, int64_t length)
{
    lam_fft_plan *plan = atomic_load(&device->ffts);
    while (plan && plan->length != length)
        plan = plan->next;
    return plan;
}

static lam_status make_plan(lam_device *device, int64_t length, lam_error *err)
{
    LAM_TRY(lam_fft_available(device->backend, err));
    const lam_fft_engine *engine = engine_of(device->backend);
    lam_fft_plan *plan = calloc(1, engine->plan_size);
    if (!plan)
        return lam_fail_memory(err, "its plan");
    *plan =
        (lam_fft_plan){atomic_load(&device->ffts), device, length, batch_rows(length), spare_bytes(length)};
    pthread_mutex_init(&plan->lock, NULL);

    /* The transform of one point is that point, which not every GPU library will plan. */
    const lam_status status = engine->run_batch && length == 1 ? LAM_OK : engine->plan(plan, err);
    if (status)
        destroy_plan(plan);
    else
        atomic_store(&device->ffts, plan);
    return status;
}

static lam_status get_plan(lam_device *device, int64_t length, lam_fft_plan **plan, lam_error *err)
{
    if ((*plan = find_plan(device, length)))
        return LAM_OK;
    LAM_REQUIRE(length > 0, err, "it is empty");
    if (length > LAM_FFT_MAX_LENGTH)
        return lam_fail(err, LAM_ERR_USAGE, "the longest is %d; crop or bin that axis first",
                        LAM_FFT_MAX_LENGTH);
    LAM_TRY(lam_fft_available(device->backend, err));

    pthread_mutex_lock(&device->load_lock);
    const lam_status status = find_plan(device, length) ? LAM_OK : make_plan(device, length, err);
    pthread_mutex_unlock(&device->load_lock);
    *plan = find_plan(device, length);
    return status;
}

static lam_status outcome(lam_device *device, int64_t length, lam_status status, lam_error *cause,
                          lam_error *err)
{
    if (status)
        lam_error_prefix(cause, "FFT of length %lld", (long long)length);
    return lam_device_outcome(device, status, cause, err);
}

lam_status lam_fft_load(lam_device *device, int64_t length, lam_error *err)
{
    LAM_TRY(lam_device_check(device, err));
    lam_fft_plan *plan;
    lam_error cause;
    LAM_TRY(outcome(device, length, get_plan(device, length, &plan, &cause), &cause, err));
    if (!engine_of(device->backend)->run_batch)
        return LAM_OK;
    LAM_TRY(lam_kernel_load(device, &pack, err));
    return lam_kernel_load(device, &unpack, err);
}

/* ---- Transforms ---- */

/* Moves a batch, from row `first` on, into `data` or out of it. */
static lam_status move_rows(lam_queue *queue, const lam_fft *fft, int64_t first, lam_span data,
                            bool is_inward, lam_error *err)
{
    const lam_fft_rows *rows = is_inward ? &fft->from : &fft->to;
    const int64_t batch = batch_rows(fft->length), skipped = first * rows->pitch * (int64_t)sizeof(float);
    const struct lam_fft_rows_params params = {rows->pitch, (int32_t)fft->length,
                                               (int32_t)lam_min(batch, fft->rows - first), (int32_t)batch,
                                               fft->direction == LAM_FFT_INVERSE};
    const int64_t points = fft->length * (is_inward ? batch : params.rows);
    const lam_launch launch = {
        .kernel = is_inward ? &pack : &unpack,
        .blocks = (points + LAM_FFT_THREADS - 1) / LAM_FFT_THREADS,
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{lam_span_part(rows->span, skipped, rows->span.bytes - skipped),
                  is_inward ? LAM_READ : LAM_WRITE},
                 {data, is_inward ? LAM_WRITE : LAM_READ}},
    };
    return lam_launch_bare(queue, &launch, err);
}

static lam_span batch_in(lam_span work, const lam_fft_plan *plan)
{
    return lam_span_part(work, lam_round_up(work.offset, LAM_FFT_ALIGN) - work.offset,
                         batch_bytes(plan->length));
}

static lam_status run_batch(lam_queue *queue, lam_fft_plan *plan, lam_span work, lam_error *err)
{
    if (plan->length == 1)
        return LAM_OK;
    const lam_span data = batch_in(work, plan);
    const lam_span spare = lam_span_part(work, data.offset - work.offset + data.bytes, plan->spare_bytes);
    pthread_mutex_lock(&plan->lock);
    const lam_status status = engine_of(queue->device->backend)->run_batch(queue, plan, data, spare, err);
    pthread_mutex_unlock(&plan->lock);
    return status;
}

static lam_status run_batches(lam_queue *queue, lam_fft_plan *plan, const lam_fft *fft, lam_error *err)
{
    const lam_span data = batch_in(fft->work, plan);
    for (int64_t first = 0; first < fft->rows; first += plan->batch) {
        LAM_TRY(move_rows(queue, fft, first, data, true, err));
        LAM_TRY(run_batch(queue, plan, fft->work, err));
        LAM_TRY(move_rows(queue, fft, first, data, false, err));
    }
    return LAM_OK;
}

static bool is_device_memory(lam_span span, const lam_device *device)
{
    return lam_span_is_on(span, device) && span.buffer->memory == LAM_MEMORY_DEVICE && span.offset % 4 == 0;
}

static bool holds(lam_fft_rows rows, int64_t count, int64_t floats, const lam_device *device)
{
    return is_device_memory(rows.span, device) && rows.pitch >= floats &&
           (count - 1) * rows.pitch + floats <= rows.span.bytes / (int64_t)sizeof(float);
}

static bool has_work(const lam_device *device, const lam_fft *fft, int64_t length)
{
    return is_device_memory(fft->work, device) &&
           fft->work.bytes >= lam_fft_work_bytes(&device->info, length) &&
           !lam_spans_overlap(fft->work, fft->from.span) && !lam_spans_overlap(fft->work, fft->to.span);
}

static lam_status check_and_run(lam_queue *queue, const lam_fft *fft, lam_error *err)
{
    lam_device *device = queue->device;
    lam_fft_plan *plan;
    LAM_TRY(get_plan(device, fft->length, &plan, err));
    LAM_REQUIRE(fft->rows >= 0, err, "it has %lld rows", (long long)fft->rows);
    if (fft->rows == 0)
        return LAM_OK;

    const bool is_forward = fft->direction == LAM_FFT_FORWARD;
    LAM_REQUIRE(holds(is_forward ? fft->from : fft->to, fft->rows, fft->length, device) &&
                    holds(is_forward ? fft->to : fft->from, fft->rows, 2 * lam_fft_bins(fft->length), device),
                err, "its rows do not fit their span");
    LAM_REQUIRE(!lam_spans_overlap(fft->from.span, fft->to.span) ||
                    (fft->from.span.offset == fft->to.span.offset && fft->from.pitch == fft->to.pitch),
                err, "its input and output overlap");
    if (engine_of(device->backend)->run)
        return engine_of(device->backend)->run(queue, plan, fft, err);

    LAM_REQUIRE(has_work(device, fft, fft->length), err, "it lacks work memory of its own");
    return run_batches(queue, plan, fft, err);
}

lam_status lam_queue_fft(lam_queue *queue, const lam_fft *fft, lam_error *err)
{
    LAM_TRY(lam_device_check(queue->device, err));
    lam_error cause;
    return outcome(queue->device, fft->length, check_and_run(queue, fft, &cause), &cause, err);
}

/* ---- Images: rows, then columns ---- */

static lam_status move_columns(lam_queue *queue, const lam_fft_plan *plan, const lam_fft_columns *columns,
                               int64_t first, lam_span data, bool is_inward, lam_error *err)
{
    const struct lam_fft_columns_params params = {
        .pitch = columns->bins.pitch / 2,
        .first = (int32_t)first,
        .length = (int32_t)plan->length,
        .across = (int32_t)columns->across,
        .columns = (int32_t)lam_min(plan->batch, columns->across * columns->images - first),
        .batch = (int32_t)plan->batch,
        .is_inverse = columns->is_inverse,
        .is_inward = is_inward,
    };
    const int64_t points =
        plan->length * lam_round_up(is_inward ? params.batch : params.columns, LAM_FFT_ABREAST);
    const lam_launch launch = {&turn, lam_div_up(points, LAM_FFT_THREADS), &params, sizeof params,
                               .args = {{columns->bins.span, is_inward ? LAM_READ : LAM_WRITE},
                                        {data, is_inward ? LAM_WRITE : LAM_READ}}};
    return lam_launch_bare(queue, &launch, err);
}

static lam_status run_columns(lam_queue *queue, const lam_fft2 *fft, const lam_fft *rows, lam_error *err)
{
    lam_device *device = queue->device;
    const bool is_inverse = fft->direction == LAM_FFT_INVERSE;
    const lam_fft_columns columns = {is_inverse ? fft->from : fft->to, lam_fft_bins(fft->width), fft->images,
                                     is_inverse};
    lam_fft_plan *plan;
    LAM_TRY(get_plan(device, fft->height, &plan, err));
    LAM_REQUIRE(fft->images > 0 && fft->width > 0 && columns.across * fft->images < INT32_MAX &&
                    holds(columns.bins, rows->rows, 2 * columns.across, device) &&
                    columns.bins.pitch % 2 == 0 && columns.bins.span.offset % 8 == 0,
                err, "its columns do not fit their span");
    if (engine_of(device->backend)->run_columns)
        return engine_of(device->backend)->run_columns(queue, plan, &columns, err);

    LAM_REQUIRE(has_work(device, rows, fft->height), err, "it lacks work memory of its own");
    const lam_span data = batch_in(fft->work, plan);
    for (int64_t first = 0; first < columns.across * fft->images; first += plan->batch) {
        LAM_TRY(move_columns(queue, plan, &columns, first, data, true, err));
        LAM_TRY(run_batch(queue, plan, fft->work, err));
        LAM_TRY(move_columns(queue, plan, &columns, first, data, false, err));
    }
    return LAM_OK;
}

lam_status lam_fft2_load(lam_device *device, int64_t width, int64_t height, lam_error *err)
{
    LAM_TRY(lam_fft_load(device, width, err));
    LAM_TRY(lam_fft_load(device, height, err));
    return engine_of(device->backend)->run_batch ? lam_kernel_load(device, &turn, err) : LAM_OK;
}

lam_status lam_queue_fft2(lam_queue *queue, const lam_fft2 *fft, lam_error *err)
{
    const lam_fft rows = {fft->direction, fft->width, fft->height * fft->images,
                          fft->from,      fft->to,    fft->work};
    const bool is_forward = fft->direction == LAM_FFT_FORWARD;
    LAM_TRY(is_forward ? lam_queue_fft(queue, &rows, err) : lam_device_check(queue->device, err));
    lam_error cause;
    LAM_TRY(outcome(queue->device, fft->height, run_columns(queue, fft, &rows, &cause), &cause, err));
    return is_forward ? LAM_OK : lam_queue_fft(queue, &rows, err);
}
