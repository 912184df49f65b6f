/* SerialEM's .mdoc: what was recorded for each image of a tilt series. */
#ifndef LAM_IO_MDOC_H
#define LAM_IO_MDOC_H

#include "core/error.h"

/* Numbers are NaN where the file does not say. Doses are in electrons per square Angstrom. */
typedef struct lam_mdoc_tilt {
    double angle_deg;        /* always known */
    int64_t order;           /* how many were taken before it */
    double dose, prior_dose; /* its own, and all before it; known for every tilt or for none */
    double defocus_angstrom; /* that was aimed at; underfocus is positive */
    const char *movie;       /* the name of its frames' file, without folders; or NULL */
} lam_mdoc_tilt;

typedef struct lam_mdoc {
    lam_mdoc_tilt *tilts; /* by ZValue, which is the order of the stack that the file came with */
    int64_t count;        /* at least 1 */
    double pixel_angstrom, columns, rows; /* of that stack, which may be binned where the movies are not */
    double voltage_kv;
    double axis_deg; /* counter-clockwise from y */
    char *text;      /* that the names point into */
} lam_mdoc;

/* Release it also after a failure. */
lam_status lam_mdoc_read(const char *path, lam_mdoc *mdoc, lam_error *err);
void lam_mdoc_release(lam_mdoc *mdoc);

#endif
