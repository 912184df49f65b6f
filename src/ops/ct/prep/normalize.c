/* Counts to line integrals: flat and dark correction, dead pixels, zingers and -log. */
#include <stdlib.h>

#include "gpu/cpu_kernel.h"
#include "ops/ct/geometry.h"
#include "ops/ct/prep/fields.h"
#include "ops/ct/prep/grid.h"
#include "ops/ct/prep/normalize_math.h"

/* Floats under a beam this bright are taken for counts too. */
#define LEAST_COUNTED_LEVEL 8

struct normalize {
    lam_op op;
    lam_normalize_params params;
    lam_fields fields;
};

LAM_INLINE void normalize_block(const lam_block *block)
{
    PREP_CPU_START(normalize_params, p, tile);
    const normalize_scan s = {block->params, block->spans[0], block->spans[3]};
    const int32_t x0 = tile.x0, row = tile.z0;

    for (int32_t view = tile.y0; view < tile.y1; view++) {
        const normalize_lines lines = normalize_lines_at(s, view, row);
        const float *counts = s.counts + lam_view_offset(p.in, x0, view, row);
        const float *before = s.counts + lam_view_offset(p.in, x0, normalize_view_beside(&p, view - 1), row);
        const float *after = s.counts + lam_view_offset(p.in, x0, normalize_view_beside(&p, view + 1), row);
        float *out = (float *)block->spans[1] + lam_view_offset(p.out, x0, view, row);

        LAM_SIMD
        for (int32_t i = 0; i < tile.x1 - x0; i++)
            out[i] = normalize_quickly(&p, counts[i], before[i], after[i], lines.dark[x0 + i],
                                       normalize_beam(lines, x0 + i));
        int32_t suspects = 0;
        for (int32_t i = 0; i < tile.x1 - x0; i++)
            suspects += out[i] == NORMALIZE_SUSPECT;
        for (int32_t i = 0; suspects > 0; i++)
            if (out[i] == NORMALIZE_SUSPECT) {
                out[i] = normalize_carefully(s, x0 + i, view, row);
                suspects--;
            }
    }
}

LAM_CPU_KERNEL(normalize_block)

extern const lam_module lam_module_normalize;

static const lam_kernel kernel = {"lam_normalize", &lam_module_normalize, PREP_THREADS,
                                  .cpu = LAM_CPU_VARIANTS(normalize_block)};

static lam_status normalize_prepare(lam_op *op, lam_error *err)
{
    struct normalize *n = (struct normalize *)op;
    assert(n->params.flat_count > 0);
    LAM_TRY(lam_fields_make(&n->fields, &n->params, op->in.size, err));
    op->table = (lam_table){n->fields.table, {.size = {n->fields.table_floats, 1, 1}}};
    return LAM_OK;
}

static lam_status normalize_load(const lam_op *op, lam_device *device, lam_error *err)
{
    (void)op;
    return lam_kernel_load(device, &kernel, err);
}

static lam_box normalize_need(const lam_op *op, lam_box out)
{
    const int64_t *reach = ((const struct normalize *)op)->fields.reach;
    return lam_box_grow(out, reach[LAM_COLUMN] + 2, 1, reach[LAM_ROW] + 1);
}

static lam_status normalize_run(const lam_op *op, const lam_call *call, lam_error *err)
{
    const struct normalize *n = (const struct normalize *)op;
    const bool is_whole = op->in.dtype != LAM_F32 && op->in.dtype != LAM_F16;
    const normalize_params p = {
        .grid = lam_prep_grid(call->out, NORMALIZE_VIEWS, call->device),
        .in = call->input.view,
        .out = call->output.view,
        .columns = (int32_t)op->in.size[LAM_COLUMN],
        .views = (int32_t)op->in.size[LAM_VIEW],
        .rows = (int32_t)op->in.size[LAM_ROW],
        .row_lines = (int32_t)n->fields.row_lines,
        .faintest = is_whole ? 0.5F : (float)(1e-6 * n->fields.level),
        .quantum = is_whole || n->fields.level >= LEAST_COUNTED_LEVEL ? 1.0F : 0.0F,
        .zingers = (float)n->params.zingers,
    };
    return lam_prep_launch(call, &kernel, &p, sizeof p, err);
}

static bool normalize_report(const lam_op *op, json_t *step)
{
    const int64_t count = ((const struct normalize *)op)->fields.dead_pixels;
    return json_object_set_new(step, "dead_pixels", json_integer(count)) == 0;
}

static void normalize_release(lam_op *op)
{
    free(((struct normalize *)op)->fields.table);
}

lam_op *lam_normalize_create(const lam_normalize_params *params)
{
    static const lam_op_class type = {
        .name = "normalize",
        .size = sizeof(struct normalize),
        .prepare = normalize_prepare,
        .load = normalize_load,
        .need = normalize_need,
        .run = normalize_run,
        .report = normalize_report,
        .release = normalize_release,
    };
    lam_op *op = lam_op_create(&type);
    if (op)
        ((struct normalize *)op)->params = *params;
    return op;
}
