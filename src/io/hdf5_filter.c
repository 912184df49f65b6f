#include "io/hdf5_filter.h"

#include <libdeflate.h>

static inline void transpose(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int unit,
                             bool is_shuffling)
{
    for (int64_t i = 0; i < count; i++)
        for (int byte = 0; byte < unit; byte++)
            if (is_shuffling)
                to[byte * count + i] = from[i * unit + byte];
            else
                to[i * unit + byte] = from[byte * count + i];
}

/* With a constant unit the compiler turns the loop into vector shuffles. */
static inline __attribute__((always_inline)) void transpose_by_unit(uint8_t *restrict to,
                                                                    const uint8_t *restrict from,
                                                                    int64_t count, int unit,
                                                                    bool is_shuffling)
{
    if (unit == 2)
        transpose(to, from, count, 2, is_shuffling);
    else if (unit == 4)
        transpose(to, from, count, 4, is_shuffling);
    else
        transpose(to, from, count, unit, is_shuffling);
}

void lam_shuffle(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int unit)
{
    transpose_by_unit(to, from, count, unit, true);
}

void lam_unshuffle(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int unit)
{
    transpose_by_unit(to, from, count, unit, false);
}

int64_t lam_deflate(void *to, const void *from, int64_t bytes, int level)
{
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(level);
    const size_t length =
        state ? libdeflate_zlib_compress(state, from, bytes, to, lam_deflate_bound(bytes)) : 0;
    libdeflate_free_compressor(state);
    return (int64_t)length;
}

bool lam_undeflate(void *to, int64_t to_bytes, const void *from, int64_t from_bytes)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    const bool is_sound = state && libdeflate_zlib_decompress(state, from, from_bytes, to, to_bytes, NULL) ==
                                       LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return is_sound;
}
