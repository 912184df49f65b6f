#include "cryo/motion_path.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"

/* In log-likelihood, for each cell between one frame and the next: little while the frames are finding each
 * other, and in the end enough to keep a faint one from leaping to a peak of noise. */
#define BOLD_COST 0.5F
#define WARY_COST 2.0F
#define LONGEST_STEP 0.5

/* A row of the smoother's five-diagonal system, and of its factors L D L'. */
struct path_row {
    double weight, target[2];
    double pivot, below[2];
};

bool lam_motion_path_init(lam_motion_path *path, int64_t frames, const int64_t window[2])
{
    *path = (lam_motion_path){
        .frames = frames,
        .window = {window[0], window[1]},
        .at = calloc(frames, sizeof *path->at),
        .slopes = calloc(frames, sizeof *path->slopes),
        .next = calloc(frames, sizeof *path->next),
        .scores = calloc(frames * window[0] * window[1], sizeof *path->scores),
        .rows = calloc(frames, sizeof *path->rows),
    };
    return path->at && path->slopes && path->next && path->scores && path->rows;
}

void lam_motion_path_release(lam_motion_path *path)
{
    free(path->at);
    free(path->slopes);
    free(path->next);
    free(path->scores);
    free(path->rows);
}

static void centre(double (*points)[2], int64_t count)
{
    for (int axis = 0; axis < 2; axis++) {
        double sum = 0;
        for (int64_t i = 0; i < count; i++)
            sum += points[i][axis];
        for (int64_t i = 0; i < count; i++)
            points[i][axis] -= sum / (double)count;
    }
}

/* Each frame is drawn to the others while they are drawn to it. */
static double share_of_step(const lam_motion_path *path)
{
    return 1 - 1 / (double)path->frames;
}

/* ---- The search: Viterbi's algorithm ---- */

static void raise_run(float *restrict to, const float *restrict from, int64_t count, int64_t step, float cost)
{
    for (int64_t i = 0; i < count * step; i += step)
        to[i] = from[i] - cost > to[i] ? from[i] - cost : to[i];
}

/* Each score becomes the best from which its cell can be reached. */
static void spread(float *scores, int64_t width, int64_t height, float cost)
{
    for (int64_t x = 1; x < width; x++)
        raise_run(scores + x, scores + x - 1, height, width, cost);
    for (int64_t x = width - 1; x > 0; x--)
        raise_run(scores + x - 1, scores + x, height, width, cost);
    for (int64_t y = 1; y < height; y++)
        raise_run(scores + y * width, scores + (y - 1) * width, width, 1, cost);
    for (int64_t y = height - 1; y > 0; y--)
        raise_run(scores + (y - 1) * width, scores + y * width, width, 1, cost);
}

/* Moves `cell` to the best place from which to reach it. */
static void step_back(const float *scores, const int64_t window[2], float cost, int64_t cell[2])
{
    const int64_t to[2] = {cell[0], cell[1]};
    float best = -INFINITY;
    for (int64_t y = 0; y < window[1]; y++) {
        for (int64_t x = 0; x < window[0]; x++) {
            const float score = *scores++ - cost * (float)(llabs(x - to[0]) + llabs(y - to[1]));
            if (score > best) {
                best = score;
                cell[0] = x;
                cell[1] = y;
            }
        }
    }
}

/* From the middle of three samples to the top of their parabola, but within that cell. */
static double to_top(const float *middle, int64_t step)
{
    const double bend = 2.0 * middle[0] - middle[-step] - middle[step];
    return bend > 1 ? fmax(-0.5, fmin(0.5, (middle[step] - middle[-step]) / (2 * bend))) : 0;
}

