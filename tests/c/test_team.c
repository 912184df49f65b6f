#include <sched.h>
#include <stdatomic.h>

#include "core/box.h"
#include "core/team.h"
#include "support/check.h"

enum {
    LANES = 4,
    TASKS = 100
};

/* Plain ints, so that ThreadSanitizer also judges the ordering that the team promises. */
struct tally {
    int runs[TASKS], by_lane[LANES];
    atomic_int arrived;
};

static lam_status count_run(void *context, int64_t index, int lane, lam_error *err)
{
    (void)err;
    struct tally *tally = context;
    tally->runs[index]++;
    tally->by_lane[lane]++;
    return LAM_OK;
}

static void every_index_runs_once(void **state)
{
    (void)state;
    lam_error err;
    for (int lanes = 1; lanes <= LANES; lanes++) {
        lam_team *team;
        assert_ok(lam_team_create(lanes, &team, &err));
        assert_int_equal(lam_team_lanes(team), lanes);
        for (int round = 0; round < 500; round++) {
            const int count = round % (TASKS + 1);
            struct tally tally = {0};
            assert_ok(lam_team_run(team, count, count_run, &tally, &err));
            for (int i = 0; i < TASKS; i++)
                assert_int_equal(tally.runs[i], i < count);
            int total = 0;
            for (int lane = 0; lane < lanes; lane++)
                total += tally.by_lane[lane];
            assert_int_equal(total, count);
        }
        lam_team_destroy(team);
    }
}

/* Ends only once every lane holds a task. */
static lam_status meet_and_fail(void *context, int64_t index, int lane, lam_error *err)
{
    struct tally *tally = context;
    count_run(context, index, lane, err);
    atomic_fetch_add(&tally->arrived, 1);
    while (atomic_load(&tally->arrived) < LANES)
        sched_yield();
    return lam_fail(err, LAM_ERR_IO, "task %d failed", (int)index);
}

static void the_lowest_failure_wins_and_stops_the_rest(void **state)
{
    (void)state;
    lam_error err;
    lam_team *team;
    assert_ok(lam_team_create(LANES, &team, &err));
    for (int round = 0; round < 20; round++) {
        struct tally tally = {0};
        assert_fails(lam_team_run(team, TASKS, meet_and_fail, &tally, &err), LAM_ERR_IO, "task 0 failed");
        for (int i = 0; i < TASKS; i++)
            assert_int_equal(tally.runs[i], i < LANES);
        assert_ok(lam_team_run(team, TASKS, count_run, &tally, &err));
    }
    lam_team_destroy(team);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_runs_once),
        cmocka_unit_test(the_lowest_failure_wins_and_stops_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
