/* A line is measured again half a turn later, mirrored about the axis. So pairs of opposite parallel
 * projections are drawn from the scan, and the centre is the mirror that makes their slopes agree best.
 *
 * A cone's rays are first sorted into parallel ones. A scan of just half a turn has a single pair, where its
 * ends all but meet; the sample's movement between them is measured on their neighbours, and taken off. */
#include "ct/center.h"

#include <stdlib.h>
#include <string.h>

#include "core/sort.h"
#include "ct/opposites.h"
#include "ops/ct/filter/dft.h"

#define LEAST_ARC 170 /* degrees */
#define LEAST_COLUMNS 16
#define MOST_LINES 512 /* transforms in a search; more would cost time and add nothing */
#define SHARES 16      /* of the pairs, each with sums of its own, whatever the number of threads */
#define FINEST_BLUR 1.5
#define SURE 0.6
#define HOPELESS 0.3 /* a confidence that mere noise often reaches */

/* ---- Sums over all mirrors at once ---- */

/* A mirror m takes column u to m - u, so a sum over the columns for every mirror is a convolution. */
enum {
    PRODUCT, /* of the slopes */
    ENERGY,  /* their squares, where both are known */
    OVERLAP, /* the count of such columns */
    SUMS,
};

typedef struct search {
    const lam_opposites *opposites;
    lam_team *team;
    lam_pairs pairs;
    bool seeks_drift; /* compares each side of the one pair with its neighbour instead */
    double mirror;    /* which then chooses the columns, so that the same details count */
    int64_t length;
    lam_complex *roots;
    int64_t *negated;  /* the place of the opposite frequency */
    lam_complex *sums; /* spectra: SUMS for each share */
} search;

/* Adds the spectrum of the convolution of the points' real parts with their imaginary parts. */
static void add_convolution(const search *s, lam_complex *points, lam_complex *sum)
{
    lam_dft_forward(points, s->length, s->roots);
    for (int64_t i = 0; i < s->length; i++) {
        const lam_complex a = lam_complex_times(points[i], points[i]);
        const lam_complex b = lam_complex_times(points[s->negated[i]], points[s->negated[i]]);
        sum[i].re += (a.im + b.im) / 4;
        sum[i].im += (b.re - a.re) / 4;
    }
}

static void add_lines(const search *s, const float *a, const float *b, lam_complex *points, lam_complex *sum)
{
    const int64_t columns = s->opposites->columns;
    for (int64_t i = 0; i < columns; i++)
        points[i] = (lam_complex){a[i], b[s->seeks_drift ? columns - 1 - i : i]};
    memset(points + columns, 0, (s->length - columns) * sizeof *points);
    add_convolution(s, points, sum);
}

typedef struct side {
    float *known, *energy, *slopes;
} side;

static int64_t side_floats(const lam_opposites *o)
{
    return (2 + o->rows) * o->columns + lam_opposites_work(o);
}

static side draw_side(const search *s, double angle, float *memory)
{
    const lam_opposites *o = s->opposites;
    const side drawn = {memory, memory + o->columns, memory + 2 * o->columns};
    lam_opposites_draw(o, angle, s->seeks_drift ? s->mirror : NAN, drawn.slopes, drawn.known,
                       drawn.slopes + o->rows * o->columns);
    memset(drawn.energy, 0, o->columns * sizeof *memory);
    for (const float *line = drawn.slopes; line < drawn.slopes + o->rows * o->columns; line += o->columns)
        for (int64_t i = 0; i < o->columns; i++)
            drawn.energy[i] += line[i] * line[i];
    return drawn;
}

static void add_pair(const search *s, int64_t pair, float *memory, lam_complex *points, lam_complex *sums)
{
    const lam_opposites *o = s->opposites;
    const double first = s->pairs.first + (double)pair * s->pairs.step;
    double angles[2] = {first, first + M_PI - s->pairs.lag};
    if (s->seeks_drift) {
        angles[0] = angles[pair];
        angles[1] = angles[0] + (pair ? -s->pairs.lag : s->pairs.lag);
    }
    const side a = draw_side(s, angles[0], memory), b = draw_side(s, angles[1], memory + side_floats(o));
    for (int64_t at = 0; at < o->rows * o->columns; at += o->columns)
        add_lines(s, a.slopes + at, b.slopes + at, points, sums + PRODUCT * s->length);
    add_lines(s, a.energy, b.known, points, sums + ENERGY * s->length);
    add_lines(s, a.known, b.energy, points, sums + ENERGY * s->length);
    add_lines(s, a.known, b.known, points, sums + OVERLAP * s->length);
}

