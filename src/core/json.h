/* What reports need beyond jansson. */
#ifndef LAM_CORE_JSON_H
#define LAM_CORE_JSON_H

#include <jansson.h>

/* A string from bytes that we did not choose, such as a path: what is not UTF-8 becomes U+FFFD, where
 * json_string() would fail. NULL when out of memory. */
json_t *lam_json_text(const char *text);

/* Takes both references and returns the longer list, or NULL if either was NULL or memory ran out. So a
 * list is built with one check, at the end. */
json_t *lam_json_append(json_t *list, json_t *item);

#endif
