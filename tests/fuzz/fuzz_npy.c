/* NumPy's header. */
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    input_read_with(lam_npy_open, data, bytes);
    return 0;
}
