/* Lanczos filtering along one axis, for every back end.
 *
 * An output has six taps for each of the factor's phases, and adds them phase by phase. It weighs their
 * differences from a central voxel, so a constant stays itself and a large offset costs no accuracy. */
#ifndef LAM_OPS_BIN_LANCZOS_MATH_H
#define LAM_OPS_BIN_LANCZOS_MATH_H

#include "ops/bin/grid.h"

#define LANCZOS_LOBES 6 /* a = 3 on each side */

typedef struct lanczos_params {
    bin_grid grid;
    bin_axis along;
    int32_t axis, factor, length;
    int32_t weights_at; /* in the table, where they lie in the order of their use */
} lanczos_params;

/* A tap's input coordinate, before it is clamped. An odd factor's last tap has no weight. */
LAM_INLINE int32_t lanczos_tap(int32_t factor, int32_t output, int32_t phase, int32_t lobe)
{
    return (output + lobe) * factor + phase - 5 * factor / 2;
}

LAM_INLINE int64_t lanczos_offset(const lanczos_params *p, int32_t output, int32_t phase, int32_t lobe)
{
    const int32_t tap = lanczos_tap(p->factor, output, phase, lobe);
    return bin_along(p->along, tap < 0 ? 0 : bin_min(tap, p->length - 1));
}

LAM_INLINE int64_t lanczos_center(const lanczos_params *p, int32_t output)
{
    return bin_along(p->along, output * p->factor + p->factor / 2);
}

LAM_INLINE float lanczos_add(float sum, float weight, float value, float center)
{
    return lam_fma(weight, value - center, sum);
}

#endif
