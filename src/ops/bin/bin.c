/* Binning: the options, and the size of the result. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "gpu/fft.h"
#include "ops/bin/methods.h"
#include "ops/bin/place.h"
#include "ops/registry.h"

enum method {
    MEAN,
    LANCZOS,
    FOURIER,
};

struct bin {
    lam_op op;
    double factor[3]; /* as given, until prepare() makes it each axis's */
    int method;
    bool is_stack;

    float *weights;
    lam_bin passes;
};

static const char *const methods[] = {"mean", "lanczos", "fourier", NULL};

static const lam_option options[] = {
    {"factor", LAM_OPTION_REALS, offsetof(struct bin, factor), NULL, 1, LAM_MAX_AXIS,
     .placeholder = "F|FX,FY,FZ", .is_per_axis = true,
     .help = "how much to shrink, and required; two numbers are for x and y"},
    {"method", LAM_OPTION_CHOICE, offsetof(struct bin, method), "mean", .choices = methods,
     .help = "average blocks, filter with less aliasing, or crop the transform"},
    {"stack", LAM_OPTION_FLAG, offsetof(struct bin, is_stack),
     .help = "treat each section as an image of its own, and keep them all"},
    {0},
};

static lam_status spread_factor(struct bin *b, lam_error *err)
{
    double *factor = b->factor;
    if (isnan(factor[LAM_X]))
        return lam_fail(err, LAM_ERR_USAGE, "bin needs a factor, such as --factor 2");
    if (b->is_stack && factor[LAM_Z] > 1)
        return lam_fail(err, LAM_ERR_USAGE,
                        "bin: --stack keeps every section, but --factor bins z by %.15g; leave one out",
                        factor[LAM_Z]);

    const double single = isnan(factor[LAM_Y]) ? factor[LAM_X] : NAN;
    for (int axis = 0; axis < 3; axis++) {
        if (b->method != FOURIER && factor[axis] > floor(factor[axis]))
            return lam_fail(err, LAM_ERR_USAGE,
                            "bin: --method %s takes whole factors; for --factor %.15g use --method fourier",
                            methods[b->method], factor[axis]);
        if (!isnan(single))
            factor[axis] = b->op.in.size[axis] == 1 || (axis == LAM_Z && b->is_stack) ? 1 : single;
        else if (isnan(factor[axis]))
            factor[axis] = 1;
    }
    return LAM_OK;
}

static lam_status check_axis(const struct bin *b, int axis, lam_error *err)
{
    const int64_t length = b->op.in.size[axis];
    if (b->factor[axis] > (double)length)
        return lam_fail(err, LAM_ERR_USAGE,
                        "bin: --factor %.15g is larger than the %c axis, whose length is %" PRId64
                        "; lower it, or give one for each axis as FX,FY,FZ%s",
                        b->factor[axis], "xyz"[axis], length,
                        axis == LAM_Z ? ", or use --stack for separate images" : "");
    if (b->method == FOURIER && b->op.out.size[axis] != length && length > LAM_FFT_MAX_LENGTH)
        return lam_fail(err, LAM_ERR_USAGE,
                        "bin: the %c axis has length %" PRId64
                        ", and --method fourier takes at most %d; use --method lanczos",
                        "xyz"[axis], length, LAM_FFT_MAX_LENGTH);
    return LAM_OK;
}

static lam_status bin_prepare(lam_op *op, lam_error *err)
{
    struct bin *b = (struct bin *)op;
    lam_bin *passes = &b->passes;
    LAM_TRY(spread_factor(b, err));

    /* A crop keeps the phases, and so the first sample's place and the period. The others sample the centres
     * of blocks. */
    const bool crops = b->method == FOURIER;
    double shift[3];
    for (int axis = 0; axis < 3; axis++) {
        const double factor = b->factor[axis], length = (double)op->in.size[axis];
        op->out.size[axis] = (int64_t)(crops ? rint(length / factor) : floor(length / factor));
        LAM_TRY(check_axis(b, axis, err));
        op->spacing[axis] = crops ? length / (double)op->out.size[axis] : factor;
        shift[axis] = crops ? 0 : (factor - 1) / 2;
        passes->from[axis] = op->in.size[axis];
        passes->to[axis] = op->out.size[axis];
        passes->factor[axis] = (int64_t)factor;
    }
    lam_bin_place(&op->out, &op->in, op->spacing, shift);
    op->out.is_stack = op->in.is_stack || b->is_stack;

    passes->method = crops                  ? &lam_bin_fourier
                     : b->method == LANCZOS ? &lam_bin_lanczos
                                            : lam_bin_mean(passes->factor);
    lam_bin_list_passes(passes);
    op->max_parts = (int)lam_max(passes->count, 1);
    op->uses_fft = crops && passes->count > 0;
    op->is_light = b->method == MEAN || passes->count == 0;
    if (b->method != LANCZOS)
        return LAM_OK;
    op->table.shape = (lam_texture_shape){2, {0, 1, 1}};
    op->table.values = b->weights = lam_bin_lanczos_weights(passes, &op->table.shape.size[LAM_X]);
    return b->weights ? LAM_OK : lam_fail_memory(err, "the filter");
}

static const lam_bin *passes_of(const lam_op *op)
{
    return &((const struct bin *)op)->passes;
}

static lam_status bin_load(const lam_op *op, lam_device *device, lam_error *err)
{
    LAM_TRY(passes_of(op)->method->load(passes_of(op), device, err));
    return lam_kernel_load(device, &lam_window_copy_kernel, err);
}

static lam_box bin_need(const lam_op *op, lam_box out)
{
    return lam_bin_need(passes_of(op), out);
}

static int64_t bin_scratch(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    return lam_bin_scratch(passes_of(op), march, device);
}

static double bin_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    (void)device;
    return lam_bin_cost(passes_of(op), march);
}

static lam_status bin_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    return lam_bin_run(passes_of(op), call, err);
}

static void bin_divide(lam_op *part, int index, int count)
{
    lam_bin_divide(&((struct bin *)part)->passes, part, index, count);
}

static void bin_release(lam_op *op)
{
    free(((struct bin *)op)->weights);
}

const lam_op_class lam_op_bin = {
    .name = "bin",
    .summary = "shrink by block means, a Lanczos filter or Fourier cropping",
    .help =
        "A single factor skips axes of length 1, and z under --stack. mean and lanczos take whole factors "
        "and give n div F samples, at the centres of blocks that start at index 0. fourier takes any "
        "factor and gives round(n / F) samples. The voxel size and origin follow, so that the result "
        "overlays its source.",
    .options = options,
    .size = sizeof(struct bin),
    .carries_state = true,
    .prepare = bin_prepare,
    .load = bin_load,
    .need = bin_need,
    .scratch = bin_scratch,
    .cost = bin_cost,
    .run = bin_run,
    .divide = bin_divide,
    .release = bin_release,
};
