/* Numbers as text, alike under every locale. */
#ifndef LAM_CORE_TEXT_H
#define LAM_CORE_TEXT_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define LAM_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* snprintf() in the C locale. Returns the length of what was written. */
size_t lam_format(char *buffer, size_t size, const char *format, ...) LAM_PRINTF(3, 4);
size_t lam_vformat(char *buffer, size_t size, const char *format, va_list args) LAM_PRINTF(3, 0);

/* Appends to the string in `buffer`, as far as it fits. */
void lam_append(char *buffer, size_t size, const char *format, ...) LAM_PRINTF(3, 4);

/* strtod() in the C locale. */
double lam_strtod(const char *text, const char **end);

/* Cuts a figure to the significant digits that are printed, so that giving them back repeats a run. */
double lam_round_digits(double value, int digits);

typedef struct lam_label {
    char text[32];
} lam_label;

/* A size as --memory takes it, such as "1.5G", rounded up so that it is never less than `bytes`. */
lam_label lam_bytes_label(int64_t bytes);

#endif
