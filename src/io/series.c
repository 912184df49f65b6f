#include "io/series.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/file.h"
#include "io/path.h"

#define DIGITS "0123456789"

enum {
    MAX_DIGITS = 18,
    PATTERNS_TRIED = 9,
};

bool lam_series_is_slice(const char *leaf)
{
    return leaf[0] != '.' && lam_path_has_extension(leaf, LAM_TIFF_EXTENSIONS);
}

static bool add_leaf(lam_series *series, const char *leaf)
{
    char **leaves = lam_grow(series->leaves, series->count, sizeof *leaves);
    if (!leaves)
        return false;
    series->leaves = leaves;
    leaves[series->count] = strdup(leaf);
    return leaves[series->count++] != NULL;
}

lam_status lam_series_list(const char *folder, lam_series *series, lam_error *err)
{
    *series = (lam_series){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return lam_fail_system(err, errno, folder, "list");
    lam_status status = LAM_OK;
    while (!status) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            status = errno ? lam_fail_system(err, errno, folder, "list") : LAM_OK;
            break;
        }
        if (entry->d_type == DT_DIR || !lam_series_is_slice(entry->d_name))
            series->others += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
        else if (!add_leaf(series, entry->d_name))
            status = lam_fail_memory(err, "a list of slices");
    }
    closedir(listing);
    return status;
}

void lam_series_release(lam_series *series)
{
    for (int64_t i = 0; i < series->count; i++)
        free(series->leaves[i]);
    free(series->leaves);
    *series = (lam_series){0};
}

/* Runs of digits compare as numbers, so that 2 comes before 10 however either is padded. */
static int compare_naturally(const void *first, const void *second)
{
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    while (*a && *b) {
        if (!strchr(DIGITS, *a) || !strchr(DIGITS, *b)) {
            if (*a != *b)
                break;
            a++, b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t a_digits = strspn(a, DIGITS), b_digits = strspn(b, DIGITS);
        const int order = a_digits == b_digits ? strncmp(a, b, a_digits) : a_digits < b_digits ? -1 : 1;
        if (order)
            return order;
        a += a_digits;
        b += b_digits;
    }
    return *a != *b ? (unsigned char)*a - (unsigned char)*b
                    : strcmp(*(char *const *)first, *(char *const *)second);
}

/* A name, and where in it the slice's number starts. */
struct pattern {
    const char *model;
    size_t start;
};

/* Two neighbours first differ within the number. */
static struct pattern pattern_between(const char *a, const char *b)
{
    size_t start = 0;
    while (a[start] && a[start] == b[start])
        start++;
    while (start > 0 && strchr(DIGITS, a[start - 1]))
        start--;
    return (struct pattern){a, start};
}

static const char *skip_signed_digits(const char *text)
{
    const bool has_sign = *text == '-' || *text == '+';
    const size_t digits = strspn(text + has_sign, DIGITS);
    return digits ? text + has_sign + digits : text;
}

/* -1 if the name does not fit. Further numbers after the slice's, such as a time or a tilt, may vary. */
static int64_t number_in(const char *leaf, struct pattern pattern)
{
    if (strncmp(leaf, pattern.model, pattern.start) != 0)
        return -1;
    const char *a = leaf + pattern.start, *b = pattern.model + pattern.start;
    const size_t digits = strspn(a, DIGITS);
    if (digits == 0 || digits > MAX_DIGITS)
        return -1;
    const int64_t number = strtoll(a, NULL, 10);
    a += digits;
    b += strspn(b, DIGITS);
    for (const char *a_end = lam_path_extension(leaf), *b_end = lam_path_extension(pattern.model);;
         a = skip_signed_digits(a + 1), b = skip_signed_digits(b + 1)) {
        if (a >= a_end || b >= b_end || *a != *b)
            return a == a_end && b == b_end ? number : -1;
    }
}

/* Strays sort to either end, so the middle shows what the slices look like. */
static struct pattern find_pattern(const lam_series *series)
{
    struct pattern best = {series->leaves[0], 0};
    int64_t most = -1;
    const int64_t first = lam_max(0, (series->count - PATTERNS_TRIED) / 2);
    for (int64_t i = first; i < lam_min(first + PATTERNS_TRIED, series->count - 1); i++) {
        const struct pattern pattern = pattern_between(series->leaves[i], series->leaves[i + 1]);
        int64_t fitting = 0;
        for (int64_t other = 0; other < series->count; other++)
            fitting += number_in(series->leaves[other], pattern) >= 0;
        if (fitting > most) {
            best = pattern;
            most = fitting;
        }
    }
    return best;
}

static lam_status check_steps(const lam_series *series, struct pattern pattern, const char *folder,
                              lam_error *err)
{
    char *const *leaves = series->leaves;
    int64_t least = INT64_MAX;
    for (int64_t i = 1; i < series->count; i++) {
        least = lam_min(least, number_in(leaves[i], pattern) - number_in(leaves[i - 1], pattern));
        if (least <= 0)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: %s and %s have the same number; move one out of the folder", folder,
                            leaves[i - 1], leaves[i]);
    }
    for (int64_t i = 1; i < series->count; i++) {
        const int64_t expected = number_in(leaves[i - 1], pattern) + least;
        if (number_in(leaves[i], pattern) != expected)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: slice %0*" PRId64 " is missing between %s and %s; restore it, "
                            "or move out what does not belong",
                            folder, (int)strspn(leaves[i - 1] + pattern.start, DIGITS), expected,
                            leaves[i - 1], leaves[i]);
    }
    return LAM_OK;
}

lam_status lam_series_order(lam_series *series, const char *folder, lam_error *err)
{
    if (series->count == 0)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the folder holds no .tif or .tiff slices; check the path",
                        folder);
    if (series->count == 1)
        return LAM_OK;
    qsort(series->leaves, series->count, sizeof *series->leaves, compare_naturally);
    const struct pattern pattern = find_pattern(series);
    for (int64_t i = 0; i < series->count; i++)
        if (number_in(series->leaves[i], pattern) < 0)
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: %s is outside the numbering of the slices; rename it or move "
                            "it out of the folder",
                            folder, series->leaves[i]);
    return check_steps(series, pattern, folder, err);
}
