/* What the files of motion correction share.
 *
 * Every pass takes one frame at a time, in a fixed order, and keeps its totals on the device. So it does not
 * matter to the result whether the frames wait on the device, on the host or in their file. */
#ifndef LAM_CRYO_MOTION_PARTS_H
#define LAM_CRYO_MOTION_PARTS_H

#include "cryo/motion.h"
#include "cryo/motion_field.h"
#include "cryo/motion_model.h"
#include "cryo/motion_path.h"
#include "gpu/fft.h"
#include "ops/cryo/motion/steps.h"

/* An image with room for its spectrum in its place. */
typedef struct motion_plane {
    int64_t width, height, bins, pitch, bytes;
} motion_plane;

/* Sizes, none of which depends on the budget. */
typedef struct motion_shape {
    motion_plane frame, sum;
    int64_t frames, stored_bytes;

    /* Frames are aligned as small ones: binned by a whole factor, faded at the edges and padded. */
    motion_plane small;
    int64_t factor, filled[2], fade;
    motion_plane map;  /* of the search, which sees only the lower frequencies */
    int64_t window[2]; /* the part of it that is searched; odd */
    motion_grid survey, slope;
    int64_t most_cells; /* of local motion */

    int64_t thumbnail_factor, thumbnail[2];
    int64_t yield_bytes, tray_bytes;
} motion_shape;

#define MOTION_CELL 32 /* small pixels */

/* The tables of the sums. */
enum {
    MOTION_KEEP,
    MOTION_RATIO,
    MOTION_RATIO_TWICE,
    MOTION_PLAIN_SCALE,
    MOTION_SCALE,
    MOTION_EVEN_SCALE,
    MOTION_TABLES,
};

struct lam_motion {
    lam_worker *worker;
    const lam_device_info *device;
    lam_motion_params params;
    lam_deadline deadline;
    motion_shape usual, finest; /* the second, for a faint movie, may be binned less */
    motion_shape shape;         /* the one in use */
    lam_event *done;
    int slot_count;
    int64_t chunk_rows;

    /* The device's memory. Alignment and the sums take turns at `room`. */
    lam_buffer *room, *slots[2], *shelf;
    lam_span gain, image, spare, fft_work, yield, model, tables;
    lam_span stored;  /* one frame, if there are no slots */
    lam_span totals;  /* over the small frames: their spectra, and later their warped selves */
    lam_span in_hand; /* one small frame, if the shelf is the host's; it is `spare` */
    lam_span sums;
    lam_span sum[LAM_MOTION_IMAGES]; /* parts of that; empty if not wanted */

    lam_buffer *tray;   /* pinned: what comes from the device, or goes to it and is awaited */
    lam_buffer *letter; /* pinned: the model or the tables, on their way there */
    double tables_dose; /* for which the device has them */

    /* The movie in hand */
    lam_source *movie;
    int slot;
    double level, noise; /* of a frame's pixels: the mean, and roughly the standard deviation */
    lam_motion_model spectrum;
    lam_motion_path path;
    lam_motion_field field;
    int64_t corner[2]; /* of its cells */
    double (*shifts)[2];
    float *thumbnail;
};

/* ---- motion_queue.c: all on the compute queue ---- */

#define MOTION_SPANS(...) ((const lam_span[LAM_MAX_SPANS]){__VA_ARGS__})

lam_status lam_motion_launch(lam_motion *m, const lam_motion_step *step, const void *params,
                             const lam_span *spans, lam_error *err);

/* Sends the start of m->yield to the tray, as the `index`th of several as large. */
lam_status lam_motion_post(lam_motion *m, int64_t floats, int64_t index, lam_error *err);

/* Launches a step that yields sums, and posts them. */
lam_status lam_motion_measure(lam_motion *m, const lam_motion_step *step, const void *params,
                              const lam_span *spans, int64_t index, lam_error *err);
lam_status lam_motion_wait(lam_motion *m, lam_error *err);

/* After a wait: what was posted, and the totals over the tiles of a measurement. */
const float *lam_motion_posted(lam_motion *m, int64_t floats, int64_t index);
void lam_motion_total(lam_motion *m, const lam_motion_step *step, const motion_grid *grid, int64_t index,
                      double totals[MOTION_MOST_SUMS]);

lam_status lam_motion_transform(lam_motion *m, lam_fft_direction direction, const motion_plane *plane,
                                lam_span span, lam_error *err);

/* Where a small frame is to be worked on; one that was changed must be put back. */
lam_span lam_motion_place(const lam_motion *m, int64_t frame);
lam_status lam_motion_take(lam_motion *m, int64_t frame, lam_error *err);
lam_status lam_motion_put_back(lam_motion *m, int64_t frame, lam_error *err);

/* ---- motion_frames.c ---- */

lam_status lam_motion_send_gain(lam_motion *m, lam_error *err);

/* Refuses a blank or non-finite movie, marks its hot pixels, and sets `level` and `noise`. */
lam_status lam_motion_inspect(lam_motion *m, int64_t *hot_pixels, lam_error *err);

/* A frame with the gain applied and its bad pixels mended. */
lam_status lam_motion_prepare(lam_motion *m, int64_t frame, lam_span to, lam_error *err);

/* ---- motion_align.c: finds `path` and `field` ---- */

lam_status lam_motion_align(lam_motion *m, double *significance, lam_error *err);

/* A warp without its field, for a plane with `factor` pixels to a small one that has yet to be moved by `at`.
 */
motion_warp_params lam_motion_warp_params(const lam_motion *m, const motion_plane *plane, double factor,
                                          const double at[2]);

/* ---- motion_sums.c ---- */

lam_status lam_motion_sum(lam_motion *m, lam_motion_result *result, lam_error *err);

#endif
