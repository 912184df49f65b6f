/* The kernels of the `cpu` back end. They take the same parameters and layouts as a GPU's. */
#ifndef LAM_OPS_CT_RAY_CPU_H
#define LAM_OPS_CT_RAY_CPU_H

#include "gpu/device.h"

/* A packing block is the same as a GPU's. One that projects has 2^PROJECT_CPU_BITS rays. */
#define PROJECT_CPU_BITS 10
extern const lam_kernel lam_project_pack_cpu, lam_project_rays_cpu, lam_project_slices_cpu,
    lam_project_flat_cpu;

/* A block has a tile of this many voxels along x and y, and a brick's planes or, for any geometry, one. */
#define ADJOINT_CPU_SIDE 16
extern const lam_kernel lam_adjoint_pack_cpu, lam_adjoint_pack_slices_cpu;
extern const lam_kernel lam_adjoint_any_cpu, lam_adjoint_upright_cpu, lam_adjoint_slices_cpu,
    lam_adjoint_flat_cpu;

#endif
