/* Where the rays of a scan run.
 *
 * Lengths are in voxels, and the origin is the volume's centre: voxel i of n lies at i - (n - 1) / 2.
 *
 * On the device, projections are a stack of sinograms: x is the column, y the view and z the row. A slab of
 * the volume then needs a slab of them, and a projector marches along z like any other operation. */
#ifndef LAM_OPS_CT_GEOMETRY_H
#define LAM_OPS_CT_GEOMETRY_H

#include "core/angle.h"
#include "core/box.h"
#include "core/error.h"

enum {
    LAM_COLUMN = LAM_X,
    LAM_VIEW = LAM_Y,
    LAM_ROW = LAM_Z
};

/* One view. Pixel (c, r) lies at center + (c - (columns - 1) / 2) across + (r - (rows - 1) / 2) up. */
typedef struct lam_pose {
    double source[3]; /* of a cone; for a parallel beam, the rays' direction, of any length and either sign */
    double center[3], across[3], up[3];
} lam_pose;

typedef struct lam_geometry {
    bool is_cone;
    int64_t volume[3];
    int64_t sinograms[3]; /* columns, views, rows */
    lam_pose *poses;      /* one for each view; release it with free() */
} lam_geometry;

/* A scanner that turns about z. At angle 0 the rays run along y, the columns along x and the rows along z. */
typedef struct lam_orbit {
    double source_origin, source_detector; /* zero for a parallel beam */
    double pixel[2];                       /* the pitch of the columns, and of the rows */
    double center[2];                      /* the column and the row on which the origin lands */
    double roll_rad;                       /* of the detector about that point, from columns towards rows */
    double pitch_rad, yaw_rad;             /* of the detector about its columns' and its rows' direction */
    double lean_rad; /* the rays rise by this angle out of the plane z = 0, as in laminography */
} lam_orbit;

lam_pose lam_orbit_pose(const lam_orbit *orbit, int64_t columns, int64_t rows, double angle_rad);

/* The voxel with indices p = (x, y, z, 1) lands on column (m[0] . p) / w and row (m[1] . p) / w, where
 * w = m[2] . p is one over its magnification: 0 at a cone's source, 1 at its detector, and always 1 in a
 * parallel beam. Returns false if the detector has no area as the source sees it. */
bool lam_geometry_matrix(const lam_geometry *geometry, int64_t view, double m[3][4]);

/* Refuses a view that has no matrix, and a source so near that part of the volume lies beside or behind it.
 * Operations take for granted that their geometry has passed. */
lam_status lam_geometry_check(const lam_geometry *geometry, lam_error *err);

/* Whether the volume's shadow touches the detector in any view of a geometry that has passed. */
bool lam_geometry_sees_volume(const lam_geometry *geometry);

static inline double lam_dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline void lam_cross(double to[3], const double a[3], const double b[3])
{
    for (int i = 0; i < 3; i++)
        to[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

#endif
