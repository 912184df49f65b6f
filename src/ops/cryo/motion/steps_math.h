/* The kernels that are made from terms: each one's name, its parameters, how many sums it yields, and how it
 * uses its four spans (R for reading, W for writing). */
#ifndef LAM_OPS_CRYO_MOTION_STEPS_MATH_H
#define LAM_OPS_CRYO_MOTION_STEPS_MATH_H

#include "ops/cryo/motion/pixel_math.h"
#include "ops/cryo/motion/spectrum_math.h"

#define MOTION_PLAIN_STEPS(STEP)                        \
    STEP(revive, motion_hot_params, 4, R, RW, R, W)     \
    STEP(excess, motion_hot_params, 3, R, R, W, W)      \
    STEP(mark, motion_hot_params, 1, R, RW, R, W)       \
    STEP(match, motion_match_params, 3, R, R, R, W)     \
    STEP(window, motion_window_params, 0, R, W, R, R)   \
    STEP(pull, motion_pull_params, 3, R, R, R, W)       \
    STEP(gather, motion_align_params, 0, R, RW, R, R)   \
    STEP(move, motion_align_params, 0, R, RW, R, R)     \
    STEP(survey, motion_align_params, 6, R, R, R, W)    \
    STEP(correlate, motion_align_params, 0, R, R, R, W) \
    STEP(weigh, motion_align_params, 0, R, R, R, W)     \
    STEP(slope, motion_align_params, 5, R, R, R, W)     \
    STEP(accumulate, motion_sum_params, 0, R, RW, R, R) \
    STEP(normalize, motion_sum_params, 0, R, RW, R, R)

/* These have loops of their own on a CPU. */
#define MOTION_STEPS(STEP)                            \
    MOTION_PLAIN_STEPS(STEP)                          \
    STEP(add, motion_frame_params, 0, R, R, RW, R)    \
    STEP(prepare, motion_frame_params, 0, R, R, W, R) \
    STEP(bin, motion_bin_params, 0, R, W, R, R)

/* In a GPU's block: each thread's sums, or what a square is made from, before and after its rows
 * are filtered. */
#define MOTION_SUM_FLOATS (MOTION_MOST_SUMS * MOTION_THREADS)
#define MOTION_WARP_FLOATS (MOTION_REACH * (MOTION_REACH + MOTION_SQUARE))

#endif
