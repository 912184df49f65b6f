/* Angles are in radians, unless a name says degrees. */
#ifndef LAM_CORE_ANGLE_H
#define LAM_CORE_ANGLE_H

#include <math.h>

#define LAM_DEGREE (M_PI / 180)
#define LAM_TURN (2 * M_PI)

/* From 0 to `period`. */
static inline double lam_angle_wrap(double angle, double period)
{
    return angle - period * floor(angle / period);
}

#endif
