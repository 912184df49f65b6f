/* A context's settings, and the workers that it keeps open between jobs. */
#ifndef LAM_API_CONTEXT_H
#define LAM_API_CONTEXT_H

#include "stream/execute.h"

typedef struct lam_context_settings {
    char *backend;
    lam_list devices;
    int64_t memory, host_memory, threads;
    double timeout;
    int gather; /* 0 for auto, or a mode plus 1 */
    int shares_ranks;
} lam_context_settings;

extern const lam_option lam_context_options[];

struct lam_context {
    lam_context_settings settings;
    uint64_t given;            /* a bit for each option that the caller set */
    const lam_backend *forced; /* overrides the settings: how tests bring a back end of their own */

    const lam_backend *backend; /* of the workers; NULL while there are none */
    bool is_provisional; /* auto chose it for the last job's sake, and may choose better for the next */
    bool is_bound;       /* the job in progress has an array on the only worker's device */
    bool is_away;        /* the last one had, and the settings alone would not lead there */
    lam_worker workers[LAM_MAX_LIST];
    lam_device_info devices[LAM_MAX_LIST];
    int worker_count, threads;
    lam_team *crew;
    lam_node node; /* as of the last job */
};

/* Applies the environment, and checks what can be checked with no device. */
lam_status lam_context_settle(lam_context *context, lam_error *err);

/* Says with which ranks the next job shares the machine. Devices, threads and host memory follow that. */
void lam_context_move(lam_context *context, const lam_node *node);

/* The host memory that jobs may use, and the part of it that goes to a source's cache. */
int64_t lam_context_host_bytes(const lam_context *context);
int64_t lam_context_cache_bytes(const lam_context *context);

int lam_context_threads(const lam_context *context);

/* The back end that a lam_array names. */
lam_status lam_context_find_backend(const lam_context *context, const char *name, const lam_backend **out,
                                    lam_error *err);

/* Opens one worker on an array's device, unless it is open, and keeps it while `is_bound`. Refuses settings
 * that ask for another. */
lam_status lam_context_bind(lam_context *context, const lam_backend *backend, int index, lam_error *err);

/* Opens workers that suit the goal, unless they are open, and gives `run` its workers and budgets. For ranks
 * this is a meeting. */
lam_status lam_context_start(lam_context *context, const lam_goal *goal, lam_run *run, lam_error *err);

/* Fails if a fault is yet reported for the work that has ended, which is then not to be trusted. */
lam_status lam_context_confirm(lam_context *context, lam_error *err);

/* Closes the workers, which is the way to be rid of a failed job's queued work. */
void lam_context_stop(lam_context *context);

/* Whether `auto` would take a back end whose first device is this one. */
bool lam_auto_takes(const lam_device_info *device);

#endif
