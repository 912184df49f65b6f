/* A tilt series' side of the step `reconstruct`: its options, and the way from its stack to sinograms.
 *
 * The series turns about y. With y and z exchanged, in the images and again in the volume, it is a parallel
 * scan about z, and the two exchanges leave the hand as it was. */
#ifndef LAM_CRYO_TILT_H
#define LAM_CRYO_TILT_H

#include "cryo/tilt_series.h"
#include "io/source.h"
#include "ops/ct/geometry.h"

typedef struct lam_tilt {
    int64_t thickness;
    char *xf, *aln, *dose, *dose_order, *defocus;
    double alignment_pixel, defocus_hand;
    int half;
    bool flips_hand, inverts;
    lam_optics optics;

    const char *path; /* of the stack, if it is a file */
    lam_source *stack;
    lam_tilt_series series;
} lam_tilt;

extern const char *const lam_half_names[];

#define LAM_TILT_OPTION(at, name, kind, field, ...)                            \
    {                                                                          \
        name, LAM_OPTION_##kind, (at) + offsetof(lam_tilt, field), __VA_ARGS__ \
    }

/* Rows of an option table, for a lam_tilt at this offset in the owner's struct. */
// clang-format off
#define LAM_TILT_OPTIONS(at) \
    LAM_TILT_OPTION(at, "thickness", INTEGER, thickness, NULL, 1, LAM_MAX_AXIS, .placeholder = "NZ", \
        .help = "of the tomogram, in its own voxels; this and what follows is for --geometry tilt"), \
    LAM_TILT_OPTION(at, "xf", TEXT, xf, .placeholder = "FILE", .takes_array = true, .help = "IMOD's alignment of the tilts"), \
    LAM_TILT_OPTION(at, "aln", TEXT, aln, .placeholder = "FILE", .help = "AreTomo's, which has the angles too"), \
    LAM_TILT_OPTION(at, "alignment-pixel-size", REAL, alignment_pixel, NULL, 1e-3, 1e6, .placeholder = "A", \
        .help = "of the stack that was aligned, if that was binned otherwise than this one"), \
    LAM_TILT_OPTION(at, "flip-hand", FLAG, flips_hand, .help = "mirror the tomogram in z"), \
    LAM_TILT_OPTION(at, "invert", FLAG, inverts, .help = "invert the contrast, so that protein is bright"), \
    LAM_TILT_OPTION(at, "half", CHOICE, half, "auto", .choices = lam_half_names, .placeholder = "WHICH", \
        .help = "use every other tilt, in the order of the angles; auto uses all"), \
    LAM_TILT_OPTION(at, "dose", TEXT, dose, .placeholder = "E|FILE", .takes_array = true, \
        .help = "weigh by dose: one tilt's in e/A^2, an .mdoc, or a list of the dose so far"), \
    LAM_TILT_OPTION(at, "dose-order", TEXT, dose_order, .placeholder = "ORDER", \
        .help = "in which the tilts were taken: an .mdoc file, symmetric, stack or reverse"), \
    LAM_TILT_OPTION(at, "defocus", TEXT, defocus, .placeholder = "A|FILE", .takes_array = true, \
        .help = "flip the phases: for one defocus in Angstrom, or for each tilt's in CTFFIND's text"), \
    LAM_TILT_OPTION(at, "defocus-hand", REAL, defocus_hand, NULL, -1, 1, .placeholder = "1|-1|0", \
        .help = "by default 1: at positive angles the defocus falls with x; 0 ignores that gradient"), \
    LAM_OPTICS_OPTIONS((at) + offsetof(lam_tilt, optics))
// clang-format on

/* The step's options that a CT scan has too. Lengths are in Angstrom; those left out get what is used. */
typedef struct lam_tilt_setting {
    const char *angles;
    const double *angle_range; /* NaN if not given */
    double *pixel, *voxel;     /* three numbers, and one */
    int64_t *size;
    bool has_volume; /* else the aligned images are the result */
} lam_tilt_setting;

/* As lam_op_class.open. */
lam_status lam_tilt_open(lam_tilt *tilt, const lam_scene *scene, const char *path, lam_source *frames,
                         lam_source **out, lam_error *err);

/* Appends the operations that align and correct the images. Gives the geometry of what they make, whose poses
 * are the caller's to free, and how many of the stack's pixels a voxel is long. */
lam_status lam_tilt_prepare(lam_tilt *tilt, lam_op *step, const lam_tilt_setting *setting,
                            lam_geometry *geometry, double *spacing, lam_error *err);

/* The specimen goes on beside the tomogram, and a solver heaps what the rays meet there on the outermost
 * voxels. This widens the volume, and gives the margin that is to be trimmed off again. */
int64_t lam_tilt_widen(lam_geometry *geometry);

void lam_tilt_release(lam_tilt *tilt);

#endif
