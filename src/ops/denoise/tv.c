#include "ops/denoise/tv.h"

#include <math.h>

#include "ops/denoise/tv_shapes.h"

extern const lam_module lam_module_tv_staged, lam_module_tv_wide, lam_module_tv_narrow;

/* The first primal step, and the convexity that the acceleration assumes. On real CT and cryo-ET volumes
 * the error after 50 iterations is within 10% of its least for steps of 0.5 to 1 and 0.3 to 0.45. */
#define FIRST_STEP 0.6
#define CONVEXITY 0.35

/* The first stage has no primal update to make and the last no dual one, hence one more than the iterations.
 */
int64_t lam_tv_stage_count(int64_t iterations)
{
    return lam_round_up(iterations + 1, TV_FUSED);
}

void lam_tv_schedule(tv_stage *stages, int64_t iterations, double weight, int dimensions)
{
    const int64_t count = lam_tv_stage_count(iterations);
    for (int64_t i = 0; i < count; i++)
        stages[i] = (tv_stage){0};
    if (weight == 0 || dimensions == 0)
        return;

    /* u = f + scale * sum. Starting from the root of the weight keeps both factors far from float's limits.
     */
    double tau = FIRST_STEP, sigma = 1 / (4 * dimensions * tau), scale = sqrt(weight);
    tv_stage *stage = &stages[count - iterations - 1];
    for (int64_t i = 0; i < iterations; i++) {
        stage->step = (float)(sigma / weight);
        stage++;
        const double theta = 1 / sqrt(1 + 2 * CONVEXITY * tau), before = scale;
        const double ahead = i + 1 < iterations ? theta : 0; /* the last stage's extrapolation is u itself */
        scale /= 1 + tau;
        stage->gain = (float)(tau * weight / before);
        stage->from_sum = (float)(scale + ahead * (scale - before));
        stage->from_div = (float)(ahead * tau * weight);
        tau *= theta;
        sigma /= theta;
    }
}

/* ---- Kernels ---- */

#define GPU_VARIANT(name, SHAPE)                                       \
    {                                                                  \
        {"lam_tv_" #name, &lam_module_tv_##name, SHAPE(TV_THREADS_OF), \
         INT64_C(16) * (int)SHAPE(TV_VECTORS_OF)},                     \
            SHAPE(TV_WIDTH_OF), SHAPE(TV_HEIGHT_OF)                    \
    }

/* The quickest first. */
static const tv_variant gpu_variants[] = {GPU_VARIANT(staged, TV_STAGED), GPU_VARIANT(wide, TV_WIDE),
                                          GPU_VARIANT(narrow, TV_NARROW)};

static const tv_variant *variant_for(const lam_device_info *device)
{
    if (device->runs_cpu_kernels)
        return &lam_tv_cpu;
    const tv_variant *variant = gpu_variants;
    while (variant < &gpu_variants[LAM_COUNT(gpu_variants) - 1] &&
           (variant->kernel.threads > device->max_threads ||
            variant->kernel.shared_bytes > device->shared_bytes))
        variant++;
    return variant;
}

lam_status lam_tv_load(lam_device *device, lam_error *err)
{
    return lam_kernel_load(device, &variant_for(lam_device_describe(device))->kernel, err);
}

/* Shares `pass->out` among blocks, and returns how many. The tiles of a last, partial wave are cut along z
 * to fill the processors that would stand idle, although each piece must warm its pipeline anew. */
static int64_t lay_tiles(tv_pass *pass, const tv_variant *variant, const lam_device_info *device)
{
    const int64_t x0 = lam_round_down(pass->out.x0, 8), width = pass->out.x1 - x0;
    const int64_t height = pass->out.y1 - pass->out.y0, planes = pass->out.z1 - pass->out.z0;
    const int64_t across = lam_div_up(width, variant->tile_width),
                  down = lam_div_up(height, variant->tile_height);
    const int64_t tiles = across * down, spare = tiles % device->processors;

    int64_t pieces = 1, least = INT64_MAX;
    for (int64_t n = 1; spare && n <= lam_min(planes, device->processors); n++) {
        const int64_t steps =
            lam_div_up(spare * n, device->processors) * (lam_div_up(planes, n) + 2L * TV_FUSED);
        if (steps < least) {
            least = steps;
            pieces = n;
        }
    }
    pass->x0 = (int32_t)x0;
    pass->tile_width = (int32_t)lam_min(lam_round_up(lam_div_up(width, across), 8), variant->tile_width);
    pass->tile_height = (int32_t)lam_div_up(height, down);
    pass->tiles_across = (int32_t)across;
    pass->whole_tiles = (int32_t)(tiles - spare);
    pass->pieces = (int32_t)pieces;
    return tiles - spare + spare * pieces;
}

/* ---- The march ---- */

static lam_box grown(const lam_tv *tv, lam_box box, int64_t stages)
{
    return lam_box_grow(box, stages, stages, tv->is_stack ? 0 : stages);
}

lam_box lam_tv_need(const lam_tv *tv, lam_box out)
{
    return grown(tv, out, tv->count);
}

static lam_view ring_view(const lam_tv *tv, const lam_march *march)
{
    return lam_view_over(march->in, march->stride + (tv->is_stack ? 0 : tv->count + TV_FUSED), TV_CHANNELS);
}

