#include "stream/stash.h"

#include <stdlib.h>

#include "io/array.h"

static const lam_stash *stash_of(const lam_sink *sink)
{
    return (const lam_stash *)((const char *)sink - offsetof(lam_stash, sink));
}

static lam_status stash_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const lam_stash *stash = (const lam_stash *)source;
    return lam_source_read(stash->spill ? lam_spill_source(stash->spill) : &stash->resident->source,
                           lam_box_from(box, stash->source_origin), voxels, err);
}

static lam_status stash_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    const lam_stash *stash = stash_of(sink);
    return lam_sink_write(stash->spill ? lam_spill_sink(stash->spill) : &stash->resident->sink,
                          lam_box_from(box, stash->sink_origin), voxels, err);
}

static lam_site locate_read(const lam_source *source, lam_box *box) // NOLINT(readability-non-const-parameter)
{
    const lam_stash *stash = (const lam_stash *)source;
    return lam_resident_site(stash->resident, lam_box_from(*box, stash->source_origin));
}

static lam_site locate_written(const lam_sink *sink, lam_box box)
{
    const lam_stash *stash = stash_of(sink);
    return lam_resident_site(stash->resident, lam_box_from(box, stash->sink_origin));
}

static const lam_source_class source_type = {.format = "stash", .read = stash_read};
static const lam_sink_class sink_type = {.write = stash_write};

static void describe(lam_stash *stash, lam_box box)
{
    const char *name = "an intermediate volume";
    *stash = (lam_stash){
        .source = {.type = &source_type, .name = name, .volume.dtype = LAM_F32, .stored_dtype = "f32"},
        .sink = {.type = &sink_type, .name = name, .volume.dtype = LAM_F32, .grain = {1, 1}},
    };
    for (int axis = 0; axis < 3; axis++) {
        stash->source.volume.size[axis] = box.hi[axis];
        stash->source_origin[axis] = box.lo[axis];
        stash->sink.volume.size[axis] = lam_max(1, lam_box_extent(box, axis));
    }
}

lam_status lam_stash_create(lam_stash *stash, lam_box box, int channels, const char *directory,
                            lam_ranks *ranks, lam_error *err)
{
    describe(stash, lam_box_with(box, LAM_Z, box.lo[LAM_Z] * channels, box.hi[LAM_Z] * channels));
    return lam_spill_create(stash->sink.volume.size, directory, ranks, &stash->spill, err);
}

lam_status lam_stash_create_resident(lam_stash *stash, lam_box box, lam_worker *worker, lam_deadline deadline,
                                     lam_error *err)
{
    static const lam_source_class resident_source = {"stash", stash_read, .locate = locate_read};
    static const lam_sink_class resident_sink = {.write = stash_write, .locate = locate_written};
    describe(stash, box);
    stash->source.type = &resident_source;
    stash->sink.type = &resident_sink;
    stash->resident = malloc(sizeof *stash->resident);
    if (!stash->resident)
        return lam_fail_memory(err, stash->source.name);
    const int64_t *size = stash->sink.volume.size;
    lam_array layout = {.dtype = LAM_F32, .size = {size[LAM_X], size[LAM_Y], size[LAM_Z]}};
    lam_array_pack(&layout);
    return lam_resident_create(stash->resident, &layout, stash->source.name, worker, deadline, err);
}

int64_t lam_stash_device_bytes(const int64_t size[3])
{
    return lam_round_up(lam_view_bytes(lam_view_over(lam_box_of(size), size[LAM_Z], 1)), LAM_POOL_ALIGN);
}

lam_status lam_stash_create_on_device(lam_stash *stash, const int64_t size[3], lam_pool *pool, lam_error *err)
{
    describe(stash, lam_box_of(size));
    stash->window.view = lam_view_over(lam_box_of(size), size[LAM_Z], 1);
    return lam_pool_take(pool, LAM_PERMANENT, lam_stash_device_bytes(size), stash->source.name,
                         &stash->window.span, err);
}

void lam_stash_release(lam_stash *stash)
{
    lam_spill_destroy(stash->spill);
    if (stash->resident)
        lam_resident_release(stash->resident);
    free(stash->resident);
    *stash = (lam_stash){0};
}

lam_stash lam_stash_slice(const lam_stash *stash, int axis, int64_t first, int64_t end)
{
    assert(stash->spill || stash->resident || axis == LAM_Y);
    lam_stash slice = *stash;
    slice.source.volume.size[axis] = slice.sink.volume.size[axis] = end - first;
    slice.sink_origin[axis] = slice.source_origin[axis] -= first;
    slice.window.view.y0 -= (int32_t)first;
    return slice;
}

const lam_window *lam_source_window(const lam_source *source)
{
    const lam_stash *stash = (const lam_stash *)source;
    return source && source->type == &source_type && !stash->spill ? &stash->window : NULL;
}

const lam_window *lam_sink_window(const lam_sink *sink)
{
    return sink && sink->type == &sink_type && !stash_of(sink)->spill ? &stash_of(sink)->window : NULL;
}
