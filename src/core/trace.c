#include "core/trace.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/host.h"
#include "core/json.h"

/* Enough for a quarter of a terabyte; a viewer could not open more. The pages are touched as they fill. */
#define MAX_SPANS (1 << 19)

struct span {
    const char *name;
    int worker, lane;
    double start, end;
};

struct lam_trace {
    pthread_mutex_t lock;
    double epoch;
    int64_t count, dropped;
    struct span spans[MAX_SPANS];
};

lam_trace *lam_trace_create(void)
{
    lam_trace *trace = calloc(1, sizeof *trace);
    if (trace) {
        pthread_mutex_init(&trace->lock, NULL);
        trace->epoch = lam_host_seconds();
    }
    return trace;
}

void lam_trace_destroy(lam_trace *trace)
{
    if (trace)
        pthread_mutex_destroy(&trace->lock);
    free(trace);
}

void lam_trace_add(lam_track track, const char *name, double start, double end)
{
    lam_trace *trace = track.trace;
    if (!trace)
        return;
    pthread_mutex_lock(&trace->lock);
    if (trace->count < MAX_SPANS)
        trace->spans[trace->count++] = (struct span){name, track.worker, track.lane, start, end};
    else
        trace->dropped++;
    pthread_mutex_unlock(&trace->lock);
}

void lam_trace_lap(lam_track track, const char *name, double *start)
{
    if (!track.trace)
        return;
    const double now = lam_host_seconds();
    lam_trace_add(track, name, *start, now);
    *start = now;
}

static json_t *title(const char *kind, const struct span *span, const char *name, int number)
{
    char text[32];
    lam_format(text, sizeof text, number < 0 ? "%s" : "%s %d", name, number);
    return json_pack("{ss ss si si s{ss}}", "ph", "M", "name", kind, "pid", span->worker + 1, "tid",
                     span->lane + 1, "args", "name", text);
}

char *lam_trace_text(const lam_trace *trace)
{
    json_t *events = json_array(), *titled = json_object();
    for (const struct span *span = trace->spans; span < trace->spans + trace->count; span++) {
        char track[32];
        lam_format(track, sizeof track, "%d %d", span->worker, span->lane);
        if (!json_object_get(titled, track)) {
            json_object_set_new(titled, track, json_true());
            events = lam_json_append(
                events, title("process_name", span, span->worker < 0 ? "job" : "worker", span->worker));
            events = lam_json_append(
                events, title("thread_name", span, span->lane < 0 ? "device" : "thread", span->lane));
        }
        events = lam_json_append(events, json_pack("{ss ss si si sf sf}", "ph", "X", "name", span->name,
                                                   "pid", span->worker + 1, "tid", span->lane + 1, "ts",
                                                   (span->start - trace->epoch) * 1e6, "dur",
                                                   (span->end - span->start) * 1e6));
    }
    json_t *whole = json_pack("{so sI}", "traceEvents", events, "droppedEvents", (json_int_t)trace->dropped);
    char *text = whole ? json_dumps(whole, JSON_COMPACT | JSON_REAL_PRECISION(12)) : NULL;
    json_decref(whole);
    json_decref(titled);
    return text;
}
