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

void lam_op_destroy(lam_op *op)
{
    if (op->type->release)
        op->type->release(op);
    free(op);
}
