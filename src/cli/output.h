/* Text for a person. The command never calls setlocale(), so its numbers read alike everywhere. */
#ifndef LAM_CLI_OUTPUT_H
#define LAM_CLI_OUTPUT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "lamella/lamella.h"

/* Fills `err` and returns `status`. */
lam_status fail(lam_error *err, lam_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Control characters, as in a file's name, become '?'. */
void put_text(FILE *to, const char *text);

/* Any value: a list as "a x b x c", a real with the digits that give the same float when typed back. */
void put_value(FILE *to, const json_t *value);

void put_bytes(FILE *to, double bytes);
void put_seconds(FILE *to, double seconds);

/* One line on standard error; with `as_json`, also an object on standard output. */
void put_error(const lam_error *err, bool as_json);

#endif
