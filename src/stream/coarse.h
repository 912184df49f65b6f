/* The coarse levels of a store that ranks share. One of their files spans the units of several ranks, so they
 * are made after the sweep, level by level, from the files of the level before. */
#ifndef LAM_STREAM_COARSE_H
#define LAM_STREAM_COARSE_H

#include "stream/execute.h"

/* Makes the levels from the sink's `streamed_levels` on. Each ends with a meeting. */
lam_status lam_run_coarse_levels(lam_run *run, lam_sink *sink, lam_error *err);

#endif
