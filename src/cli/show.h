/* The library's JSON descriptions, put into words. */
#ifndef LAM_CLI_SHOW_H
#define LAM_CLI_SHOW_H

#include "output.h"

void show_devices(FILE *to, const json_t *description);
void show_input(FILE *to, const json_t *description);
void show_plan(FILE *to, const json_t *report);
void show_summary(FILE *to, const json_t *report);

/* Of a job over many files: a table of its items; the same, only if no file holds them; and a line on all. */
void show_items(FILE *to, const json_t *report);
void show_unwritten_items(FILE *to, const json_t *report);
void show_batch_summary(FILE *to, const json_t *report);

#endif
