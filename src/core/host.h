/* What this machine allows the process. */
#ifndef LAM_CORE_HOST_H
#define LAM_CORE_HOST_H

#include <stdint.h>

/* Seconds on a clock that never steps back. */
double lam_host_seconds(void);

/* Processors that the process can keep busy, after CPU affinity and cgroup quotas. */
int lam_host_threads(void);

/* Physical memory, and how much more of it the process can take now; both after cgroup limits. */
int64_t lam_host_total_bytes(void);
int64_t lam_host_free_bytes(void);

typedef struct lam_host_limits {
    int threads;
    int64_t total_bytes, free_bytes;
} lam_host_limits;

/* All three, from the proc and sys folders under `root`, which is "" outside tests. Nothing is cached: each
 * of these calls reads a dozen small files. */
lam_host_limits lam_host_read_limits(const char *root);

#endif
