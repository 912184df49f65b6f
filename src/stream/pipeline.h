/* One worker's part in a sweep. */
#ifndef LAM_STREAM_PIPELINE_H
#define LAM_STREAM_PIPELINE_H

#include "stream/execute.h"

/* What the workers of a sweep share. */
typedef struct lam_sweep_run {
    lam_run *run;
    const lam_sweep *sweep;
    lam_source *source; /* NULL if the chain has no input */
    lam_sink *sink;     /* its voxel 0 is the corner of the chain's output */
    lam_deal units;
} lam_sweep_run;

/* Takes units until there are none left. */
lam_status lam_pipeline_run(lam_sweep_run *shared, int worker, lam_error *err);

#endif
