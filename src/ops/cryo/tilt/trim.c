#include "ops/cryo/tilt/trim.h"

struct trim {
    lam_op op;
    int64_t margin;
};

static int64_t margin_of(const lam_op *op)
{
    return ((const struct trim *)op)->margin;
}

static lam_status trim_prepare(lam_op *op, lam_error *err)
{
    (void)err;
    op->out.size[LAM_X] -= 2 * margin_of(op);
    return LAM_OK;
}

static lam_status trim_load(const lam_op *op, lam_device *device, lam_error *err)
{
    (void)op;
    return lam_kernel_load(device, &lam_window_copy_kernel, err);
}

static lam_box trim_need(const lam_op *op, lam_box out)
{
    return lam_box_from(out, (const int64_t[]){-margin_of(op), 0, 0});
}

static lam_status trim_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    lam_window from = call->input;
    from.view.x0 -= (int32_t)margin_of(op);
    return lam_window_copy(call->queue, call->output, from, call->out, err);
}

lam_op *lam_trim_create(int64_t margin)
{
    static const lam_op_class type = {
        .name = "trim",
        .size = sizeof(struct trim),
        .prepare = trim_prepare,
        .load = trim_load,
        .need = trim_need,
        .run = trim_run,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct trim *)op)->margin = margin;
    return op;
}
