#include "codec/halve.h"

#include "codec/halve_math.h"
#include "gpu/cpu_kernel.h"

_Static_assert(VOXEL_U8 == LAM_U8 && VOXEL_I8 == LAM_I8 && VOXEL_U16 == LAM_U16 && VOXEL_I16 == LAM_I16 &&
                   VOXEL_F16 == LAM_F16 && VOXEL_F32 == LAM_F32,
               "kernels know the types by number");

extern const lam_module lam_module_halve;

#define HALVE_COLUMNS(dtype, type, widen, narrow, width, pair)                                            \
    for (int64_t x = 0; x < (width); x++) {                                                               \
        const float mean = HALVE_VOXEL(widen, (const type *)near + row.near, (const type *)far + row.far, \
                                       row.below, x, pair);                                               \
        ((type *)coarse)[row.coarse + x] = (type)narrow(voxel_keep(mean, dtype, keep_bits));              \
    }

/* With a constant step the loop vectorises. An axis that is not halved has one voxel. */
#define HALVE(dtype, type, widen, narrow)                   \
    if (p->pair[LAM_X]) {                                   \
        HALVE_COLUMNS(dtype, type, widen, narrow, width, 1) \
    } else {                                                \
        HALVE_COLUMNS(dtype, type, widen, narrow, 1, 0)     \
    }

LAM_INLINE void halve_block(const lam_block *block)
{
    const halve_params *p = block->params;
    const halve_row row = halve_find_row(p, (uint32_t)block->index);
    const int64_t width = p->width;
    const int32_t keep_bits = p->keep_bits;
    void *restrict coarse = block->spans[0];
    const void *near = block->spans[row.near_span], *far = block->spans[1];
    VOXEL_DISPATCH(p->dtype, HALVE)
}
LAM_CPU_KERNEL(halve_block)

const lam_kernel lam_halve_kernel = {"lam_halve", &lam_module_halve, HALVE_THREADS,
                                     .cpu = LAM_CPU_VARIANTS(halve_block)};

static halve_params params_of(const lam_pyramid *pyramid, int to_level, lam_box to, lam_box from)
{
    halve_params p = {
        .width = (int32_t)lam_box_extent(to, LAM_X),
        .height = (int32_t)lam_box_extent(to, LAM_Y),
        .fine_width = (int32_t)lam_box_extent(from, LAM_X),
        .fine_height = (int32_t)lam_box_extent(from, LAM_Y),
        .dtype = pyramid->dtype,
        .keep_bits = pyramid->keep_bits,
    };
    for (int axis = 0; axis < 3; axis++) {
        p.pair[axis] = pyramid->level[to_level].factor[axis] > pyramid->level[to_level - 1].factor[axis];
        p.first[axis] = (int32_t)((to.lo[axis] << p.pair[axis]) - from.lo[axis]);
    }
    return p;
}

static int64_t rows_of(lam_box box)
{
    return lam_box_is_empty(box) ? 0 : lam_box_extent(box, LAM_Y) * lam_box_extent(box, LAM_Z);
}

void lam_pyramid_halve(const lam_pyramid *pyramid, int to_level, void *to, lam_box to_box, const void *from,
                       lam_box from_box)
{
    const halve_params params = params_of(pyramid, to_level, to_box, from_box);
    for (lam_block block = {&params, {to, (void *)from}}; block.index < rows_of(to_box); block.index++)
        lam_halve_kernel.cpu[LAM_ISA_BASELINE](&block);
}

lam_status lam_halve(lam_queue *queue, const lam_pyramid *pyramid, int to_level, lam_packed to,
                     lam_packed from, lam_span plane_before, lam_error *err)
{
    const halve_params params = params_of(pyramid, to_level, to.box, from.box);
    const lam_launch launch = {
        .kernel = &lam_halve_kernel,
        .blocks = rows_of(to.box),
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{to.span, LAM_WRITE}, {from.span, LAM_READ}, {plane_before, LAM_READ}},
    };
    return lam_queue_launch(queue, &launch, err);
}
