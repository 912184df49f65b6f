#include "stream/op.h"

#include <stdlib.h>
#include <string.h>

lam_op *lam_op_create(const lam_op_class *type)
{
    lam_op *op = calloc(1, type->size);
    if (op) {
        op->type = type;
        if (type->options)
            lam_options_init(type->options, op);
    }
    return op;
}

lam_op *lam_op_copy(const lam_op *op)
{
    lam_op *copy = malloc(op->type->size);
    return copy ? memcpy(copy, op, op->type->size) : NULL;
}

lam_status lam_op_prepare(lam_op *op, const lam_volume *in, lam_error *err)
{
    op->in = op->out = in ? *in : (lam_volume){0};
    op->out.dtype = LAM_F32;
    op->in_channels = op->out_channels = op->max_parts = op->plane_grain = 1;
    op->spacing[LAM_X] = op->spacing[LAM_Y] = op->spacing[LAM_Z] = 1;
    LAM_TRY(op->type->prepare(op, err));
    if (lam_volume_check_size(op->out.size, op->type->name, err) == LAM_OK)
        return LAM_OK;
    if (err)
        err->status = LAM_ERR_USAGE;
    return LAM_ERR_USAGE;
}

lam_status lam_op_append(lam_op *step, lam_op *op, lam_error *err)
{
    if (!op)
        return lam_fail_memory(err, "a step");
    assert(step->inner_count < LAM_MAX_INNER);
    lam_volume in = step->inner_count ? step->inner[step->inner_count - 1]->out : step->in;
    if (step->inner_count == step->unswapped_count)
        memcpy(in.size, lam_box_swap_if(lam_box_of(in.size), step->swaps_input).hi, sizeof in.size);
    step->inner[step->inner_count++] = op;
    return lam_op_prepare(op, &in, err);
}

lam_box lam_op_need_all(const lam_op *op, lam_box out)
{
    (void)out;
    return lam_box_of(op->in.size);
}

lam_box lam_op_need_same(const lam_op *op, lam_box out)
{
    (void)op;
    return out;
}

void lam_op_destroy(lam_op *op) // NOLINT(misc-no-recursion): inner operations have none of their own
{
    if (!op)
        return;
    while (op->inner_count > 0)
        lam_op_destroy(op->inner[--op->inner_count]);
    if (op->type->release)
        op->type->release(op);
    free(op);
}