/* Into path->next. Says whether some frame has no peak there to speak of. */
static bool find_likeliest(lam_motion_path *path, const float *maps, const double cell[2], float cost)
{
    const int64_t *window = path->window, area = window[0] * window[1];
    memcpy(path->scores, maps, area * sizeof *maps);
    for (int64_t frame = 1; frame < path->frames; frame++) {
        float *scores = path->scores + frame * area;
        memcpy(scores, scores - area, area * sizeof *scores);
        spread(scores, window[0], window[1], cost);
        for (int64_t i = 0; i < area; i++)
            scores[i] += maps[frame * area + i];
    }

    double lowest = INFINITY, mean = 0;
    int64_t at[2] = {window[0] / 2, window[1] / 2};
    for (int64_t frame = path->frames - 1; frame >= 0; frame--) {
        step_back(path->scores + frame * area, window, frame == path->frames - 1 ? cost / 64 : cost, at);
        const float *top = maps + frame * area + at[1] * window[0] + at[0];
        lowest = fmin(lowest, *top);
        mean += *top / (double)path->frames;
        for (int axis = 0; axis < 2; axis++) {
            const bool is_inside = at[axis] > 0 && at[axis] < window[axis] - 1;
            const int64_t from_middle = at[axis] - window[axis] / 2;
            path->next[frame][axis] =
                -((double)from_middle + (is_inside ? to_top(top, axis ? window[0] : 1) : 0)) * cell[axis];
        }
    }
    return lowest < mean / 4;
}

/* Whether the path would reach the window's edge by going on for so many of its own steps. */
static bool nears_limit(const lam_motion_path *path, const double cell[2], double steps)
{
    for (int axis = 0; axis < 2; axis++) {
        const int64_t reach = path->window[axis] / 2;
        for (int64_t frame = 0; frame < path->frames; frame++) {
            const double here = path->next[frame][axis];
            for (int64_t other = lam_max(frame - 1, 0); other <= lam_min(frame + 1, path->frames - 1);
                 other++)
                if (fabs(here + steps * (here - path->next[other][axis])) >= (double)reach * cell[axis])
                    return true;
        }
    }
    return false;
}

lam_motion_search lam_motion_path_search(lam_motion_path *path, const float *maps, const double cell[2],
                                         int round)
{
    bool has_stray = find_likeliest(path, maps, cell, BOLD_COST);
    lam_motion_search search = {.has_settled = true};
    for (int64_t frame = 0; frame < path->frames; frame++)
        for (int axis = 0; axis < 2; axis++)
            search.has_settled &= fabs(path->next[frame][axis] - path->at[frame][axis]) <= 1.1 * cell[axis];

    if (search.has_settled)
        has_stray = find_likeliest(path, maps, cell, WARY_COST);
    /* A frame beyond the window shows no peak, and stays by its neighbour. */
    search.is_on_limit = nears_limit(path, cell, has_stray ? 1.2 : 0);

    /* Two frames, or two crowds of them, that all move at once would change places for ever. */
    const bool takes_turns = !search.has_settled && (round > 2 || path->frames < 6);
    for (int64_t frame = 0; frame < path->frames; frame++) {
        const double share = search.has_settled ? share_of_step(path) : !takes_turns || (frame + round) % 2;
        for (int axis = 0; axis < 2; axis++)
            path->at[frame][axis] += share * (path->next[frame][axis] - path->at[frame][axis]);
    }
    centre(path->at, path->frames);
    return search;
}

/* ---- Refinement ---- */

/* What second differences add to the system between frame `i` and the frame `apart` after it. */
static double coupling(int64_t i, int64_t apart, int64_t frames)
{
    static const double taps[] = {1, -2, 1};
    double sum = 0;
    for (int64_t k = 0; k + apart < 3; k++)
        if (i - k >= 0 && i - k + 2 < frames)
            sum += taps[k] * taps[k + apart];
    return sum;
}

/* Minimises the weighted squares of the distances to the targets, plus `stiffness` times those of the second
 * differences, into path->next. Returns minus twice the log-likelihood of that stiffness. */
