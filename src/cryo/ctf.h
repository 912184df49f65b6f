/* Defocus, astigmatism and phase shift from Thon rings: a device averages the spectrum, and the host fits it.
 * docs/ctf.md explains the method.
 *
 * On one back end and device model, the results do not depend on the budget or the number of threads.
 * LAM_ERR_DATA comes with a reason that does not name the file, and the next image may follow it. */
#ifndef LAM_CRYO_CTF_H
#define LAM_CRYO_CTF_H

#include "io/source.h"
#include "ops/cryo/optics.h"
#include "stream/worker.h"

typedef struct lam_ctf_params {
    lam_optics optics;
    int64_t window;             /* in pixels; 0 chooses it by the pixel size */
    double defocus_range[3];    /* the least and the most mean defocus that is accepted, in angstroms */
    double resolution_range[3]; /* both ends, in angstroms; NaN chooses them by the pixel size */
    bool fits_phase;
} lam_ctf_params;

/* Rows of an option table, for a lam_ctf_params at `offset` in the owner's struct. */
/* clang-format off */
#define LAM_CTF_OPTIONS(offset)                                                                          \
    LAM_OPTICS_OPTIONS((offset) + offsetof(lam_ctf_params, optics)),                                     \
    {"defocus-range", LAM_OPTION_REALS, (offset) + offsetof(lam_ctf_params, defocus_range), "3000,70000", \
     0, 1e7, .placeholder = "MIN,MAX", .help = "a fit outside this range fails, in angstroms"},          \
    {"resolution-range", LAM_OPTION_REALS, (offset) + offsetof(lam_ctf_params, resolution_range), "auto", \
     0.5, 1e4, .placeholder = "LOW,HIGH",                                                                \
     .help = "the part of the spectrum to fit, in angstroms; 30,4 unless the pixels are coarse"},        \
    {"window", LAM_OPTION_INTEGER, (offset) + offsetof(lam_ctf_params, window), "auto", 64, 8192,        \
     .placeholder = "N", .help = "the side of the windows whose spectra are averaged, in pixels"},       \
    {"phase-shift", LAM_OPTION_FLAG, (offset) + offsetof(lam_ctf_params, fits_phase),                    \
     .help = "fit a phase plate's shift too"}
/* clang-format on */

/* Call it once, before all else. LAM_ERR_USAGE names the option. */
lam_status lam_ctf_check(const lam_ctf_params *params, lam_error *err);

/* ---- Spectra ---- */

/* Half of an amplitude spectrum, in host memory: x runs from 0 to reach[0], y from -reach[1] to reach[1]. */
typedef struct lam_spectrum {
    int64_t reach[2];
    double step[2];    /* the frequency of bin 1, in 1/A */
    float *amplitudes; /* release them with free(); NULL after a failure */
} lam_spectrum;

static inline float *lam_spectrum_bin(const lam_spectrum *spectrum, int64_t x, int64_t y)
{
    return spectrum->amplitudes + (y + spectrum->reach[1]) * (spectrum->reach[0] + 1) + x;
}

/* Packed floats in device memory, or else a section of a source. */
typedef struct lam_micrograph {
    int64_t size[2];
    double pixel_angstrom[2];
    lam_span pixels;
    lam_source *source; /* NULL for `pixels` */
    int64_t section;
} lam_micrograph;

/* The device memory that works at all, and that beyond which more is of no use. It looks at the sizes, and
 * at whether there is a source. */
void lam_spectrum_needs(const lam_ctf_params *params, const lam_micrograph *image,
                        const lam_device_info *device, int64_t *least_bytes, int64_t *most_bytes);

/* Averages the spectra of overlapping windows on the worker's compute queue, and waits for the end. It takes
 * the worker's pool, grown to at most `budget_bytes`; LAM_ERR_BUDGET names the smallest that works. Only a
 * source needs the worker's team, ring and upload queue. LAM_ERR_DATA is for an image that is too small,
 * blank or not finite, and for a source that is itself a spectrum. */
lam_status lam_spectrum_measure(lam_worker *worker, const lam_ctf_params *params, const lam_micrograph *image,
                                int64_t budget_bytes, lam_deadline deadline, lam_spectrum *out,
                                lam_error *err);

/* A ready amplitude spectrum with its origin at size / 2, from image->source. The pixel size is that of the
 * image that it would be the transform of, as in the header of RELION's _PS.mrc. */
lam_status lam_spectrum_read(const lam_micrograph *image, lam_spectrum *out, lam_error *err);

/* ---- The fit. It needs no device, and any number of threads may run it at once. ---- */

typedef struct lam_ctf_fit {
    lam_defocus focus;   /* u >= v; the angle from 0 to 180 */
    double score;        /* the correlation of the spectrum with the rings, up to 1 */
    double resolution;   /* to which the rings follow the fit, in angstroms */
    double significance; /* as a multiple of the least that is accepted */
} lam_ctf_fit;

/* LAM_ERR_DATA if there are no rings to be sure of, or they lie outside the defocus range. */
lam_status lam_ctf_find(const lam_ctf_params *params, const lam_spectrum *spectrum, lam_ctf_fit *out,
                        lam_error *err);

/* A PNG of the spectrum beside the fit, over their profiles. With a NULL `fit`, of the spectrum alone. */
lam_status lam_ctf_draw(const lam_ctf_params *params, const lam_spectrum *spectrum, const lam_ctf_fit *fit,
                        const char *path, lam_error *err);

#endif
