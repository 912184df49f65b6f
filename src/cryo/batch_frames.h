/* What the parts of the step "frames" share. */
#ifndef LAM_CRYO_BATCH_FRAMES_H
#define LAM_CRYO_BATCH_FRAMES_H

#include "cryo/batch_outputs.h"
#include "cryo/batch_results.h"
#include "io/gain.h"
#include "io/mdoc.h"

typedef struct lam_frames {
    lam_op op;
    char *out, *gain_path, *defects_path, *mdoc_path;
    double pixel_size, dose_per_frame, pre_exposure, binning;
    lam_gain_turn turn;
    int64_t eer_group;
    int eer_doublings;
    bool is_rigid, has_halves, skips_ctf;
    lam_ctf_params ctf;

    float *gain; /* these two fit every pending movie */
    uint8_t *defects;
    const lam_item *gain_witnesses[2]; /* the movies that the gain's orientation is tried on */
    lam_mdoc mdoc;
    int harvests; /* how many movies' sums each worker may hold on the host */
} lam_frames;

static inline lam_frames *lam_frames_of(const lam_batch *batch)
{
    return (lam_frames *)batch->step;
}

lam_status lam_frames_open(const lam_batch *batch, const char *path, lam_movie *movie, lam_error *err);

/* ---- The movies' way through the workers ---- */

lam_status lam_frames_plan(lam_batch *batch, lam_error *err);
lam_status lam_frames_run(lam_batch *batch, lam_error *err);

/* Warns, and names the options that would follow the advice. */
void lam_frames_advise(const lam_batch *batch, lam_gain_advice advice);

/* ---- Tilt series ---- */

/* Reads the .mdoc, drops the items that it does not name, and adds a failed one for each that is missing. */
lam_status lam_tilts_select(lam_batch *batch, lam_error *err);

/* Once the movies' lengths are known, gives each its doses, and announces the series' files. */
lam_status lam_tilts_survey(lam_batch *batch, int64_t usual_frames, lam_error *err);

/* Stacks the sums that there are, by angle. */
lam_status lam_tilts_assemble(lam_batch *batch, lam_error *err);

#endif
