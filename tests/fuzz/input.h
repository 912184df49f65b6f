/* What the fuzz targets share. */
#ifndef LAM_FUZZ_INPUT_H
#define LAM_FUZZ_INPUT_H

#include "io/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* A file in memory with these contents. Close it with lam_file_close(). */
lam_file input_file(const uint8_t *data, size_t bytes);

/* Checks what the source says of itself, and reads its two far corners. */
lam_status input_read_corners(lam_source *source, lam_error *err);

/* Opens the data, decompressing it if need be, and reads its two far corners. Aborts on a broken contract. */
void input_read_with(lam_reader *reader, const uint8_t *data, size_t bytes);

#endif
