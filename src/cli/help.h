/* --help, made from the catalog. */
#ifndef LAM_CLI_HELP_H
#define LAM_CLI_HELP_H

#include "catalog.h"

void help_overview(FILE *to, const catalog *known);
void help_command(FILE *to, const catalog *known, const json_t *command);

#endif
