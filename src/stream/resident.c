#include "stream/resident.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/foreign.h"
#include "io/array.h"
#include "io/sample.h"
#include "stream/chunks.h"
#include "stream/resident_math.h"

#define TALLY_BYTES 256              /* at the start of a hatch */
#define SAMPLE_BYTES (1 << 20)       /* the rest of it */
#define MOST_SURVEYED (1 << 30)      /* voxels in a launch, which counts in 32 bits */
#define STREAM_SECONDS (24.0 * 3600) /* the caller's own work is not ours to time */

/* ---- Kernels ---- */

extern const lam_module lam_module_resident;

/* Only the simulated device runs these, so they are plain. */
static void run_block(const lam_block *block, void (*take)(const resident_params *p, resident_share *s))
{
    resident_share s = {.step = 1, .elements = block->spans[0], .other = block->spans[1]};
    for (int i = 0; i < STAGE_RUNS; i++) {
        s.run = resident_find_run(block->params, (uint32_t)block->index * STAGE_RUNS + i);
        take(block->params, &s);
    }
    resident_tally *tally = block->spans[2];
    lam_stage_raise(&tally->faults.bad_input, s.found.faults.bad_input);
    lam_stage_raise(&tally->faults.bad_output, s.found.faults.bad_output);
    lam_stage_raise(&tally->faults.magnitude, s.found.faults.magnitude);
    if (!s.found.highest) /* as in all but a survey, whose span alone goes on */
        return;
    lam_stage_raise(&tally->lowest, s.found.lowest);
    lam_stage_raise(&tally->highest, s.found.highest);
    __atomic_fetch_add(&tally->nonfinite, s.found.nonfinite, __ATOMIC_RELAXED);
}

