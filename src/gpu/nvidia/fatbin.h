/* Reads a fatbin, which holds one module several times: as cubins, and as PTX for a driver to compile. */
#ifndef LAM_GPU_NVIDIA_FATBIN_H
#define LAM_GPU_NVIDIA_FATBIN_H

#include "gpu/nvidia/cubin.h"

bool lam_fatbin_has_magic(const void *data, size_t bytes);

/* Reads the cubin that suits the chip `sm` best, from a fatbin or a bare cubin. If there is none, the status
 * is LAM_ERR_BACKEND and the message says what there is. Anything else, or damage, is LAM_ERR_FORMAT. */
lam_status lam_fatbin_read(const void *data, size_t bytes, int sm, lam_cubin **out, lam_error *err);

#endif
