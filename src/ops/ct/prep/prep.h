/* From a detector's counts to clean line integrals: normalize, then rings, then paganin.
 *
 * Each works on a stack of sinograms (ops/ct/geometry.h), keeps its size, and puts out line integrals, so the
 * last two also serve where there are no counts. A constructor copies its params and returns an operation
 * that has not been prepared, or NULL when out of memory. */
#ifndef LAM_OPS_CT_PREP_PREP_H
#define LAM_OPS_CT_PREP_PREP_H

#include "ops/ct/geometry.h"
#include "stream/op.h"

/* ---- Flat and dark correction, dead pixels, zingers and -log, in one pass ---- */

#define LAM_ZINGERS_DEFAULT 0.2

/* An averaged flat or dark. */
typedef struct lam_field {
    const float *image; /* rows of columns, borrowed until the operation is prepared; NULL for a constant */
    double constant;
    double view; /* when a flat was taken: -0.5 is before the first view, and 0.5 after it */
} lam_field;

static inline float lam_field_at(const lam_field *field, int64_t pixel)
{
    return field->image ? field->image[pixel] : (float)field->constant;
}

typedef struct lam_normalize_params {
    lam_field dark;
    const lam_field *flats; /* at least one, by ascending view; borrowed like their images */
    int flat_count;
    double zingers; /* the least share by which a zinger outshines its neighbours; 0 leaves zingers in */
} lam_normalize_params;

/* Views between two flats get a linear blend of them, and the others the nearest. Every result is finite.
 * Preparing fails if the flats are nowhere above the dark. Identical bytes on every back end. */
lam_op *lam_normalize_create(const lam_normalize_params *params);

/* ---- Ring removal ---- */

#define LAM_RINGS_DEFAULT_WIDTH 5
#define LAM_RINGS_MOST_WIDTH 32

typedef struct lam_rings_params {
    int width; /* of the widest stripe to remove, in columns: 1 to LAM_RINGS_MOST_WIDTH */

    /* The column on which the rotation axis lands, in the first row and in the last. What is round and
     * centred draws stripes too, and is known by their mirror images. NAN where the axis is not known yet, or
     * moves. */
    double axis[2];
} lam_rings_params;

/* For lam_rings_params: where the volume's middle line along z lands, if that is the same in all views. */
void lam_rings_find_axis(const lam_geometry *geometry, double axis[2]);

/* Needs whole sinograms, and leaves those of very few views alone. Identical bytes on every back end. */
lam_op *lam_rings_create(const lam_rings_params *params);

/* ---- Paganin's phase retrieval ---- */

typedef struct lam_paganin_params {
    double length[2]; /* L, in columns and in rows; above 0 */
} lam_paganin_params;

/* L in pixels. In a cone beam of magnification M, divide the distance from the sample to the detector, and
 * the detector's pixel, by M. */
double lam_paganin_length(double delta_over_beta, double energy_kev, double distance_mm, double pixel_mm);

/* Divides the spectrum of each view's transmission by 1 + (L k)^2, with k in radians a pixel, as if the
 * detector's edges went on for ever. Needs whole rows, and uses the FFT. */
lam_op *lam_paganin_create(const lam_paganin_params *params);

#endif