#define KERNEL(name)                                                                                       \
    static void name##_block(const lam_block *block)                                                       \
    {                                                                                                      \
        run_block(block, resident_##name);                                                                 \
    }                                                                                                      \
    static const lam_kernel name##_kernel = {"lam_resident_" #name, &lam_module_resident, 32 * STAGE_RUNS, \
                                             .cpu = {name##_block}};

KERNEL(unpack)
KERNEL(pack)
KERNEL(survey)
KERNEL(get)
KERNEL(put)

/* A kernel's work on `box`, which may lie in several sites. */
typedef struct errand {
    const lam_kernel *kernel;
    lam_queue *queue;
    lam_box box;     /* as the source or the sink knows it */
    bool is_swapped; /* the window has y and z exchanged */
    lam_span other, tally;
    resident_params params; /* those that do not follow from the site */
} errand;

static lam_status launch_on(const errand *e, lam_site site, lam_box part, lam_error *err)
{
    const lam_array *layout = &site.home->layout;
    const int y = e->is_swapped ? LAM_Z : LAM_Y, z = e->is_swapped ? LAM_Y : LAM_Z;
    const int64_t pitch[3] = {1, lam_box_extent(e->box, LAM_X), lam_box_area(e->box)};
    const int64_t bytes = lam_dtype_bytes(layout->dtype), runs_a_row = lam_div_up(pitch[LAM_Y], STAGE_RUN);
    const uint64_t corner = (uintptr_t)layout->data + site.offset - site.home->offset;

    resident_params p = e->params;
    p.offset = site.offset;
    memcpy(p.stride, (int64_t[]){site.stride[LAM_X], site.stride[y], site.stride[z]}, sizeof p.stride);
    p.view.depth = (int32_t)lam_max(p.view.depth, 1);
    p.box = lam_region_of(lam_box_swap_if(part, e->is_swapped));
    p.index = (uint32_t)lam_index_in(e->box, part);
    p.index_y = (uint32_t)pitch[y];
    p.index_z = (uint32_t)pitch[z];
    p.runs = (uint32_t)(runs_a_row * lam_box_extent(part, LAM_Y) * lam_box_extent(part, LAM_Z));
    p.runs_a_row = (uint32_t)runs_a_row;
    p.is_z_inner = llabs(site.stride[z]) < llabs(site.stride[y]);
    p.dtype = (int32_t)layout->dtype;
    p.bytes = (int32_t)bytes;
    p.is_big_endian = (layout->flags & LAM_ARRAY_BIG_ENDIAN) != 0;
    p.is_bytewise = p.is_big_endian || (corner | p.stride[0] | p.stride[1] | p.stride[2]) % bytes;

    const bool writes = e->kernel == &pack_kernel || e->kernel == &put_kernel;
    const lam_launch launch = {
        .kernel = e->kernel,
        .blocks = lam_div_up(p.runs, STAGE_RUNS),
        .params = &p,
        .params_bytes = sizeof p,
        .args = {{lam_buffer_span(site.home->buffer), writes ? LAM_WRITE : LAM_READ},
                 {e->other, writes ? LAM_READ : LAM_WRITE},
                 {e->tally, LAM_READ | LAM_WRITE}},
    };
    return lam_queue_launch(e->queue, &launch, err);
}

static lam_status launch_over(const errand *e, const lam_source *source, lam_error *err)
{
    lam_box part = e->box;
    for (int64_t y = e->box.lo[LAM_Y]; y < e->box.hi[LAM_Y]; y = part.hi[LAM_Y])
        for (int64_t z = e->box.lo[LAM_Z]; z < e->box.hi[LAM_Z]; z = part.hi[LAM_Z]) {
            part = e->box;
            part.lo[LAM_Y] = y;
            part.lo[LAM_Z] = z;
            const lam_site site = source->type->locate(source, &part);
            LAM_TRY(launch_on(e, site, part, err));
        }
    return LAM_OK;
}

static errand stage_errand(const lam_kernel *kernel, lam_queue *queue, lam_box box, const lam_stage *stage)
{
    return (errand){kernel,
                    queue,
                    box,
                    stage->is_swapped,
                    stage->window.span,
                    stage->faults,
                    {.view = stage->window.view,
                     .keeps_nonfinite = stage->keeps_nonfinite,
                     .keep_bits = stage->keep_bits}};
}

lam_status lam_resident_unpack(lam_queue *queue, const lam_source *source, const lam_stage *stage,
                               lam_error *err)
{
    const errand e =
        stage_errand(&unpack_kernel, queue, lam_box_swap_if(stage->box, stage->is_swapped), stage);
    return launch_over(&e, source, err);
}

lam_status lam_resident_pack(lam_queue *queue, lam_sink *sink, lam_box box, const lam_stage *stage,
                             lam_error *err)
{
    const errand e = stage_errand(&pack_kernel, queue, lam_box_swap_if(stage->box, stage->is_swapped), stage);
    sink->voxels_taken += lam_box_voxels(box);
    return launch_on(&e, sink->type->locate(sink, box), e.box, err);
}

lam_dtype lam_resident_dtype(const lam_sink *sink)
{
    return sink->type->locate(sink, lam_box_of(sink->volume.size)).home->layout.dtype;
}

/* ---- Through the hatch ---- */

static lam_span hatch_part(lam_buffer *side, int64_t offset, int64_t bytes)
{
    return lam_span_part(lam_buffer_span(side), offset, bytes);
}

/* The hatch is locked. Runs the errand to its end, and brings the tally and `bytes` of the sample over. */
static lam_status run_errand(const lam_resident *home, errand e, const lam_source *source, int64_t bytes,
                             resident_tally *tally, lam_error *err)
{
    const lam_hatch *hatch = &home->worker->hatch;
    const lam_span inside = hatch_part(hatch->device, 0, TALLY_BYTES + bytes);
    const lam_span outside = hatch_part(hatch->pinned, 0, TALLY_BYTES + bytes);
    e.queue = home->worker->download;
    e.tally = hatch_part(hatch->device, 0, TALLY_BYTES);
    if (bytes)
        e.other = hatch_part(hatch->device, TALLY_BYTES, bytes);

    if (e.kernel == &put_kernel)
        LAM_TRY(lam_queue_copy(e.queue, inside, outside, err));
    LAM_TRY(lam_queue_fill(e.queue, e.tally, 0, err));
    LAM_TRY(launch_over(&e, source, err));
    LAM_TRY(lam_queue_copy(e.queue, outside, inside, err));
    LAM_TRY(lam_event_record(hatch->passed, e.queue, err));
    LAM_TRY(lam_event_wait(hatch->passed, home->deadline, err));
    memcpy(tally, lam_span_host(outside, LAM_READ), sizeof *tally);
    return tally->faults.bad_input == STAGE_TOO_LARGE ? lam_fail_too_large(err, source->name) : LAM_OK;
}

/* For an errand whose voxels stay on the device. */
static lam_status run_inside(errand e, const lam_source *source, resident_tally *tally, lam_error *err)
{
    lam_box first = e.box;
    const lam_resident *home = source->type->locate(source, &first).home;
    pthread_mutex_lock(&home->worker->hatch.lock);
    const lam_status status = run_errand(home, e, source, 0, tally, err);
    pthread_mutex_unlock(&home->worker->hatch.lock);
    return status;
}

lam_status lam_resident_read(const lam_source *source, lam_box box, lam_span to, lam_error *err)
{
    const errand e = {&get_kernel, .box = box, .other = to,
                      .params.packed_bytes = (int32_t)lam_dtype_bytes(source->volume.dtype)};
    return run_inside(e, source, &(resident_tally){0}, err);
}

static float value_of_key(uint32_t key)
{
    return lam_bits_float(key ^ (key >> 31 ? 0x80000000U : 0xffffffffU));
}

lam_status lam_resident_survey(lam_source *source, lam_box box, lam_survey *survey, lam_error *err)
{
    const lam_chunks chunks = lam_chunks_of(box, MOST_SURVEYED, 1);
    *survey = lam_survey_empty();
    for (int64_t i = 0; i < chunks.count; i++) {
        const errand e = {&survey_kernel, .box = lam_chunk_box(&chunks, i)};
        resident_tally tally;
        LAM_TRY(run_inside(e, source, &tally, err));
        lam_survey part = {value_of_key(~tally.lowest), value_of_key(tally.highest), tally.nonfinite};
        lam_box_locate(e.box, ~tally.faults.bad_output, part.first);
        lam_survey_merge(survey, &part);
    }
    const int64_t *at = survey->first;
    const lam_box first = {{at[0], at[1], at[2]}, {at[0] + 1, at[1] + 1, at[2] + 1}};
    return survey->nonfinite
               ? lam_source_read_floats(source, first, &(uint16_t){0}, &survey->first_value, err)
               : LAM_OK;
}

/* The hatch is locked. Packed voxels, or with no `packed_bytes` elements, between the host and a small box.
 */
static lam_status pass_sample(const lam_resident *r, errand e, char *host, lam_error *err)
{
    const int64_t unit = e.params.packed_bytes ? e.params.packed_bytes : lam_dtype_bytes(r->layout.dtype);
    const lam_span sample = hatch_part(r->worker->hatch.pinned, TALLY_BYTES, lam_box_voxels(e.box) * unit);
    if (e.kernel == &put_kernel) {
        lam_array packed = {.data = lam_span_host(sample, LAM_WRITE), .dtype = r->layout.dtype};
        memcpy(packed.size, lam_box_from(e.box, e.box.lo).hi, sizeof packed.size);
        lam_array_pack(&packed);
        LAM_TRY(lam_array_write(&packed, lam_box_of(packed.size), host, err));
    }
    LAM_TRY(run_errand(r, e, &r->source, sample.bytes, &(resident_tally){0}, err));
    if (e.kernel == &get_kernel)
        memcpy(host, lam_span_host(sample, LAM_READ), sample.bytes);
    return LAM_OK;
}

/* `host` has the errand's box, packed, in units of `unit` bytes. */
static lam_status pass_box(const lam_resident *r, errand e, char *host, int64_t unit, lam_error *err)
{
    const int64_t most = SAMPLE_BYTES / lam_max(unit, lam_dtype_bytes(r->layout.dtype));
    const lam_chunks chunks = lam_chunks_of(e.box, most, 1);
    lam_status status = LAM_OK;
    pthread_mutex_lock(&r->worker->hatch.lock);
    for (int64_t i = 0; i < chunks.count && !status; i++) {
        const lam_box chunk = lam_chunk_box(&chunks, i); /* a single row, if that is too long */
        for (int64_t x = chunk.lo[LAM_X]; x < chunk.hi[LAM_X] && !status; x += most) {
            e.box = lam_box_with(chunk, LAM_X, x, lam_min(x + most, chunk.hi[LAM_X]));
            status = pass_sample(r, e, host + lam_index_in(chunks.box, e.box) * unit, err);
        }
    }
    pthread_mutex_unlock(&r->worker->hatch.lock);
    return status;
}

lam_status lam_resident_download(lam_resident *r, void *elements, lam_error *err)
{
    return pass_box(r, (errand){&get_kernel, .box = lam_box_of(r->layout.size)}, elements,
                    lam_dtype_bytes(r->layout.dtype), err);
}

/* ---- As a source and a sink ---- */

static lam_resident *resident_of(const lam_sink *sink)
{
    return (lam_resident *)((char *)sink - offsetof(lam_resident, sink));
}

lam_site lam_resident_site(const lam_resident *r, lam_box box)
{
    lam_site site = {r, r->offset};
    for (int axis = 0; axis < 3; axis++) {
        site.stride[axis] = r->layout.stride_bytes[axis];
        site.offset += box.lo[axis] * site.stride[axis];
    }
    return site;
}

static lam_site locate_read(const lam_source *source, lam_box *box) // NOLINT(readability-non-const-parameter)
{
    return lam_resident_site((const lam_resident *)source, *box);
}

static lam_site locate_written(const lam_sink *sink, lam_box box)
{
    return lam_resident_site(resident_of(sink), box);
}

static lam_status resident_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const int64_t unit = lam_dtype_bytes(source->volume.dtype);
    return pass_box((lam_resident *)source,
                    (errand){&get_kernel, .box = box, .params.packed_bytes = (int32_t)unit}, voxels, unit,
                    err);
}

static lam_status resident_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    const lam_resident *r = resident_of(sink);
    LAM_TRY(lam_array_check_fit(&r->layout, box, voxels, err));
    return pass_box(r, (errand){&put_kernel, .box = box}, (char *)voxels, lam_dtype_bytes(sink->volume.dtype),
                    err);
}

