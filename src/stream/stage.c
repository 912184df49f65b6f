#include "stream/stage.h"

#include "gpu/cpu_kernel.h"

extern const lam_module lam_module_stage;

void lam_stage_raise(uint32_t *field, uint32_t value) // NOLINT(readability-non-const-parameter)
{
    uint32_t seen = __atomic_load_n(field, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(field, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ;
}

#define UNPACK(dtype, type, widen, narrow)                                      \
    for (int32_t x = 0; x < run.length; x++) {                                  \
        const float value = widen(((const type *)staging + run.staging)[x]);    \
        const uint32_t is_good = stage_fits(value, VOXEL_F32, keeps_nonfinite); \
        window[x] = lam_bits_float(lam_float_bits(value) & -is_good);           \
        all_good &= is_good;                                                    \
    }

LAM_INLINE void unpack_run(const lam_block *block, stage_run run)
{
    const stage_params *p = block->params;
    const bool keeps_nonfinite = p->keeps_nonfinite;
    const void *restrict staging = block->spans[0];
    float *restrict window = (float *)block->spans[1] + run.window;
    uint32_t all_good = 1;
    VOXEL_DISPATCH(p->dtype, UNPACK)
    if (!all_good)
        lam_stage_raise(&((lam_faults *)block->spans[2])->bad_input, STAGE_NOT_FINITE);
}

static void report_misfits(const lam_block *block, stage_run run)
{
    const stage_params *p = block->params;
    const float *window = (const float *)block->spans[1] + run.window;
    lam_faults *faults = block->spans[2];
    for (int32_t x = 0; x < run.length; x++)
        if (!stage_fits(window[x], p->dtype, p->keeps_nonfinite)) {
            lam_stage_raise(&faults->bad_output, ~(run.staging + x));
            lam_stage_raise(&faults->magnitude, stage_magnitude(window[x]));
        }
}

#define PACK(dtype, type, widen, narrow)                                                        \
    for (int32_t x = 0; x < run.length; x++) {                                                  \
        const uint32_t is_good = stage_fits(window[x], dtype, keeps_nonfinite);                 \
        const float value = lam_bits_float(lam_float_bits(window[x]) & -is_good);               \
        ((type *)staging + run.staging)[x] = (type)narrow(voxel_keep(value, dtype, keep_bits)); \
        all_good &= is_good;                                                                    \
    }

LAM_INLINE void pack_run(const lam_block *block, stage_run run)
{
    const stage_params *p = block->params;
    const bool keeps_nonfinite = p->keeps_nonfinite;
    const int32_t keep_bits = p->keep_bits;
    void *restrict staging = block->spans[0];
    const float *restrict window = (const float *)block->spans[1] + run.window;
    uint32_t all_good = 1;
    VOXEL_DISPATCH(p->dtype, PACK)
    if (!all_good)
        report_misfits(block, run);
}

/* A CPU block takes many more runs than a GPU's, so that sharing out the blocks costs nothing. */
#define CPU_RUNS 64

#define BLOCK_OF(name, take_run)                                                                  \
    LAM_INLINE void name(const lam_block *block)                                                  \
    {                                                                                             \
        for (int i = 0; i < CPU_RUNS; i++)                                                        \
            take_run(block, stage_find_run(block->params, (uint32_t)block->index *CPU_RUNS + i)); \
    }                                                                                             \
    LAM_CPU_KERNEL(name)

BLOCK_OF(unpack_block, unpack_run)
BLOCK_OF(pack_block, pack_run)

static const lam_kernel unpack = {"lam_unpack", &lam_module_stage, 32 * STAGE_RUNS,
                                  .cpu = LAM_CPU_VARIANTS(unpack_block)};
static const lam_kernel pack = {"lam_pack", &lam_module_stage, 32 * STAGE_RUNS,
                                .cpu = LAM_CPU_VARIANTS(pack_block)};

lam_status lam_stage_load(lam_device *device, lam_error *err)
{
    LAM_TRY(lam_kernel_load(device, &unpack, err));
    return lam_kernel_load(device, &pack, err);
}

static lam_status launch_stage(lam_queue *queue, const lam_kernel *kernel, const lam_stage *stage,
                               lam_error *err)
{
    const int64_t runs_a_row = lam_div_up(lam_box_extent(stage->box, LAM_X), STAGE_RUN);
    const int64_t runs = runs_a_row * lam_box_extent(stage->box, LAM_Y) * lam_box_extent(stage->box, LAM_Z) *
                         stage->window.view.channels;
    const stage_params params = {
        .view = stage->window.view,
        .box = lam_region_of(stage->box),
        .dtype = stage->must_fit_u8 ? VOXEL_U8_IN_U16 : (int32_t)stage->dtype,
        .keeps_nonfinite = stage->keeps_nonfinite,
        .keep_bits = stage->keep_bits,
        .is_swapped = stage->is_swapped,
        .runs = (uint32_t)runs,
        .runs_a_row = (uint32_t)runs_a_row,
    };
    const lam_launch launch = {
        .kernel = kernel,
        .blocks = lam_div_up(runs, stage->device->runs_cpu_kernels ? CPU_RUNS : STAGE_RUNS),
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{stage->staging, kernel == &pack ? LAM_WRITE : LAM_READ},
                 {stage->window.span, kernel == &pack ? LAM_READ : LAM_WRITE},
                 {stage->faults, LAM_READ | LAM_WRITE}},
    };
    return lam_queue_launch(queue, &launch, err);
}

lam_status lam_stage_unpack(lam_queue *queue, const lam_stage *stage, lam_error *err)
{
    return launch_stage(queue, &unpack, stage, err);
}

lam_status lam_stage_pack(lam_queue *queue, const lam_stage *stage, lam_error *err)
{
    return launch_stage(queue, &pack, stage, err);
}
