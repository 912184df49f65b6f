/* The one way to NVIDIA's kernel driver. It passes only requests that concern this process's own memory and
 * channels, or that read what a card is: none that could change a setting or touch another program. */
#ifndef LAM_GPU_DIRECT_GATE_H
#define LAM_GPU_DIRECT_GATE_H

#include "gpu/direct/abi.h"
#include "gpu/direct/chips.h"

/* Makes the request, if it is allowed; else LAM_ERR_INTERNAL. `chip`, which may be NULL, allows its own four
 * classes. `status` is where in `params` the driver answers, or NULL. A failure names the request, the class
 * or control, and the answer. */
lam_status lam_nv_request(const lam_chip *chip, int fd, uint32_t request, void *params, size_t bytes,
                          const uint32_t *status, lam_error *err);

#define LAM_NV_REQUEST(chip, fd, request, params, err) \
    lam_nv_request(chip, fd, request, params, sizeof *(params), &(params)->status, err)

#endif
