/* Gain references and lists of defects, brought to the size and the orientation of a movie's frames. */
#ifndef LAM_IO_GAIN_H
#define LAM_IO_GAIN_H

#include "io/movie.h"

/* As MotionCor2 and RELION number them. The turn comes first. */
typedef struct lam_gain_turn {
    int rotation; /* quarter turns, anticlockwise with y upwards: 0 to 3 */
    int flip;     /* 0, or 1 to reverse y, or 2 to reverse x */
} lam_gain_turn;

/* The pixel of an image of `size` that the turn takes to (x, y), as an index. */
int64_t lam_gain_turn_source(lam_gain_turn turn, const int64_t size[2], int64_t x, int64_t y);

/* Fills `gain`, one frame large, with factors by which to multiply; a dead pixel gets 0. A TIFF reference is
 * turned upside down as a TIFF movie is, except for EER, where instead any other format holds divisors. A
 * reference with 2 or 4 times fewer pixels a side is enlarged. */
lam_status lam_gain_read(const char *path, lam_gain_turn turn, const lam_movie *movie,
                         const lam_notices *notices, float *gain, lam_error *err);

/* Sets the defective pixels of `mask`, one frame large, to 1 and the rest to 0. The file holds lines of "x y
 * width height", in the detector's pixels for EER and else in the frames', or an image that is not 0 at
 * defects. */
lam_status lam_defects_read(const char *path, const lam_movie *movie, uint8_t *mask, lam_error *err);

#endif
