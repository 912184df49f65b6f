/* Every operation. */
#ifndef LAM_OPS_REGISTRY_H
#define LAM_OPS_REGISTRY_H

#include "stream/op.h"

extern const lam_op_class lam_op_bin, lam_op_denoise, lam_op_mask, lam_op_phantom;

/* In the order that help lists them; ends with NULL. */
extern const lam_op_class *const lam_ops[];

#endif
