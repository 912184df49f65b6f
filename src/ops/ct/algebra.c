#include "ops/ct/algebra.h"

#include <math.h>

#include "gpu/cpu_kernel.h"
#include "ops/ct/algebra_math.h"

extern const lam_module lam_module_algebra;

struct algebra {
    lam_op op;
    const lam_kernel *kernel;
    lam_blend blend;
};

LAM_INLINE void blend_row(const lam_block *block)
{
    const algebra_params p = *(const algebra_params *)block->params;
    const algebra_row row = algebra_find_row(&p, (int32_t)block->index);
    const float *in = (const float *)block->spans[0] + row.in;
    float *restrict out = (float *)block->spans[1] + row.out;

    /* A row that is absent reads as another, so that the loop has no conditional loads. */
    const float *divisor = p.divides ? (const float *)block->spans[2] + row.operand : in;
    const float *addend = p.adds ? (const float *)block->spans[3] + row.operand : in;
    for (int32_t x = 0; x < row.length; x++) {
        const float a = in[x], b = divisor[x], c = addend[x];
        out[x] = algebra_blend(&p, p.gain != 0 ? a : 0, p.divides ? b : 1, p.adds ? c : 0);
    }
}
LAM_CPU_KERNEL(blend_row)

LAM_INLINE void square_row(const lam_block *block)
{
    const algebra_row row = algebra_find_row(block->params, (int32_t)block->index);
    const float *in = (const float *)block->spans[0] + row.in;
    float sums[ALGEBRA_THREADS] = {0};
    for (int32_t first = 0; first < row.length; first += ALGEBRA_THREADS)
        for (int32_t i = 0; i < lam_min(ALGEBRA_THREADS, row.length - first); i++)
            sums[i] = lam_fma(in[first + i], in[first + i], sums[i]);
    for (int32_t step = ALGEBRA_THREADS / 2; step > 0; step /= 2)
        for (int32_t i = 0; i < step; i++)
            sums[i] += sums[i + step];
    ((float *)block->spans[1])[row.out] = sums[0];
}
LAM_CPU_KERNEL(square_row)

static const lam_kernel blend_kernel = {"lam_blend_rows", &lam_module_algebra, ALGEBRA_THREADS,
                                        .cpu = LAM_CPU_VARIANTS(blend_row)};
static const lam_kernel squares_kernel = {"lam_square_rows", &lam_module_algebra, ALGEBRA_THREADS,
                                          ALGEBRA_THREADS * sizeof(float), LAM_CPU_VARIANTS(square_row)};

static lam_status algebra_prepare(lam_op *op, lam_error *err)
{
    (void)err;
    if (((struct algebra *)op)->kernel == &squares_kernel)
        op->out.size[LAM_X] = 1;
    return LAM_OK;
}

static lam_status algebra_load(const lam_op *op, lam_device *device, lam_error *err)
{
    return lam_kernel_load(device, ((const struct algebra *)op)->kernel, err);
}

static lam_box squares_need(const lam_op *op, lam_box out)
{
    return lam_box_with(out, LAM_X, 0, op->in.size[LAM_X]);
}

static lam_status algebra_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct algebra *a = (const struct algebra *)op;
    const algebra_params params = {
        .in = call->input.view,
        .out = call->output.view,
        .box = lam_region_of(op->type->need(op, call->out)),
        .offset = (float)a->blend.offset,
        .gain = (float)a->blend.gain,
        .weight = (float)a->blend.weight,
        .floor = a->blend.is_nonnegative ? 0 : -INFINITY,
        .divides = a->blend.divisor != NULL,
        .adds = a->blend.addend != NULL,
        .takes_larger = a->blend.takes_larger,
    };
    const lam_span none = {0};
    const lam_launch launch = {
        .kernel = a->kernel,
        .blocks = lam_box_extent(call->out, LAM_Y) * lam_box_extent(call->out, LAM_Z),
        .params = &params,
        .params_bytes = sizeof params,
        .args = {{call->input.span, LAM_READ},
                 {call->output.span, LAM_WRITE},
                 {params.divides ? call->operands[0] : none, LAM_READ},
                 {params.adds ? call->operands[params.divides] : none, LAM_READ}},
    };
    return lam_queue_launch(call->queue, &launch, err);
}

#define ALGEBRA_CLASS(text, needs)                                                                        \
    {                                                                                                     \
        .name = (text), .size = sizeof(struct algebra), .prepare = algebra_prepare, .load = algebra_load, \
        .need = (needs), .run = algebra_run,                                                              \
    }

static lam_op *create(const lam_op_class *type, const lam_kernel *kernel, int operands)
{
    struct algebra *a = (struct algebra *)lam_op_create(type);
    if (a) {
        a->kernel = kernel;
        a->op.operand_count = operands;
    }
    return (lam_op *)a;
}

lam_op *lam_blend_create(int sources)
{
    static const lam_op_class type = ALGEBRA_CLASS("blend", lam_op_need_same);
    return create(&type, &blend_kernel, sources);
}

void lam_blend_set(lam_op *op, lam_blend blend)
{
    assert((blend.divisor != NULL) + (blend.addend != NULL) <= op->operand_count);
    ((struct algebra *)op)->blend = blend;
    op->operands[0] = blend.divisor ? blend.divisor : blend.addend;
    op->operands[1] = blend.divisor ? blend.addend : NULL;
}

lam_op *lam_squares_create(void)
{
    static const lam_op_class type = ALGEBRA_CLASS("squares", squares_need);
    return create(&type, &squares_kernel, 0);
}
