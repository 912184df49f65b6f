/* What standard error shows during a run: notices, and on a terminal a line that redraws itself. */
#ifndef LAM_CLI_PROGRESS_H
#define LAM_CLI_PROGRESS_H

#include <stdbool.h>

#include "lamella/lamella.h"

typedef struct progress {
    double next_draw;                  /* on the monotonic clock, as is `first_time` */
    double first_time, first_fraction; /* a resumed run does not start from nothing */
    int drawn_width;
} progress;

/* `meter` must outlive the job's runs. A quiet job still shows its notices. */
void progress_attach(progress *meter, lam_job *job, bool is_quiet);

/* Leaves the cursor at the start of an empty line. */
void progress_erase(progress *meter);

#endif
