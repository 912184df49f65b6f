/* What the benchmark programs share. Each prints one JSON object a measurement; run.py makes the table. */
#ifndef LAM_BENCH_COMMON_H
#define LAM_BENCH_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "core/error.h"
#include "core/host.h"
#include "gpu/device.h"

#define REPEATS 5

/* Expects a `lam_error err` in scope. */
#define MUST(call) must(call, &err)

static inline void must(lam_status status, const lam_error *err)
{
    if (status) {
        (void)fprintf(stderr, "%s\n", err->message);
        exit(1);
    }
}

static inline void *must_allocate(int64_t bytes)
{
    void *memory = malloc(bytes);
    must(memory ? LAM_OK : LAM_ERR_MEMORY, &(lam_error){.message = "out of memory"});
    return memory;
}

static inline void parse_size(const char *text, int64_t size[3])
{
    for (int axis = 0; axis < 3; axis++) {
        char *end;
        size[axis] = strtoll(text, &end, 10);
        text = end + (*end == ',');
    }
}

/* Uniform in [0, 1), keyed by index. */
static inline void fill_random(float *voxels, int64_t first, int64_t count)
{
    for (int64_t i = first; i < first + count; i++) {
        uint64_t bits = (uint64_t)i * 0x9e3779b97f4a7c15U;
        bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9U;
        voxels[i] = (float)(int32_t)(bits >> 40) * 0x1p-24F;
    }
}

static inline uint64_t checksum(const void *data, int64_t bytes)
{
    uint64_t sum = 0;
    for (int64_t i = 0; i < bytes / 4; i++)
        sum += ((const uint32_t *)data)[i] * (2 * (uint64_t)i + 0x9e3779b97f4a7c15U);
    return sum;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double values[REPEATS])
{
    qsort(values, REPEATS, sizeof *values, compare_doubles);
    return values[REPEATS / 2];
}

typedef struct rig {
    lam_device *device;
    lam_queue *queue;
    lam_event *event;
} rig;

static inline rig open_rig(const char *backend_name)
{
    lam_error err;
    const lam_backend *backend;
    rig r;
    MUST(lam_backend_find(backend_name, &backend, &err));
    MUST(lam_device_open(backend, 0, lam_host_threads(), &r.device, &err));
    MUST(lam_queue_create(r.device, &r.queue, &err));
    MUST(lam_event_create(r.device, &r.event, &err));
    return r;
}

static inline lam_span allocate(const rig *r, lam_memory memory, int64_t bytes)
{
    lam_error err;
    lam_buffer *buffer;
    MUST(lam_buffer_create(r->device, memory, lam_max(bytes, 256), &buffer, &err));
    return lam_buffer_span(buffer);
}

static inline void finish(const rig *r, lam_queue *queue)
{
    lam_error err;
    MUST(lam_event_record(r->event, queue, &err));
    MUST(lam_event_wait(r->event, (lam_deadline){.seconds = 600}, &err));
}

#define PATTERN_FLOATS INT64_C(4194301) /* a prime, so that no two planes are alike */

static inline void repeat_pattern(const rig *r, lam_span to, lam_span pattern)
{
    lam_error err;
    for (int64_t offset = 0; offset < to.bytes; offset += pattern.bytes) {
        const int64_t bytes = lam_min(pattern.bytes, to.bytes - offset);
        MUST(lam_queue_copy(r->queue, lam_span_part(to, offset, bytes), lam_span_part(pattern, 0, bytes),
                            &err));
    }
    finish(r, r->queue);
}

#endif
