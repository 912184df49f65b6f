#include "core/sized.h"

#include <string.h>

enum {
    LONGEST = 4096 /* more is surely a size that was never set */
};

lam_status lam_sized_read(void *ours, size_t size, size_t first_size, const void *given, const char *type,
                          lam_error *err)
{
    const size_t given_size = given ? *(const size_t *)given : 0;
    if (!given || given_size < first_size || given_size > LONGEST)
        return lam_fail(err, LAM_ERR_USAGE, "pass a %s whose struct_size is sizeof(%s)", type, type);
    for (size_t i = size; i < given_size; i++)
        if (((const unsigned char *)given)[i])
            return lam_fail(err, LAM_ERR_USAGE,
                            "this %s sets a field that lamella " LAM_VERSION " lacks; use a later version",
                            type);
    memset(ours, 0, size);
    memcpy(ours, given, given_size < size ? given_size : size);
    *(size_t *)ours = size;
    return LAM_OK;
}
