#include "ops/ct/geometry.h"

#include <inttypes.h>
#include <math.h>

/* Turns the pair of directions from `a` towards `b`. */
static void turn(double a[3], double b[3], double angle_rad)
{
    const double c = cos(angle_rad), s = sin(angle_rad);
    for (int i = 0; i < 3; i++) {
        const double was = a[i];
        a[i] = c * was + s * b[i];
        b[i] = c * b[i] - s * was;
    }
}

lam_pose lam_orbit_pose(const lam_orbit *orbit, int64_t columns, int64_t rows, double angle_rad)
{
    double across[3] = {1, 0, 0}, beam[3] = {0, 1, 0}, up[3] = {0, 0, 1};
    turn(across, beam, angle_rad);
    turn(beam, up, orbit->lean_rad);
    double normal[3] = {beam[0], beam[1], beam[2]};
    turn(across, normal, orbit->yaw_rad);
    turn(up, normal, orbit->pitch_rad);
    turn(across, up, orbit->roll_rad);

    const double to_middle[2] = {(double)(columns - 1) / 2 - orbit->center[0],
                                 (double)(rows - 1) / 2 - orbit->center[1]};
    lam_pose pose;
    for (int i = 0; i < 3; i++) {
        pose.source[i] = -beam[i] * (orbit->source_origin > 0 ? orbit->source_origin : 1);
        pose.across[i] = across[i] * orbit->pixel[0];
        pose.up[i] = up[i] * orbit->pixel[1];
        pose.center[i] = beam[i] * (orbit->source_detector - orbit->source_origin) +
                         to_middle[0] * pose.across[i] + to_middle[1] * pose.up[i];
    }
    return pose;
}

/* Cramer's rule splits the way to a point into columns, rows, and lengths of the ray to the middle pixel. */
bool lam_geometry_matrix(const lam_geometry *geometry, int64_t view, double m[3][4])
{
    const lam_pose *pose = &geometry->poses[view];
    double ray[3], from[3];
    for (int i = 0; i < 3; i++) {
        ray[i] = geometry->is_cone ? pose->center[i] - pose->source[i] : pose->source[i];
        from[i] =
            (geometry->is_cone ? pose->source[i] : pose->center[i]) + (double)(geometry->volume[i] - 1) / 2;
    }
    lam_cross(m[0], pose->up, ray);
    lam_cross(m[1], ray, pose->across);
    lam_cross(m[2], pose->across, pose->up);
    const double volume = lam_dot(m[2], ray);
    if (!(volume * volume >
          1e-12 * lam_dot(ray, ray) * lam_dot(pose->across, pose->across) * lam_dot(pose->up, pose->up)))
        return false;

    for (int row = 0; row < 3; row++) {
        for (int i = 0; i < 3; i++)
            m[row][i] /= volume;
        m[row][3] = -lam_dot(m[row], from);
    }
    for (int i = 0; i < 4; i++) {
        if (!geometry->is_cone)
            m[2][i] = i == 3;
        m[0][i] += m[2][i] * (double)(geometry->sinograms[LAM_COLUMN] - 1) / 2;
        m[1][i] += m[2][i] * (double)(geometry->sinograms[LAM_ROW] - 1) / 2;
    }
    return true;
}

lam_status lam_geometry_check(const lam_geometry *geometry, lam_error *err)
{
    for (int64_t view = 0; view < geometry->sinograms[LAM_VIEW]; view++) {
        double m[3][4];
        if (!lam_geometry_matrix(geometry, view, m))
            return lam_fail(err, LAM_ERR_USAGE,
                            "view %" PRId64 " sees its detector edge-on, or has a vector of no length; "
                            "check the geometry",
                            view);
        double nearest = m[2][3], farthest = m[2][3];
        for (int i = 0; i < 3; i++) {
            const double span = m[2][i] * (double)(geometry->volume[i] - 1);
            nearest += fmin(span, 0);
            farthest += fmax(span, 0);
        }
        if (!(nearest > farthest / 100))
            return lam_fail(err, LAM_ERR_USAGE,
                            "in view %" PRId64 " the volume reaches the source; check the distances and the "
                            "voxel size, or make the volume smaller",
                            view);
    }
    return LAM_OK;
}

bool lam_geometry_sees_volume(const lam_geometry *geometry)
{
    const double size[2] = {(double)geometry->sinograms[LAM_COLUMN], (double)geometry->sinograms[LAM_ROW]};
    for (int64_t view = 0; view < geometry->sinograms[LAM_VIEW]; view++) {
        double m[3][4];
        unsigned all_beyond = ~0U; /* a bit for each edge of the detector */
        if (!lam_geometry_matrix(geometry, view, m))
            continue;
        for (int corner = 0; corner < 8; corner++) {
            double p[3];
            for (int i = 0; i < 3; i++)
                p[i] = corner >> i & 1 ? (double)geometry->volume[i] - 0.5 : -0.5;
            unsigned beyond = 0;
            for (int i = 0; i < 2; i++) {
                const double place = (lam_dot(m[i], p) + m[i][3]) / (lam_dot(m[2], p) + m[2][3]);
                beyond = beyond << 2 | (place < -0.5) << 1 | (place > size[i] - 0.5);
            }
            all_beyond &= beyond;
        }
        if (!all_beyond)
            return true;
    }
    return false;
}
