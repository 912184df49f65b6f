/* A program that has called setlocale() gets the same numbers from the public API as any other. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/check.h"

static char folder[] = "/tmp/lamella-locale-XXXXXX";

static void make_phantom(lam_context *context, const char *path)
{
    lam_error err;
    lam_job *job;
    lam_step *step;
    assert_ok(lam_job_create(context, &job, &err));
    assert_ok(lam_job_write_file(job, path, &err));
    assert_ok(lam_job_add(job, "phantom", &step, &err));
    assert_ok(lam_step_set(step, "size", "16,12,8", &err));
    assert_ok(lam_step_set(step, "noise", "0.125", &err));
    assert_fails(lam_step_set(step, "noise", "0,25", &err), LAM_ERR_USAGE, "0,25");
    assert_ok(lam_job_add(job, "denoise", NULL, &err));
    assert_ok(lam_job_add(job, "denoise", &step, &err));
    assert_ok(lam_step_set_number(step, "weight", 0.0625, &err));
    assert_ok(lam_job_run(job, &err));

    assert_non_null(strstr(lam_job_report(job), "\"noise\": 0.125"));
    assert_non_null(strstr(lam_job_report(job), "\"weight\": 0.0625"));
    lam_job_destroy(job);
}

/* Returns the file's length. */
static size_t phantom_under(const char *locale, const char *extension, char *bytes, size_t capacity)
{
    char path[64];
    lam_format(path, sizeof path, "%s/phantom.%s", folder, extension);
    assert_non_null(setlocale(LC_ALL, locale));
    lam_error err;
    lam_context *context;
    assert_ok(lam_context_create(&context, &err));
    assert_ok(lam_context_set(context, "backend", "cpu", &err));
    assert_ok(lam_context_set(context, "memory", "64.5M", &err));
    make_phantom(context, path);
    lam_context_destroy(context);
    assert_string_equal(setlocale(LC_ALL, NULL), locale);

    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    const size_t length = fread(bytes, 1, capacity, file);
    fclose(file);
    unlink(path);
    assert_in_range(length, 16 * 12 * 8 * sizeof(float), capacity - 1);
    return length;
}

static void a_comma_locale_gives_the_same_files(void **state)
{
    (void)state;
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is missing; CTest supplies one\n");
        skip();
    }
    assert_non_null(mkdtemp(folder));
    static const char *const extensions[] = {"mrc", "tif"};
    static char plain[1 << 15], german[1 << 15];
    for (int i = 0; i < 2; i++) {
        const size_t length = phantom_under("C", extensions[i], plain, sizeof plain);
        assert_int_equal(phantom_under("de_DE.UTF-8", extensions[i], german, sizeof german), length);
        assert_memory_equal(plain, german, length);
    }
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_comma_locale_gives_the_same_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
