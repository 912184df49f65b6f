/* The mask on a CPU. One kernel serves a sphere and a map, in a texture or not. */
#ifndef LAM_OPS_MASK_CPU_H
#define LAM_OPS_MASK_CPU_H

#include "gpu/device.h"

extern const lam_kernel lam_mask_cpu_kernel;

#endif
