/* Cubins, and the fatbins around them. */
#include <stdlib.h>

#include "gpu/nvidia/fatbin.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    for (int sm = 75; sm <= 90; sm += 15) {
        lam_cubin *cubin;
        if (lam_fatbin_read(data, bytes, sm, &cubin, NULL))
            continue;
        void *image = cubin->image_bytes < 1 << 24 ? malloc(cubin->image_bytes) : NULL;
        if (image)
            lam_cubin_write_image(cubin, LAM_CUBIN_IMAGE_ALIGNMENT, image);
        for (int i = 0; i < cubin->function_count; i++) {
            const lam_cubin_function *function = &cubin->functions[i];
            if (function->code.offset + function->code.bytes > cubin->image_bytes ||
                function->param_area.offset + function->param_area.bytes > function->bank0_bytes)
                abort();
        }
        free(image);
        lam_cubin_destroy(cubin);
    }
    return 0;
}
