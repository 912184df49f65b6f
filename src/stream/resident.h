/* A volume that lies in a worker's device memory, with any type and strides: a caller's array, or a stash.
 *
 * Kernels read and write it where it lies. The host can too, through its source and sink, but a little at a
 * time and one thread after another: that is meant for samples. */
#ifndef LAM_STREAM_RESIDENT_H
#define LAM_STREAM_RESIDENT_H

#include "io/sink.h"
#include "stream/stage.h"
#include "stream/survey.h"
#include "stream/worker.h"

/* It may not move. Closing the source or the sink does nothing. */
typedef struct lam_resident {
    lam_source source;
    lam_sink sink;
    lam_array layout; /* of `data`, only the alignment counts */
    lam_worker *worker;
    lam_buffer *buffer;
    int64_t offset; /* of voxel (0, 0, 0) */
    lam_deadline deadline;
    bool is_imported;
} lam_resident;

/* For the host's waits, which are short. `timeout_seconds` is a run's. */
static inline lam_deadline lam_resident_deadline(double timeout_seconds, const atomic_bool *stop)
{
    return (lam_deadline){timeout_seconds > 0 ? timeout_seconds : 60, stop};
}

/* Takes an accepted array that was located on the worker's device, and waits for what its stream holds. */
lam_status lam_resident_import(lam_resident *resident, const lam_array *array, const char *name,
                               lam_worker *worker, lam_deadline deadline, lam_error *err);

/* With memory of its own, for the type, size and strides of `layout`. */
lam_status lam_resident_create(lam_resident *resident, const lam_array *layout, const char *name,
                               lam_worker *worker, lam_deadline deadline, lam_error *err);

/* Also after a failure, and harmless on one that is all zero. No queued work may still use it. Its source and
 * sink can still be closed. */
void lam_resident_release(lam_resident *resident);

lam_site lam_resident_site(const lam_resident *resident, lam_box box);

/* All of it, as packed little-endian elements of its own type. */
lam_status lam_resident_download(lam_resident *resident, void *elements, lam_error *err);

/* ---- For any source or sink that can locate its boxes ---- */

static inline bool lam_source_is_resident(const lam_source *source)
{
    return source && source->type->locate;
}

static inline bool lam_sink_is_resident(const lam_sink *sink)
{
    return sink && sink->type->locate;
}

/* As lam_stage_unpack() and lam_stage_pack(), with the source or the sink in place of the staging. `box` is
 * the stage's, as the sink knows it. */
lam_status lam_resident_unpack(lam_queue *queue, const lam_source *source, const lam_stage *stage,
                               lam_error *err);
lam_status lam_resident_pack(lam_queue *queue, lam_sink *sink, lam_box box, const lam_stage *stage,
                             lam_error *err);

/* The type that the sink's memory has. */
lam_dtype lam_resident_dtype(const lam_sink *sink);

/* As lam_source_read(), into idle memory of the same device. */
lam_status lam_resident_read(const lam_source *source, lam_box box, lam_span to, lam_error *err);

/* As lam_survey_source(). */
lam_status lam_resident_survey(lam_source *source, lam_box box, lam_survey *survey, lam_error *err);

#endif
