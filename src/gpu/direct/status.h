/* The driver's numbers for what went wrong, in words. */
#ifndef LAM_GPU_DIRECT_STATUS_H
#define LAM_GPU_DIRECT_STATUS_H

#include "core/error.h"

typedef struct lam_nv_name {
    char text[48];
} lam_nv_name;

/* Of the answer to a request. */
lam_status lam_nv_outcome(uint32_t status);
lam_nv_name lam_nv_status_name(uint32_t status);

/* Of a fault that ended a channel, by the number that the system's log calls its Xid. */
const char *lam_nv_fault_name(uint32_t xid);

#endif
