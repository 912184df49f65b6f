/* The two ends of every chain on the device. Voxels cross the bus packed and in their stored type; these
 * kernels turn them into floats and back, and notice the values that should not pass. */
#ifndef LAM_STREAM_STAGE_H
#define LAM_STREAM_STAGE_H

#include "core/volume.h"
#include "gpu/window.h"
#include "stream/stage_math.h"

/* Staging holds each plane of `box` with its channels one after another. */
typedef struct lam_stage {
    lam_span staging;
    lam_dtype dtype;
    lam_window window;
    lam_box box;
    bool is_swapped; /* staging has y and z exchanged */
    bool keeps_nonfinite;
    bool must_fit_u8; /* although `dtype` is u16 */
    int keep_bits;    /* that packing rounds to; 0 for all */
    lam_span faults;  /* a lam_faults */
    const lam_device_info *device;
} lam_stage;

lam_status lam_stage_load(lam_device *device, lam_error *err);
lam_status lam_stage_unpack(lam_queue *queue, const lam_stage *stage, lam_error *err);
lam_status lam_stage_pack(lam_queue *queue, const lam_stage *stage, lam_error *err);

/* For CPU kernels: an atomic maximum. */
void lam_stage_raise(uint32_t *field, uint32_t value);

#endif
