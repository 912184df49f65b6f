#include "core/text.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static locale_t c_locale;

static void create_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Switches this thread alone. Returns what uselocale() needs to switch it back. */
static locale_t enter_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return uselocale(c_locale);
}

size_t lam_vformat(char *buffer, size_t size, const char *format, va_list args)
{
    const locale_t previous = enter_c_locale();
    if (vsnprintf(buffer, size, format, args) < 0)
        buffer[0] = '\0';
    uselocale(previous);
    return strlen(buffer);
}

size_t lam_format(char *buffer, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const size_t length = lam_vformat(buffer, size, format, args);
    va_end(args);
    return length;
}

void lam_append(char *buffer, size_t size, const char *format, ...)
{
    const size_t used = strlen(buffer);
    va_list args;
    va_start(args, format);
    lam_vformat(buffer + used, size - used, format, args);
    va_end(args);
}

double lam_strtod(const char *text, const char **end)
{
    const locale_t previous = enter_c_locale();
    char *stop;
    const double value = strtod(text, &stop);
    uselocale(previous);
    *end = stop;
    return value;
}

lam_label lam_bytes_label(int64_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit < 4; unit++)
        value /= 1024;

    const double digits = value < 10 ? 100 : value < 100 ? 10 : 1;
    lam_label label;
    lam_format(label.text, sizeof label.text, "%.10g%s", ceil(value * digits) / digits, units[unit]);
    return label;
}

double lam_round_digits(double value, int digits)
{
    char text[48];
    const char *end;
    lam_format(text, sizeof text, "%.*e", digits - 1, value);
    return lam_strtod(text, &end);
}
