/* The operations that a job can name. */
#ifndef LAM_OPS_REGISTRY_H
#define LAM_OPS_REGISTRY_H

#include "stream/op.h"

extern const lam_op_class lam_op_bin, lam_op_deconvolve, lam_op_denoise, lam_op_mask, lam_op_phantom;

#endif