static int64_t pair_count(const search *s)
{
    return s->seeks_drift ? 2 : s->pairs.count;
}

static lam_status add_share(void *context, int64_t share, int lane, lam_error *err)
{
    (void)lane;
    const search *s = context;
    lam_complex *points = malloc(s->length * sizeof *points);
    float *memory = malloc(2 * side_floats(s->opposites) * sizeof *memory);
    const bool has_memory = points && memory;
    for (int64_t pair = share; has_memory && pair < pair_count(s); pair += SHARES)
        add_pair(s, pair, memory, points, s->sums + share * SUMS * s->length);
    free(points);
    free(memory);
    return has_memory ? LAM_OK : lam_fail_memory(err, "finding the centre");
}

/* Leaves the sums for mirror m in the real parts of the first share's. */
static lam_status sum_up(search *s, lam_error *err)
{
    const int64_t points = SUMS * s->length;
    memset(s->sums, 0, SHARES * points * sizeof *s->sums);
    if (s->team)
        LAM_TRY(lam_team_run(s->team, SHARES, add_share, s, err));
    for (int64_t share = 0; !s->team && share < SHARES; share++)
        LAM_TRY(add_share(s, share, 0, err));
    for (int64_t i = points; i < SHARES * points; i++) {
        s->sums[i % points].re += s->sums[i].re;
        s->sums[i % points].im += s->sums[i].im;
    }
    for (int64_t sum = 0; sum < SUMS; sum++)
        lam_dft_inverse(s->sums + sum * s->length, s->length, s->roots);
    return LAM_OK;
}

/* ---- The best mirror ---- */

static double sum_at(const search *s, int64_t sum, int64_t mirror)
{
    return s->sums[sum * s->length + mirror].re / (double)s->length;
}

static double greatest(const search *s, int64_t sum)
{
    double most = 0;
    for (int64_t mirror = 0; mirror < s->length; mirror++)
        most = fmax(most, sum_at(s, sum, mirror));
    return most;
}

/* 1 where the mirrored slopes are equal, and about 0 where they are unrelated or both next to nothing. */
static double agreement(const search *s, int64_t mirror, double least_energy)
{
    return (s->seeks_drift ? 2 : -2) * sum_at(s, PRODUCT, mirror) /
           (sum_at(s, ENERGY, mirror) + least_energy);
}

static lam_center choose(const search *s)
{
    const lam_opposites *o = s->opposites;
    const double least_energy = greatest(s, ENERGY) * 1e-5, most_overlap = greatest(s, OVERLAP);
    const int64_t margin = o->arc.covered > 1.5 * M_PI ? 1 : o->columns / 5;
    lam_center best = {NAN};

    /* The best score and the next; to begin with, what noise would reach. */
    const double chance = 4 * sqrt(o->blur / (most_overlap * (double)o->rows));
    double scores[2] = {chance, chance};
    for (int64_t mirror = margin; mirror < 2 * o->columns - 1 - margin && least_energy > 0; mirror++) {
        const double before = agreement(s, mirror - 1, least_energy), at = agreement(s, mirror, least_energy);
        const double after = agreement(s, mirror + 1, least_energy), overlap = sum_at(s, OVERLAP, mirror);
        if (!(at > before && at >= after && at > 0 && overlap > 4 * o->blur * (double)pair_count(s)))
            continue;

        /* Fisher's transform tells 0.99 from 0.9, and a chance agreement grows as the overlap shrinks. */
        const double score = atanh(fmin(at, 0.9999)) * sqrt(overlap / most_overlap);
        scores[1] = fmax(scores[1], fmin(score, scores[0]));
        if (score > scores[0]) {
            scores[0] = score;
            best.confidence = 2 * at; /* a poor match is doubtful even if it has no rival */
            best.column = ((double)mirror + (after - before) / (2 * (2 * at - before - after))) / 2;
        }
    }
    best.confidence = fmin(best.confidence, 1 - scores[1] / scores[0]);
    return best;
}

/* ---- The search ---- */

static lam_status look(search s, lam_opposites *opposites, lam_center *center, lam_error *err)
{
    const double middle = (double)(opposites->columns - 1) / 2;
    const int64_t most_pairs = lam_max(MOST_LINES / (opposites->rows + 3), 8);
    *center = (lam_center){middle};
    s.opposites = opposites;

    /* Sorting a cone's rays needs the centre, but hardly depends on it. */
    for (int round = 0; round < (opposites->source_detector > 0 ? 2 : 1) && !isnan(center->column); round++) {
        s.pairs = lam_opposites_aim(opposites, center->column, most_pairs);
        LAM_TRY(sum_up(&s, err));
        *center = choose(&s);
    }
    if (s.pairs.lag == 0 || isnan(center->column))
        return LAM_OK;
    s.seeks_drift = true;
    s.mirror = 2 * center->column;
    LAM_TRY(sum_up(&s, err));
    const lam_center drift = choose(&s);
    *center =
        (lam_center){center->column + drift.column - middle, fmin(center->confidence, drift.confidence)};
    return LAM_OK;
}

