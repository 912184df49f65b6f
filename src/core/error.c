#include "core/error.h"

/* A message that outgrows its buffer, through a long path, loses its middle: the cure is at the end. */
static void format_line(char *line, size_t size, const char *format, va_list args)
{
    char whole[16384];
    const size_t length = lam_vformat(whole, sizeof whole, format, args);

    if (length < size) {
        lam_format(line, size, "%s", whole);
    } else {
        size_t head = size / 3, tail = length - size / 2;
        while (head > 0 && (whole[head] & 0xc0) == 0x80)
            head--;
        while ((whole[tail] & 0xc0) == 0x80)
            tail++;
        lam_format(line, size, "%.*s...%s", (int)head, whole, whole + tail);
    }
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}

void lam_error_set(lam_error *err, lam_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    format_line(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

void lam_error_prefix(lam_error *err, const char *format, ...)
{
    if (!err)
        return;
    char context[sizeof err->message];
    va_list args;
    va_start(args, format);
    format_line(context, sizeof context, format, args);
    va_end(args);
    lam_error_set(err, err->status, "%s: %s", context, err->message);
}

void lam_notice(const lam_notices *notices, const char *format, ...)
{
    if (!notices || !notices->post)
        return;
    char line[1024];
    va_list args;
    va_start(args, format);
    format_line(line, sizeof line, format, args);
    va_end(args);
    notices->post(notices->user, line);
}
