/* Angle lists and tables, as people write them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/numbers.h"
#include "support/files.h"

static lam_status read_angles(const char *text, notebook *book, lam_numbers *out, lam_error *err)
{
    save_bytes("list", text, strlen(text));
    const lam_notices notices = notices_into(book);
    return lam_numbers_read_angles("list", &notices, out, err);
}

/* `wanted` is the values, printed. `notice` is NULL where there must be none. */
static void assert_angles(const char *text, const char *wanted, const char *notice)
{
    lam_error err;
    notebook book = {0};
    lam_numbers angles;
    if (read_angles(text, &book, &angles, &err))
        fail_msg("%s\n%s", text, err.message);
    char got[4096] = "";
    for (int64_t i = 0; i < angles.rows; i++)
        lam_append(got, sizeof got, "%s%g", i ? " " : "", angles.values[i]);
    free(angles.values);
    if (strcmp(got, wanted) != 0 || (notice ? !strstr(book.text, notice) : book.text[0]))
        fail_msg("%s\ngave %s\n%s", text, got, book.text);
}

static void every_spelling_gives_the_same_angles(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "-60.5\n20\n20\n7.25\n",
        "-60.5\r\n20\r\n\r\n20\r\n7.25\r\n\x1a",
        "-60.5\r20\r20\r7.25",
        "\xef\xbb\xbf-60.5\n+20\n2e1\n7.25\n\n\n",
        "  \u221260.5\u00b0\n\t20\u00b0\n\u00a020 deg\n7.25\t\n",
        "# of 2024\n-60.5 # first\n% skipped\n20\n// 30\n20\n7.25\n",
        "Scan 42, second try\n\nangle\n-60.5\n20\n20\n7.25\n",
        "-60.5,\n20,\n20,\n7.25\n",
        "-60.5, 20, 20, 7.25\n",
        "-60.5 20 20 7.25",
        "-60.5;20;20;7.25;",
        "-60,5 20 20 7,25",
        "-60,5\n20\n20\n7,25\n",
        "-60,500\n20,000\n20,000\n7,250\n",
        "\"-60,5\"\n\"20\"\n\"20\"\n\"7,25\"\n",
        "Nr;Zeit;Winkel\n1;0,1;-60,5\n2;0,2;20\n;;\n3;0,3;20\n4;0,4;7,25\n",
        "time,\"Angle, deg\",note\n3,-60.5,\"a, b\"\n5,20,\n6,20\n9,7.25,ok\n",
        ",theta\n0,-60.5\n1,20\n2,20\n3,7.25\n",
        "# time RotationAngle\n3 -60.5\n5 20\n6 20\n9 7.25\n",
        "Time (s)   Angle (deg)\n3 -60.5\n5 20\n6 20\n9 7.25\n",
        "a_1.tif -60.5\na_2.tif 20\na_3.tif 20\na_4.tif 7.25\n",
        "-60.5\t100\n20\t100\n20\t100\n7.25\t100\n",
        "Proj\tAngle(deg)\r\n1:\t-060.500\r\n2:\t020.000\r\n3:\t020.000\r\n4:\t007.250\r\n",
        ("Projections\tFrames\tms\n4\t1\t500\nProjection\tAngle(deg)\tTime(s)\n"
         "1\t-60.5\t0\n2\t20\t1.5\n3\t20\t3\n4\t7.25\t4.5\n"),
        "[-60.5  20.\n  20.   7.25]\n",
        "angles = [-60.5,20,20,7.25];",
        "(-60.5, 20, 20, 7.25)",
        "array([-60.5 , 20. ,\n       20. , 7.25], dtype=float32)",
        "[np.float64(-60.5), np.float64(20.0), np.float64(20.0), np.float64(7.25)]",
        "[[-60.5]\n [20.]\n [20.]\n [7.25]]",
        "{\"angles\": [\n  -60.5,\n  20,\n  20,\n  7.25\n]}",
    };
    for (int i = 0; i < LAM_COUNT(texts); i++)
        assert_angles(texts[i], "-60.5 20 20 7.25", NULL);
    assert_angles("0 30 60\n90 120 150\n180", "0 30 60 90 120 150 180", NULL);
    assert_angles("angle,time\n0,7\n10,3\n20,4\n", "0 10 20", NULL);
    assert_angles("theta [rad]\n0\n1.5707963\n3.1415927\n", "0 90 180", NULL);
}

static void utf16_is_text(void **state)
{
    (void)state;
    static const char little[] = "\xff\xfe\x12\x22\x39\0\r\0\n\0\x35\0", big[] = "\0-\0\x39\0\n\0\x35";
    lam_error err;
    for (int i = 0; i < 2; i++) {
        lam_numbers angles;
        save_bytes("list", i ? big : little, (i ? sizeof big : sizeof little) - 1);
        assert_ok(lam_numbers_read_angles("list", &(lam_notices){0}, &angles, &err));
        assert_true(angles.rows == 2 && angles.values[0] == -9 && angles.values[1] == 5);
        free(angles.values);
    }
}

