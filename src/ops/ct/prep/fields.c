#include "ops/ct/prep/fields.h"

#include <math.h>
#include <stdlib.h>

#include "core/sort.h"
#include "ops/ct/geometry.h"
#include "ops/ct/prep/normalize_math.h"

#define LEVEL_SAMPLES 4099
#define LEAST_BEAM 1e-25F /* between these two, no step of the kernels' leaves the normal floats */
#define MOST_BEAM 1e15F

/* A pixel is dead below this share of the beam's level, or of both pixels so far away along an axis. Any that
 * gets more is corrected like the rest, however odd its gain. */
#define SHARE_OF_LEVEL 0.002F
#define SHARE_OF_NEIGHBOURS 0.25F
#define NEIGHBOUR_DISTANCE 3

/* Each row of reach costs two sinograms of device memory. */
#define MOST_ROW_REACH 8

/* The lines of the table, while they are made. Where all fields are constants there is one row. */
typedef struct detector {
    float *lines;
    int64_t columns, rows, pitch;
    int flat_count;
    bool *is_dead;
} detector;

static float *dark_line(const detector *d, int64_t row)
{
    return d->lines + row * d->pitch;
}

static float *beam_line(const detector *d, int64_t row, int flat)
{
    return dark_line(d, row) + (1 + flat) * d->columns;
}

static void list_blends(float *blends, const lam_normalize_params *params, int64_t views)
{
    const lam_field *flats = params->flats;
    for (int64_t view = 0, flat = 0; view < views; view++) {
        while (flat + 1 < params->flat_count && flats[flat + 1].view <= (double)view)
            flat++;
        const double past = (double)view - flats[flat].view;
        const bool is_between = flat + 1 < params->flat_count && past > 0;
        blends[2 * view] = (float)flat;
        blends[2 * view + 1] = is_between ? (float)(past / (flats[flat + 1].view - flats[flat].view)) : 0;
    }
}

static void subtract_dark(const detector *d, const lam_normalize_params *params)
{
    for (int64_t row = 0; row < d->rows; row++) {
        float *dark = dark_line(d, row);
        for (int64_t x = 0; x < d->columns; x++)
            dark[x] = lam_field_at(&params->dark, row * d->columns + x);
        for (int flat = 0; flat < d->flat_count; flat++) {
            float *beams = beam_line(d, row, flat);
            for (int64_t x = 0; x < d->columns; x++) {
                const float beam = lam_field_at(&params->flats[flat], row * d->columns + x) - dark[x];
                beams[x] = beam >= LEAST_BEAM && beam <= MOST_BEAM ? beam : 0;
            }
        }
    }
}

/* The ninth decile of a sample of the beams; 0 if there is no beam. */
static float find_level(const detector *d, int flat)
{
    float sample[LEVEL_SAMPLES];
    const int64_t pixels = d->rows * d->columns, most = lam_min(pixels, LEVEL_SAMPLES);
    int64_t count = 0;
    for (int64_t i = 0; i < most; i++) {
        const int64_t pixel = i * pixels / most;
        sample[count] = beam_line(d, pixel / d->columns, flat)[pixel % d->columns];
        count += sample[count] > 0;
    }
    lam_sort_floats(sample, count);
    return count ? sample[count * 9 / 10] : 0;
}

/* At an edge, the one on the other side serves twice. */
static int64_t neighbour(int64_t index, int64_t step, int64_t count)
{
    return index + step >= 0 && index + step < count ? index + step : lam_clamp(index - step, 0, count - 1);
}

static void find_dead(const detector *d, int flat, float level)
{
    for (int64_t row = 0; row < d->rows; row++) {
        const float *beams = beam_line(d, row, flat);
        const float *below = beam_line(d, neighbour(row, -NEIGHBOUR_DISTANCE, d->rows), flat);
        const float *above = beam_line(d, neighbour(row, NEIGHBOUR_DISTANCE, d->rows), flat);
        for (int64_t x = 0; x < d->columns; x++) {
            const float beside = lam_fmin(beams[neighbour(x, -NEIGHBOUR_DISTANCE, d->columns)],
                                          beams[neighbour(x, NEIGHBOUR_DISTANCE, d->columns)]);
            const float around = lam_fmax(beside, lam_fmin(below[x], above[x]));
            if (beams[x] < lam_fmax(SHARE_OF_LEVEL * level, SHARE_OF_NEIGHBOURS * around))
                d->is_dead[row * d->columns + x] = true;
        }
    }
}

