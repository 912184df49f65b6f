/* What the command cannot show of the preview: arrays, and how much is read. */
#include <stdlib.h>

#include "api/slice.h"
#include "support/files.h"
#include "support/trial.h"

static void arrays_give_the_picture_that_files_do(void **state)
{
    (void)state;
    lam_error err;
    uint64_t seed = 1;
    const int64_t size[3] = {30, 21, 9};
    const lam_array input = trial_array(size, LAM_I16, &seed), output = trial_array(size, LAM_F32, &seed);
    save_specimen("in.mrc", &(specimen){{{30, 21, 9}, LAM_I16}, input.data}, NULL, 0);

    lam_context *context = trial_context(trial_backend("cpu"));
    lam_job *job = trial_job(context, "mask radius=8", &input);
    assert_ok(lam_job_write_array(job, &output, &err));
    assert_ok(lam_job_set(job, "preview", "arrays.png", &err));
    assert_ok(lam_job_run(job, &err));

    assert_ok(lam_job_read_file(job, "in.mrc", &err));
    assert_ok(lam_job_write_file(job, "out.mrc", &err));
    assert_ok(lam_job_set(job, "preview", "files.png", &err));
    assert_ok(lam_job_run(job, &err));
    assert_files_equal("arrays.png", "files.png");

    lam_job_destroy(job);
    lam_context_destroy(context);
    free(input.data);
    free(output.data);
}

/* Otherwise it would be read again, with no other sign than the time. */
static void overlapping_boxes_make_a_slice_whole_and_count_once(void **state)
{
    (void)state;
    lam_error err;
    lam_slice slice = {{{1, 0, 0}, {2, 5, 1}}, {LAM_Y, LAM_Z}, LAM_U8};
    assert_ok(lam_slice_start(&slice, (int[]){2, 2}, true, &err));
    lam_slice_offer(&slice, (lam_box){{0, 1, 0}, {2, 5, 1}}, (uint8_t[]){0, 2, 0, 6, 0, 10, 0, 20});
    assert_false(lam_slice_is_whole(&slice));
    lam_slice_offer(&slice, (lam_box){{1, 0, 0}, {2, 4, 1}}, (uint8_t[]){1, 2, 6, 10});
    assert_true(lam_slice_is_whole(&slice));
    assert_true(lam_slice_mean(&slice, 0, 0) == 3 && lam_slice_mean(&slice, 1, 0) == 15);
    lam_slice_release(&slice);
}

static void a_huge_slice_takes_bounded_memory_and_can_be_interrupted(void **state)
{
    (void)state;
    lam_error err;
    lam_slice slice = {{{0, 0, 0}, {1 << 20, 1 << 20, 1}}, {LAM_X, LAM_Y}, LAM_U8};
    assert_ok(lam_slice_start(&slice, (int[]){768, 768}, true, &err));
    assert_null(slice.seen);
    lam_slice_offer(&slice, (lam_box){{0, 0, 0}, {1, 1, 1}}, (uint8_t[]){1});
    assert_int_equal(slice.taken, 0);

    const atomic_bool stop = true;
    assert_fails(lam_slice_read(&slice, &(lam_source){.volume.dtype = LAM_U8}, &stop, &err),
                 LAM_ERR_CANCELLED, "interrupted");
    lam_slice_release(&slice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(arrays_give_the_picture_that_files_do),
        cmocka_unit_test(overlapping_boxes_make_a_slice_whole_and_count_once),
        cmocka_unit_test(a_huge_slice_takes_bounded_memory_and_can_be_interrupted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
