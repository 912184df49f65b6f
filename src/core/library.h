/* Drivers and libraries that are loaded at run time, so that one binary starts anywhere. */
#ifndef LAM_CORE_LIBRARY_H
#define LAM_CORE_LIBRARY_H

#include <stddef.h>

typedef struct lam_symbol {
    const char *name;
    void *pointer; /* the address of a function pointer */
} lam_symbol;

/* Sets each pointer from `library`, a handle from dlopen(). Returns the first name that it lacks, or NULL. */
const char *lam_library_bind(void *library, const lam_symbol *symbols, size_t count);

#endif
