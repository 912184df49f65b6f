/* The microscope, for the host and for kernels. Lengths are in angstroms, frequencies in their inverse, and
 * underfocus is positive. docs/ctf.md has the conventions. */
#ifndef LAM_OPS_CRYO_OPTICS_H
#define LAM_OPS_CRYO_OPTICS_H

#include "core/exact.h"

/* The phase of the contrast transfer function, term by term. The CTF itself is sin(phase). */
typedef struct lam_ctf_terms {
    float defocus;        /* times k^2 */
    float astigmatism[2]; /* times kx^2 - ky^2, and 2 kx ky */
    float aberration;     /* times k^4 */
    float offset;
} lam_ctf_terms;

/* In radians. */
LAM_INLINE float lam_ctf_phase(lam_ctf_terms t, float kx, float ky)
{
    const float xx = kx * kx, yy = ky * ky, kk = xx + yy;
    return (t.defocus + t.aberration * kk) * kk + t.astigmatism[0] * (xx - yy) +
           t.astigmatism[1] * (2.0F * kx * ky) + t.offset;
}

#ifndef LAM_KERNEL
#include <math.h>
#include <stddef.h>

#include <core/angle.h>
#include <core/option.h> /* in angle brackets, so that they are not embedded with a kernel */

typedef struct lam_optics {
    double voltage_kv, cs_mm, amplitude_contrast;
} lam_optics;

/* Rows of an option table, for a lam_optics at `offset` in the owner's struct. */
/* clang-format off */
#define LAM_OPTICS_OPTIONS(offset)                                                                      \
    {"voltage", LAM_OPTION_REAL, (offset) + offsetof(lam_optics, voltage_kv), "300", 10, 3000,          \
     .placeholder = "KV", .help = "the microscope's voltage, in kilovolts"},                            \
    {"cs", LAM_OPTION_REAL, (offset) + offsetof(lam_optics, cs_mm), "2.7", 0, 20,                       \
     .placeholder = "MM", .help = "its spherical aberration, in millimetres"},                          \
    {"amplitude-contrast", LAM_OPTION_REAL, (offset) + offsetof(lam_optics, amplitude_contrast), "0.07", \
     0, 1, .placeholder = "W", .help = "the fraction of amplitude contrast"}
/* clang-format on */

/* One image's focus. The angle is that of `u`, from the x axis towards the y axis. */
typedef struct lam_defocus {
    double u, v;
    double angle_deg, phase_deg;
} lam_defocus;

static inline double lam_wavelength(double voltage_kv)
{
    const double volts = 1e3 * voltage_kv;
    return 12.2643247 / sqrt(volts * (1 + 0.978466e-6 * volts));
}

/* What an angstrom of defocus adds to lam_ctf_terms.defocus. */
static inline double lam_defocus_term(const lam_optics *optics)
{
    return M_PI * lam_wavelength(optics->voltage_kv);
}

static inline lam_ctf_terms lam_ctf_terms_of(const lam_optics *optics, lam_defocus focus)
{
    const double wavelength = lam_wavelength(optics->voltage_kv), unit = lam_defocus_term(optics);
    const double half = unit * (focus.u - focus.v) / 2, turn = focus.angle_deg * M_PI / 90;
    return (lam_ctf_terms){
        .defocus = (float)(unit * (focus.u + focus.v) / 2),
        .astigmatism = {(float)(half * cos(turn)), (float)(half * sin(turn))},
        .aberration = (float)(-unit / 2 * 1e7 * optics->cs_mm * wavelength * wavelength),
        .offset = (float)(focus.phase_deg * LAM_DEGREE + asin(optics->amplitude_contrast)),
    };
}

/* The dose, in e/A^2, that leaves 1/e of the power at frequency k; infinite at zero (Grant and Grigorieff,
 * 2015). Their factor of 0.8 for 200 kV is continued to other voltages. It is smooth in k, so kernels take
 * it from a table. */
static inline double lam_critical_dose(double voltage_kv, double k)
{
    return (0.245 * pow(k, -1.665) + 2.81) * pow(0.8, (300 - fmin(voltage_kv, 300)) / 100);
}

#endif
#endif
