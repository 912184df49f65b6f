#include "stream/measure.h"

#include <stdlib.h>

#include "core/exact.h"

typedef struct probe {
    lam_probe base;
    lam_run *run;
    lam_op *const *ops;
    int count; /* of the operations before the one that asks */
} probe;

static lam_box whole_input(const probe *p)
{
    return lam_box_of(p->ops[p->count]->in.size);
}

/* ---- Straight from the source ---- */

typedef struct reading {
    lam_source *source;
    const lam_box *boxes;
    float *voxels;
    char *stored;
} reading;

static lam_status read_box(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    const reading *r = context;
    int64_t offset = 0;
    for (int64_t i = 0; i < index; i++)
        offset += lam_box_voxels(r->boxes[i]);
    return lam_source_read_floats(r->source, r->boxes[index], r->stored + offset * sizeof(uint16_t),
                                  r->voxels + offset, err);
}

static lam_status read_source(lam_probe *base, const lam_box *boxes, int count, float *voxels, lam_error *err)
{
    const probe *p = (probe *)base;
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += lam_box_voxels(boxes[i]);
    reading r = {p->run->input, boxes, voxels, malloc(lam_max(total, 1) * sizeof(uint16_t))};
    if (!r.stored)
        return lam_fail_memory(err, "a sample of the input");
    const lam_status status = lam_team_run(p->run->workers[0].team, count, read_box, &r, err);
    free(r.stored);

    for (int64_t i = 0; !status && i < total; i++)
        if (!lam_is_finite(voxels[i])) {
            if (p->run->nan == LAM_NAN_ERROR)
                return lam_run_refuse_nonfinite(p->run, whole_input(p), err);
            voxels[i] = 0;
        }
    return status;
}

static lam_status range_of_source(lam_probe *base, float *lowest, float *highest, lam_error *err)
{
    const probe *p = (probe *)base;
    lam_survey survey;
    LAM_TRY(lam_run_survey(p->run, whole_input(p), &survey, err));
    if (survey.nonfinite && p->run->nan == LAM_NAN_ERROR)
        return lam_run_refuse_nonfinite(p->run, whole_input(p), err);
    *lowest = survey.lowest;
    *highest = survey.highest;
    return LAM_OK;
}

/* ---- Through the operations before ---- */

static lam_status run_into(const probe *p, lam_box box, lam_sink *sink, lam_error *err)
{
    const lam_dtype in_dtype = p->run->input ? p->run->input->volume.dtype : LAM_F32;
    const lam_goal goal = {(const lam_op *const *)p->ops, p->count, in_dtype, LAM_F32, box, {1, 1}};
    lam_plan plan;
    LAM_TRY(lam_plan_create(&plan, &goal, &p->run->budget, err));
    const lam_status status = lam_run_plan(p->run, &plan, sink, err);
    lam_plan_release(&plan);
    return status;
}

static lam_status read_chain(lam_probe *base, const lam_box *boxes, int count, float *voxels, lam_error *err)
{
    for (int i = 0; i < count; voxels += lam_box_voxels(boxes[i++])) {
        lam_array array = {sizeof array, voxels, LAM_F32};
        for (int axis = 0; axis < 3; axis++)
            array.size[axis] = lam_box_extent(boxes[i], axis);
        lam_sink *sink;
        LAM_TRY(lam_sink_create_array(&array, &sink, err));
        const lam_status status = run_into((probe *)base, boxes[i], sink, err);
        lam_sink_close(sink, false);
        LAM_TRY(status);
    }
    return LAM_OK;
}

typedef struct survey_sink {
    lam_sink base;
    pthread_mutex_t lock;
    lam_survey survey;
} survey_sink;

static lam_status survey_write(lam_sink *base, lam_box box, const void *voxels, lam_error *err)
{
    (void)err;
    survey_sink *sink = (survey_sink *)base;
    const lam_survey part = lam_survey_box(voxels, box);
    pthread_mutex_lock(&sink->lock);
    lam_survey_merge(&sink->survey, &part);
    pthread_mutex_unlock(&sink->lock);
    return LAM_OK;
}

static lam_status range_of_chain(lam_probe *base, float *lowest, float *highest, lam_error *err)
{
    static const lam_sink_class type = {.write = survey_write};
    const probe *p = (probe *)base;
    survey_sink sink = {
        .base = {.type = &type, .name = "the range", .volume = p->ops[p->count]->in, .grain = {1, 1}},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .survey = lam_survey_empty(),
    };
    LAM_TRY(run_into(p, whole_input(p), &sink.base, err));
    *lowest = sink.survey.lowest;
    *highest = sink.survey.highest;
    return LAM_OK;
}

lam_status lam_run_measure(lam_run *run, lam_op *const *ops, int count, lam_error *err)
{
    for (int i = 0; i < count; i++) {
        probe p = {
            {i ? read_chain : read_source, i ? range_of_chain : range_of_source, run->notices}, run, ops, i};
        if (ops[i]->type->measure)
            LAM_TRY(ops[i]->type->measure(ops[i], &p.base, err));
    }
    return LAM_OK;
}
