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
    double pattern;      /* its power, as fitted */
} lam_motion_ring;

/* What to believe of frames that are not yet aligned. */
typedef enum lam_motion_stance {
    LAM_MOTION_NEUTRAL,    /* that the pattern is as strong everywhere as at the highest frequencies */
    LAM_MOTION_SUSPICIOUS, /* that all that stays put is pattern */
    LAM_MOTION_HOPEFUL,    /* that there is a faint specimen at every frequency */
} lam_motion_stance;

typedef struct lam_motion_model {
    lam_motion_stance stance;
    int64_t frames;
    int64_t size[2]; /* of the images that were transformed */
    double fill;     /* the share of them that is data, and so of the bins that are independent */
    double rings;    /* to a cycle a pixel */

    lam_motion_ring ring[MOTION_RINGS];
    double pattern, pattern_count; /* the flat part of its power, and the bins that it comes from */
    float table[3][MOTION_RINGS];  /* for the kernels */
} lam_motion_model;

/* From what lam_step_survey yields.  */
void lam_motion_model_fit(lam_motion_model *model, const motion_grid *grid, const float *sums);

/* The share of what plainly moves that the alignment follows; 1 if nothing does. */
double lam_motion_model_followed(const lam_motion_model *model);

/* Whether the highest frequencies say much about the shifts, so that yet higher ones would. */
bool lam_motion_model_is_fine(const lam_motion_model *model);

/* Whether, where the specimen has power, the pattern matters beside the noise of the sum. */
bool lam_motion_model_has_pattern(const lam_motion_model *model);

/* What the frames share apart from the pattern, as a multiple of what noise alone exceeds less than once in a
 * million movies: before any has moved, and after each frame has chosen the best of so many places. */
double lam_motion_model_evidence(const lam_motion_model *model);
double lam_motion_model_aligned_evidence(const lam_motion_model *model, double places);

#endif
