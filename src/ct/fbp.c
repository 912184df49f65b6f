#include "ct/fbp.h"

#include <math.h>
#include <stdlib.h>

#include "ct/pass.h"
#include "ops/ct/back/back.h"
#include "stream/stash.h"

static double pixel_area(const lam_pose *pose)
{
    double normal[3];
    lam_cross(normal, pose->across, pose->up);
    return sqrt(lam_dot(normal, normal));
}

lam_status lam_fbp_create(lam_fbp *fbp, lam_op *ops[2], int *count, lam_error *err)
{
    lam_ramp_params *ramp = &fbp->ramp;
    if (fbp->is_unfiltered) {
        /* In this scale it is close to the projector's transpose, for which a voxel is 1 / scale long. */
        const double scale = 1 / (ramp->scale * pixel_area(ramp->geometry->poses));
        ops[0] = lam_back_create(&(lam_back_params){ramp->geometry, scale, ramp->radius});
        *count = 1;
        return LAM_OK;
    }
    LAM_TRY(lam_ramp_geometry(ramp, &fbp->wide, err));
    ops[0] = lam_ramp_create(ramp);
    ops[1] = lam_back_create(&(lam_back_params){&fbp->wide, 1, ramp->radius});
    *count = 2;
    return LAM_OK;
}

/* ---- Trial centres ---- */

typedef struct trial {
    lam_geometry geometry;
    lam_fbp fbp;
} trial;

struct sweep {
    lam_op op;
    const lam_rig *rig;
    lam_fbp model;
    lam_trials range;
    trial *trials;
    lam_pass *passes;
    int64_t rows[2]; /* that any trial reads */
};

static lam_status prepare_trial(struct sweep *s, int64_t index, lam_error *err)
{
    trial *t = &s->trials[index];
    *t = (trial){s->rig->geometry, s->model};
    t->geometry.poses = NULL;
    t->geometry.volume[LAM_Z] = 1;
    t->fbp.ramp.geometry = &t->geometry;
    LAM_TRY(lam_rig_pose(s->rig, s->range.first + (double)index * s->range.step, &t->geometry, err));

    lam_op *ops[2];
    int count;
    LAM_TRY(lam_fbp_create(&t->fbp, ops, &count, err));
    LAM_TRY(lam_pass_create(&s->passes[index], s->op.in.size, ops, count, err));
    lam_box box = lam_box_of(t->geometry.volume);
    for (int i = count - 1; i >= 0; i--) {
        box = lam_op_input(ops[i], box);
        s->op.uses_fft |= ops[i]->uses_fft;
    }
    s->rows[0] = index ? lam_min(s->rows[0], box.lo[LAM_ROW]) : box.lo[LAM_ROW];
    s->rows[1] = lam_max(s->rows[1], box.hi[LAM_ROW]);
    return LAM_OK;
}

static lam_status sweep_prepare(lam_op *op, lam_error *err)
{
    struct sweep *s = (struct sweep *)op;
    op->out.size[LAM_X] = s->rig->geometry.volume[LAM_X];
    op->out.size[LAM_Y] = s->rig->geometry.volume[LAM_Y];
    op->out.size[LAM_Z] = s->range.count;
    s->trials = calloc(s->range.count, sizeof *s->trials);
    s->passes = calloc(s->range.count, sizeof *s->passes);
    if (!s->trials || !s->passes)
        return lam_fail_memory(err, "the trial centres");
    for (int64_t i = 0; i < s->range.count; i++)
        LAM_TRY(prepare_trial(s, i, err));
    return LAM_OK;
}

static lam_box sweep_need(const lam_op *op, lam_box out)
{
    const struct sweep *s = (const struct sweep *)op;
    return lam_box_with(lam_op_need_all(op, out), LAM_ROW, s->rows[0], s->rows[1]);
}

static lam_status sweep_load(const lam_op *op, lam_device *device, lam_error *err)
{
    const struct sweep *s = (const struct sweep *)op;
    return lam_passes_load(s->passes, s->range.count, device, err);
}

static lam_status sweep_least_bytes(const lam_op *op, const lam_budget *budget, int64_t *bytes,
                                    lam_error *err)
{
    const struct sweep *s = (const struct sweep *)op;
    return lam_passes_least_bytes(s->passes, s->range.count, budget, bytes, err);
}

static lam_status sweep_solve(lam_op *op, lam_run *run, lam_stash *result, lam_error *err)
{
    struct sweep *s = (struct sweep *)op;
    const double share = run->share / (double)s->range.count;
    for (int64_t i = 0; i < s->range.count; i++) {
        lam_stash slice = lam_stash_slice(result, LAM_Z, i, i + 1);
        LAM_TRY(lam_pass_run(&s->passes[i], run, share, run->input, &slice.sink, err));
    }
    return LAM_OK;
}

static void sweep_release(lam_op *op)
{
    struct sweep *s = (struct sweep *)op;
    for (int64_t i = 0; s->trials && s->passes && i < s->range.count; i++) {
        lam_pass_release(&s->passes[i]);
        free(s->trials[i].geometry.poses);
        free(s->trials[i].fbp.wide.poses);
    }
    free(s->trials);
    free(s->passes);
}

lam_op *lam_center_sweep_create(const lam_rig *rig, const lam_fbp *fbp, lam_trials trials)
{
    static const lam_op_class type = {
        .name = "try centres",
        .size = sizeof(struct sweep),
        .prepare = sweep_prepare,
        .load = sweep_load,
        .need = sweep_need,
        .solve = sweep_solve,
        .least_bytes = sweep_least_bytes,
        .release = sweep_release,
    };
    struct sweep *s = (struct sweep *)lam_op_create(&type);
    if (s) {
        s->rig = rig;
        s->model = *fbp;
        s->range = trials;
    }
    return (lam_op *)s;
}
