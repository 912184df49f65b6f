/* A volume whose planes are picked from other volumes. */
#ifndef LAM_IO_RESTACK_H
#define LAM_IO_RESTACK_H

#include "io/source.h"

typedef struct lam_pick {
    int64_t part, index;
} lam_pick;

typedef struct lam_restack_params {
    const char *name;
    lam_source *const *parts; /* those that are picked from are like the first but along `axis` */
    int64_t part_count;
    bool owns_parts; /* and closes them, also after a failure */
    int axis;        /* y or z */
    const lam_pick *picks;
    int64_t count;
} lam_restack_params;

/* Copies both lists. The stamp and the check for changes cover every part, picked from or not. */
lam_status lam_restack(const lam_restack_params *params, lam_source **out, lam_error *err);

#endif