/* The steps from a dead pixel to the nearest live ones; 0 where there is none. */
typedef struct way {
    int32_t course;
    int64_t before, after;
} way;

static int64_t steps_to_live(const detector *d, int64_t x, int64_t row, int32_t course, int64_t sign)
{
    for (int64_t steps = 1; steps <= MOST_ROW_REACH; steps++) {
        x += sign * normalize_columns_a_step(course);
        row += sign * normalize_rows_a_step(course);
        if (x >= 0 && x < d->columns && row >= 0 && row < d->rows && !d->is_dead[row * d->columns + x])
            return steps;
    }
    return 0;
}

/* Less is better: a gap to bridge, or else a distance to carry one value over. */
static int64_t badness(way w)
{
    const int64_t steps = w.before + w.after;
    return steps == 0 ? INT64_MAX : w.before && w.after ? steps : 8 * steps;
}

/* `w` is the way along the row, which may be of any length. */
static void write_way(lam_fields *fields, const detector *d, int64_t x, int64_t row, way w)
{
    for (int32_t course = 1; course < NORMALIZE_COURSES; course++) {
        const way other = {course, steps_to_live(d, x, row, course, -1), steps_to_live(d, x, row, course, 1)};
        w = badness(other) < badness(w) ? other : w;
    }
    dark_line(d, row)[x] = (float)(NORMALIZE_COURSES * w.before + w.course);
    for (int flat = 0; flat < d->flat_count; flat++)
        beam_line(d, row, flat)[x] = (float)-w.after;

    const int64_t steps = lam_max(w.before, w.after);
    int64_t *reach = fields->reach;
    reach[LAM_COLUMN] = lam_max(reach[LAM_COLUMN], normalize_columns_a_step(w.course) ? steps : 0);
    reach[LAM_ROW] = lam_max(reach[LAM_ROW], normalize_rows_a_step(w.course) * steps);
    fields->dead_pixels++;
}

static void write_ways(lam_fields *fields, const detector *d)
{
    for (int64_t row = 0; row < d->rows; row++)
        for (int64_t first = 0, end = 0; first < d->columns; first = ++end) {
            while (end < d->columns && d->is_dead[row * d->columns + end])
                end++;
            for (int64_t x = first; x < end; x++)
                write_way(fields, d, x, row,
                          (way){0, first ? x - first + 1 : 0, end < d->columns ? end - x : 0});
        }
}

static lam_status survey(lam_fields *fields, const detector *d, lam_error *err)
{
    fields->level = INFINITY;
    for (int flat = 0; flat < d->flat_count; flat++) {
        const float level = find_level(d, flat);
        fields->level = fmin(fields->level, level);
        find_dead(d, flat, level);
    }
    write_ways(fields, d);
    if (fields->level > 0 && fields->dead_pixels < d->rows * d->columns)
        return LAM_OK;
    return lam_fail(
        err, LAM_ERR_DATA,
        "a flat is nowhere brighter than the dark; check --flat and --dark, which may be swapped");
}

lam_status lam_fields_make(lam_fields *fields, const lam_normalize_params *params, const int64_t size[3],
                           lam_error *err)
{
    bool has_image = params->dark.image;
    for (int flat = 0; flat < params->flat_count; flat++)
        has_image = has_image || params->flats[flat].image;
    detector d = {.columns = size[LAM_COLUMN],
                  .rows = has_image ? size[LAM_ROW] : 1,
                  .pitch = (1 + params->flat_count) * size[LAM_COLUMN],
                  .flat_count = params->flat_count};
    *fields = (lam_fields){.table_floats = 2 * size[LAM_VIEW] + d.rows * d.pitch,
                           .row_lines = has_image ? 1 + params->flat_count : 0};
    fields->table = malloc(fields->table_floats * sizeof *fields->table);
    d.is_dead = fields->table ? calloc(d.rows * d.columns, sizeof *d.is_dead) : NULL;
    if (!d.is_dead)
        return lam_fail_memory(err, "the flats");

    d.lines = fields->table + 2 * size[LAM_VIEW];
    list_blends(fields->table, params, size[LAM_VIEW]);
    subtract_dark(&d, params);
    const lam_status status = survey(fields, &d, err);
    free(d.is_dead);
    return status;
}
