#include "cryo/motion_field.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In standard deviations of chi-squared: what some group of weights must show for there to be local motion at
 * all, and what is then taken off each. */
#define PROOF_SIGMAS 7
#define TOLL_SIGMAS 1.5

typedef double field_weights[MOTION_ORDERS][MOTION_TERMS][2];
typedef double field_matrix[MOTION_TERMS][MOTION_TERMS];

struct field_cell {
    double curvature, pull[MOTION_ORDERS][2];
};

/* By Gram and Schmidt, from the powers of the root of time: ice moves fastest at first. */
static void make_courses(lam_motion_field *field)
{
    const int64_t frames = field->frames;
    for (int k = 0; k < field->orders; k++) {
        double mean = 0, squares = 0;
        for (int64_t t = 0; t < frames; t++) {
            field->course[t][k] =
                sqrt(0.1 + (double)t / (double)(frames - 1)) * (k ? field->course[t][k - 1] : 1);
            mean += field->course[t][k] / (double)frames;
        }
        for (int64_t t = 0; t < frames; t++)
            field->course[t][k] -= mean;
        for (int j = 0; j < k; j++) {
            double product = 0;
            for (int64_t t = 0; t < frames; t++)
                product += field->course[t][k] * field->course[t][j];
            for (int64_t t = 0; t < frames; t++)
                field->course[t][k] -= product * field->course[t][j];
        }
        for (int64_t t = 0; t < frames; t++)
            squares += field->course[t][k] * field->course[t][k];
        for (int64_t t = 0; t < frames; t++)
            field->course[t][k] /= sqrt(squares);
    }
}

bool lam_motion_field_init(lam_motion_field *field, int64_t frames, int64_t most_cells)
{
    *field = (lam_motion_field){frames, (int)lam_min(frames - 1, MOTION_ORDERS),
                                .course = calloc(frames, sizeof *field->course),
                                .cell = calloc(most_cells + 1, sizeof *field->cell)};
    if (field->course)
        make_courses(field);
    return field->course && field->cell;
}

void lam_motion_field_release(lam_motion_field *field)
{
    free(field->course);
    free(field->cell);
}

void lam_motion_field_reset(lam_motion_field *field, int64_t across, int64_t down)
{
    field->cells[0] = across;
    field->cells[1] = down;
    memset(field->weights, 0, sizeof field->weights);
}

void lam_motion_field_add(const lam_motion_field *field, int64_t frame, double scale,
                          float to[MOTION_TERMS][2])
{
    for (int k = 0; k < field->orders; k++)
        for (int i = 0; i < MOTION_TERMS; i++)
            for (int axis = 0; axis < 2; axis++)
                to[i][axis] += (float)(scale * field->course[frame][k] * field->weights[k][i][axis]);
}

void lam_motion_field_give_constant(lam_motion_field *field, double (*corrections)[2])
{
    for (int k = 0; k < field->orders; k++) {
        for (int axis = 0; axis < 2; axis++) {
            for (int64_t t = 0; t < field->frames; t++)
                corrections[t][axis] -= field->course[t][k] * field->weights[k][0][axis];
            field->weights[k][0][axis] = 0;
        }
    }
}

static int first_term(int degree)
{
    return degree * (degree + 1) / 2;
}

static double rms_of(const double (*weights)[MOTION_TERMS][2], int64_t frames)
{
    double squares = 0;
    for (int k = 0; k < MOTION_ORDERS; k++) {
        for (int degree = 0; degree <= MOTION_DEGREE; degree++) {
            for (int j = 0; j <= degree; j++) {
                const double *w = weights[k][first_term(degree) + j];
                squares += (w[0] * w[0] + w[1] * w[1]) / ((2 * j + 1) * (2 * (degree - j) + 1));
            }
        }
    }
    return sqrt(squares / (double)frames);
}

double lam_motion_field_rms(const lam_motion_field *field)
{
    return rms_of(field->weights, field->frames);
}

/* Projects each cell's pulls on the courses. Returns the mean curvature, and the variance of a pull for each
 * unit of it, which is judged by the scatter that the courses leave. */
static double gather_cells(lam_motion_field *field, const float *pulls, double *variance)
{
    const int64_t count = field->cells[0] * field->cells[1], frames = field->frames;
    double curvature = 0, squares = 0, explained = 0;
    memset(field->cell, 0, count * sizeof *field->cell);
    for (int64_t t = 0; t < frames; t++) {
        for (struct field_cell *cell = field->cell; cell < field->cell + count; cell++, pulls += 3) {
            for (int k = 0; k < field->orders; k++)
                for (int axis = 0; axis < 2; axis++)
                    cell->pull[k][axis] += field->course[t][k] * pulls[axis];
            cell->curvature += pulls[2] / (double)frames;
            curvature += pulls[2] / (double)(frames * count);
            squares += (double)pulls[0] * pulls[0] + (double)pulls[1] * pulls[1];
        }
    }
    const int fitted = frames > 2 * MOTION_ORDERS ? field->orders : 0;
    for (int64_t c = 0; c < count; c++)
        for (int k = 0; k < fitted; k++)
            for (int axis = 0; axis < 2; axis++)
                explained += field->cell[c].pull[k][axis] * field->cell[c].pull[k][axis];
    *variance = (squares - explained) / (2 * (double)(count * (frames - 1 - fitted)) * curvature);
    return curvature;
}

