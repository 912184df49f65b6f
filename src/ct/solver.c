/* The methods. Each leaves its answer in the problem's first volume. */
#include "ct/solver.h"

#include <math.h>
#include <stdlib.h>

#include "ct/problem.h"

/* From all ones the power method is close after a few rounds, but always from below. */
#define POWER_ROUNDS 4
#define POWER_MARGIN 1.05

/* The automatic weight of FISTA's denoising, as a share of the attenuation that would fill the volume evenly.
 */
#define WEIGHT_SHARE 0.005

/* A gradient below this share of |A| |r| is rounding error, and steps along it grow without bound. */
#define CONVERGED 1e-6

/* Norms sum float squares, which vanish for faint data. A power of two lifts those exactly. */
#define FAINT 0x1p-30
#define LIFT 0x1p50

struct solver {
    lam_op op;
    const lam_geometry *geometry;
    double scale;
    lam_solving *solving;
    lam_problem problem;
    double *residuals, b_norm;
    double unit; /* of the vectors' values, in the result's */
};

static const lam_blend zeros = {0}, ones = {.offset = 1}, same = {.gain = 1};

static lam_blend sum(double gain, double weight, lam_vector *addend)
{
    return (lam_blend){.gain = gain, .weight = weight, .addend = &addend->source};
}

static lam_status project_all(lam_problem *p, lam_vector *to, lam_vector *x, lam_blend blend, lam_error *err)
{
    for (int64_t subset = 0; subset < p->subsets; subset++)
        LAM_TRY(lam_problem_project(p, subset, to, x, blend, err));
    return LAM_OK;
}

static lam_status note_residual(struct solver *s, int64_t iteration, lam_vector *r, lam_error *err)
{
    double norm;
    LAM_TRY(lam_problem_norm(&s->problem, r, &norm, err));
    s->residuals[iteration] = s->b_norm > 0 ? norm / s->b_norm : 0;
    return LAM_OK;
}

/* ---- SIRT and OS-SART: x += relaxation C A' R (b - A x), where R and C divide by A's row and column sums
 * ---- */

/* Steps of the golden section take each subset once, and each far from those just before it. */
static int64_t subset_step(int64_t subsets)
{
    for (int64_t step = lam_max(1, llround(0.381966 * (double)subsets));; step++) {
        int64_t a = subsets, b = step;
        for (int64_t rest; b; a = b, b = rest)
            rest = a % b;
        if (a == 1)
            return step;
    }
}

static lam_status sart(struct solver *s, lam_error *err)
{
    lam_problem *p = &s->problem;
    const lam_solving *asked = s->solving;
    lam_vector *x = &p->volumes[0], *column_sums = &p->volumes[1];
    lam_vector *b = &p->sinograms[0], *r = &p->sinograms[1], *row_sums = &p->sinograms[2];

    /* Each voxel's largest sum over the subsets keeps every step stable, and takes one volume, not one for
     * each. */
    LAM_TRY(lam_problem_blend(p, x, NULL, ones, err));
    LAM_TRY(project_all(p, row_sums, x, same, err));
    const lam_blend larger = {.gain = 1, .addend = &column_sums->source, .takes_larger = true};
    for (int64_t subset = 0; subset < p->subsets; subset++)
        LAM_TRY(lam_problem_transpose(p, subset, column_sums, NULL, ones, subset ? larger : same, err));

    const lam_blend per_length = {.gain = 1, .divisor = &row_sums->source};
    lam_blend update = sum(asked->relaxation, 1, x);
    update.divisor = &column_sums->source;
    update.is_nonnegative = asked->is_nonnegative;
    const int64_t step = subset_step(p->subsets);

    LAM_TRY(lam_problem_blend(p, x, NULL, zeros, err));
    for (int64_t i = 0; i < asked->iterations; i++) {
        for (int64_t turn = 0; turn < p->subsets; turn++) {
            const int64_t subset = turn * step % p->subsets;
            LAM_TRY(lam_problem_project(p, subset, r, x, sum(-1, 1, b), err));
            LAM_TRY(lam_problem_transpose(p, subset, x, r, per_length, update, err));
        }
        LAM_TRY(note_residual(s, i, r, err));
    }
    LAM_TRY(project_all(p, r, x, sum(-1, 1, b), err));
    return note_residual(s, asked->iterations, r, err);
}

/* ---- Conjugate gradients on the normal equations (Hestenes and Stiefel, 1952) ---- */

