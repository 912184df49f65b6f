#include "stream/measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/exact.h"
#include "stream/stash.h"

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

static bool asks_source(const lam_goal *job, int asker)
{
    return asker == 0 && !job->swaps_input;
}

static lam_goal question_goal(const lam_goal *job, int asker, int question)
{
    const lam_op *op = job->ops[asker];
    const lam_box box = question < op->inquiry.count ? op->inquiry.boxes[question] : lam_box_of(op->in.size);
    return (lam_goal){job->ops, asker, job->in_dtype, LAM_F32, box, {1, 1}, .swaps_input = job->swaps_input};
}

/* Takes what an inquiry asks for out of a box of the asker's input, as that streams past. */
typedef struct sieve {
    lam_sink base;
    lam_box box;
    const lam_inquiry *inquiry;
    int first, end; /* the boxes of the sample to fill; all lie in `box` */
    float *voxels;
    pthread_mutex_t lock;
    lam_survey *survey; /* NULL unless the range is wanted */
} sieve;

static int64_t packed_index(lam_box box, int64_t x, int64_t y, int64_t z)
{
    return (z - box.lo[LAM_Z]) * lam_box_area(box) + (y - box.lo[LAM_Y]) * lam_box_extent(box, LAM_X) + x -
           box.lo[LAM_X];
}

/* Both boxes are packed. */
static void copy_overlap(float *to, lam_box to_box, const float *from, lam_box from_box)
{
    const lam_box both = lam_box_intersect(to_box, from_box);
    const int64_t x = both.lo[LAM_X], row_bytes = lam_box_extent(both, LAM_X) * (int64_t)sizeof *to;
    for (int64_t z = both.lo[LAM_Z]; row_bytes && z < both.hi[LAM_Z]; z++)
        for (int64_t y = both.lo[LAM_Y]; y < both.hi[LAM_Y]; y++)
            memcpy(to + packed_index(to_box, x, y, z), from + packed_index(from_box, x, y, z), row_bytes);
}

static lam_status sieve_write(lam_sink *base, lam_box box, const void *voxels, lam_error *err)
{
    (void)err;
    sieve *s = (sieve *)base;
    for (int i = s->first; i < s->end; i++)
        copy_overlap(s->voxels + voxels_before(s->inquiry, i), lam_box_from(s->inquiry->boxes[i], s->box.lo),
                     voxels, box);
    if (s->survey) {
        const lam_survey part = lam_survey_box(voxels, box);
        pthread_mutex_lock(&s->lock);
        lam_survey_merge(s->survey, &part);
        pthread_mutex_unlock(&s->lock);
    }
    return LAM_OK;
}

static lam_status run_goal(lam_run *run, const lam_goal *goal, lam_sink *sink, lam_error *err)
{
    lam_plan plan;
    LAM_TRY(lam_plan_create(&plan, goal, &run->budget, err));
    const lam_status status = lam_run_plan(run, &plan, run->input, sink, err);
    lam_plan_release(&plan);

    /* The run names the first such value of those that this box needs; the input may have an earlier one. */
    if (status == LAM_ERR_DATA && run->nan == LAM_NAN_ERROR && atomic_load(&run->saw_nonfinite))
        return lam_run_refuse_nonfinite(run, lam_box_of(run->input->volume.size), err);
    return status;
}

static lam_status run_into(lam_run *run, const lam_goal *goal, sieve *s, lam_error *err)
{
    static const lam_sink_class sieves = {.write = sieve_write};
    s->base = (lam_sink){.type = &sieves, .name = "a sample", .volume.dtype = LAM_F32, .grain = {1, 1}};
    s->box = goal->out;
    for (int axis = 0; axis < 3; axis++)
        s->base.volume.size[axis] = lam_box_extent(goal->out, axis);
    return run_goal(run, goal, &s->base, err);
}

/* Where an end of the job lies on the device, the whole waits there to be asked, if there is room. */
static lam_status run_whole(lam_run *run, const lam_goal *whole, sieve *s, lam_error *err)
{
    const int64_t bytes = lam_box_voxels(whole->out) * (int64_t)sizeof(float);
    int64_t least = INT64_MAX;
    if (run->budget.resident_ends)
        LAM_TRY(lam_plan_least_bytes(whole, &run->budget, &least, err));
    if (lam_max(bytes, least) > run->budget.device_bytes / 2)
        return run_into(run, whole, s, err);

    lam_source *const input = run->input;
    lam_stash stash;
    run->budget.device_bytes -= bytes;
    lam_status status = lam_run_create_resident(run, whole->out, &stash, err);
    if (!status)
        status = run_goal(run, whole, &stash.sink, err);
    run->input = &stash.source;
    if (!status)
        status = ask_source(run, s->inquiry, s->voxels, s->survey ? s->survey : &(lam_survey){0}, err);
    if (status)
        lam_worker_drop_queues(run->workers);
    lam_stash_release(&stash);
    run->input = input;
    run->budget.device_bytes += bytes;
    return status;
}

