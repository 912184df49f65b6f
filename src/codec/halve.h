/* The pyramid on a device. */
#ifndef LAM_CODEC_HALVE_H
#define LAM_CODEC_HALVE_H

#include "codec/pyramid.h"
#include "gpu/device.h"

/* A box of one level, packed and in its stored type. */
typedef struct lam_packed {
    lam_box box;
    lam_span span;
} lam_packed;

extern const lam_kernel lam_halve_kernel;

/* Enqueues lam_pyramid_halve(). A pair of planes may start just before `from`, in `plane_before`. */
lam_status lam_halve(lam_queue *queue, const lam_pyramid *pyramid, int to_level, lam_packed to,
                     lam_packed from, lam_span plane_before, lam_error *err);

#endif
