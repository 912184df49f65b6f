/* The launch descriptor, which NVIDIA calls a QMD: a few hundred bytes of bit fields. */
#ifndef LAM_GPU_DIRECT_DESCRIPTOR_H
#define LAM_GPU_DIRECT_DESCRIPTOR_H

#include "gpu/nvidia/cubin.h"

#define LAM_DESCRIPTOR_BYTES 384 /* of the longest */

typedef struct lam_descriptor_layout lam_descriptor_layout;

extern const lam_descriptor_layout lam_descriptor_2_2, lam_descriptor_3_0, lam_descriptor_4_0,
    lam_descriptor_5_0;

typedef struct lam_descriptor {
    uint64_t code;
    uint32_t grid[3], block[3];
    int registers, barriers;
    int local_bytes;                                     /* of each thread; a multiple of 16 */
    int shared_bytes;                                    /* a multiple of 256 */
    int least_carve_out, best_carve_out, most_carve_out; /* in bytes */
    struct {
        uint64_t address; /* a multiple of 256 */
        int64_t bytes;    /* of 16; 0 if it is not bound */
    } banks[LAM_CUBIN_BANKS];
} lam_descriptor;

void lam_descriptor_encode(const lam_descriptor_layout *layout, const lam_descriptor *launch,
                           uint32_t words[LAM_DESCRIPTOR_BYTES / 4]);

#endif
