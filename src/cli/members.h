/* Reading the library's JSON. A member that is absent or null gives "" or 0. */
#ifndef LAM_CLI_MEMBERS_H
#define LAM_CLI_MEMBERS_H

#include <jansson.h>

static inline const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static inline const char *text_at(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

static inline const char *text_in(const json_t *list, size_t index)
{
    return text_of(json_array_get(list, index));
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

#endif