/* Infinite if the goal does not fit the budget. */
static lam_status estimate_seconds(const lam_run *run, const lam_goal *goal, double *seconds, lam_error *err)
{
    lam_plan plan;
    const lam_status status = lam_plan_create(&plan, goal, &run->budget, err);
    *seconds = status ? INFINITY : plan.seconds;
    lam_plan_release(&plan);
    return status == LAM_ERR_BUDGET ? LAM_OK : status;
}

/* Where the steps before reach far, each box costs almost as much as the whole, and one run serves them all.
 */
static lam_status ask_chain(lam_run *run, const lam_goal *job, int asker, float *voxels, lam_survey *survey,
                            lam_error *err)
{
    const lam_inquiry *inquiry = &job->ops[asker]->inquiry;
    const lam_goal whole = question_goal(job, asker, inquiry->count);
    sieve s = {.inquiry = inquiry,
               .end = inquiry->count,
               .voxels = voxels,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .survey = inquiry->wants_range ? survey : NULL};
    if (inquiry->wants_range)
        return run_whole(run, &whole, &s, err);

    const lam_goal one = question_goal(job, asker, 0);
    double for_whole, for_one;
    LAM_TRY(estimate_seconds(run, &whole, &for_whole, err));
    LAM_TRY(estimate_seconds(run, &one, &for_one, err));
    if (for_whole < for_one * inquiry->count)
        return run_whole(run, &whole, &s, err);

    for (s.first = 0; s.first < inquiry->count; s.first++) {
        const lam_goal goal = question_goal(job, asker, s.first);
        s.end = s.first + 1;
        LAM_TRY(run_into(run, &goal, &s, err));
    }
    return LAM_OK;
}

/* Each rank's sieve has caught only what its own units held. */
static lam_status ask_together(lam_run *run, const lam_goal *job, int asker, float *voxels,
                               lam_survey *survey, lam_error *err)
{
    const lam_inquiry *inquiry = &job->ops[asker]->inquiry;
    LAM_TRY(ask_chain(run, job, asker, voxels, survey, err));
    LAM_TRY(lam_ranks_unite(run->ranks, voxels,
                            voxels_before(inquiry, inquiry->count) * (int64_t)sizeof *voxels, err));
    return lam_survey_unite(survey, run->ranks, err);
}

lam_status lam_measure_least_bytes(const lam_goal *goal, const lam_budget *budget, int64_t *bytes,
                                   lam_error *err)
{
    *bytes = 0;
    for (int asker = 0; asker < goal->count; asker++)
        for (int i = 0; !asks_source(goal, asker) && i < count_questions(goal->ops[asker]); i++) {
            const lam_goal question = question_goal(goal, asker, i);
            int64_t least;
            LAM_TRY(lam_plan_least_bytes(&question, budget, &least, err));
            *bytes = lam_max(*bytes, least);
        }
    return LAM_OK;
}

static lam_status measure_op(lam_run *run, const lam_goal *job, lam_op *op, int index, lam_error *err)
{
    float *voxels = calloc(voxels_before(&op->inquiry, op->inquiry.count) + 1, sizeof *voxels);
    if (!voxels)
        return lam_fail_memory(err, "a sample of the input");

    lam_survey survey = lam_survey_empty();
    lam_status status = LAM_OK;
    if (count_questions(op) > 0)
        status = asks_source(job, index) ? ask_source(run, &op->inquiry, voxels, &survey, err)
                                         : ask_together(run, job, index, voxels, &survey, err);
    if (!status)
        status =
            op->type->measure(op, &(lam_findings){voxels, survey.lowest, survey.highest, run->notices}, err);
    free(voxels);
    return status;
}

lam_status lam_run_measure(lam_run *run, const lam_goal *goal, lam_op *const *ops, lam_error *err)
{
    for (int i = 0; i < goal->count; i++)
        if (ops[i]->type->measure)
            LAM_TRY(measure_op(run, goal, ops[i], i, err));
    return LAM_OK;
}
