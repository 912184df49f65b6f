/* Numbers as text, and messages. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "core/option.h"
#include "support/check.h"

static void a_comma_locale_changes_nothing(void **state)
{
    (void)state;
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is missing; CTest supplies one\n");
        skip();
    }
    char text[32];
    lam_format(text, sizeof text, "%.2f", 1.25);
    assert_string_equal(text, "1.25");
    const char *end;
    assert_true(lam_strtod("2.5,7", &end) == 2.5);
    assert_string_equal(end, ",7");

    snprintf(text, sizeof text, "%.2f", 1.25);
    setlocale(LC_ALL, "C");
    assert_string_equal(text, "1,25"); /* the caller's locale is back */
}

static void formatting_stops_at_the_end_of_the_buffer(void **state)
{
    (void)state;
    char text[6];
    assert_int_equal(lam_format(text, sizeof text, "%d", 1234567), 5);
    lam_format(text, sizeof text, "abc");
    lam_append(text, sizeof text, "%s", "defg");
    lam_append(text, sizeof text, "%s", "h");
    assert_string_equal(text, "abcde");
}

/* A message that names a budget must name one that works when it is typed back. */
static void a_size_label_reads_back_as_slightly_more(void **state)
{
    (void)state;
    static const lam_option table[] = {{"memory", LAM_OPTION_BYTES}, {NULL}};
    assert_string_equal(lam_bytes_label(1023).text, "1023");
    assert_string_equal(lam_bytes_label(INT64_C(3) << 29).text, "1.5G");
    assert_string_equal(lam_bytes_label((1 << 20) + 1).text, "1.01M");

    lam_error err;
    uint64_t seed = 2;
    for (int i = 0; i < 20000; i++) {
        const int64_t bytes = random_between(&seed, 1, INT64_C(1) << (i % 48));
        int64_t back;
        assert_ok(lam_options_set(table, &back, "test", "memory", lam_bytes_label(bytes).text, &err));
        assert_in_range(back, bytes, bytes + bytes / 99 + 1);
    }
}

static void a_message_stays_one_line(void **state)
{
    (void)state;
    lam_error err;
    assert_int_equal(lam_fail(&err, LAM_ERR_IO, "%s is missing", "a\nb\033[2J"), LAM_ERR_IO);
    lam_error_prefix(&err, "step %d", 2);
    assert_string_equal(err.message, "step 2: a?b?[2J is missing");
    assert_int_equal(err.status, LAM_ERR_IO);
    assert_int_equal(lam_fail(NULL, LAM_ERR_DATA, "nobody listens"), LAM_ERR_DATA);
}

static void a_long_message_keeps_its_ends_and_whole_characters(void **state)
{
    (void)state;
    for (int shift = 0; shift < 3; shift++) {
        char path[4096] = "";
        for (int i = 0; i < 1000; i++)
            lam_append(path, sizeof path, "\xe6\x96\xad");
        lam_error err;
        lam_error_set(&err, LAM_ERR_IO, "/%.*s%s%.*s: try again", shift, "xx", path, shift, "xx");
        assert_int_equal(err.message[0], '/');
        assert_string_equal(strchr(err.message, ':'), ": try again");
        json_t *valid = json_string(err.message);
        assert_non_null(valid);
        json_decref(valid);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_comma_locale_changes_nothing),
        cmocka_unit_test(formatting_stops_at_the_end_of_the_buffer),
        cmocka_unit_test(a_size_label_reads_back_as_slightly_more),
        cmocka_unit_test(a_message_stays_one_line),
        cmocka_unit_test(a_long_message_keeps_its_ends_and_whole_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
