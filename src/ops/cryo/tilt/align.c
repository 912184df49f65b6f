#include "ops/cryo/tilt/align.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "core/sort.h"
#include "gpu/cpu_kernel.h"
#include "ops/cryo/tilt/align_math.h"
#include "ops/ct/prep/grid.h"

#define LOBES 4 /* of the Lanczos filter */
#define PHASES (1 << ALIGN_PHASE_BITS)
#define PATCHES 8 /* round the border */
#define WIDEST_PATCH 64
#define CPU_TILE 80 /* of the input's pixels */

typedef struct image {
    align_axis axes[2];
    int64_t section;
    double level;
} image;

struct align {
    lam_op op;
    lam_align_params params;
    double width; /* of a lobe, in the input's pixels */
    int32_t taps, cpu_tile;
    lam_kernel cpu_kernel;
    image *images;
    float *weights;
    lam_box patches[PATCHES];
};

/* ---- On the CPU ---- */

/* Widens x and y of `box` to all the taps of the pixels in `out`, as they lie before they are mirrored. */
static lam_box cover(lam_box box, const align_axis axes[2], int32_t taps, lam_region out)
{
    for (int i = 0; i < 8; i++) {
        const int axis = i >> 2;
        const int64_t first =
            align_locate(axes[axis], taps, i & 1 ? out.x1 - 1 : out.x0, i & 2 ? out.y1 - 1 : out.y0).first;
        box = lam_box_with(box, axis, lam_min(box.lo[axis], first), lam_max(box.hi[axis], first + taps));
    }
    return box;
}

static const lam_box nothing = {{INT32_MAX, INT32_MAX}, {INT32_MIN, INT32_MIN}};

/* The rows of an image are often a power of two apart, and would drive each other out of the cache. */
LAM_INLINE void copy_footprint(float *to, const align_params *p, const float *window, lam_box box)
{
    const int32_t last_x = (int32_t)p->axes[0].length - 1, last_y = (int32_t)p->axes[1].length - 1;
    const int32_t x0 = (int32_t)box.lo[LAM_X], width = (int32_t)lam_box_extent(box, LAM_X);
    for (int32_t y = (int32_t)box.lo[LAM_Y]; y < box.hi[LAM_Y]; y++, to += width) {
        const float *row = window + lam_view_offset(p->in, p->in.x0, align_mirror(y, last_y), p->section);
        if (x0 >= 0 && x0 + width <= last_x + 1)
            memcpy(to, row + (x0 - p->in.x0), width * sizeof *to);
        else
            for (int32_t x = 0; x < width; x++)
                to[x] = row[align_mirror(x0 + x, last_x) - p->in.x0];
    }
}

LAM_INLINE void align_block(const lam_block *block)
{
    align_params p = *(const align_params *)block->params;
    const lam_region tile = prep_tile(&p.grid, (uint32_t)block->index);
    const lam_box box = cover(nothing, p.axes, p.taps, tile);
    copy_footprint(block->shared, &p, block->spans[0], box);
    p.in = (lam_view){(int32_t)box.lo[LAM_X], (int32_t)box.lo[LAM_Y], (int32_t)lam_box_extent(box, LAM_X)};
    for (int32_t y = tile.y0; y < tile.y1; y++) {
        float *out = (float *)block->spans[1] + lam_view_offset(p.out, tile.x0, y, tile.z0);
        for (int32_t x = tile.x0; x < tile.x1; x++)
            out[x - tile.x0] = align_pixel(&p, block->shared, block->spans[3], x, y, true);
    }
}

LAM_CPU_KERNEL(align_block)

static void fit_cpu_kernel(struct align *a)
{
    a->cpu_tile = (int32_t)ceil(CPU_TILE / a->width);
    int64_t side = 0;
    for (int64_t i = 0; i < 2 * a->op.out.size[LAM_Z]; i++) {
        const align_axis *axis = &a->images[i / 2].axes[i % 2];
        side = lam_max(side, ((llabs(axis->across) + llabs(axis->down)) * (a->cpu_tile - 1) >> ALIGN_BITS) +
                                 a->taps + 1);
    }
    a->cpu_kernel = (lam_kernel){"lam_tilt_align", .shared_bytes = side * side * (int64_t)sizeof(float),
                                 .cpu = LAM_CPU_VARIANTS(align_block)};
}

