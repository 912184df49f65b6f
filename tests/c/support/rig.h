/* An open device with a queue and an event, and kernels with which to probe it. */
#ifndef LAM_TESTS_RIG_H
#define LAM_TESTS_RIG_H

#include "support/check.h"
#include "support/probe.h"
#include "support/sim.h"

#define RIG_DEADLINE ((lam_deadline){120})

typedef struct test_rig {
    const lam_backend *backend;
    lam_device *device;
    const lam_device_info *info;
    lam_queue *queue;
    lam_event *event;
    lam_buffer *buffers[256];
    int buffer_count;
    uint64_t random;
} test_rig;

test_rig *rig_open(const lam_backend *backend, int index);
void rig_close(test_rig *rig);

/* Runs `tests` on every device of every back end, and on the simulator, with a rig as their state. A back end
 * that cannot start is skipped with its reason, unless LAMELLA_TEST_BACKENDS, such as "cuda,opencl", names
 * it; where that is set, no others run. Returns the number of failures. */
int rig_run_everywhere(const struct CMUnitTest *tests, size_t count);
int rig_run_on(const lam_backend *backend, const struct CMUnitTest *tests, size_t count);

/* Memory that lasts until the test ends, or rig_release(). */
lam_span rig_take(test_rig *rig, lam_memory memory, int64_t bytes);
void rig_release(test_rig *rig);

/* These three wait for the rig's queue. The result of a download is pinned memory of the rig's. */
void rig_finish(test_rig *rig);
lam_span rig_upload(test_rig *rig, const void *data, int64_t bytes);
const void *rig_download(test_rig *rig, lam_span span);

/* Device memory with random words, of which `copy`, if not NULL, gets the host's view. */
lam_span rig_random_words(test_rig *rig, int64_t count, const uint32_t **copy);

/* Thread i, for i below params.count:
 *   mix          span 0 [i] = probe_mixed(span 1 [i], span 3 [i])
 *   echo         span 2 [i] = word i of probe_long_params
 *   arithmetic   span 0 = each probe_result() of the triples in span 1
 *   mirror       reverses each block's words of span 0, through shared memory
 *   tally        adds i to word 0 of span 0, and raises word 1 to i
 *   sample       span 0 [i] = the texture at triple i of span 1 */
extern const lam_kernel probe_mix, probe_echo, probe_arithmetic, probe_mirror, probe_large_mirror,
    probe_tally, probe_sample2, probe_sample3;

int64_t probe_blocks(int64_t count);
lam_status enqueue_mix(lam_queue *queue, lam_span to, lam_span a, lam_span b, uint32_t rounds,
                       lam_error *err);
#define MIX_FACTOR 2654435761U

#endif
