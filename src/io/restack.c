#include "io/restack.h"

#include <stdlib.h>
#include <string.h>

#include "io/reader.h"

struct restack {
    lam_source source;
    lam_source_class type;
    int axis;
    bool owns_parts;
    lam_pick *picks;
    int64_t part_count;
    lam_source *parts[];
};

/* Where the picks from `start` on stop being neighbours in one part. */
static int64_t run_end(const lam_pick *picks, int64_t start, int64_t limit)
{
    int64_t end = start + 1;
    while (end < limit && picks[end].part == picks[start].part &&
           picks[end].index == picks[end - 1].index + 1)
        end++;
    return end;
}

static lam_status restack_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct restack *self = (struct restack *)source;
    const int axis = self->axis;
    /* Runs of rows follow each other in `voxels` only within one plane. */
    const bool is_by_planes =
        axis == LAM_Y && run_end(self->picks, box.lo[axis], box.hi[axis]) < box.hi[axis];
    const int64_t depth = is_by_planes ? 1 : lam_box_extent(box, LAM_Z);
    char *to = voxels;
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z += depth) {
        for (int64_t start = box.lo[axis], end; start < box.hi[axis]; start = end) {
            end = run_end(self->picks, start, box.hi[axis]);
            const lam_pick pick = self->picks[start];
            const lam_box run = lam_box_with(lam_box_with(box, LAM_Z, z, z + depth), axis, pick.index,
                                             pick.index + end - start);
            LAM_TRY(lam_source_read(self->parts[pick.part], run, to, err));
            to += lam_box_voxels(run) * lam_dtype_bytes(source->volume.dtype);
        }
    }
    return LAM_OK;
}

static lam_site restack_locate(const lam_source *source, lam_box *box)
{
    const struct restack *self = (const struct restack *)source;
    const int axis = self->axis;
    const int64_t start = box->lo[axis], shift = self->picks[start].index - start;
    const lam_source *part = self->parts[self->picks[start].part];
    lam_box run = lam_box_with(*box, axis, start + shift, run_end(self->picks, start, box->hi[axis]) + shift);
    const lam_site site = part->type->locate(part, &run);
    *box = lam_box_with(run, axis, start, run.hi[axis] - shift);
    return site;
}

static lam_status restack_check_unchanged(lam_source *source, lam_error *err)
{
    const struct restack *self = (struct restack *)source;
    for (int64_t i = 0; i < self->part_count; i++)
        LAM_TRY(lam_source_check_unchanged(self->parts[i], err));
    return LAM_OK;
}

static void restack_close(lam_source *source)
{
    struct restack *self = (struct restack *)source;
    for (int64_t i = 0; self->owns_parts && i < self->part_count; i++)
        lam_source_close(self->parts[i]);
    free(self->picks);
    free(self);
}

lam_status lam_restack(const lam_restack_params *params, lam_source **out, lam_error *err)
{
    const size_t part_bytes = params->part_count * sizeof(lam_source *);
    struct restack *self = lam_source_allocate(sizeof *self + part_bytes, NULL, params->name);
    lam_pick *picks = malloc(params->count * sizeof *picks);
    if (!self || !picks) {
        for (int64_t i = 0; params->owns_parts && i < params->part_count; i++)
            lam_source_close(params->parts[i]);
        free(self);
        free(picks);
        return lam_fail_memory(err, "the input");
    }
    const lam_source *first = params->parts[0];
    self->type =
        (lam_source_class){first->type->format, restack_read, restack_close, restack_check_unchanged};
    self->type.locate = restack_locate;
    for (int64_t i = 0; i < params->count; i++)
        if (!params->parts[params->picks[i].part]->type->locate)
            self->type.locate = NULL;
    self->axis = params->axis;
    self->owns_parts = params->owns_parts;
    self->picks = memcpy(picks, params->picks, params->count * sizeof *picks);
    self->part_count = params->part_count;
    memcpy(self->parts, params->parts, part_bytes);

    lam_source *source = *out = &self->source;
    source->type = &self->type;
    source->volume = first->volume;
    source->volume.size[params->axis] = params->count;
    source->stored_dtype = first->stored_dtype;
    if (!first->stamp[0])
        return LAM_OK;
    uint64_t hash = lam_hash(params->axis, picks, params->count * sizeof *picks);
    for (int64_t i = 0; i < params->part_count; i++)
        hash = lam_hash(hash, params->parts[i]->stamp, strlen(params->parts[i]->stamp));
    lam_source_stamp(source, hash);
    return LAM_OK;
}
