#include "ct/pass.h"

#include <string.h>

lam_status lam_pass_create(lam_pass *pass, const int64_t size[3], lam_op *const *ops, int count,
                           lam_error *err)
{
    assert(count <= LAM_PASS_OPS);
    *pass = (lam_pass){.count = count};
    memcpy(pass->ops, ops, count * sizeof(lam_op *));
    const lam_volume *volume = &(lam_volume){{size[LAM_X], size[LAM_Y], size[LAM_Z]}, LAM_F32};
    for (int i = 0; i < count; volume = &ops[i++]->out) {
        if (!ops[i])
            return lam_fail_memory(err, "a solver");
        LAM_TRY(lam_op_prepare(ops[i], volume, err));
    }
    return LAM_OK;
}

void lam_pass_release(lam_pass *pass)
{
    lam_plan_release(&pass->plan);
    while (pass->count > 0)
        lam_op_destroy(pass->ops[--pass->count]);
}

static lam_goal goal_of(const lam_pass *pass)
{
    return (lam_goal){
        .ops = (const lam_op *const *)pass->ops,
        .count = pass->count,
        .in_dtype = LAM_F32,
        .out_dtype = LAM_F32,
        .out = lam_box_of(pass->ops[pass->count - 1]->out.size),
        .grain = {1, 1},
    };
}

lam_status lam_passes_load(const lam_pass *passes, int64_t count, lam_device *device, lam_error *err)
{
    for (const lam_pass *pass = passes; pass < passes + count; pass++)
        for (int i = 0; i < pass->count; i++)
            LAM_TRY(pass->ops[i]->type->load(pass->ops[i], device, err));
    return LAM_OK;
}

lam_status lam_passes_least_bytes(const lam_pass *passes, int64_t count, const lam_budget *budget,
                                  int64_t *bytes, lam_error *err)
{
    *bytes = 0;
    for (const lam_pass *pass = passes; pass < passes + count; pass++) {
        if (pass->count == 0)
            continue;
        const lam_goal goal = goal_of(pass);
        int64_t least;
        LAM_TRY(lam_plan_least_bytes(&goal, budget, &least, err));
        *bytes = lam_max(*bytes, least);
    }
    return LAM_OK;
}

lam_status lam_pass_run(lam_pass *pass, lam_run *run, double share, lam_source *from, lam_sink *to,
                        lam_error *err)
{
    const lam_goal goal = goal_of(pass);
    if (pass->plan.count == 0)
        LAM_TRY(lam_plan_create(&pass->plan, &goal, &run->budget, err));
    for (int i = 0; i < pass->plan.count; i++)
        run->solver_boxes += lam_tiling_boxes(&pass->plan.sweeps[i].tiling, &pass->plan.sweeps[i].chain);
    run->share = share;
    return lam_run_plan(run, &pass->plan, from, to, err);
}
