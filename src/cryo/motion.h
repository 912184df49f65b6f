/* Motion correction of one movie after another, on one worker: gain and defects, whole-frame and local
 * alignment, and the sums. docs/motion.md explains the method.
 *
 * On one back end and device model, the results do not depend on the budget or the number of threads. All
 * memory is taken at creation. */
#ifndef LAM_CRYO_MOTION_H
#define LAM_CRYO_MOTION_H

#include "io/source.h"
#include "stream/worker.h"

typedef struct lam_motion lam_motion;

/* What the movies have in common. */
typedef struct lam_motion_params {
    int64_t size[3]; /* columns, rows and frames */
    lam_dtype dtype;
    int64_t row_grain;      /* reads start on multiples of this row, and end on one or at the last; 0 for 1 */
    const float *gain;      /* multiplies each frame; NULL for none. Zero marks a dead pixel. */
    const uint8_t *defects; /* not zero where a pixel is bad; NULL for none */
    double pixel_angstrom;
    double voltage_kv;
    double frame_dose; /* in e/A^2; 0 for no weighting. Pre-exposure cancels from the normalised weights. */
    double binning;    /* 1 or more; 0 for 1 */
    bool is_rigid;     /* no local motion */
    bool has_halves;
    int64_t thumbnail_side; /* the most that a thumbnail has, unless it is one pixel wide; 0 for none */
} lam_motion_params;

/* The device memory that works at all, and that beyond which more is of no use. */
void lam_motion_needs(const lam_motion_params *params, const lam_device_info *device, int64_t *least_bytes,
                      int64_t *most_bytes);

/* Takes at most `budget_bytes` of the device, apart from the worker's pool, which it leaves alone.
 * LAM_ERR_BUDGET names the smallest budget that works. The gain and the defects must outlive it. */
lam_status lam_motion_create(lam_worker *worker, const lam_motion_params *params, int64_t budget_bytes,
                             lam_deadline deadline, lam_motion **out, lam_error *err);

/* No queued work may still use it: after a failure of the device, destroy the worker's queues first. */
void lam_motion_destroy(lam_motion *motion);
int64_t lam_motion_device_bytes(const lam_motion *motion);

/* For the runs that follow, if it was created with a dose. */
void lam_motion_set_dose(lam_motion *motion, double frame_dose);

/* How many whole movies the device holds: 2, 1, or 0 if lam_motion_run() reads each movie three times. */
int lam_motion_slots(const lam_motion *motion);

/* Decodes a movie into a slot, with the worker's team, ring and upload queue, and returns when it is there.
 * One thread may do this while another runs the other slot. Without slots it does nothing. */
lam_status lam_motion_load(lam_motion *motion, int slot, lam_source *movie, lam_error *err);

/* The images are packed floats in device memory, in the first frame's coordinates. */
typedef enum lam_motion_image {
    LAM_MOTION_SUM,   /* dose-weighted, if there is a dose */
    LAM_MOTION_PLAIN, /* never weighted */
    LAM_MOTION_ODD,   /* frames 1, 3, ... counted from 1; the halves add up to the sum */
    LAM_MOTION_EVEN,
    LAM_MOTION_IMAGES,
} lam_motion_image;

/* What it points to is valid until the next run. */
typedef struct lam_motion_result {
    int64_t size[2]; /* of the images */
    double pixel_angstrom[2];
    lam_span images[LAM_MOTION_IMAGES];
    const double (*shifts)[2]; /* each frame's correction, in the movie's pixels; the first is zero */
    double local_rms;          /* of the local correction, in those pixels; 0 if the data showed none */
    double significance;       /* of what the frames share, as a multiple of the least that is accepted */
    int64_t hot_pixels;
    int64_t thumbnail_size[2];
    const float *thumbnail; /* block means of the sum, in host memory */
} lam_motion_result;

/* Aligns and sums the movie that was loaded into `slot`, on the worker's compute queue, and waits for the
 * end. LAM_ERR_DATA, with a reason that does not name the file, is for a movie that is blank, not finite or
 * only noise, or that cannot be aligned. After that, as after a failed read, the next movie may follow. */
lam_status lam_motion_run(lam_motion *motion, int slot, lam_source *movie, lam_motion_result *result,
                          lam_error *err);

/* Copies device memory, such as an image or some of its rows, to any host memory. For the running thread. */
lam_status lam_motion_fetch(lam_motion *motion, void *to, lam_span from, lam_error *err);

/* What to do to the gain as it was given: first the flips, then the exchange of x and y. */
typedef struct lam_gain_advice {
    bool flips_x, flips_y, transposes;
} lam_gain_advice;

/* Whether another orientation of the gain fits a loaded movie clearly better; all false if none does. Call it
 * before lam_motion_run(), from the same thread. It costs a pass over the movie. */
lam_status lam_motion_check_gain(lam_motion *motion, int slot, lam_source *movie, lam_gain_advice *advice,
                                 lam_error *err);

/* The side of a sum, for that of the frames. */
int64_t lam_motion_binned(int64_t side, double binning);

#endif
