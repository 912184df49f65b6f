/* The range of a volume's values, and those that are not finite. */
#ifndef LAM_STREAM_SURVEY_H
#define LAM_STREAM_SURVEY_H

#include <stdatomic.h>

#include "core/team.h"
#include "io/floats.h"
#include "ranks/ranks.h"

/* What happens to input that is not finite. */
typedef enum lam_nan {
    LAM_NAN_ERROR,
    LAM_NAN_ZERO,
    LAM_NAN_KEEP,
} lam_nan;

typedef struct lam_survey {
    float lowest, highest; /* with zero for each value that is not finite */
    int64_t nonfinite;
    int64_t first[3]; /* the first of those, in the order z, y, x */
    float first_value;
} lam_survey;

lam_survey lam_survey_empty(void);

/* Surveys a packed box. */
lam_survey lam_survey_box(const float *voxels, lam_box box);

/* The order of merging does not matter. */
void lam_survey_merge(lam_survey *survey, const lam_survey *other);

/* A meeting, which merges the surveys of all ranks. */
lam_status lam_survey_unite(lam_survey *survey, lam_ranks *ranks, lam_error *err);

typedef struct lam_survey_params {
    lam_team *team;
    const atomic_bool *stop;
    bool stops_at_nonfinite; /* then only the first one's place and value are of use */
} lam_survey_params;

lam_status lam_survey_source(lam_source *source, lam_box box, const lam_survey_params *params,
                             lam_survey *survey, lam_error *err);

#endif
