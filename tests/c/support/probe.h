/* What the kernels that probe a device share with their host. */
#ifndef LAM_TESTS_PROBE_H
#define LAM_TESTS_PROBE_H

#include "core/exact.h"

#define PROBE_THREADS 64
#define PROBE_MIRROR_WORDS 4096
#define PROBE_LARGE_WORDS 24576 /* 96 KiB: more than a CUDA block gets without asking */
#define PROBE_RESULTS 6         /* for each triple that probe_arithmetic reads */

struct probe_params {
    int64_t count;
    uint32_t factor, rounds;
};

/* As long as parameters may be. */
struct probe_long_params {
    uint32_t words[192];
};

LAM_INLINE uint32_t probe_mixed(uint32_t a, uint32_t b, uint32_t factor, uint32_t rounds)
{
    for (uint32_t round = 0; round < rounds; round++)
        a = (a ^ (a >> 7)) * factor + b;
    return a;
}

LAM_INLINE float probe_result(int32_t which, float a, float b, float c)
{
    switch (which) {
    case 0:
        return a * b + c;
    case 1:
        return lam_fma(a, b, c);
    case 2:
        return a * 0x1p-130F;
    case 3:
        return lam_rsqrt(b);
    case 4:
        return lam_half_to_float(lam_float_to_half(a));
    default:
        return lam_rint(a * 100.0F);
    }
}

#endif