static lam_status cgls(struct solver *s, lam_error *err)
{
    lam_problem *p = &s->problem;
    lam_vector *x = &p->volumes[0], *direction = &p->volumes[1], *gradient = &p->volumes[2];
    lam_vector *r = &p->sinograms[0], *q = &p->sinograms[1];

    LAM_TRY(lam_problem_blend(p, x, NULL, zeros, err));
    LAM_TRY(lam_problem_blend(p, direction, NULL, zeros, err));
    double last_slope = 0, a_norm = 0;
    int64_t i = 0;
    for (; i < s->solving->iterations; i++) {
        double slope, q_norm;
        LAM_TRY(note_residual(s, i, r, err));
        LAM_TRY(lam_problem_transpose(p, 0, gradient, r, same, same, err));
        LAM_TRY(lam_problem_norm(p, gradient, &slope, err));
        if (slope <= CONVERGED * a_norm * s->residuals[i] * s->b_norm)
            break;
        const double beta = last_slope > 0 ? pow(slope / last_slope, 2) : 0;
        LAM_TRY(lam_problem_blend(p, direction, gradient, sum(1, beta, direction), err));
        LAM_TRY(lam_problem_project(p, 0, q, direction, same, err));
        LAM_TRY(lam_problem_norm(p, q, &q_norm, err));
        const double alpha = q_norm > 0 ? pow(slope / q_norm, 2) : 0;
        LAM_TRY(lam_problem_blend(p, x, direction, sum(alpha, 1, x), err));
        LAM_TRY(lam_problem_blend(p, r, q, sum(-alpha, 1, r), err));
        last_slope = slope;
        a_norm = i == 0 ? q_norm / slope : a_norm;
    }
    LAM_TRY(note_residual(s, i, r, err));
    for (; i < s->solving->iterations; i++)
        s->residuals[i + 1] = s->residuals[i];
    return LAM_OK;
}

/* ---- FISTA (Beck and Teboulle, 2009): a gradient step, our denoiser, and momentum ---- */

/* The largest eigenvalue of A'A, and |A 1|. */
static lam_status weigh_operator(lam_problem *p, double *largest, double *ones_norm, lam_error *err)
{
    lam_vector *v = &p->volumes[0], *image = &p->sinograms[1];
    double length;
    LAM_TRY(lam_problem_blend(p, v, NULL, ones, err));
    for (int round = 0; round < POWER_ROUNDS; round++) {
        LAM_TRY(lam_problem_project(p, 0, image, v, same, err));
        LAM_TRY(lam_problem_norm(p, image, &length, err));
        if (length == 0)
            return lam_fail(err, LAM_ERR_USAGE, "no ray passes through the volume; check the geometry");
        *ones_norm = round == 0 ? length : *ones_norm;
        LAM_TRY(lam_problem_transpose(p, 0, v, image, (lam_blend){.gain = 1 / length}, same, err));
        LAM_TRY(lam_problem_norm(p, v, &length, err));
        *largest = POWER_MARGIN * length * length;
    }
    return LAM_OK;
}

static lam_status fista(struct solver *s, lam_error *err)
{
    lam_problem *p = &s->problem;
    lam_solving *asked = s->solving;
    lam_vector *ahead = &p->volumes[2], *b = &p->sinograms[0], *r = &p->sinograms[1];
    lam_vector *x = &p->volumes[asked->iterations % 2], *next = &p->volumes[1 - asked->iterations % 2];

    double largest = 0, ones_norm = 0;
    LAM_TRY(weigh_operator(p, &largest, &ones_norm, err));
    if (isnan(asked->weight))
        asked->weight = lam_round_digits(WEIGHT_SHARE * s->b_norm / ones_norm * s->unit, 4);
    LAM_TRY(lam_problem_set_weight(p, asked->weight / s->unit, err));

    LAM_TRY(lam_problem_blend(p, x, NULL, zeros, err));
    LAM_TRY(lam_problem_blend(p, ahead, NULL, zeros, err));
    double t = 1;
    for (int64_t i = 0; i < asked->iterations; i++) {
        LAM_TRY(lam_problem_project(p, 0, r, ahead, sum(-1, 1, b), err));
        LAM_TRY(note_residual(s, i, r, err));
        LAM_TRY(lam_problem_transpose(p, 0, ahead, r, same, sum(1 / largest, 1, ahead), err));
        LAM_TRY(lam_problem_denoise(p, next, ahead,
                                    (lam_blend){.gain = 1, .is_nonnegative = asked->is_nonnegative}, err));

        const double next_t = (1 + sqrt(1 + 4 * t * t)) / 2, momentum = (t - 1) / next_t;
        LAM_TRY(lam_problem_blend(p, ahead, next, sum(1 + momentum, -momentum, x), err));
        lam_vector *const was = x;
        x = next;
        next = was;
        t = next_t;
    }
    LAM_TRY(lam_problem_project(p, 0, r, x, sum(-1, 1, b), err));
    return note_residual(s, asked->iterations, r, err);
}