/* Differences along the row leave out changes in the beam's strength. They are not squared, so that zingers
 * count for little. */
static double change_between(const lam_sorted_views *views, int64_t rank, int64_t other)
{
    const int64_t columns = views->sample->columns, apart = columns / 4;
    double sum = 0;
    for (int64_t row = 0; row < views->sample->rows; row++) {
        const float *a = lam_sorted_line(views, rank, row), *b = lam_sorted_line(views, other, row);
        for (int64_t x = 0; x + apart < columns; x++)
            sum += fabsf((b[x + apart] - a[x + apart]) - (b[x] - a[x]));
    }
    return sum;
}

/* In air, distant views differ no more than neighbours do. */
static bool shows_motion(const lam_sorted_views *views)
{
    const int64_t count = views->sample->views, distant = count / 4;
    double near = 0, far = 0;
    for (int64_t rank = 0; rank + distant + 1 < count; rank += 1 + count / 256) {
        near += change_between(views, rank, rank + 1);
        far += change_between(views, rank, rank + distant);
    }
    return far > 1.05 * near;
}

/* Fine detail is the most exact guide, and coarse detail outlasts noise. */
static lam_status look_at_scales(const search *s, const lam_sorted_views *views, lam_center *center,
                                 lam_error *err)
{
    const double columns = (double)views->sample->columns;
    double blur = FINEST_BLUR;
    do {
        lam_opposites opposites;
        lam_center found;
        lam_status status = lam_opposites_init(&opposites, views, blur, err);
        if (!status)
            status = look(*s, &opposites, &found, err);
        blur = 3 * opposites.blur;
        lam_opposites_release(&opposites);
        LAM_TRY(status);
        if (found.confidence > center->confidence)
            *center = found;
    } while (center->confidence < SURE && blur < columns / 32);

    if (center->confidence < LAM_CENTER_DOUBTFUL && !shows_motion(views))
        return lam_fail(err, LAM_ERR_USAGE, "the rows examined are blank, or hold little but noise");
    if (center->confidence < HOPELESS)
        *center = (lam_center){(columns - 1) / 2, 0};
    return LAM_OK;
}

static lam_status sort_and_look(const search *s, lam_sorted_views *views, lam_center *center, lam_error *err)
{
    const lam_center_sample *sample = views->sample;
    LAM_TRY(lam_arc_measure(sample->angles_rad, sample->views, LAM_TURN, &views->arc, NULL, err));
    if (views->arc.length < (LEAST_ARC - 0.5) * LAM_DEGREE)
        return lam_fail(err, LAM_ERR_USAGE, "the views span %.0f degrees, and it takes %d",
                        views->arc.length / LAM_DEGREE, LEAST_ARC);
    for (int64_t i = 0; i < sample->views; i++)
        views->order[i] = (lam_ranked){lam_angle_wrap(sample->angles_rad[i] - views->arc.start, LAM_TURN), i};
    lam_rank(views->order, sample->views);

    for (int64_t i = 0; i < s->length; i++)
        s->negated[i] = lam_dft_bin((s->length - lam_dft_bin(i, s->length)) % s->length, s->length);
    return look_at_scales(s, views, center, err);
}

lam_status lam_center_find(const lam_center_sample *sample, lam_team *team, lam_center *center,
                           lam_error *err)
{
    *center = (lam_center){NAN};
    if (sample->columns < LEAST_COLUMNS)
        return lam_fail(err, LAM_ERR_USAGE, "it takes at least %d columns", LEAST_COLUMNS);
    lam_sorted_views views = {sample, .order = malloc(sample->views * sizeof *views.order)};
    search s = {.team = team, .length = lam_dft_length(2 * sample->columns)};
    s.roots = lam_dft_roots(s.length);
    s.negated = malloc(s.length * sizeof *s.negated);
    s.sums = malloc(s.length * SHARES * SUMS * sizeof *s.sums);
    const lam_status status = views.order && s.roots && s.negated && s.sums
                                  ? sort_and_look(&s, &views, center, err)
                                  : lam_fail_memory(err, "finding the centre");
    free(views.order);
    free(s.roots);
    free(s.negated);
    free(s.sums);
    return status;
}
