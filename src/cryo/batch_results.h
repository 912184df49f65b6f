/* A batch's results, as JSON and in the forms that other programs read. */
#ifndef LAM_CRYO_BATCH_RESULTS_H
#define LAM_CRYO_BATCH_RESULTS_H

#include "cryo/batch.h"
#include "cryo/ctf.h"
#include "cryo/motion.h"

/* These add to item->result. Numbers are rounded here, so that they come back from a record as they were. */
lam_status lam_item_note_motion(lam_item *item, const lam_motion_result *motion, lam_error *err);
lam_status lam_item_note_fit(lam_item *item, const lam_ctf_params *params, const lam_ctf_fit *fit,
                             lam_error *err);

/* CTFFIND's text, with a row for each of the items that has a fit, numbered by its place among them. With no
 * such item it writes nothing. `name` is what they are images of. */
lam_status lam_write_ctf_text(const char *path, const char *name, const lam_ctf_params *params,
                              const lam_item *items, int64_t count, lam_error *err);

/* RELION's account of one movie. `gain` and `defects` name files, or are NULL. */
typedef struct lam_movie_notes {
    double voltage_kv;
    const char *gain, *defects;
} lam_movie_notes;

lam_status lam_write_shifts(const char *path, const lam_item *item, const lam_movie_notes *notes,
                            lam_error *err);

/* RELION's list of the items that have succeeded, as FOLDER/STEM.star, unless there are none. */
lam_status lam_write_micrographs(lam_batch *batch, const char *stem, const lam_optics *optics,
                                 lam_error *err);

/* An image with its first row at the bottom, as viewers of MRC files have it. */
lam_status lam_write_thumbnail(const char *path, const float *pixels, const int64_t size[2], lam_error *err);

#endif
