#include "stream/survey.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/exact.h"
#include "stream/chunks.h"
#include "stream/resident.h"

#define CHUNK_VOXELS (128 << 10)

lam_survey lam_survey_empty(void)
{
    return (lam_survey){.lowest = INFINITY, .highest = -INFINITY};
}

/* An integer that sorts as the float does; it is its own inverse. Integer minima vectorise everywhere. */
static int32_t sortable(int32_t bits)
{
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

lam_survey lam_survey_box(const float *voxels, lam_box box)
{
    const int64_t count = lam_box_voxels(box);
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    lam_survey survey = {0};
    for (int64_t i = 0; i < count; i++) {
        const bool is_finite = lam_is_finite(voxels[i]);
        const int32_t key = sortable((int32_t)(lam_float_bits(voxels[i]) & -(uint32_t)is_finite));
        lowest = key < lowest ? key : lowest;
        highest = key > highest ? key : highest;
        survey.nonfinite += !is_finite;
    }
    survey.lowest = lam_bits_float((uint32_t)sortable(lowest));
    survey.highest = lam_bits_float((uint32_t)sortable(highest));

    for (int64_t i = 0; survey.nonfinite && i < count; i++)
        if (!lam_is_finite(voxels[i])) {
            lam_box_locate(box, i, survey.first);
            survey.first_value = voxels[i];
            break;
        }
    return survey;
}

static bool comes_before(const int64_t a[3], const int64_t b[3])
{
    const int axis = a[LAM_Z] != b[LAM_Z] ? LAM_Z : a[LAM_Y] != b[LAM_Y] ? LAM_Y : LAM_X;
    return a[axis] < b[axis];
}

void lam_survey_merge(lam_survey *survey, const lam_survey *other)
{
    if (other->nonfinite && (!survey->nonfinite || comes_before(other->first, survey->first))) {
        memcpy(survey->first, other->first, sizeof survey->first);
        survey->first_value = other->first_value;
    }
    survey->nonfinite += other->nonfinite;
    survey->lowest = fminf(survey->lowest, other->lowest);
    survey->highest = fmaxf(survey->highest, other->highest);
}

lam_status lam_survey_unite(lam_survey *survey, lam_ranks *ranks, lam_error *err)
{
    lam_survey *all;
    LAM_TRY(lam_ranks_gather(ranks, survey, sizeof *survey, (void **)&all, err));
    *survey = all[0];
    for (int rank = 1; rank < lam_ranks_size(ranks); rank++)
        lam_survey_merge(survey, &all[rank]);
    free(all);
    return LAM_OK;
}

typedef struct surveyor {
    lam_source *source;
    const lam_survey_params *params;
    lam_chunks chunks;
    int64_t room; /* voxels in a chunk, at most */
    float *buffers;
    pthread_mutex_t lock;
    lam_survey *survey;
} surveyor;

static lam_status survey_chunk(void *context, int64_t index, int lane, lam_error *err)
{
    surveyor *s = context;
    LAM_TRY(lam_check_stop(s->params->stop, err));

    const lam_box box = lam_chunk_box(&s->chunks, index);
    float *voxels = s->buffers + s->room * 2 * lane;
    LAM_TRY(lam_source_read_floats(s->source, box, voxels + s->room, voxels, err));
    const lam_survey part = lam_survey_box(voxels, box);
    pthread_mutex_lock(&s->lock);
    lam_survey_merge(s->survey, &part);
    pthread_mutex_unlock(&s->lock);

    /* Chunks start in order, and those that have started finish, so the first is among what was seen. */
    if (part.nonfinite && s->params->stops_at_nonfinite)
        return lam_fail(err, LAM_ERR_DATA, "a value is not finite");
    return LAM_OK;
}

lam_status lam_survey_source(lam_source *source, lam_box box, const lam_survey_params *params,
                             lam_survey *survey, lam_error *err)
{
    if (lam_source_is_resident(source))
        return lam_resident_survey(source, box, survey, err);
    *survey = lam_survey_empty();
    surveyor s = {source, params, lam_chunks_of(box, CHUNK_VOXELS, 1), .lock = PTHREAD_MUTEX_INITIALIZER,
                  .survey = survey};
    s.room = lam_box_voxels(lam_chunk_box(&s.chunks, 0));
    s.buffers = malloc(s.room * 2 * lam_team_lanes(params->team) * sizeof(float));
    if (!s.buffers)
        return lam_fail_memory(err, "scanning the input");
    const lam_status status = lam_team_run(params->team, s.chunks.count, survey_chunk, &s, err);
    free(s.buffers);
    return status == LAM_ERR_DATA && survey->nonfinite ? LAM_OK : status;
}
