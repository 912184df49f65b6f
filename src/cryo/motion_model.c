#include "cryo/motion_model.h"

#include <math.h>
#include <string.h>

/* Beyond this many cycles a pixel, what frames share without moving is taken for the pattern. */
#define OUTER_FREQUENCY 0.4

/* With more, the specimen and the pattern cannot be told apart. */
#define MOST_OVERLAP 0.9

/* The kernels' floats would cancel at a greater ratio of signal to noise, and there is nothing to gain. */
#define MOST_RATIO 100

/* So much of a specimen may seem to stay put: a lattice's spots, or the parts that move less than the whole.
 */
#define MOST_LEAK 0.3

#define HOPED_RATIO 0.005

/* A Gaussian exceeds this once in a thousand million tries, of which a movie has a few hundred. */
#define CHANCE_SIGMAS 6

static double pairs_of(const lam_motion_model *model)
{
    return (double)model->frames * (double)(model->frames - 1) / 2;
}

static void gather_rings(lam_motion_model *model, const motion_grid *grid, const float *sums)
{
    double totals[MOTION_RINGS][MOTION_MOST_SUMS] = {{0}};
    for (int32_t i = 0; i < lam_motion_tile_count(grid); i++) {
        const motion_tile tile = motion_tile_at(grid, i);
        const double fx = (tile.x0 + tile.x1 - 1) / (2 * (double)model->size[0]);
        const double y = (tile.y0 + tile.y1 - 1) / (2 * (double)model->size[1]), fy = fmin(y, 1 - y);
        double *total = totals[(int)(sqrt(fx * fx + fy * fy) * model->rings)];
        for (int k = 0; k < MOTION_MOST_SUMS; k++)
            total[k] += *sums++;
    }

    /* The power of a sum is that of its terms plus twice their products. */
    const double frames = (double)model->frames, products = 2 * pairs_of(model);
    for (int r = 0; r < MOTION_RINGS; r++) {
        const double *total = totals[r], count = total[0], power = total[1];
        model->ring[r] = (lam_motion_ring){0};
        if (count > 0 && power > 0)
            model->ring[r] = (lam_motion_ring){
                .count = count,
                .power = power / (count * frames),
                .next = total[2] / (count * (frames - 1)),
                .still = (total[3 + MOTION_STILL] - power) / (count * products),
                .moved = (total[3 + MOTION_MOVED] - power) / (count * products),
                .overlap = (total[3 + MOTION_PHASES] / count - frames) / products,
            };
    }
}

/* Of one bin's mean product over so many pairs of frames, if there is no specimen. */
static double chance_variance(const lam_motion_model *model, const lam_motion_ring *ring, double pairs)
{
    const double pattern = fmin(model->pattern, ring->power), noise = ring->power - pattern;
    return (pattern * pattern + 2 * pattern * noise / (double)model->frames + noise * noise / (2 * pairs)) /
           model->fill;
}

/* still = pattern + overlap * specimen, and moved = specimen + overlap * pattern. Where little moves, the two
 * cannot be told apart, and it is safer to suspect the pattern. */
static void fit_pattern(lam_motion_model *model)
{
    double sum = 0;
    model->pattern_count = 0;
    for (int r = (int)(OUTER_FREQUENCY * model->rings); r < MOTION_RINGS; r++) {
        const lam_motion_ring *ring = &model->ring[r];
        const double overlap = ring->overlap < MOST_OVERLAP ? ring->overlap : 0;
        sum += ring->count * (ring->still - overlap * ring->moved) / (1 - overlap * overlap);
        model->pattern_count += ring->count;
    }
    model->pattern = sum > 0 ? sum / model->pattern_count : 0;

    /* A flat pattern is in every ring. A still specimen is not, for the contrast transfer has zeros. */
    double most = model->pattern;
    for (int r = 0; r < MOTION_RINGS; r++) {
        const lam_motion_ring *ring = &model->ring[r];
        if (ring->count == 0)
            continue;
        const double shared = fmax(fmax(ring->still, ring->moved), 0);
        if (shared + CHANCE_SIGMAS * sqrt(chance_variance(model, ring, pairs_of(model)) / ring->count) <
            model->pattern)
            most = fmin(most, shared);
    }
    model->pattern = most;
}

/* A pattern need not be flat: more is believed of a ring that shows it beyond doubt. */
static double ring_pattern(const lam_motion_model *model, const lam_motion_ring *ring, double doubt)
{
    if (model->stance == LAM_MOTION_SUSPICIOUS)
        return fmax(model->pattern, ring->still);
    if (ring->overlap >= MOST_OVERLAP)
        return model->pattern;
    const double apart = 1 - ring->overlap * ring->overlap;
    const double leak = MOST_LEAK * fmax(ring->moved, 0);
    return fmax(model->pattern,
                (ring->still - ring->overlap * ring->moved - leak) / apart - 3 * doubt / sqrt(apart));
}

