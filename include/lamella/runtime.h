/* lamella's runtime: a device, its memory, and the gather, for programs with data of their own.
 *
 * Errors are as in lamella.h. A call returns when its work is done, and fails with LAM_ERR_DEVICE if the
 * device stops answering. One thread at a time may use a runtime and its buffers; separate runtimes are
 * independent. */
#ifndef LAMELLA_RUNTIME_H
#define LAMELLA_RUNTIME_H

#include "lamella/lamella.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lam_gather_mode {
    LAM_GATHER_AUTO = -1,
    LAM_GATHER_COPIES = 0, /* one copy for each piece */
    LAM_GATHER_PADDED = 1, /* the slots are copied whole, and the host packs them; not on cpu */
    LAM_GATHER_MAPPED = 2, /* a kernel packs straight into host memory; not on opencl */
    LAM_GATHER_PACKED = 3, /* a kernel packs on the device, and one copy follows; not on cpu */
} lam_gather_mode;

#define LAM_MAX_COLUMNS 32

#ifdef __cplusplus
}
#endif

#endif
