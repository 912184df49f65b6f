#include "stream/coarse.h"

#include "io/chunks.h"

typedef struct level_task {
    lam_run *run;
    lam_sink *sink;
    int level;
    lam_box whole;
    lam_cells files;
    lam_deal deal;
} level_task;

static lam_status make_files(void *context, int64_t index, int lane, lam_error *err)
{
    (void)index, (void)lane;
    level_task *task = context;
    for (;;) {
        int64_t number;
        LAM_TRY(lam_check_stop(task->run->stop, err));
        LAM_TRY(lam_deal_take(&task->deal, &number, err));
        if (number >= task->files.count)
            return LAM_OK;
        const lam_box file = lam_box_intersect(lam_cells_get(&task->files, number), task->whole);
        LAM_TRY(lam_sink_derive(task->sink, task->level, file, err));
    }
}

static lam_status employ_team(void *context, int64_t worker, int lane, lam_error *err)
{
    (void)lane;
    lam_team *team = ((level_task *)context)->run->workers[worker].team;
    return lam_team_run(team, lam_team_lanes(team), make_files, context, err);
}

lam_status lam_run_coarse_levels(lam_run *run, lam_sink *sink, lam_error *err)
{
    for (int level = sink->streamed_levels; level < sink->pyramid.levels; level++) {
        const lam_box whole = lam_box_of(sink->pyramid.level[level].size);
        level_task task = {
            run, sink, level, whole, lam_cells_touching(whole, sink->pyramid.file), lam_run_deal(run)};
        LAM_TRY(lam_team_run(run->crew, run->budget.workers, employ_team, &task, err));
        LAM_TRY(lam_ranks_meet(run->ranks, level, err));
    }
    return LAM_OK;
}
