/* The library's JSON descriptions, put into words. */
#ifndef LAM_CLI_SHOW_H
#define LAM_CLI_SHOW_H

#include "output.h"

void show_devices(FILE *to, const json_t *description);
void show_input(FILE *to, const json_t *description);
void show_plan(FILE *to, const json_t *report);
void show_summary(FILE *to, const json_t *report);

#endif
