/* Times a step from one pageable, touched array to another of the same size, with the device open, under each
 * budget.
 *
 *     arrays BACKEND X,Y,Z BUDGET[,BUDGET]... STEP [OPTION[=VALUE]]... */
#include <inttypes.h>

#include "common.h"
#include "core/team.h"

#define PIECE (INT64_C(1) << 20)

static lam_status fill_piece(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane, (void)err;
    const lam_array *array = context;
    fill_random(array->data, index * PIECE,
                lam_min(PIECE, lam_box_voxels(lam_box_of(array->size)) - index * PIECE));
    return LAM_OK;
}

static void fill_array(lam_array *array)
{
    lam_error err;
    lam_team *team;
    MUST(lam_team_create(lam_host_threads(), &team, &err));
    MUST(lam_team_run(team, lam_div_up(lam_box_voxels(lam_box_of(array->size)), PIECE), fill_piece, array,
                      &err));
    lam_team_destroy(team);
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: arrays BACKEND X,Y,Z BUDGET[,BUDGET]... STEP [OPTION[=VALUE]]..."};
    MUST(argc >= 5 ? LAM_OK : LAM_ERR_USAGE);
    lam_array in = {sizeof in, .dtype = LAM_F32};
    parse_size(argv[2], in.size);
    const int64_t bytes = lam_box_voxels(lam_box_of(in.size)) * (int64_t)sizeof(float);
    lam_array out = in;
    in.data = must_allocate(bytes);
    out.data = must_allocate(bytes);
    fill_array(&in);

    lam_context *context;
    lam_job *job;
    lam_step *step;
    MUST(lam_context_create(&context, &err));
    MUST(lam_context_set(context, "backend", argv[1], &err));
    MUST(lam_job_create(context, &job, &err));
    MUST(lam_job_read_array(job, &in, &err));
    MUST(lam_job_write_array(job, &out, &err));
    MUST(lam_job_add(job, argv[4], &step, &err));
    for (int i = 5; i < argc; i++) {
        const char *name = strsep(&argv[i], "=");
        MUST(lam_step_set(step, name, argv[i], &err));
    }

    for (const char *budget; (budget = strsep(&argv[3], ","));) {
        MUST(lam_context_set(context, "memory", budget, &err));
        fill_array(&out);
        double seconds[REPEATS];
        for (int k = -1; k < REPEATS; k++) { /* the first opens the device */
            const double start = lam_host_seconds();
            MUST(lam_job_run(job, &err));
            seconds[lam_max(k, 0)] = lam_host_seconds() - start;
        }
        printf("{\"budget\": \"%s\", \"seconds\": %.6f, \"checksum\": \"%016" PRIx64 "\", \"report\": %s}\n",
               budget, median(seconds), checksum(out.data, bytes), lam_job_report(job));
    }
    lam_job_destroy(job);
    lam_context_destroy(context);
    free(in.data);
    free(out.data);
    return 0;
}
