/* Local motion: a field of displacements that is a polynomial in space and in time, fitted to what patches of
 * the frames say. Only the orders that stand out from the noise are kept, so a rigid or noisy movie gets
 * none. */
#ifndef LAM_CRYO_MOTION_FIELD_H
#define LAM_CRYO_MOTION_FIELD_H

#include "ops/cryo/motion/steps.h"

#define MOTION_ORDERS 5 /* in time; each has a mean of zero */

typedef struct lam_motion_field {
    int64_t frames;
    int orders;
    int64_t cells[2];
    double weights[MOTION_ORDERS][MOTION_TERMS][2];

    double (*course)[MOTION_ORDERS]; /* orthonormal over the frames */
    struct field_cell *cell;
} lam_motion_field;

/* False when out of memory; release it either way. */
bool lam_motion_field_init(lam_motion_field *field, int64_t frames, int64_t most_cells);
void lam_motion_field_release(lam_motion_field *field);

/* No motion, over a grid of patches that spans -1 to 1 each way. */
void lam_motion_field_reset(lam_motion_field *field, int64_t across, int64_t down);

/* One Gauss-Newton step, from what lam_step_pull yields for one frame after another. The remains of a fixed
 * pattern pull at the constant term alone, which can be left out. Returns the step's RMS length. */
double lam_motion_field_refine(lam_motion_field *field, bool fits_constant, const float *pulls);

/* Moves the constant term to the whole frames' corrections. */
void lam_motion_field_give_constant(lam_motion_field *field, double (*corrections)[2]);

/* Adds `scale` times a frame's field. */
void lam_motion_field_add(const lam_motion_field *field, int64_t frame, double scale,
                          float to[MOTION_TERMS][2]);

/* Over space and time. */
double lam_motion_field_rms(const lam_motion_field *field);

#endif
