/* MRC, plain and compressed. */
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    input_read_with(lam_mrc_open, data, bytes);
    return 0;
}
