/* Voxels between their stored type, packed in a staging buffer, and floats in a window. */
#ifndef LAM_STREAM_STAGE_MATH_H
#define LAM_STREAM_STAGE_MATH_H

#include "codec/voxel_math.h"
#include "gpu/view.h"

/* A block takes STAGE_RUNS runs, each up to STAGE_RUN voxels of one row. */
#define STAGE_RUNS 8
#define STAGE_RUN 1024

/* What went wrong with the voxels, if anything. All zero is nothing; every field only ever rises. */
typedef struct lam_faults {
    uint32_t bad_input;  /* one of the two below */
    uint32_t bad_output; /* the complement of the index of the first value that could not be stored */
    uint32_t magnitude;  /* the bits of the largest such value, with the sign moved to the end */
} lam_faults;

#define STAGE_NOT_FINITE 1U
#define STAGE_TOO_LARGE 2U /* a finite f64 that no float can hold */

/* Span 0 is the staging buffer, span 1 the window and span 2 the faults. */
typedef struct stage_params {
    lam_view view;
    lam_region box;
    int32_t dtype;
    int32_t keeps_nonfinite; /* else it is a fault, and becomes zero */
    int32_t keep_bits;
    int32_t is_swapped; /* staging has y and z exchanged */
    uint32_t runs, runs_a_row;
} stage_params;

typedef struct stage_run {
    int64_t window; /* offsets of the first voxel */
    uint32_t staging;
    int32_t length;
} stage_run;

LAM_INLINE stage_run stage_find_run(const stage_params *p, uint32_t index)
{
    const uint32_t width = p->box.x1 - p->box.x0, channels = p->view.channels;
    const uint32_t height = p->is_swapped ? p->box.z1 - p->box.z0 : p->box.y1 - p->box.y0;
    const uint32_t row = index / p->runs_a_row, x = index % p->runs_a_row * STAGE_RUN, plane = row / height;
    const int32_t inner = (int32_t)(row % height), outer = (int32_t)(plane / channels);
    stage_run run;
    run.window = lam_view_offset(p->view, p->box.x0 + (int32_t)x, p->box.y0 + (p->is_swapped ? outer : inner),
                                 p->box.z0 + (p->is_swapped ? inner : outer)) +
                 plane % channels * lam_view_plane(p->view);
    run.staging = row * width + x;
    run.length = index >= p->runs ? 0 : width - x < STAGE_RUN ? (int32_t)(width - x) : STAGE_RUN;
    return run;
}

/* Whether rounding to nearest even gives a value of the type. `dtype` is a constant wherever this is inlined.
 */
LAM_INLINE bool stage_fits(float value, int dtype, bool keeps_nonfinite)
{
    switch (dtype) {
    case VOXEL_U8:
    case VOXEL_U8_IN_U16:
        return (value >= -0.5F) & (value < 255.5F);
    case VOXEL_I8:
        return (value >= -128.5F) & (value < 127.5F);
    case VOXEL_U16:
        return (value >= -0.5F) & (value < 65535.5F);
    case VOXEL_I16:
        return (value >= -32768.5F) & (value < 32767.5F);
    case VOXEL_F16:
        return ((value > -65520.0F) & (value < 65520.0F)) | (keeps_nonfinite & !lam_is_finite(value));
    default:
        return keeps_nonfinite | lam_is_finite(value);
    }
}

LAM_INLINE uint32_t stage_magnitude(float value)
{
    return lam_float_bits(value) << 1 | lam_float_bits(value) >> 31;
}

#endif
