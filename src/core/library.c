#include "core/library.h"

#include <dlfcn.h>
#include <string.h>

const char *lam_library_bind(void *library, const lam_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return symbols[i].name;
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return NULL;
}
