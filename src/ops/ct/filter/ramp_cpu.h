#ifndef LAM_OPS_CT_FILTER_RAMP_CPU_H
#define LAM_OPS_CT_FILTER_RAMP_CPU_H

#include "gpu/device.h"

/* A block does one piece of the output for RAMP_LANES pairs of rows. */
extern const lam_kernel lam_ramp_cpu_kernel;

#endif