static lam_source *read_back(const lam_sink *sink)
{
    return &resident_of(sink)->source;
}

static void leave_source(lam_source *source)
{
    (void)source;
}

static bool leave_sink(lam_sink *sink, bool keep_progress)
{
    (void)sink, (void)keep_progress;
    return false;
}

/* ---- Coming and going ---- */

/* Gives the bytes that the elements span. */
static int64_t describe(lam_resident *r, const lam_array *layout, const char *name)
{
    static const lam_source_class source_type = {"array", resident_read, leave_source, .locate = locate_read};
    static const lam_sink_class sink_type = {
        .write = resident_write, .close = leave_sink, .locate = locate_written, .read_back = read_back};
    r->source = (lam_source){&source_type, name, lam_array_volume(layout), lam_dtype_name(layout->dtype)};
    r->sink = (lam_sink){&sink_type, name, r->source.volume, {1, 1}};
    r->layout = *layout;
    int64_t bytes;
    r->offset = lam_array_bounds(layout, &bytes);
    return bytes;
}

lam_status lam_resident_import(lam_resident *r, const lam_array *array, const char *name, lam_worker *worker,
                               lam_deadline deadline, lam_error *err)
{
    *r = (lam_resident){.worker = worker, .deadline = deadline, .is_imported = true};
    const int64_t bytes = describe(r, array, name);
    LAM_TRY(lam_worker_open_hatch(worker, TALLY_BYTES + SAMPLE_BYTES, err));
    LAM_TRY(lam_buffer_import(worker->device, (char *)array->data - r->offset, bytes, &r->buffer, err));
    LAM_TRY(lam_event_record_foreign(worker->hatch.passed, array->stream, err));
    return lam_event_wait(worker->hatch.passed, (lam_deadline){STREAM_SECONDS, deadline.stop}, err);
}

lam_status lam_resident_create(lam_resident *r, const lam_array *layout, const char *name, lam_worker *worker,
                               lam_deadline deadline, lam_error *err)
{
    *r = (lam_resident){.worker = worker, .deadline = deadline};
    const int64_t bytes = describe(r, layout, name);
    LAM_TRY(lam_worker_open_hatch(worker, TALLY_BYTES + SAMPLE_BYTES, err));
    LAM_TRY(lam_buffer_create(worker->device, LAM_MEMORY_DEVICE, bytes, &r->buffer, err));
    worker->resident_bytes += bytes;
    return LAM_OK;
}

void lam_resident_release(lam_resident *r)
{
    if (r->buffer && !r->is_imported)
        r->worker->resident_bytes -= lam_buffer_span(r->buffer).bytes;
    lam_buffer_destroy(r->buffer);
    r->buffer = NULL;
}
