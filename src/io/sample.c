#include "io/sample.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bits;
    lam_dtype delivered;
} types[] = {
    {"u4", 4, LAM_U8},    {"u8", 8, LAM_U8},    {"i8", 8, LAM_I8},    {"u16", 16, LAM_U16},
    {"i16", 16, LAM_I16}, {"f16", 16, LAM_F16}, {"u32", 32, LAM_F32}, {"i32", 32, LAM_F32},
    {"f32", 32, LAM_F32}, {"u64", 64, LAM_F32}, {"i64", 64, LAM_F32}, {"f64", 64, LAM_F32},
};

static int find(lam_sample sample)
{
    for (int i = 0; i < LAM_COUNT(types); i++)
        if (types[i].name[0] == sample.kind && types[i].bits == sample.bits)
            return i;
    return -1;
}

const char *lam_sample_name(lam_sample sample)
{
    const int index = find(sample);
    return index < 0 ? NULL : types[index].name;
}

lam_dtype lam_sample_dtype(lam_sample sample)
{
    const int index = find(sample);
    return index < 0 ? LAM_F32 : types[index].delivered;
}

lam_sample lam_sample_named(const char *name)
{
    for (int i = 0; i < LAM_COUNT(types); i++)
        if (!strcmp(types[i].name, name))
            return (lam_sample){name[0], types[i].bits, false};
    return (lam_sample){0};
}

#define FOR_EACH_WORD(width, statement)                     \
    for (int64_t i = 0; i < count; i++) {                   \
        uint##width##_t word;                               \
        memcpy(&word, from + i * sizeof word, sizeof word); \
        word = swap ? __builtin_bswap##width(word) : word;  \
        statement;                                          \
    }

static inline void put_float(char *to, int64_t index, float value)
{
    memcpy(to + index * sizeof value, &value, sizeof value);
}

void lam_swap_bytes(void *samples, int bits, int64_t count)
{
    char *from = samples;
    const bool swap = true;
    if (bits == 16)
        FOR_EACH_WORD(16, memcpy(from + i * sizeof word, &word, sizeof word))
    else if (bits == 32)
        FOR_EACH_WORD(32, memcpy(from + i * sizeof word, &word, sizeof word))
    else if (bits == 64)
        FOR_EACH_WORD(64, memcpy(from + i * sizeof word, &word, sizeof word))
}

static void narrow_integers(char *to, const char *from, lam_sample sample, int64_t count)
{
    const bool swap = sample.is_big_endian, is_signed = sample.kind == 'i';
    if (sample.bits == 32)
        FOR_EACH_WORD(32, put_float(to, i, is_signed ? (float)(int32_t)word : (float)word))
    else
        FOR_EACH_WORD(64, put_float(to, i, is_signed ? (float)(int64_t)word : (float)word))
}

/* Returns whether a finite value became infinite. */
static bool narrow_double(char *to, int64_t index, uint64_t word)
{
    double value;
    memcpy(&value, &word, sizeof value);
    put_float(to, index, (float)value);
    return isinf((float)value) && !isinf(value);
}

static bool narrow_doubles(char *to, const char *from, bool swap, int64_t count)
{
    bool overflows = false;
    FOR_EACH_WORD(64, overflows |= narrow_double(to, i, word))
    return overflows;
}

lam_status lam_sample_deliver(void *to, const void *from, lam_sample sample, int64_t count, const char *name,
                              lam_error *err)
{
    if (sample.kind == 'f' && sample.bits == 64) {
        if (narrow_doubles(to, from, sample.is_big_endian, count))
            return lam_fail_too_large(err, name);
    } else if (sample.kind != 'f' && sample.bits >= 32) {
        narrow_integers(to, from, sample, count);
    } else {
        if (to != from)
            memcpy(to, from, count * sample.bits / 8);
        if (sample.is_big_endian)
            lam_swap_bytes(to, sample.bits, count);
    }
    return LAM_OK;
}

void lam_copy_box(void *to, lam_box to_box, const void *from, lam_box from_box, lam_box box,
                  int64_t voxel_bytes)
{
    const int64_t row_bytes = lam_box_extent(box, LAM_X) * voxel_bytes;
    const int64_t to_pitch = lam_box_extent(to_box, LAM_X) * voxel_bytes;
    const int64_t from_pitch = lam_box_extent(from_box, LAM_X) * voxel_bytes;
    for (; !lam_box_is_empty(box); box.lo[LAM_Z]++) {
        char *to_plane = (char *)to + lam_index_in(to_box, box) * voxel_bytes;
        const char *from_plane = (const char *)from + lam_index_in(from_box, box) * voxel_bytes;
        for (int64_t y = 0; y < lam_box_extent(box, LAM_Y); y++)
            memcpy(to_plane + y * to_pitch, from_plane + y * from_pitch, row_bytes);
    }
}
