/* What the files of the step `reconstruct` share. */
#ifndef LAM_CT_RECONSTRUCT_PARTS_H
#define LAM_CT_RECONSTRUCT_PARTS_H

#include "cryo/tilt.h"
#include "ct/fbp.h"
#include "ct/rig.h"
#include "ct/solver.h"

enum {
    FILTER_AUTO,
    FILTER_RAMP, /* and the other tapers, in their order */
    FILTER_NONE = FILTER_RAMP + LAM_TAPER_PARZEN + 1,
};

struct reconstruct {
    lam_op op;
    lam_rig rig;
    int64_t size[3];
    char *flat, *dark, *keys;
    double zingers, rings, delta_over_beta, energy_kev, distance_mm;
    int filter;
    double cutoff, radius, sweep[3];
    lam_solving solving;
    lam_tilt tilt;

    lam_scan *scan;
    lam_source earlier_step; /* stands for the projections where they come through a chain */
    lam_fbp fbp;
};

static inline bool is_tilt(const struct reconstruct *r)
{
    return r->rig.beam == LAM_BEAM_TILT;
}

/* ---- reconstruct_options.c ---- */

extern const lam_option lam_reconstruct_options[];

lam_status lam_reconstruct_check(struct reconstruct *r, lam_error *err);
lam_status lam_reconstruct_trials(const double sweep[3], lam_trials *trials, lam_error *err);

/* ---- reconstruct_scan.c ---- */

/* The class's open(), and what stands for it where the projections come through a chain. */
lam_status lam_reconstruct_open(lam_op *op, const char *path, lam_source *frames, lam_source **out,
                                lam_error *err);
lam_status lam_reconstruct_open_earlier(struct reconstruct *r, lam_error *err);

/* Poses the views, and appends the operations that make clean line integrals of them. */
lam_status lam_reconstruct_prepare_scan(struct reconstruct *r, lam_error *err);

#endif
