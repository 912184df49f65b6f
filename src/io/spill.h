/* A volume that one part of a job writes and the next reads: in host memory, or in a nameless file. */
#ifndef LAM_IO_SPILL_H
#define LAM_IO_SPILL_H

#include "io/sink.h"
#include "io/source.h"

typedef struct lam_spill lam_spill;

/* Holds float32 voxels; `size` may exceed LAM_MAX_AXIS. A NULL `directory` selects host memory. A file's
 * space is reserved at once, and nothing is left of it however the process ends. With `ranks` this is a
 * meeting, and they get one file. */
lam_status lam_spill_create(const int64_t size[3], const char *directory, lam_ranks *ranks, lam_spill **out,
                            lam_error *err);
void lam_spill_destroy(lam_spill *spill);

/* Fails unless files of `bytes` in all could be made in `directory` now. */
lam_status lam_spill_check_directory(const char *directory, int64_t bytes, lam_error *err);

/* The spill owns both; do not close them. */
lam_sink *lam_spill_sink(lam_spill *spill);
lam_source *lam_spill_source(lam_spill *spill);

#endif
