/* How a movie's power divides, ring by ring, between the specimen, a pattern that is fixed to the detector,
 * and noise. This weights the alignment, so it needs no band limits and no B factor, and tells signal from
 * none. */
#ifndef LAM_CRYO_MOTION_MODEL_H
#define LAM_CRYO_MOTION_MODEL_H

#include "ops/cryo/motion/steps.h"

/* Means over a ring's bins. */
typedef struct lam_motion_ring {
    double count;
    double power;        /* of a frame */
    double next;         /* the product of a frame with the next, as they are */
    double still, moved; /* the product of any two frames, as they are and aligned */
    double overlap;      /* how much of a fixed pattern aligning leaves: 1 if nothing moves */
} lam_motion_ring;

typedef struct lam_motion_model {
    int64_t frames;
    int64_t size[2]; /* of the images that were transformed */
    double fill;     /* the share of them that is data, and so of the bins that are independent */
    double rings;    /* to a cycle a pixel */

    lam_motion_ring ring[MOTION_RINGS];
    double pattern, pattern_count; /* its power, which is flat, and the bins that it comes from */
    double lasting[MOTION_RINGS];  /* the specimen's power, by neighbouring frames alone */
    float table[3][MOTION_RINGS];  /* for the kernels */
} lam_motion_model;

/* From what lam_step_survey yields. For each movie, the first fit is of the frames as they are. */
void lam_motion_model_fit(lam_motion_model *model, const motion_grid *grid, const float *sums, bool is_first);

/* What the frames share apart from the pattern, as a multiple of what noise alone exceeds less than once in a
 * million movies: after the first fit, and after each frame has chosen the best of so many places. */
double lam_motion_model_evidence(const lam_motion_model *model);
double lam_motion_model_aligned_evidence(const lam_motion_model *model, double places);

#endif