void lam_motion_model_fit(lam_motion_model *model, const motion_grid *grid, const float *sums)
{
    gather_rings(model, grid, sums);
    fit_pattern(model);
    memset(model->table, 0, sizeof model->table);
    for (int r = 0; r < MOTION_RINGS; r++) {
        lam_motion_ring *ring = &model->ring[r];
        if (ring->count == 0)
            continue;
        const double doubt = sqrt(chance_variance(model, ring, pairs_of(model)) / ring->count);
        ring->pattern = ring_pattern(model, ring, doubt);

        /* Neighbours show a specimen that is not yet aligned. Each estimate is less its uncertainty, since
         * the many rings without signal would add only noise. */
        const double lasting =
            ring->next - ring->pattern -
            2 * sqrt(chance_variance(model, ring, (double)model->frames - 1) / ring->count);
        const double aligned = ring->moved - ring->overlap * ring->pattern - doubt;
        const double specimen =
            fmax(fmax(aligned, lasting), model->stance == LAM_MOTION_HOPEFUL ? HOPED_RATIO * ring->power : 0);
        const double noise =
            fmax(ring->power - specimen - ring->pattern, fmax(ring->power, ring->pattern) / MOST_RATIO);
        model->table[MOTION_SPECIMEN][r] = (float)(specimen / noise);
        model->table[MOTION_PATTERN][r] = (float)(ring->pattern / noise);
        model->table[MOTION_PRECISION][r] = (float)(1 / noise);
    }
}

/* What neighbours share and distant frames do not is moving, whatever the pattern. */
double lam_motion_model_followed(const lam_motion_model *model)
{
    double moving = 0, regained = 0;
    for (int r = 0; r < MOTION_RINGS; r++) {
        const lam_motion_ring *ring = &model->ring[r];
        if (ring->count == 0 || ring->next <= ring->still)
            continue;
        const double weight = ring->count * (ring->next - ring->still) /
                              chance_variance(model, ring, (double)model->frames - 1);
        moving += weight * (ring->next - ring->still);
        regained += weight * (ring->moved - ring->still + (1 - ring->overlap) * ring->pattern);
    }
    return moving > MOTION_RINGS ? regained / moving : 1; /* noise gives half for each ring */
}

bool lam_motion_model_is_fine(const lam_motion_model *model)
{
    double outer = 0, all = 0;
    for (int r = 0; r < MOTION_RINGS; r++) {
        const double ratio = model->table[MOTION_SPECIMEN][r];
        const double information =
            model->ring[r].count * r * r * ratio * ratio / (1 + (double)model->frames * ratio);
        outer += r >= OUTER_FREQUENCY * model->rings ? information : 0;
        all += information;
    }
    return outer > all / 10;
}

bool lam_motion_model_has_pattern(const lam_motion_model *model)
{
    double pattern = 0, all = 0;
    for (int r = 0; r < MOTION_RINGS; r++) {
        const double weight = model->ring[r].count * model->table[MOTION_SPECIMEN][r];
        pattern += weight * model->table[MOTION_PATTERN][r];
        all += weight;
    }
    return pattern * (double)model->frames > all / 20;
}

/* In standard deviations, for the band from the origin that shows the most. */
static double sigmas(const lam_motion_model *model, bool is_of_neighbours)
{
    const double pairs = is_of_neighbours ? (double)model->frames - 1 : pairs_of(model);
    double best = 0, sum = 0, weight = 0, count = 0;
    for (int r = 0; r < MOTION_RINGS; r++) {
        const lam_motion_ring *ring = &model->ring[r];
        if (ring->count == 0)
            continue;
        const double shared =
            is_of_neighbours ? ring->next - model->pattern : ring->moved - ring->overlap * model->pattern;
        const double precision = ring->count / chance_variance(model, ring, pairs);
        sum += precision * shared;
        weight += precision;
        count += ring->count;

        /* The pattern is uncertain too, and a few bins are not yet Gaussian. */
        best = fmax(best, sum / sqrt(weight * (1 + count / model->pattern_count + 32 / count)));
    }
    return best;
}

double lam_motion_model_evidence(const lam_motion_model *model)
{
    return fmax(sigmas(model, true), sigmas(model, false)) / CHANCE_SIGMAS;
}

/* By the union bound over all paths. */
double lam_motion_model_aligned_evidence(const lam_motion_model *model, double places)
{
    return sigmas(model, false) /
           sqrt(CHANCE_SIGMAS * CHANCE_SIGMAS + 2 * (double)(model->frames - 1) * log(places));
}
