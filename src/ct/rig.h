/* The geometry options that `project` and `reconstruct` share, and the way from them to a lam_geometry. */
#ifndef LAM_CT_RIG_H
#define LAM_CT_RIG_H

#include "io/scan.h"
#include "ops/ct/geometry.h"
#include "stream/op.h"

typedef enum lam_beam {
    LAM_BEAM_AUTO,
    LAM_BEAM_PARALLEL,
    LAM_BEAM_CONE,
    LAM_BEAM_TILT, /* parallel, with y and z exchanged */
} lam_beam;

/* Lengths are in mm and angles in degrees. lam_rig_settle() fills in what the run uses, for the report. */
typedef struct lam_rig {
    int beam; /* a lam_beam */
    char *angles, *vectors, *center_text;
    double angle_range[3];
    double source_origin, source_detector, pixel[3], voxel;
    double center_row, detector_tilt[3], lean;
    bool is_sinogram;

    bool is_in_mm; /* else the pixel is the unit */
    bool seeks_center;
    double center;      /* NaN while it is sought */
    double *angles_rad; /* NULL under --vectors */
    lam_geometry geometry;
} lam_rig;

extern const char *const lam_beam_names[];

#define LAM_RIG_OPTION(owner, name, kind, field, ...)                    \
    {                                                                    \
        name, LAM_OPTION_##kind, offsetof(owner, rig.field), __VA_ARGS__ \
    }

/* For the option table of a struct that has a member `rig`. */
// clang-format off
#define LAM_RIG_OPTIONS(owner) \
    LAM_RIG_OPTION(owner, "geometry", CHOICE, beam, "auto", .choices = lam_beam_names, .placeholder = "BEAM", \
        .help = "a fan is a cone with one row, and tilt a tilt series; auto follows the scan's file or the distances, else is parallel"), \
    LAM_RIG_OPTION(owner, "angles", TEXT, angles, .placeholder = "FILE", .takes_array = true, \
        .help = "each view's angle, in degrees; or a tilt series' .mdoc"), \
    LAM_RIG_OPTION(owner, "angle-range", REALS, angle_range, NULL, -1e7, 1e7, .placeholder = "A,B", \
        .help = "even steps from A up to, but without, B degrees"), \
    LAM_RIG_OPTION(owner, "vectors", TEXT, vectors, .placeholder = "FILE", .takes_array = true, \
        .help = "ASTRA's twelve numbers for each view, in place of angles, distances and centre"), \
    LAM_RIG_OPTION(owner, "center", TEXT, center_text, .placeholder = "C|auto", \
        .help = "the column, from 0, on which the axis lands; by default auto for raw scans, else the middle"), \
    LAM_RIG_OPTION(owner, "center-row", REAL, center_row, NULL, -1e7, 1e7, .placeholder = "R", \
        .help = "the row, from 0, on which the volume's centre lands; by default the middle"), \
    LAM_RIG_OPTION(owner, "source-origin", REAL, source_origin, NULL, 0, 1e12, .above_min = true, \
        .placeholder = "MM", .help = "from a cone's source to the axis"), \
    LAM_RIG_OPTION(owner, "source-detector", REAL, source_detector, NULL, 0, 1e12, .above_min = true, \
        .placeholder = "MM", .help = "from a cone's source to the detector"), \
    LAM_RIG_OPTION(owner, "pixel-size", REALS, pixel, NULL, 1e-12, 1e6, .placeholder = "MM[,MM]", .is_per_axis = true, \
        .help = "the pitch of the detector's columns, and of its rows if that differs; Angstrom in a tilt series"), \
    LAM_RIG_OPTION(owner, "voxel-size", REAL, voxel, NULL, 1e-12, 1e6, .placeholder = "MM", \
        .help = "by default, a column's width at the axis; 1 under --vectors; Angstrom in a tilt series"), \
    LAM_RIG_OPTION(owner, "detector-tilt", REALS, detector_tilt, NULL, -180, 180, \
        .placeholder = "ROLL[,PITCH,YAW]", \
        .help = "in degrees: within its plane, about its middle row, and about its middle column"), \
    LAM_RIG_OPTION(owner, "laminography", REAL, lean, NULL, -89, 89, .placeholder = "DEGREES", \
        .help = "the angle by which the rays rise out of the plane of rotation"), \
    LAM_RIG_OPTION(owner, "sinogram", FLAG, is_sinogram, \
        .help = "in the projections' file the rows are the views, and each section is one detector row")
// clang-format on

/* Checks the options, completes them from the scan, which may be NULL, and reads the files that they name.
 * geometry.sinograms holds the detector's size, and the number of views or 0 to take it from those files. */
lam_status lam_rig_settle(lam_rig *rig, const lam_scan *scan, const lam_notices *notices, lam_error *err);

/* A voxel's size in the rig's unit of length, and the rig in voxels. The second is not for --vectors. */
double lam_rig_voxel(const lam_rig *rig);
lam_orbit lam_rig_orbit(const lam_rig *rig, double center);

/* Gives a geometry, whose sizes are set, its poses for this centre, and checks it. Under --vectors the poses
 * are there already. Free them also after a failure. */
lam_status lam_rig_pose(const lam_rig *rig, double center, lam_geometry *geometry, lam_error *err);

/* Completes a step whose last operation projects one way or the other. */
void lam_rig_sign(const lam_rig *rig, lam_op *step);

bool lam_rig_report(const lam_rig *rig, json_t *step);
void lam_rig_release(lam_rig *rig);

#endif
