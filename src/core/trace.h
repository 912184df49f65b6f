/* A timeline of a run, for --profile. */
#ifndef LAM_CORE_TRACE_H
#define LAM_CORE_TRACE_H

#include "core/error.h"

typedef struct lam_trace lam_trace;

/* A row of the timeline: a thread or a queue of a worker, or of the job itself. */
typedef struct lam_track {
    lam_trace *trace; /* NULL records nothing */
    int worker;       /* -1 for the job */
    int lane;         /* -1 for the device */
} lam_track;

/* Time starts now. NULL when out of memory. */
lam_trace *lam_trace_create(void);
void lam_trace_destroy(lam_trace *trace);

/* Times are lam_host_seconds(); `name` is borrowed. Safe in any thread. */
void lam_trace_add(lam_track track, const char *name, double start, double end);

/* Records from `*start` until now, and moves `*start` to now. */
void lam_trace_lap(lam_track track, const char *name, double *start);

/* The timeline in Chrome's trace event format. Release it with free(); NULL when out of memory. */
char *lam_trace_text(const lam_trace *trace);

#endif