int64_t lam_tv_scratch(const lam_tv *tv, const lam_march *march)
{
    const int64_t rings = lam_min(2, tv->count / TV_FUSED - 1);
    return rings * lam_view_bytes(ring_view(tv, march));
}

double lam_tv_cost(const lam_tv *tv, const lam_march *march, const lam_device_info *device)
{
    const tv_variant *variant = variant_for(device);
    double mean[3]; /* passes shrink from `in` to `out` */
    for (int axis = 0; axis < 3; axis++)
        mean[axis] = (double)(lam_box_extent(march->in, axis) + lam_box_extent(march->out, axis)) / 2;

    const double warm_up = (tv->is_stack ? 1 : 2) * TV_FUSED;
    const double planes = mean[LAM_Z] + warm_up * ceil(mean[LAM_Z] / (double)march->stride);
    const double area = (mean[LAM_X] + 2 * TV_FUSED) * (mean[LAM_Y] + 2 * TV_FUSED);
    /* A GPU is no quicker for being given less than a tile for each processor. */
    const double full = device->is_gpu ? device->processors * variant->tile_width * variant->tile_height : 0;
    const double least = full * (warm_up + 1) * ceil(mean[LAM_Z] / (double)march->stride);
    return fmax(area * planes, least) * (double)tv->count * 12;
}

/* The input plane that the first pass has reached, once planes are fed and written up to these. It goes on
 * past the volume's end, until the last pass gets there. */
static int64_t frontier(const lam_tv *tv, const lam_march *march, int64_t fed, int64_t written)
{
    const int64_t lead = written + (tv->is_stack ? 0 : tv->count);
    return written > march->out.lo[LAM_Z] ? lead : lam_min(fed, lead);
}

/* The state in a window that also has f, as its first channel. */
static lam_window state_of(lam_window window)
{
    const int64_t plane_bytes = lam_view_plane(window.view) * (int64_t)sizeof(float);
    window.span = lam_span_part(window.span, plane_bytes, window.span.bytes - plane_bytes);
    return window;
}

static lam_window ring(const lam_tv *tv, const lam_call *call, int64_t index)
{
    const lam_view view = ring_view(tv, &call->march);
    return (lam_window){view,
                        lam_span_part(call->scratch, index % 2 * lam_view_bytes(view), lam_view_bytes(view))};
}

static tv_steps steps_of(lam_view view)
{
    const int64_t channel_bytes = lam_view_plane(view) * (int64_t)sizeof(float);
    tv_steps steps = {.plane = channel_bytes * view.channels};
    steps.wrap = (1 - view.depth) * steps.plane;
    for (int c = 0; c < TV_CHANNELS; c++)
        for (int r = 0; r < LAM_COUNT(steps.row[c]); r++)
            steps.row[c][r] = c * channel_bytes + (int64_t)r * view.pitch * (int64_t)sizeof(float);
    return steps;
}

static lam_status run_pass(const lam_tv *tv, const lam_call *call, int64_t index, lam_box box, lam_error *err)
{
    const tv_variant *variant = variant_for(call->device);
    const bool is_final = (index + 1) * TV_FUSED == tv->count;
    const lam_window from = index > 0    ? ring(tv, call, index - 1)
                            : tv->starts ? call->input
                                         : state_of(call->input);
    const lam_window to = !is_final  ? ring(tv, call, index)
                          : tv->ends ? call->output
                                     : state_of(call->output);
    if (is_final && !tv->ends)
        LAM_TRY(lam_window_copy(call->queue, call->output, call->input, box, err));

    tv_pass pass = {
        .input_steps = steps_of(call->input.view),
        .from_steps = steps_of(from.view),
        .to_steps = steps_of(to.view),
        .input = call->input.view,
        .from = from.view,
        .to = to.view,
        .out = lam_region_of(box),
        .nx = (int32_t)tv->size[LAM_X],
        .ny = (int32_t)tv->size[LAM_Y],
        .nz = (int32_t)tv->size[LAM_Z],
        .is_stack = tv->is_stack,
        .is_first = index == 0 && tv->starts,
        .is_last = is_final && tv->ends,

    };
    for (int k = 0; k < TV_FUSED; k++)
        pass.stages[k] = tv->stages[index * TV_FUSED + k];

    const lam_launch launch = {
        .kernel = &variant->kernel,
        .blocks = lay_tiles(&pass, variant, call->device),
        .params = &pass,
        .params_bytes = sizeof pass,
        .args = {{call->input.span, LAM_READ}, {from.span, LAM_READ}, {to.span, LAM_WRITE}},
    };
    return lam_queue_launch(call->queue, &launch, err);
}

lam_status lam_tv_run(const lam_tv *tv, const lam_call *call, lam_error *err)
{
    const int64_t before = frontier(tv, &call->march, call->fed_before, call->out.lo[LAM_Z]);
    const int64_t now = frontier(tv, &call->march, call->fed, call->out.hi[LAM_Z]);

    for (int64_t end = TV_FUSED; end <= tv->count; end += TV_FUSED) {
        const int64_t lag = tv->is_stack ? 0 : end;
        /* Each pass covers only what the later ones still need. */
        lam_box box = lam_box_intersect(grown(tv, call->march.out, tv->count - end), call->march.in);
        box = lam_box_intersect(box, lam_box_with(box, LAM_Z, before - lag, now - lag));
        if (!lam_box_is_empty(box))
            LAM_TRY(run_pass(tv, call, end / TV_FUSED - 1, box, err));
    }
    return LAM_OK;
}
