/* Reads a cubin, the ELF file that holds machine code for one NVIDIA chip, and lays it out for a device. */
#ifndef LAM_GPU_NVIDIA_CUBIN_H
#define LAM_GPU_NVIDIA_CUBIN_H

#include <stdbool.h>

#include "core/error.h"

#define LAM_CUBIN_BANKS 8
#define LAM_CUBIN_IMAGE_ALIGNMENT 4096

typedef struct lam_cubin_range {
    int64_t offset, bytes;
} lam_cubin_range;

typedef struct lam_cubin_function {
    const char *name;
    /* Empty, or what it needs that this description leaves out, such as "thread block clusters". Only
     * NVIDIA's own loader may then run it. What the whole module needs is named in each function. */
    char obstacle[96];

    lam_cubin_range code;                   /* in the image; aligned to 128 or more */
    lam_cubin_range banks[LAM_CUBIN_BANKS]; /* likewise; offset and size are multiples of 256 and 16. Empty
                                               for bank 0 and those that it does not bind */

    /* Constant bank 0 is each launch's own. It starts as these bytes, which include room for the parameters.
     * Before those, code with no obstacle reads only the launch's shape, the windows, the stack pointer and
     * the global memory descriptor.
     */
    const unsigned char *bank0;
    int bank0_bytes;
    lam_cubin_range param_area; /* in bank 0 */
    int param_count;
    const lam_cubin_range *params; /* from the start of param_area */

    int registers, barriers;
    int max_threads;       /* in a block, by its launch bounds and its registers */
    int required_block[3]; /* zeros, unless it was compiled for one shape */
    int64_t stack_bytes;   /* of local memory, for each thread */
    /* Static shared memory as the program declared it, and with what the hardware reserves before it. A
     * launch needs the second and its dynamic bytes. */
    int64_t declared_shared_bytes, shared_bytes;
} lam_cubin_function;

typedef struct lam_cubin {
    int sm;              /* 90 for sm_90 */
    bool is_specific;    /* to that one chip, as sm_90a is */
    int64_t image_bytes; /* code, constants and globals. The chip reads ahead, so map 4 KiB more. */
    int function_count;
    const lam_cubin_function *functions; /* the entry points */
} lam_cubin;

bool lam_cubin_has_magic(const void *data, size_t bytes);

/* Whether a chip runs code for `code_sm`: that of its own generation, and not of a later member. */
static inline bool lam_cubin_runs_on(int code_sm, bool is_specific, int chip_sm)
{
    return is_specific ? code_sm == chip_sm : code_sm / 10 == chip_sm / 10 && code_sm <= chip_sm;
}

/* Keeps a copy of `data`. A damaged file is LAM_ERR_FORMAT. */
lam_status lam_cubin_read(const void *data, size_t bytes, lam_cubin **out, lam_error *err);
void lam_cubin_destroy(lam_cubin *cubin);

/* Writes the image_bytes that belong at the device address `base`, a multiple of LAM_CUBIN_IMAGE_ALIGNMENT.
 * Kernels write to the globals in it. */
void lam_cubin_write_image(const lam_cubin *cubin, uint64_t base, void *image);

/* NULL if there is none. */
const lam_cubin_function *lam_cubin_find(const lam_cubin *cubin, const char *name);

#endif
