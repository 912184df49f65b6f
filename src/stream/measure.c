#include "stream/measure.h"

#include <stdlib.h>

#include "core/exact.h"

static int64_t voxels_before(const lam_inquiry *inquiry, int64_t box)
{
    int64_t total = 0;
    for (int64_t i = 0; i < box; i++)
        total += lam_box_voxels(inquiry->boxes[i]);
    return total;
}

/* ---- Straight from the source ---- */

typedef struct reading {
    lam_source *source;
    const lam_inquiry *inquiry;
    float *voxels;
    uint16_t *stored; /* for the types that are not float */
} reading;

static lam_status read_box(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    const reading *r = context;
    const int64_t offset = voxels_before(r->inquiry, index);
    return lam_source_read_floats(r->source, r->inquiry->boxes[index], r->stored + offset, r->voxels + offset,
                                  err);
}

static lam_status ask_source(lam_run *run, const lam_inquiry *inquiry, float *voxels, lam_survey *survey,
                             lam_error *err)
{
    const lam_box whole = lam_box_of(run->input->volume.size);
    const int64_t total = voxels_before(inquiry, inquiry->count);
    reading r = {run->input, inquiry, voxels, malloc(lam_max(total, 1) * sizeof(uint16_t))};
    if (!r.stored)
        return lam_fail_memory(err, "a sample of the input");
    const lam_status status = lam_team_run(run->workers[0].team, inquiry->count, read_box, &r, err);
    free(r.stored);
    LAM_TRY(status);

    if (inquiry->wants_range)
        LAM_TRY(lam_run_survey(run, whole, survey, err));
    for (int64_t i = 0; i < total; i++)
        if (!lam_is_finite(voxels[i])) {
            voxels[i] = 0;
            survey->nonfinite++;
        }
    return survey->nonfinite && run->nan == LAM_NAN_ERROR ? lam_run_refuse_nonfinite(run, whole, err)
                                                          : LAM_OK;
}

/* ---- Through the operations before ---- */

/* Question i of an operation is box i of its sample or, after the last of those, the whole of its input. */
static int count_questions(const lam_op *op)
{
    return op->inquiry.count + op->inquiry.wants_range;
}

static lam_goal question_goal(const lam_run *run, const lam_op *const *ops, int asker, int question)
{
    const lam_op *op = ops[asker];
    const lam_box box = question < op->inquiry.count ? op->inquiry.boxes[question] : lam_box_of(op->in.size);
    return (lam_goal){ops, asker, run->input ? run->input->volume.dtype : LAM_F32, LAM_F32, box, {1, 1}};
}

static lam_status run_into(lam_run *run, const lam_goal *goal, lam_sink *sink, lam_error *err)
{
    lam_plan plan;
    LAM_TRY(lam_plan_create(&plan, goal, &run->budget, err));
    const lam_status status = lam_run_plan(run, &plan, sink, err);
    lam_plan_release(&plan);
    return status;
}

static lam_status run_into_array(lam_run *run, const lam_goal *goal, float *voxels, lam_error *err)
{
    lam_array array = {sizeof array, voxels, LAM_F32};
    for (int axis = 0; axis < 3; axis++)
        array.size[axis] = lam_box_extent(goal->out, axis);
    lam_sink *sink;
    LAM_TRY(lam_sink_create_array(&array, &sink, err));
    const lam_status status = run_into(run, goal, sink, err);
    lam_sink_close(sink, false);
    return status;
}

typedef struct survey_sink {
    lam_sink base;
    pthread_mutex_t lock;
    lam_survey *survey;
} survey_sink;

static lam_status survey_write(lam_sink *base, lam_box box, const void *voxels, lam_error *err)
{
    (void)err;
    survey_sink *sink = (survey_sink *)base;
    const lam_survey part = lam_survey_box(voxels, box);
    pthread_mutex_lock(&sink->lock);
    lam_survey_merge(sink->survey, &part);
    pthread_mutex_unlock(&sink->lock);
    return LAM_OK;
}

static lam_status ask_chain(lam_run *run, const lam_op *const *ops, int asker, float *voxels,
                            lam_survey *survey, lam_error *err)
{
    static const lam_sink_class surveys = {.write = survey_write};
    const lam_op *op = ops[asker];
    survey_sink sink = {{.type = &surveys, .name = "the range", .volume = op->in, .grain = {1, 1}},
                        PTHREAD_MUTEX_INITIALIZER,
                        survey};
    for (int i = 0; i < count_questions(op); i++) {
        const lam_goal goal = question_goal(run, ops, asker, i);
        LAM_TRY(i < op->inquiry.count
                    ? run_into_array(run, &goal, voxels + voxels_before(&op->inquiry, i), err)
                    : run_into(run, &goal, &sink.base, err));
    }
    return LAM_OK;
}

lam_status lam_run_check_inquiries(const lam_run *run, const lam_goal *goal, lam_error *err)
{
    int64_t least = 0, bytes;
    for (int asker = 1; asker < goal->count; asker++)
        for (int i = 0; i < count_questions(goal->ops[asker]); i++) {
            const lam_goal question = question_goal(run, goal->ops, asker, i);
            LAM_TRY(lam_plan_least_bytes(&question, &run->budget, &bytes, err));
            least = lam_max(least, bytes);
        }
    if (least <= run->budget.device_bytes)
        return LAM_OK;
    LAM_TRY(lam_plan_least_bytes(goal, &run->budget, &bytes, err));
    return lam_plan_refuse(&run->budget, lam_max(least, bytes), err);
}

static lam_status measure_op(lam_run *run, lam_op *const *ops, int index, lam_error *err)
{
    lam_op *op = ops[index];
    float *voxels = calloc(voxels_before(&op->inquiry, op->inquiry.count) + 1, sizeof *voxels);
    if (!voxels)
        return lam_fail_memory(err, "a sample of the input");

    lam_survey survey = lam_survey_empty();
    lam_status status = LAM_OK;
    if (count_questions(op) > 0)
        status = index == 0 ? ask_source(run, &op->inquiry, voxels, &survey, err)
                            : ask_chain(run, (const lam_op *const *)ops, index, voxels, &survey, err);
    if (!status)
        status =
            op->type->measure(op, &(lam_findings){voxels, survey.lowest, survey.highest, run->notices}, err);
    free(voxels);
    return status;
}

lam_status lam_run_measure(lam_run *run, lam_op *const *ops, int count, lam_error *err)
{
    for (int i = 0; i < count; i++)
        if (ops[i]->type->measure)
            LAM_TRY(measure_op(run, ops, i, err));
    return LAM_OK;
}
