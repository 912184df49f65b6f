#include "output.h"

#include <stdarg.h>
#include <stdlib.h>

lam_status fail(lam_error *err, lam_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
    return status;
}

void put_text(FILE *to, const char *text)
{
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, to);
}

static void put_real(FILE *to, double value)
{
    char text[32];
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((float)strtod(text, NULL) == (float)value)
            break;
    }
    fputs(text, to);
}

void put_value(FILE *to, const json_t *value)
{
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            fputs(i ? " x " : "", to);
            put_value(to, json_array_get(value, i));
        }
    } else if (json_is_string(value)) {
        put_text(to, json_string_value(value));
    } else if (json_is_real(value)) {
        put_real(to, json_real_value(value));
    } else if (!value || json_is_null(value)) {
        fputs("unknown", to);
    } else {
        json_dumpf(value, to, JSON_ENCODE_ANY);
    }
}

void put_bytes(FILE *to, double bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++)
        bytes /= 1024;
    fprintf(to, "%.*f %s", unit > 0 && bytes < 100, bytes, units[unit]);
}

void put_seconds(FILE *to, double seconds)
{
    const long long whole = (long long)(seconds + 0.5);
    if (whole < 60)
        fprintf(to, "%.*f s", seconds < 1 ? 3 : seconds < 10 ? 2 : 1, seconds);
    else if (whole < 3600)
        fprintf(to, "%lld min %lld s", whole / 60, whole % 60);
    else
        fprintf(to, "%lld h %lld min", whole / 3600, whole / 60 % 60);
}

void put_error(const lam_error *err, bool as_json)
{
    fputs("lamella: ", stderr);
    put_text(stderr, err->message);
    fputc('\n', stderr);
    if (!as_json)
        return;

    json_t *object = json_pack("{ss}", "error", err->message);
    if (!object) { /* the message quotes a name that is not UTF-8 */
        lam_error ascii = *err;
        for (char *c = ascii.message; *c; c++)
            *c = *c & 0x80 ? '?' : *c;
        object = json_pack("{ss}", "error", ascii.message);
    }
    json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
}
