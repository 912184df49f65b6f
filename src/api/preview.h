/* A picture of a job: the central slices of its result, beside the same slices of its input.
 *
 * The slices are gathered from the voxels that the job reads and writes anyway. Only what did not come by, as
 * in a resumed run, is read for the purpose. */
#ifndef LAM_API_PREVIEW_H
#define LAM_API_PREVIEW_H

#include "io/sink.h"
#include "io/source.h"
#include "stream/plan.h"

typedef struct lam_preview lam_preview;

/* Taps `sink` and `input`, which may be NULL. Destroy the preview, also after a failure, only once they have
 * had their last read and write. */
lam_status lam_preview_create(const lam_goal *goal, lam_source *input, lam_sink *sink, lam_preview **out,
                              lam_error *err);
void lam_preview_destroy(lam_preview *preview);

/* Call it after the run and before the commit, which may replace the input. A failure is kept for
 * lam_preview_write(), so that it cannot cost the output. */
void lam_preview_finish_input(lam_preview *preview, const atomic_bool *stop);

/* Call it after the commit. */
lam_status lam_preview_write(lam_preview *preview, const char *path, const atomic_bool *stop, lam_error *err);

#endif
