#include "ops/bin/passes.h"

#include "gpu/pool.h"

void lam_bin_list_passes(lam_bin *bin)
{
    bin->count = 0;
    for (int i = 0; i < 3; i++) {
        const int axis = bin->method->order[i];
        if (bin->from[axis] != bin->to[axis])
            bin->axes[bin->count++] = axis;
    }
    if (bin->method->is_one_pass)
        bin->count = (int)lam_min(bin->count, 1);
    bin->first = 0;
    bin->end = bin->count;
}

/* Whether one of the passes from `first` to `end` shortens this axis. */
static bool shortens(const lam_bin *bin, int first, int end, int axis)
{
    for (int pass = first; pass < end; pass++)
        if (bin->method->is_one_pass ? bin->from[axis] != bin->to[axis] : bin->axes[pass] == axis)
            return true;
    return false;
}

static int channels_before(const lam_bin *bin, int pass)
{
    return pass == 0 || pass == bin->count ? 1 : bin->method->channels;
}

/* Of two parts, the first has both passes within a plane: it still streams, and leaves least to be kept. */
void lam_bin_divide(lam_bin *bin, lam_op *part, int index, int count)
{
    bin->end = bin->count - (count - 1 - index);
    bin->first = index == 0 ? 0 : bin->end - 1;
    for (int axis = 0; axis < 3; axis++) {
        part->in.size[axis] = shortens(bin, 0, bin->first, axis) ? bin->to[axis] : bin->from[axis];
        part->out.size[axis] = shortens(bin, 0, bin->end, axis) ? bin->to[axis] : bin->from[axis];
    }
    part->in_channels = channels_before(bin, bin->first);
    part->out_channels = channels_before(bin, bin->end);
}

lam_box lam_bin_need(const lam_bin *bin, lam_box out)
{
    for (int axis = 0; axis < 3; axis++)
        if (shortens(bin, bin->first, bin->end, axis))
            bin->method->need(bin, axis, &out.lo[axis], &out.hi[axis]);
    return out;
}

/* ---- What a march holds ---- */

static lam_box box_before(const lam_bin *bin, const lam_march *march, int pass)
{
    lam_box box = march->in;
    for (int axis = 0; axis < 3; axis++)
        if (shortens(bin, bin->first, pass, axis))
            box = lam_box_with(box, axis, march->out.lo[axis], march->out.hi[axis]);
    return box;
}

static bool crosses_planes(const lam_bin *bin, int pass)
{
    return shortens(bin, pass, pass + 1, LAM_Z);
}

/* Such a pass gives all of a march's output at once, which then waits to be asked for. */
static bool runs_once(const lam_bin *bin, int pass)
{
    return bin->method->is_whole_axis && crosses_planes(bin, pass);
}

/* The window in scratch memory that a pass writes; it has no planes where the pass writes the output. */
static lam_view view_after(const lam_bin *bin, const lam_march *march, int pass)
{
    int64_t depth = march->stride;
    if (pass + 1 == bin->end)
        depth = runs_once(bin, pass) ? bin->to[LAM_Z] : 0;
    else if (crosses_planes(bin, pass + 1))
        depth += lam_box_extent(lam_bin_need(bin, (lam_box){.hi = {1, 1, 1}}), LAM_Z);
    return lam_view_over(box_before(bin, march, pass + 1), depth, channels_before(bin, pass + 1));
}

/* Scratch memory holds each pass's window, and then the work memory that they share. */
static int64_t bytes_before(const lam_bin *bin, const lam_march *march, int pass)
{
    int64_t bytes = 0;
    for (int earlier = bin->first; earlier < pass; earlier++)
        bytes += lam_round_up(lam_view_bytes(view_after(bin, march, earlier)), LAM_POOL_ALIGN);
    return bytes;
}

int64_t lam_bin_scratch(const lam_bin *bin, const lam_march *march, const lam_device_info *device)
{
    int64_t work = 0;
    for (int pass = bin->first; bin->method->work_bytes && pass < bin->end; pass++) {
        lam_box box = box_before(bin, march, pass);
        box = lam_box_with(box, LAM_Z, 0, lam_min(march->stride, lam_box_extent(box, LAM_Z)));
        const int64_t lines = lam_box_voxels(lam_box_with(box, bin->axes[pass], 0, 1));
        work = lam_max(work, bin->method->work_bytes(bin, bin->axes[pass], lines, device));
    }
    return bytes_before(bin, march, bin->end) + work;
}