/* ---- Preparing ---- */

static double lanczos(double x)
{
    if (x == rint(x) || fabs(x) > LOBES)
        return x == 0;
    return LOBES * sin(M_PI * x) * sin(M_PI * x / LOBES) / pow(M_PI * x, 2);
}

static void fill_weights(const struct align *a)
{
    for (int64_t phase = 0; phase < PHASES; phase++) {
        const double middle = a->taps / 2.0 - 1 + (double)phase / PHASES;
        double sum = 0;
        for (int i = 0; i < a->taps; i++)
            sum += lanczos((i - middle) / a->width);
        for (int i = 0; i < a->taps; i++)
            a->weights[phase * a->taps + i] = (float)(lanczos((i - middle) / a->width) / sum);
    }
}

static align_axis place_axis(const lam_op *op, const lam_placement *placement, int axis)
{
    const double *steps = placement->matrix[axis];
    const double origin = placement->shift[axis] + (double)(op->in.size[axis] - 1) / 2 -
                          steps[0] * (double)(op->out.size[LAM_X] - 1) / 2 -
                          steps[1] * (double)(op->out.size[LAM_Y] - 1) / 2;
    return (align_axis){llrint(ldexp(origin + 0.5 / PHASES, ALIGN_BITS)), llrint(ldexp(steps[0], ALIGN_BITS)),
                        llrint(ldexp(steps[1], ALIGN_BITS)), op->in.size[axis]};
}

/* The corners and the middles of the sides. */
static void place_patches(struct align *a)
{
    const int64_t *size = a->op.in.size;
    for (int i = 0; i < PATCHES; i++) {
        const int cell = i < PATCHES / 2 ? i : i + 1;
        a->patches[i] = lam_box_of(size);
        for (int axis = LAM_X; axis <= LAM_Y; axis++) {
            const int64_t side = lam_clamp(size[axis] / 16, 1, WIDEST_PATCH);
            const int64_t lo = (size[axis] - side) * (axis == LAM_X ? cell % 3 : cell / 3) / 2;
            a->patches[i] = lam_box_with(a->patches[i], axis, lo, lo + side);
        }
    }
    a->op.inquiry = (lam_inquiry){a->patches, PATCHES};
}

static lam_status align_prepare(lam_op *op, lam_error *err)
{
    struct align *a = (struct align *)op;
    const lam_align_params *params = &a->params;
    assert(params->spacing <= LAM_ALIGN_MOST_SPACING);
    for (int axis = 0; axis < 3; axis++)
        op->out.size[axis] = params->size[axis];
    a->width = fmax(params->spacing, 1);
    a->taps = (int32_t)lam_round_up(2 * (int64_t)ceil(LOBES * a->width - 1e-6), ALIGN_LANES);
    a->weights = malloc(sizeof *a->weights * PHASES * a->taps);
    a->images = calloc(params->size[LAM_Z], sizeof *a->images);
    if (!a->weights || !a->images)
        return lam_fail_memory(err, "the alignment");

    fill_weights(a);
    op->table = (lam_table){a->weights, {2, {a->taps, PHASES, 1}}};
    for (int64_t i = 0; i < params->size[LAM_Z]; i++) {
        const lam_placement *placement = &params->placements[i];
        a->images[i] =
            (image){{place_axis(op, placement, LAM_X), place_axis(op, placement, LAM_Y)}, placement->section};
    }
    op->fingerprint = (uint32_t)crc32_z(0, (const Bytef *)a->images, params->size[LAM_Z] * sizeof *a->images);
    place_patches(a);
    fit_cpu_kernel(a);
    return LAM_OK;
}