static void a_guess_is_announced(void **state)
{
    (void)state;
    assert_angles("1 10.5\n2 20\n3 40\n", "10.5 20 40", "column 2, not 1");
    assert_angles("0.0 0.0\n1.0 60.0\n2.0 120.0\n", "0 60 120", "column 2, not 1");
    assert_angles("0.0,70\n1.0,30\n2.0,50\n", "0 1 2", "column 1, not 2");
    assert_angles("0,0\n1,5\n2,10\n", "0 5 10", "column 2, not 1");
    assert_angles("10 1\n50 2\n70 3\n", "10 50 70", "column 1, not 2");
    assert_angles("# angle list\n1 10\n2 50\n3 70\n", "10 50 70", "column 2, not 1");
    assert_angles("3 angles\n10\n50\n70\n", "10 50 70", "line 1 has a number");
    assert_angles("0\n1.047\n2.094\n", "0 1.047 2.094", "look like radians");
}

static void a_fault_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "holds no numbers"},
        {"angle\n", "line 1"},
        {"0\n10\n\n2O\n30\n", "line 4: \"2O\" is not a number"},
        {"0.0.1\n10\n20\n", "line 1: \"0.0.1\""},
        {"nan\n10\n20\n", "line 1: \"nan\""},
        {"angle\nNaN\n10\n20\n", "line 2: \"NaN\""},
        {"n,angle,t\n1,x,3\n2,20,4\n3,40,5\n", "line 2: \"x\""},
        {"n,angle\n1,10\n2,20\nTotal,30\n", "line 4: \"Total\""},
        {"0\n1e999\n20\n", "line 2"},
        {"0\n#N/A\n20\n", "line 2"},
        {"(10.0)\n0\n10\n", "line 1"},
        {"0\n10\n20\nTotal\n", "line 4"},
        {"0.5\n10,5\n20.5\n", "line 2 has more numbers"},
        {"0,0\n0,5\n1,0\n", "decimal comma"},
        {"n;angle\n1;0.5\n2;1,000\n", "thousands"},
        {"n,angle,t\n1,0.5,3\n2,,4\n3,9,5\n", "line 3: column 2 is empty"},
        {"n,angle\n1,0.5\n2\n3,9\n", "line 3 has no column 2"},
        {"[0. 1. 2.\n ... 178. 179.]", "line 2: \"...\""},
    };
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        lam_error err;
        lam_numbers angles;
        assert_fails(read_angles(cases[i][0], &(notebook){0}, &angles, &err), LAM_ERR_FORMAT, cases[i][1]);
        assert_null(angles.values);
    }
}

static void rows_have_their_width(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "1 2 3\n4 5 6\n",
        "x,y,z\n1,2,3\n4,5,6\n",
        "1 2 3 4 5 6",
        "[[1. 2.\n  3.]\n [4. 5.\n  6.]]",
        "[(1, 2, 3), (4, 5, 6)]",
        ",0,1,2\n0,1,2,3\n1,4,5,6\n",
        "a;1;2;3;ok\nb;4;5;6;ok",
    };
    lam_error err;
    lam_numbers rows;
    for (int i = 0; i < LAM_COUNT(texts); i++) {
        save_bytes("rows", texts[i], strlen(texts[i]));
        assert_ok(lam_numbers_read_rows("rows", 3, &rows, &err));
        assert_int_equal(rows.rows, 2);
        assert_memory_equal(rows.values, ((double[]){1, 2, 3, 4, 5, 6}), 6 * sizeof(double));
        free(rows.values);
    }
    static const char *const faults[][2] = {
        {"1 2 3\n4 5\n7 8 9\n", "line 2 has 2 columns"},
        {"1 2 3\n4 5 6\n7 8 9 1\n", "line 3 has 4 columns"},
        {"5 2 3 4\n4 5 6 7\n", "line 1 has 4 columns"},
        {"1\n2\n3\n", "line 1 has 1 columns"},
    };
    for (int i = 0; i < LAM_COUNT(faults); i++) {
        save_bytes("rows", faults[i][0], strlen(faults[i][0]));
        assert_fails(lam_numbers_read_rows("rows", 3, &rows, &err), LAM_ERR_FORMAT, faults[i][1]);
    }
}

static void arrays_keep_their_doubles(void **state)
{
    (void)state;
    struct {
        char header[128];
        double values[6];
    } file = {"\x93NUMPY\1\0\x76\0{'descr': '<f8', 'fortran_order': True, 'shape': (2, 3), }",
              {0.1, 0.4, 0.2, 0.5, 0.3, 0.6}};
    save_bytes("rows.npy", &file, sizeof file);
    lam_error err;
    lam_numbers rows;
    assert_ok(lam_numbers_read_rows("rows.npy", 3, &rows, &err));
    assert_memory_equal(rows.values, ((double[]){0.1, 0.2, 0.3, 0.4, 0.5, 0.6}), sizeof file.values);
    free(rows.values);
    file.values[3] = INFINITY;
    save_bytes("rows.npy", &file, sizeof file);
    assert_fails(lam_numbers_read_rows("rows.npy", 3, &rows, &err), LAM_ERR_FORMAT, "row 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(every_spelling_gives_the_same_angles),
        folder_test(utf16_is_text),
        folder_test(a_guess_is_announced),
        folder_test(a_fault_is_named),
        folder_test(rows_have_their_width),
        folder_test(arrays_keep_their_doubles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
