/* What only a function's instructions reveal: a cubin's attributes mention neither textures, nor a
 * cooperative launch, nor recursion. */
#ifndef LAM_GPU_NVIDIA_SASS_H
#define LAM_GPU_NVIDIA_SASS_H

#include "gpu/nvidia/cubin.h"

/* Keeps the first obstacle that it is given. */
void lam_cubin_obstruct(lam_cubin_function *function, const char *format, ...) LAM_PRINTF(2, 3);

/* Looks through the code, once all else about the function is known. */
void lam_sass_inspect(lam_cubin_function *function, const unsigned char *code, int sm);

#endif
