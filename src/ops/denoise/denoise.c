/* Total-variation denoising: the options, and the choice of weight. Identical bytes on every back end. */
#include <math.h>
#include <stdlib.h>

#include "ops/denoise/noise.h"
#include "ops/denoise/tv.h"
#include "ops/registry.h"

/* Within these, every coefficient of the schedule is a normal float. */
#define LEAST_WEIGHT 1e-30
#define MOST_WEIGHT 1e30

struct denoise {
    lam_op op;
    double weight, lambda;
    int64_t iterations;
    bool is_stack;

    double noise; /* NaN unless it was estimated */
    lam_box sample[LAM_NOISE_BOXES];
    tv_stage *stages;
    lam_tv tv;
};

static const lam_option options[] = {
    {"weight", LAM_OPTION_REAL, offsetof(struct denoise, weight), "auto", 0, MOST_WEIGHT, .placeholder = "W",
     .help = "strength, in the data's units; auto follows the noise"},
    {"lambda", LAM_OPTION_REAL, offsetof(struct denoise, lambda), NULL, 0, 1e30, .above_min = true,
     .placeholder = "L", .help = "strength as TIGRE takes it: W = (max - min) / L"},
    {"iterations", LAM_OPTION_INTEGER, offsetof(struct denoise, iterations), "50", 1, 100000,
     .placeholder = "N", .help = "more come closer to the exact minimum"},
    {"stack", LAM_OPTION_FLAG, offsetof(struct denoise, is_stack),
     .help = "treat each section as an image of its own, with one weight for all"},
    {0},
};

static lam_status denoise_prepare(lam_op *op, lam_error *err)
{
    struct denoise *d = (struct denoise *)op;
    if (!isnan(d->weight) && !isnan(d->lambda))
        return lam_fail(err, LAM_ERR_USAGE, "--weight and --lambda both set the strength; give one");

    if (!isnan(d->lambda))
        op->inquiry.wants_range = true;
    else if (isnan(d->weight))
        op->inquiry = (lam_inquiry){d->sample, lam_noise_sample(op->in.size, d->sample)};
    d->noise = NAN;
    d->tv = (lam_tv){
        .count = lam_tv_stage_count(d->iterations),
        .starts = true,
        .ends = true,
        .is_stack = d->is_stack || op->in.size[LAM_Z] == 1,
        .size = {op->in.size[LAM_X], op->in.size[LAM_Y], op->in.size[LAM_Z]},
    };
    d->tv.stages = d->stages = calloc(d->tv.count, sizeof *d->stages);
    op->max_parts = (int)(d->tv.count / TV_FUSED);
    op->out.is_stack = op->in.is_stack || d->is_stack;
    return d->stages ? LAM_OK : lam_fail_memory(err, "the iterations");
}

/* The weight of least error on piecewise constant phantoms, in standard deviations of the noise. It hardly
 * depends on the noise level. It grows slowly with size, since fewer voxels then lie on an edge, where
 * smoothing costs contrast. */
static double weight_per_sigma(const int64_t size[3], const bool axes[3])
{
    static const struct {
        double at_64, per_doubling;
    } fits[] = {{0, 0}, {1.5, 0.7}, {0.75, 0.13}, {0.545, 0.065}};

    const int dimensions = axes[0] + axes[1] + axes[2];
    double doublings = 0;
    for (int axis = 0; axis < 3; axis++)
        doublings += axes[axis] ? log2((double)size[axis] / 64) / dimensions : 0;
    return fits[dimensions].at_64 + fits[dimensions].per_doubling * fmin(fmax(doublings, -1), 4);
}

static lam_status choose_weight(struct denoise *d, const lam_findings *findings, const bool axes[3],
                                lam_error *err)
{
    if (!isnan(d->lambda)) {
        d->weight = ((double)findings->highest - findings->lowest) / d->lambda;
    } else if (isnan(d->weight)) {
        LAM_TRY(lam_noise_estimate(&d->op.inquiry, findings->voxels, axes, &d->noise, err));
        d->weight = lam_round_digits(weight_per_sigma(d->op.in.size, axes) * d->noise, 4);
        if (d->weight == 0)
            lam_notice(&findings->notices,
                       "denoise: found no noise, so nothing is smoothed; set --weight to smooth anyway");
    }
    return LAM_OK;
}

static lam_status denoise_measure(lam_op *op, const lam_findings *findings, lam_error *err)
{
    struct denoise *d = (struct denoise *)op;
    const bool axes[3] = {op->in.size[LAM_X] > 1, op->in.size[LAM_Y] > 1, !d->tv.is_stack};

    LAM_TRY(choose_weight(d, findings, axes, err));
    if (d->weight != 0 && !(d->weight >= LEAST_WEIGHT && d->weight <= MOST_WEIGHT))
        return lam_fail(err, LAM_ERR_DATA, "denoise: a weight of %g is outside %g to %g; rescale the data",
                        d->weight, LEAST_WEIGHT, MOST_WEIGHT);
    lam_tv_schedule(d->stages, d->iterations, d->weight, axes[0] + axes[1] + axes[2]);
    return LAM_OK;
}

static const lam_tv *tv_of(const lam_op *op)
{
    return &((const struct denoise *)op)->tv;
}

static lam_status denoise_load(const lam_op *op, lam_device *device, lam_error *err)
{
    (void)op;
    return lam_tv_load(device, err);
}

static lam_box denoise_need(const lam_op *op, lam_box out)
{
    return lam_tv_need(tv_of(op), out);
}

static int64_t denoise_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    return lam_tv_scratch(tv_of(op), march);
}

static double denoise_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    return lam_tv_cost(tv_of(op), march, device);
}

static lam_status denoise_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    return lam_tv_run(tv_of(op), call, err);
}

static void denoise_divide(lam_op *part, int index, int count)
{
    lam_tv *tv = &((struct denoise *)part)->tv;
    const int64_t grains = tv->count / TV_FUSED;
    const int64_t first = grains * index / count, end = grains * (index + 1) / count;
    tv->stages += first * TV_FUSED;
    tv->count = (end - first) * TV_FUSED;
    tv->starts = index == 0;
    tv->ends = index == count - 1;
    part->in_channels = tv->starts ? 1 : 1 + TV_CHANNELS;
    part->out_channels = tv->ends ? 1 : 1 + TV_CHANNELS;
}

static bool denoise_report(const lam_op *op, json_t *step)
{
    const double noise = ((const struct denoise *)op)->noise;
    return isnan(noise) || json_object_set_new(step, "noise", json_real(noise)) == 0;
}

static void denoise_release(lam_op *op)
{
    free(((struct denoise *)op)->stages);
}

const lam_op_class lam_op_denoise = {
    .name = "denoise",
    .summary = "remove noise and keep edges, by total variation",
    .help =
        "Finds the volume u that minimises |u - f|^2 / 2 + W TV(u), where f is the input and TV is the "
        "isotropic total variation. A larger W smooths more, and also lowers the contrast of small features.",
    .overflow_cure = "raise --weight, or remove extreme outliers",
    .options = options,
    .size = sizeof(struct denoise),
    .carries_state = true,
    .prepare = denoise_prepare,
    .measure = denoise_measure,
    .load = denoise_load,
    .need = denoise_need,
    .scratch = denoise_scratch,
    .cost = denoise_cost,
    .run = denoise_run,
    .divide = denoise_divide,
    .report = denoise_report,
    .release = denoise_release,
};