/* Gauss and Jordan's way, for a positive definite matrix. */
static void invert(field_matrix a, int count)
{
    for (int k = 0; k < count; k++) {
        const double pivot = 1 / a[k][k];
        a[k][k] = 1;
        for (int j = 0; j < count; j++)
            a[k][j] *= pivot;
        for (int i = 0; i < count; i++) {
            const double factor = a[i][k];
            if (i == k)
                continue;
            a[i][k] = 0;
            for (int j = 0; j < count; j++)
                a[i][j] -= factor * a[k][j];
        }
    }
}

/* The normal equations. An empty patch counts as one that is content, which keeps the field tame over holes.
 */
static void set_up(const lam_motion_field *field, double curvature, field_matrix matrix, field_weights sides)
{
    for (int64_t c = 0; c < field->cells[0] * field->cells[1]; c++) {
        const struct field_cell *cell = &field->cell[c];
        const int64_t x = c % field->cells[0], y = c / field->cells[0];
        const double weight = fmax(cell->curvature, curvature / 4);
        float terms[MOTION_TERMS];
        motion_basis((float)(2 * x + 1) / (float)field->cells[0] - 1,
                     (float)(2 * y + 1) / (float)field->cells[1] - 1, terms);
        for (int i = 0; i < MOTION_TERMS; i++) {
            for (int j = 0; j < MOTION_TERMS; j++)
                matrix[i][j] += weight * terms[i] * terms[j];
            for (int k = 0; k < field->orders; k++)
                for (int axis = 0; axis < 2; axis++)
                    sides[k][i][axis] += terms[i] * cell->pull[k][axis];
        }
    }
}

/* Shrinks the weights of each order and degree together, as James and Stein would. */
static void shrink(field_weights weights, int orders, int degrees, field_matrix inverse, double variance)
{
    bool has_proof = false;
    for (int k = 0; k < orders; k++) {

        for (int degree = 0; degree <= degrees; degree++) {
            const int first = first_term(degree), end = first_term(degree + 1);
            const double freedom = 2 * (end - first), spread = sqrt(2 * freedom);
            double chi_squared = 0;
            for (int i = first; i < end; i++)
                for (int axis = 0; axis < 2; axis++)
                    chi_squared += weights[k][i][axis] * weights[k][i][axis] / (variance * inverse[i][i]);
            has_proof |= degree > 0 && chi_squared > freedom + PROOF_SIGMAS * spread;
            const double kept = fmax(0, 1 - (freedom + TOLL_SIGMAS * spread) / chi_squared);
            for (int i = first; i < end; i++)
                for (int axis = 0; axis < 2; axis++)
                    weights[k][i][axis] *= kept;
        }
    }
    if (!has_proof)
        memset(weights, 0, sizeof(field_weights));
}

double lam_motion_field_refine(lam_motion_field *field, bool fits_constant, const float *pulls)
{
    double variance;
    const double curvature = gather_cells(field, pulls, &variance);
    const int degrees = (int)lam_min(MOTION_DEGREE, lam_min(field->cells[0], field->cells[1]) / 2);
    const int terms = first_term(degrees + 1);
    field_weights next = {{{0}}};

    if (curvature > 0 && variance > 0) {
        field_matrix inverse = {{0}};
        field_weights sides = {{{0}}};
        set_up(field, curvature, inverse, sides);
        invert(inverse, terms);
        const double share = 1 - 1 / (double)field->frames; /* the others move too */
        memcpy(next, field->weights, sizeof next);
        for (int k = 0; k < field->orders; k++)
            for (int i = !fits_constant; i < terms; i++)
                for (int j = 0; j < terms; j++)
                    for (int axis = 0; axis < 2; axis++)
                        next[k][i][axis] += share * inverse[i][j] * sides[k][j][axis];
        shrink(next, field->orders, degrees, inverse, variance * share * share);
    }

    for (int k = 0; k < MOTION_ORDERS; k++)
        for (int i = 0; i < MOTION_TERMS; i++)
            for (int axis = 0; axis < 2; axis++)
                field->weights[k][i][axis] -= next[k][i][axis];
    const double step = lam_motion_field_rms(field);
    memcpy(field->weights, next, sizeof next);
    return step;
}