/* ---- The operation ---- */

static const struct method {
    lam_status (*run)(struct solver *s, lam_error *err);
    int volumes, sinograms, extra_projections;
} methods[] = {
    [LAM_METHOD_SIRT] = {sart, 2, 3, 3},
    [LAM_METHOD_OS_SART] = {sart, 2, 3, 3},
    [LAM_METHOD_CGLS] = {cgls, 3, 2, 0},
    [LAM_METHOD_FISTA_TV] = {fista, 3, 2, 2 * POWER_ROUNDS + 1},
};

static lam_status weigh_data(struct solver *s, lam_error *err)
{
    lam_vector *b = &s->problem.sinograms[0];
    s->unit = s->scale;
    for (int lifts = 0;; lifts++) {
        LAM_TRY(lam_problem_norm(&s->problem, b, &s->b_norm, err));
        if (s->b_norm >= FAINT || lifts == 2)
            return LAM_OK;
        LAM_TRY(lam_problem_blend(&s->problem, b, b, (lam_blend){.gain = LIFT}, err));
        s->unit /= LIFT;
    }
}

static lam_status solve(struct solver *s, lam_run *run, lam_stash *result, lam_error *err)
{
    lam_problem *p = &s->problem;
    lam_solving *asked = s->solving;
    const struct method *method = &methods[asked->method];
    LAM_TRY(lam_problem_begin(p, run, method->volumes, method->sinograms,
                              2 * asked->iterations + method->extra_projections, err));
    LAM_TRY(weigh_data(s, err));
    LAM_TRY(method->run(s, err));

    asked->residuals = s->residuals;
    if (s->residuals[asked->iterations] > 0.5 && !asked->is_mostly_noise)
        lam_notice(
            &run->notices,
            "reconstruct: the result still misses %.0f%% of the projections; check the geometry and that "
            "--size holds the whole sample, or raise --iterations",
            100 * s->residuals[asked->iterations]);
    return lam_problem_blend(p, result, &p->volumes[0], (lam_blend){.gain = s->unit}, err);
}

static lam_status solver_solve(lam_op *op, lam_run *run, lam_stash *result, lam_error *err)
{
    struct solver *s = (struct solver *)op;
    return lam_problem_end(&s->problem, solve(s, run, result, err));
}

static lam_status solver_prepare(lam_op *op, lam_error *err)
{
    struct solver *s = (struct solver *)op;
    for (int axis = 0; axis < 3; axis++)
        op->out.size[axis] = s->geometry->volume[axis];
    s->residuals = calloc(s->solving->iterations + 1, sizeof *s->residuals);
    if (!s->residuals)
        return lam_fail_memory(err, "a solver");
    return lam_problem_create(&s->problem, s->geometry, lam_max(1, s->solving->subsets),
                              s->solving->method == LAM_METHOD_FISTA_TV, err);
}

static lam_status solver_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const lam_problem *p = &((const struct solver *)op)->problem;
    return lam_passes_load(p->passes, p->pass_count, device, err);
}

static lam_status solver_least_bytes(const lam_op *op, const lam_budget *budget, int64_t *bytes,
                                     lam_error *err)
{
    const lam_problem *p = &((const struct solver *)op)->problem;
    return lam_passes_least_bytes(p->passes, p->pass_count, budget, bytes, err);
}

static void solver_release(lam_op *op)
{
    struct solver *s = (struct solver *)op;
    lam_problem_release(&s->problem);
    free(s->residuals);
}

lam_op *lam_solver_create(const lam_geometry *geometry, double scale, lam_solving *solving)
{
    static const lam_op_class type = {
        .name = "solve",
        .size = sizeof(struct solver),
        .prepare = solver_prepare,
        .load = solver_load,
        .need = lam_op_need_all,
        .solve = solver_solve,
        .least_bytes = solver_least_bytes,
        .release = solver_release,
    };
    struct solver *s = (struct solver *)lam_op_create(&type);
    if (s) {
        s->geometry = geometry;
        s->scale = scale;
        s->solving = solving;
    }
    return (lam_op *)s;
}
