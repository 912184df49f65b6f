#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "core/option.h"
#include "support/check.h"

struct values {
    bool stack;
    int64_t iterations, memory, size[3];
    double weight, shift, center[3];
    int method;
    char *map;
    lam_list devices;
    lam_box roi;
};

#define FIELD(name) offsetof(struct values, name)

static const char *const methods[] = {"mean", "lanczos", "fourier", NULL};
static const lam_option table[] = {
    {"stack", LAM_OPTION_FLAG, FIELD(stack)},
    {"iterations", LAM_OPTION_INTEGER, FIELD(iterations), "50", 1, 1000, .placeholder = "N", .help = "Steps"},
    {"host-memory", LAM_OPTION_BYTES, FIELD(memory), .min = 1, .variable = "LAMELLA_TEST_MEMORY"},
    {"size", LAM_OPTION_INTEGERS, FIELD(size), .min = 1, .max = 100},
    {"weight", LAM_OPTION_REAL, FIELD(weight), "auto", .above_min = true},
    {"shift", LAM_OPTION_REAL, FIELD(shift), "0", -INFINITY, INFINITY},
    {"center", LAM_OPTION_REALS, FIELD(center), .min = -INFINITY},
    {"method", LAM_OPTION_CHOICE, FIELD(method), "lanczos", .choices = methods},
    {"map", LAM_OPTION_TEXT, FIELD(map)},
    {"devices", LAM_OPTION_LIST, FIELD(devices)},
    {"roi", LAM_OPTION_BOX, FIELD(roi)},
    {NULL},
};

static void assert_json(json_t *json, const char *want)
{
    char *got = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_string_equal(got, want);
    free(got);
}

static json_t *report(const struct values *values)
{
    json_t *object = json_object();
    assert_true(lam_options_report(table, values, object));
    return object;
}

static void defaults_are_reported_and_unset_fields_are_not(void **state)
{
    (void)state;
    struct values values;
    memset(&values, 0x55, sizeof values);
    lam_options_init(table, &values);
    assert_true(isnan(values.weight) && isnan(values.center[2]));
    assert_null(values.map);
    json_t *object = report(&values);
    assert_json(object, "{\"stack\":false,\"iterations\":50,\"shift\":0.0,\"method\":\"lanczos\"}");
    json_decref(object);
}

static void good_values_arrive(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"stack", NULL, "true"},
        {"stack", "No", "false"},
        {"iterations", "010", "10"},
        {"iterations", " 1000\r\n", "1000"},
        {"host-memory", "4096", "4096"},
        {"host-memory", "512m", "536870912"},
        {"host-memory", "1.5 GiB", "1610612736"},
        {"host-memory", "2TB", "2199023255552"},
        {"size", "7", "[7]"},
        {"size", "1, 2,100", "[1,2,100]"},
        {"weight", "2.5e-1", "0.25"},
        {"shift", "-.5", "-0.5"},
        {"center", "-1.5,2", "[-1.5,2.0]"},
        {"method", "mean", "\"mean\""},
        {"map", "auto", "\"auto\""},
        {"map", "a\"\xff.mrc", "\"a\\\"\xef\xbf\xbd.mrc\""},
        {"devices", "0,0,3", "[0,0,3]"},
        {"devices", "all", "\"all\""},
        {"roi", "1:2,3:4,5:6", "[[1,2],[3,4],[5,6]]"},
        {"roi", ":8,2:", "[[0,8],[2,null],[0,null]]"},
    };
    lam_error err;
    struct values values;
    lam_options_init(table, &values);
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        assert_ok(lam_options_set(table, &values, "test", cases[i][0], cases[i][1], &err));
        json_t *object = report(&values);
        const char *key = strcmp(cases[i][0], "host-memory") == 0 ? "host_memory" : cases[i][0];
        assert_json(json_object_get(object, key), cases[i][2]);
        json_decref(object);
    }
    assert_ok(lam_options_set(table, &values, "test", "weight", "auto", &err));
    assert_true(isnan(values.weight));
    lam_options_release(table, &values);
}

