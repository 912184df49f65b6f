/* STAR files, as RELION 3.1 and later read them. */
#ifndef LAM_IO_STAR_H
#define LAM_IO_STAR_H

#include <jansson.h>
#include <stdbool.h>

#include "core/error.h"

/* The format has no escapes: a value cannot span lines, or hold both kinds of quote before a blank. */
bool lam_star_can_hold(const char *text);

/* `blocks` maps each block's name to an object, for one value a label, or to a list of objects with the same
 * keys, for a table. Values are numbers, or strings of any bytes that a STAR file can hold. Takes the
 * reference; NULL counts as lack of memory. The file appears whole or not at all. */
lam_status lam_star_write(const char *path, json_t *blocks, lam_error *err);

#endif