/* The median of the patches' means is not moved by a grid bar in a corner, nor held to whole counts. */
static lam_status align_measure(lam_op *op, const lam_findings *findings, lam_error *err)
{
    (void)err;
    struct align *a = (struct align *)op;
    const int64_t area = lam_box_area(a->patches[0]);
    for (image *im = a->images; im < a->images + op->out.size[LAM_Z]; im++) {
        lam_ranked sums[PATCHES] = {0};
        for (int i = 0; i < PATCHES; i++)
            for (int64_t j = 0; j < area; j++)
                sums[i].key += findings->voxels[(i * op->in.size[LAM_Z] + im->section) * area + j];
        lam_rank(sums, PATCHES);
        im->level = (sums[PATCHES / 2 - 1].key + sums[PATCHES / 2].key) / (2 * (double)area);
    }
    return LAM_OK;
}

/* ---- Running ---- */

extern const lam_module lam_module_tilt_align;
static const lam_kernel gpu_kernel = {"lam_tilt_align", &lam_module_tilt_align, PREP_THREADS};

static const lam_kernel *kernel_for(const lam_op *op, const lam_device_info *device)
{
    return device->runs_cpu_kernels ? &((const struct align *)op)->cpu_kernel : &gpu_kernel;
}

static lam_status align_load(const lam_op *op, lam_device *device, lam_error *err)
{
    return lam_kernel_load(device, kernel_for(op, lam_device_describe(device)), err);
}

static lam_box align_need(const lam_op *op, lam_box out)
{
    const struct align *a = (const struct align *)op;
    const int64_t last = lam_min(out.hi[LAM_Z], op->out.size[LAM_Z]) - 1;
    lam_box need =
        lam_box_with(nothing, LAM_Z, a->images[out.lo[LAM_Z]].section, a->images[last].section + 1);
    for (int64_t z = out.lo[LAM_Z]; z <= last; z++)
        need = cover(need, a->images[z].axes, a->taps, lam_region_of(out));
    for (int axis = LAM_X; axis <= LAM_Y; axis++) { /* and what the edges mirror */
        const int64_t lo = need.lo[axis], hi = lam_max(need.hi[axis], -lo);
        need = lam_box_with(need, axis, lam_min(lo, 2 * op->in.size[axis] - hi), hi);
    }
    return need;
}

static double align_cost(const lam_op *op, const lam_march *march, const lam_device_info *device)
{
    const double taps = ((const struct align *)op)->taps, bytes_a_tap = device->runs_cpu_kernels ? 0.7 : 3;
    return (double)lam_box_voxels(march->out) * taps * taps * bytes_a_tap;
}

static lam_status align_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct align *a = (const struct align *)op;
    const int32_t width = call->device->runs_cpu_kernels ? a->cpu_tile : ALIGN_GPU_WIDTH;
    const int32_t height = call->device->runs_cpu_kernels ? a->cpu_tile : PREP_THREADS / ALIGN_GPU_WIDTH;
    for (int64_t z = call->out.lo[LAM_Z]; z < call->out.hi[LAM_Z]; z++) {
        const image *im = &a->images[z];
        const align_params p = {
            .grid = lam_prep_grid_of(lam_box_with(call->out, LAM_Z, z, z + 1), width, height),
            .in = call->input.view,
            .out = call->output.view,
            .axes = {im->axes[0], im->axes[1]},
            .section = (int32_t)im->section,
            .taps = a->taps,
            .level = (float)im->level,
            .gain = (float)a->params.gain,
            .fade = 1 / ((float)a->taps * PHASES),
        };
        LAM_TRY(lam_prep_launch(call, kernel_for(op, call->device), &p, sizeof p, err));
    }
    return LAM_OK;
}

static void align_release(lam_op *op)
{
    free(((struct align *)op)->images);
    free(((struct align *)op)->weights);
}

lam_op *lam_align_create(const lam_align_params *params)
{
    static const lam_op_class type = {
        .name = "align",
        .size = sizeof(struct align),
        .prepare = align_prepare,
        .measure = align_measure,
        .load = align_load,
        .need = align_need,
        .cost = align_cost,
        .run = align_run,
        .release = align_release,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct align *)op)->params = *params;
    return op;
}
