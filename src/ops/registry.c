#include "ops/registry.h"

const lam_op_class *const lam_ops[] = {
    &lam_op_denoise, &lam_op_bin, &lam_op_mask, &lam_op_phantom, NULL,
};
