/* What a back end provides for gpu/program.h, under the rules of gpu/backend.h. */
#ifndef LAM_GPU_PROGRAM_ENGINE_H
#define LAM_GPU_PROGRAM_ENGINE_H

#include "gpu/backend.h"
#include "gpu/nvidia/cubin.h"
#include "gpu/program.h"

struct lam_program {
    lam_device *device;
    int function_count;
    lam_function *functions;
};

struct lam_program_engine {
    size_t program_size;
    /* Adds each function. A zero byte follows the image. */
    lam_status (*load)(lam_program *program, const void *image, size_t bytes, lam_error *err);
    void (*unload)(lam_program *program);
    /* The function has no obstacle. */
    lam_status (*call)(lam_queue *queue, const lam_call *call, lam_error *err);
};

extern const lam_program_engine lam_programs_cuda, lam_programs_opencl;

/* Adds a function with zeroed parameters and the device's limits. `*out` holds until the next is added. */
lam_status lam_program_add(lam_program *program, const char *name, int param_count, lam_function **out,
                           lam_error *err);

/* The same, with the parameters and limits of `from`. Its obstacle and the entry are left to the caller. */
lam_status lam_program_add_cubin(lam_program *program, const lam_cubin_function *from, lam_function **out,
                                 lam_error *err);

/* Writes each argument at its offset in `area`; a buffer as the 8 bytes that `address_of` gives. */
void lam_call_pack(const lam_call *call, uint64_t (*address_of)(lam_span span), void *area);

#endif
