/* The whole-frame corrections of a movie, and the two ways to improve them from each frame's likelihood
 * against the other frames. Both lean on the neighbours in time just as far as a frame's own evidence is
 * weak. */
#ifndef LAM_CRYO_MOTION_PATH_H
#define LAM_CRYO_MOTION_PATH_H

#include <stdbool.h>
#include <stdint.h>

/* Of a frame's log-likelihood, at its present correction. */
typedef struct lam_motion_slope {
    double slope[2];
    double curvature[3]; /* xx, yy and xy; positive at a peak */
} lam_motion_slope;

typedef struct lam_motion_path {
    int64_t frames;
    int64_t window[2];        /* may be made smaller */
    double (*at)[2];          /* their mean is zero */
    lam_motion_slope *slopes; /* for the caller to fill */
    double uncertainty;       /* of a frame by itself, after a refinement */

    double (*next)[2];
    float *scores;
    struct path_row *rows;
} lam_motion_path;

/* False when out of memory; release it either way. */
bool lam_motion_path_init(lam_motion_path *path, int64_t frames, const int64_t window[2]);
void lam_motion_path_release(lam_motion_path *path);

typedef struct lam_motion_search {
    bool has_settled, is_on_limit;
} lam_motion_search;

/* `maps` has a window of log-likelihoods for each frame: of its lying so many cells from the middle. `round`
 * counts the searches of this movie. */
lam_motion_search lam_motion_path_search(lam_motion_path *path, const float *maps, const double cell[2],
                                         int round);

/* One Newton step from `slopes`. Returns its RMS length. */
double lam_motion_path_refine(lam_motion_path *path);

#endif