static double smooth(lam_motion_path *path, double stiffness)
{
    const int64_t frames = path->frames;
    struct path_row *rows = path->rows;
    double(*x)[2] = path->next, cost = -2 * (double)(frames - 2) * log(stiffness);
    for (int64_t i = 0; i < frames; i++) {
        struct path_row *row = &rows[i];
        row->pivot = row->weight + stiffness * coupling(i, 0, frames);
        for (int axis = 0; axis < 2; axis++)
            x[i][axis] = row->weight * row->target[axis];
        for (int64_t k = 1; k <= lam_min(i, 2); k++) {
            const double factor = rows[i - k].below[k - 1];
            row->pivot -= factor * factor * rows[i - k].pivot;
            for (int axis = 0; axis < 2; axis++)
                x[i][axis] -= factor * x[i - k][axis];
        }
        const double shared = i > 0 ? rows[i - 1].below[0] * rows[i - 1].below[1] * rows[i - 1].pivot : 0;
        row->below[0] = (stiffness * coupling(i, 1, frames) - shared) / row->pivot;
        row->below[1] = stiffness * coupling(i, 2, frames) / row->pivot;
        cost += 2 * log(row->pivot);
    }
    for (int64_t i = frames - 1; i >= 0; i--) {
        for (int axis = 0; axis < 2; axis++) {
            x[i][axis] /= rows[i].pivot;
            for (int64_t k = 1; k <= 2 && i + k < frames; k++)
                x[i][axis] -= rows[i].below[k - 1] * x[i + k][axis];
            cost += rows[i].weight * rows[i].target[axis] * (rows[i].target[axis] - x[i][axis]);
        }
    }
    return cost;
}

/* One frame's curvature is too noisy to divide by, so it only ever shortens the step that the mean gives.
 * Returns the mean weight, or 0 if the frames are not at a peak. */
static double aim(lam_motion_path *path)
{
    double mean[3] = {0};
    for (int64_t frame = 0; frame < path->frames; frame++)
        for (int k = 0; k < 3; k++)
            mean[k] += path->slopes[frame].curvature[k] / (double)path->frames;
    const double weight = (mean[0] + mean[1]) / 2;
    if (!(weight > 0))
        return 0;
    /* A specimen of stripes says nothing along them. */
    const double xx = fmax(mean[0], weight / 20), yy = fmax(mean[1], weight / 20);
    const double most = 0.95 * sqrt(xx * yy), xy = fmax(-most, fmin(most, mean[2]));

    for (int64_t frame = 0; frame < path->frames; frame++) {
        const lam_motion_slope *s = &path->slopes[frame];
        const double strength = (s->curvature[0] + s->curvature[1]) / (2 * weight);
        const double trust = fmax(strength, 1e-3),
                     scale = share_of_step(path) / (fmax(strength, 1) * (xx * yy - xy * xy));
        const double step[2] = {scale * (yy * s->slope[0] - xy * s->slope[1]),
                                scale * (xx * s->slope[1] - xy * s->slope[0])};
        path->rows[frame].weight = weight * trust;
        for (int axis = 0; axis < 2; axis++)
            path->rows[frame].target[axis] = path->at[frame][axis] + step[axis];
    }
    return weight;
}

double lam_motion_path_refine(lam_motion_path *path)
{
    const double weight = aim(path);
    path->uncertainty = 1 / sqrt(weight);
    if (weight == 0)
        return 0;

    double best = 0, least = INFINITY;
    for (int power = -40; power <= 60; power++) {
        const double stiffness = weight * exp2(power / 3.0), cost = smooth(path, stiffness);
        if (cost < least) {
            least = cost;
            best = stiffness;
        }
    }
    smooth(path, best);
    centre(path->next, path->frames);

    double squares = 0;
    for (int64_t frame = 0; frame < path->frames; frame++) {
        for (int axis = 0; axis < 2; axis++) {
            const double step =
                fmax(-LONGEST_STEP, fmin(LONGEST_STEP, path->next[frame][axis] - path->at[frame][axis]));
            path->at[frame][axis] += step;
            squares +=
                step * step * fmin(path->rows[frame].weight / weight, 1); /* a blank frame may wander */
        }
    }
    centre(path->at, path->frames);
    return sqrt(squares / (double)path->frames);
}
