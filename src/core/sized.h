/* Public structs that start with their own size, so that they can grow. */
#ifndef LAM_CORE_SIZED_H
#define LAM_CORE_SIZED_H

#include "core/error.h"

/* Copies a caller's struct, which may be from an older or a newer header, into one of ours, of `size` bytes.
 * What it lacks becomes zero, and what we lack must be zero. `first_size` is the struct's size in the version
 * that brought it, and `type` its name. */
lam_status lam_sized_read(void *ours, size_t size, size_t first_size, const void *given, const char *type,
                          lam_error *err);

/* `last` is the field with which the struct ended in the version that brought it. */
#define LAM_SIZED_READ(type, last, ours, given, err) \
    lam_sized_read(ours, sizeof(type), offsetof(type, last) + sizeof(((type *)0)->last), given, #type, err)

#endif
