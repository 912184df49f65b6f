/* Lists of angles and tables of numbers, as text or from NumPy. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "io/numbers.h"

static void check(lam_status status, lam_numbers numbers, int width, const char *path, const lam_error *err)
{
    assert(status ? !numbers.values && strstr(err->message, path) : numbers.rows > 0);
    for (int64_t i = 0; !status && i < numbers.rows * width; i++)
        assert(isfinite(numbers.values[i]));
    free(numbers.values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    char path[32];
    lam_format(path, sizeof path, "/proc/self/fd/%d", file.fd);
    lam_error err;
    lam_numbers numbers;
    lam_status status = lam_numbers_read_angles(path, &(lam_notices){0}, &numbers, &err);
    check(status, numbers, 1, path, &err);
    for (int width = 1; width <= 3; width += 2) {
        status = lam_numbers_read_rows(path, width, &numbers, &err);
        check(status, numbers, width, path, &err);
    }
    lam_file_close(&file);
    return 0;
}
