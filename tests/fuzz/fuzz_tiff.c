/* TIFF: our walk over the directories, and our use of what libtiff decodes. */
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    input_read_with(lam_tiff_open, data, bytes);
    return 0;
}
