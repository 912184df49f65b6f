/* The steps of computed tomography, which are made of operations. */
#ifndef LAM_CT_REGISTRY_H
#define LAM_CT_REGISTRY_H

#include "stream/op.h"

extern const lam_op_class lam_op_project, lam_op_reconstruct;

#endif