double lam_bin_cost(const lam_bin *bin, const lam_march *march)
{
    double voxels = 0;
    for (int pass = bin->first; pass < bin->end; pass++) {
        lam_box after = box_before(bin, march, pass + 1);
        if (bin->method->is_whole_axis)
            after = lam_box_with(after, bin->axes[pass], 0, bin->to[bin->axes[pass]]);
        voxels += (double)lam_box_voxels(box_before(bin, march, pass)) + (double)lam_box_voxels(after);
    }
    return voxels * sizeof(float) * bin->method->weight;
}

/* ---- One call ---- */

/* What a pass writes in this call; it may be empty. */
static lam_box due_from(const lam_bin *bin, const lam_call *call, int pass)
{
    const lam_box all = box_before(bin, &call->march, pass + 1);
    if (runs_once(bin, pass))
        return !lam_box_is_empty(call->out) && call->out.lo[LAM_Z] == all.lo[LAM_Z] ? all : (lam_box){0};
    if (shortens(bin, pass + 1, bin->end, LAM_Z))
        return lam_box_with(all, LAM_Z, call->fed_before, call->fed);
    return lam_box_with(all, LAM_Z, call->out.lo[LAM_Z], call->out.hi[LAM_Z]);
}

lam_status lam_bin_run(const lam_bin *bin, const lam_call *call, lam_error *err)
{
    const int64_t work_at = bytes_before(bin, &call->march, bin->end);
    lam_bin_task task = {.bin = bin, .to = call->input, .call = call};
    if (bin->method->work_bytes)
        task.work = lam_span_part(call->scratch, work_at, call->scratch.bytes - work_at);

    bool is_delivered = false;
    for (task.pass = bin->first; task.pass < bin->end; task.pass++) {
        const lam_view view = view_after(bin, &call->march, task.pass);
        const int64_t offset = bytes_before(bin, &call->march, task.pass);
        is_delivered = view.depth == 0;
        task.axis = bin->axes[task.pass];
        task.from = task.to;
        task.to = is_delivered
                      ? call->output
                      : (lam_window){view, lam_span_part(call->scratch, offset, lam_view_bytes(view))};
        task.out = due_from(bin, call, task.pass);
        if (!lam_box_is_empty(task.out))
            LAM_TRY(bin->method->run(&task, err));
    }
    if (is_delivered || lam_box_is_empty(call->out))
        return LAM_OK;
    return lam_window_copy(call->queue, call->output, task.to, call->out, err);
}

/* ---- For methods ---- */

bin_grid lam_bin_grid(const lam_bin_task *task, int64_t width, int64_t height)
{
    const int64_t x0 = lam_round_down(task->out.lo[LAM_X], task->call->device->runs_cpu_kernels ? 1 : 4);
    return (bin_grid){
        .from = task->from.view,
        .to = task->to.view,
        .out = lam_region_of(task->out),
        .x0 = (int32_t)x0,
        .width = (int32_t)width,
        .height = (int32_t)height,
        .across = (uint32_t)lam_div_up(task->out.hi[LAM_X] - x0, width),
        .down = (uint32_t)lam_div_up(lam_box_extent(task->out, LAM_Y), height),
    };
}

bin_axis lam_bin_axis(lam_view view, int axis, int64_t lo)
{
    if (axis == LAM_X)
        return (bin_axis){1, view.x0, view.pitch};
    if (axis == LAM_Y)
        return (bin_axis){view.pitch, view.y0, view.rows};
    return (bin_axis){lam_view_plane(view) * view.channels, (int32_t)lam_round_down(lo, view.depth),
                      view.depth};
}

lam_status lam_bin_launch(const lam_bin_task *task, const lam_kernel *kernel, const void *params,
                          size_t params_bytes, lam_error *err)
{
    const bin_grid *grid = params;
    const lam_launch launch = {
        .kernel = kernel,
        .blocks = lam_box_extent(task->out, LAM_Z) * grid->across * grid->down,
        .params = params,
        .params_bytes = params_bytes,
        .args = {{task->from.span, LAM_READ}, {task->to.span, LAM_WRITE}, {task->call->table, LAM_READ}},
    };
    return lam_queue_launch(task->call->queue, &launch, err);
}
