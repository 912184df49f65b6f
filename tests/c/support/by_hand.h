/* Calls of one operation, set up by hand so that they are as awkward as the contract allows: the input is a
 * ring at any position, and all that an operation may not rely on is NaN. */
#ifndef LAM_TESTS_BY_HAND_H
#define LAM_TESTS_BY_HAND_H

#include "stream/op.h"
#include "support/check.h"

typedef struct by_hand {
    lam_device *device;
    lam_queue *queue;
    lam_event *event;
    lam_buffer *buffers[10];
    int count;
} by_hand;

/* Skips the test if the back end does not start. */
by_hand by_hand_open(const char *backend);
void by_hand_close(by_hand *b);

/* Prepares an operation for floats of this size, or fails the test. Returns `op`. */
lam_op *by_hand_prepare(lam_op *op, const int64_t size[3]);

/* The smallest budget that a job of this one operation needs on the CPU. */
int64_t by_hand_least_budget(const lam_op *op);

/* `out` of the result as new packed floats, from one call for each part. `input` is the whole of it. */
float *by_hand_run(by_hand *b, const lam_op *op, const float *input, lam_box out, int parts, uint64_t *seed);

/* Whether a random box, in a random number of parts, has the bytes that it has in `whole`. */
bool by_hand_split_agrees(by_hand *b, const lam_op *op, const float *input, const float *whole,
                          uint64_t *seed);

static inline int64_t index_in(lam_box box, int64_t x, int64_t y, int64_t z)
{
    return ((z - box.lo[LAM_Z]) * lam_box_extent(box, LAM_Y) + y - box.lo[LAM_Y]) *
               lam_box_extent(box, LAM_X) +
           x - box.lo[LAM_X];
}

#define EACH_VOXEL(box)                                             \
    for (int64_t z = (box).lo[LAM_Z]; z < (box).hi[LAM_Z]; z++)     \
        for (int64_t y = (box).lo[LAM_Y]; y < (box).hi[LAM_Y]; y++) \
            for (int64_t x = (box).lo[LAM_X]; x < (box).hi[LAM_X]; x++)

/* The number in an environment variable, such as LAMELLA_TEST_SEED, if that is set. */
uint64_t from_environment(const char *name, uint64_t otherwise);

#endif
