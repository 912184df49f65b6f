/* What the projector and its adjoint share on the host: the table of views, and the kind of scan. */
#ifndef LAM_OPS_CT_RAY_RAYS_H
#define LAM_OPS_CT_RAY_RAYS_H

#include "ops/ct/geometry.h"
#include "ops/ct/ray/ray_math.h"
#include "stream/op.h"

/* The start of both operations' structs. */
typedef struct lam_rays {
    lam_op op;
    const lam_geometry *geometry;
    double scale;
    ray_view *views; /* also op.table */
    int kind;
    ray_centres centre;
    ray_levels levels; /* of slices */
    int64_t reach;     /* the most input planes that one output plane needs */
} lam_rays;

/* For one kind of scan on one kind of device. Spans: `pack` gets the input, the scratch and the views; `sum`
 * gets the scratch, the views, the output and the operand. */
typedef struct lam_ray_kernels {
    lam_kernel pack, sum;
    double cost; /* of a voxel in a view, where voxels and pixels are of a size */
} lam_ray_kernels;

extern const lam_ray_kernels lam_project_cpu[RAY_KINDS], lam_adjoint_cpu[RAY_KINDS];

/* Kernels index what is packed with 32 bits. Beyond that, the planner is told of a scratch that cannot fit.
 */
#define LAM_RAYS_MAX_FLOATS INT32_MAX
#define LAM_RAYS_TOO_BIG (INT64_C(1) << 56)

/* The most that a launch may cost: a fiftieth of a second on a large card. */
#define LAM_RAYS_LAUNCH_COST 4e10

lam_op *lam_rays_create(const lam_op_class *type, const lam_geometry *geometry, double scale);

/* Checks the input against `in`, sizes the output as `out`, and sets all but `reach`. */
lam_status lam_rays_prepare(lam_rays *rays, const int64_t in[3], const int64_t out[3], lam_error *err);

/* Sets `reach`, once need() works. */
void lam_rays_find_reach(lam_rays *rays);

/* In voxels: more than the kernels' rounding can move a ray. */
double lam_rays_margin(const lam_rays *rays);

/* The most input planes that one call of a march needs. */
static inline int64_t lam_rays_depth(const lam_rays *rays, const lam_march *march)
{
    return lam_min(rays->reach + march->stride, lam_box_extent(march->in, LAM_Z));
}

/* The planes that a march's kernels work on if each call's are rounded up to `grain`. */
double lam_rays_planes(const lam_march *march, int64_t grain);

/* The exponent of the least power of 2 that holds `count`. */
int32_t lam_rays_bits(int64_t count);

/* The sums of a call's first launch. */
ray_sums lam_rays_sums(const lam_call *call);

lam_status lam_rays_load(const lam_ray_kernels *kernels, lam_device *device, lam_error *err);

/* These add the spans to a launch that has all else. */
lam_status lam_rays_pack(const lam_call *call, lam_launch launch, lam_error *err);
lam_status lam_rays_sum(const lam_call *call, lam_launch launch, lam_error *err);

#endif