static void bad_values_are_named_and_change_nothing(void **state)
{
    (void)state;
    static const struct {
        const char *name, *takes, *texts[10];
    } cases[] = {
        {"stack", "true or false", {"", "2"}},
        {"iterations",
         "a whole number, at least 1 and at most 1000",
         {"", "0", "1001", "1.5", "1e2", "5x", "1,2", "auto", "18446744073709551617"}},
        {"host-memory", "such as 512M", {"", "G", "0", "-1G", "2X", "1,5G", "2GG", "1e30", "inf"}},
        {"size", "one to three", {"", "1,2,3,4", "1,,2", "1,2,", "1,0", "1x2", "1 2"}},
        {"weight", "above 0, or \"auto\"", {"", "0", "-1", "nan", "inf", "1e999", "0,5", "0x10"}},
        {"shift", "a number", {"-", "1e-999", "1e"}},
        {"center", "numbers", {"1,nan", "1,2,3,4"}},
        {"method", "mean, lanczos or fourier", {"", "mea"}},
        {"map", "not empty", {""}},
        {"devices", "\"all\"", {"", "-1", "0,", "all,0", "4294967296"}},
        {"roi", "X0:X1", {"", "5", "2:2", "3:1", "-1:4", ":,:,:,:", "1:2:3", "0:99999999999999999999"}},
    };
    lam_error err;
    struct values values = {0};
    lam_options_init(table, &values);
    json_t *before = report(&values);
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        for (const char *const *text = cases[i].texts; *text; text++) {
            assert_fails(lam_options_set(table, &values, "test", cases[i].name, *text, &err), LAM_ERR_USAGE,
                         cases[i].takes);
            assert_non_null(strstr(err.message, cases[i].name));
        }
    }
    assert_fails(lam_options_set(table, &values, "test", "map", NULL, &err), LAM_ERR_USAGE, "needs a value");
    assert_fails(lam_options_set(table, &values, "bin", "wait", "1", &err), LAM_ERR_USAGE,
                 "bin has no option --wait; it takes --stack, --iterations");
    json_t *after = report(&values);
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);
}

static void a_list_holds_its_limit_and_no_more(void **state)
{
    (void)state;
    lam_error err;
    struct values values;
    lam_options_init(table, &values);
    char text[256] = "0";
    for (int i = 1; i < LAM_MAX_LIST; i++)
        lam_append(text, sizeof text, ",%d", i);
    assert_ok(lam_options_set(table, &values, "test", "devices", text, &err));
    assert_int_equal(values.devices.values[LAM_MAX_LIST - 1], LAM_MAX_LIST - 1);
    lam_append(text, sizeof text, ",0");
    assert_fails(lam_options_set(table, &values, "test", "devices", text, &err), LAM_ERR_USAGE, "up to 64");
}

static void the_environment_yields_to_what_was_given(void **state)
{
    (void)state;
    lam_error err;
    struct values values;
    lam_options_init(table, &values);
    setenv("LAMELLA_TEST_MEMORY", "lots", 1);
    assert_fails(lam_options_read_environment(table, &values, 0, &err), LAM_ERR_USAGE, "LAMELLA_TEST_MEMORY");
    assert_ok(lam_options_read_environment(table, &values, 1U << 2, &err));
    setenv("LAMELLA_TEST_MEMORY", "", 1);
    assert_ok(lam_options_read_environment(table, &values, 0, &err));
    assert_int_equal(values.memory, 0);
    setenv("LAMELLA_TEST_MEMORY", "2K", 1);
    assert_ok(lam_options_read_environment(table, &values, 0, &err));
    assert_int_equal(values.memory, 2048);
}

static void the_table_describes_itself(void **state)
{
    (void)state;
    json_t *list = lam_options_describe(table);
    assert_int_equal(json_array_size(list), LAM_COUNT(table) - 1);
    assert_json(json_array_get(list, 1),
                "{\"name\":\"iterations\",\"kind\":\"integer\",\"default\":\"50\",\"choices\":null,"
                "\"variable\":null,\"placeholder\":\"N\",\"help\":\"Steps\","
                "\"takes\":\"a whole number, at least 1 and at most 1000\","
                "\"is_path\":false,\"takes_array\":false,\"is_per_axis\":false}");
    assert_json(json_object_get(json_array_get(list, 7), "choices"), "[\"mean\",\"lanczos\",\"fourier\"]");
    json_decref(list);
}

/* jansson has a validator of its own, which makes it the judge. */
static void any_bytes_become_text_and_good_text_is_kept(void **state)
{
    (void)state;
    static const char edges[] = "a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5";
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        char text[5] = {0};
        for (int64_t j = random_between(&seed, 0, 3); j >= 0; j--)
            text[j] = edges[random_between(&seed, 0, sizeof edges - 2)];
        json_t *ours = lam_json_text(text), *strict = json_string(text);
        assert_non_null(ours);
        assert_true(!strict || json_equal(ours, strict));
        json_decref(ours);
        json_decref(strict);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_reported_and_unset_fields_are_not),
        cmocka_unit_test(good_values_arrive),
        cmocka_unit_test(bad_values_are_named_and_change_nothing),
        cmocka_unit_test(a_list_holds_its_limit_and_no_more),
        cmocka_unit_test(the_environment_yields_to_what_was_given),
        cmocka_unit_test(the_table_describes_itself),
        cmocka_unit_test(any_bytes_become_text_and_good_text_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
