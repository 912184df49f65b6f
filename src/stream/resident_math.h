/* The kernels that reach a volume in device memory, whatever its type and strides. Shared by C, CUDA and
 * OpenCL: a thread takes every `step`th voxel of a run, from `first` on. */
#ifndef LAM_STREAM_RESIDENT_MATH_H
#define LAM_STREAM_RESIDENT_MATH_H

#include "codec/element_math.h"
#include "stream/stage_math.h"

/* A thread loads this many voxels before it stores any, to keep the memory busy. */
#define RESIDENT_BATCH 8

/* What a kernel found. All zero is nothing; every field but the count only ever rises. */
typedef struct resident_tally {
    lam_faults faults;        /* `bad_output` is also the first voxel that a survey finds not finite */
    uint32_t lowest, highest; /* resident_key() of each, the first as its complement */
    uint32_t nonfinite;
} resident_tally;

/* Span 0 is the volume's memory, span 1 a window or packed voxels, and span 2 the faults or the tally. */
typedef struct resident_params {
    int64_t offset, stride[3]; /* as in a lam_site */
    lam_view view;
    lam_region box;
    uint32_t index, index_y, index_z; /* of the box's corner among packed voxels, and from there on */
    uint32_t runs, runs_a_row;
    int32_t is_z_inner; /* neighbouring runs differ in z, since there they share cache lines */
    int32_t dtype, bytes;
    int32_t is_bytewise; /* unaligned or big-endian */
    int32_t is_big_endian;
    int32_t packed_bytes; /* 0 to copy elements as they are stored */
    int32_t keeps_nonfinite, keep_bits;
} resident_params;

typedef struct resident_run {
    int64_t element, window; /* offsets of the first voxel */
    uint32_t index;
    int32_t length;
} resident_run;

LAM_INLINE resident_run resident_find_run(const resident_params *p, uint32_t number)
{
    const uint32_t width = p->box.x1 - p->box.x0;
    const uint32_t inners = p->is_z_inner ? p->box.z1 - p->box.z0 : p->box.y1 - p->box.y0;
    const uint32_t inner = number % inners, strip = number / inners, outer = strip / p->runs_a_row;
    const uint32_t x = strip % p->runs_a_row * STAGE_RUN;
    const uint32_t y = p->is_z_inner ? outer : inner, z = p->is_z_inner ? inner : outer;
    resident_run run;
    run.element = p->offset + x * p->stride[0] + y * p->stride[1] + z * p->stride[2];
    run.window =
        lam_view_offset(p->view, p->box.x0 + (int32_t)x, p->box.y0 + (int32_t)y, p->box.z0 + (int32_t)z);
    run.index = p->index + x + y * p->index_y + z * p->index_z;
    run.length = number >= p->runs ? 0 : width - x < STAGE_RUN ? (int32_t)(width - x) : STAGE_RUN;
    return run;
}

LAM_INLINE uint32_t resident_max(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* An integer that sorts as the float does. */
LAM_INLINE uint32_t resident_key(float value)
{
    return lam_float_bits(value) ^ (lam_float_bits(value) >> 31 ? 0xffffffffU : 0x80000000U);
}

/* ---- Words. Where `bytes` is a constant, only one case remains; 0 goes byte by byte ---- */

LAM_INLINE uint64_t resident_load(const resident_params *p, LAM_GLOBAL const char *at, int bytes)
{
    uint64_t word = 0;
    switch (bytes) {
    case 1:
        return *(LAM_GLOBAL const uint8_t *)at;
    case 2:
        return *(LAM_GLOBAL const uint16_t *)at;
    case 4:
        return *(LAM_GLOBAL const uint32_t *)at;
    case 8:
        return *(LAM_GLOBAL const uint64_t *)at;
    default:
        LAM_ROLLED
        for (int i = 0; i < p->bytes; i++)
            word = word << 8 | (uint8_t)at[p->is_big_endian ? i : p->bytes - 1 - i];
        return word;
    }
}

LAM_INLINE void resident_store(const resident_params *p, LAM_GLOBAL char *at, int bytes, uint64_t word)
{
    switch (bytes) {
    case 1:
        *(LAM_GLOBAL uint8_t *)at = (uint8_t)word;
        break;
    case 2:
        *(LAM_GLOBAL uint16_t *)at = (uint16_t)word;
        break;
    case 4:
        *(LAM_GLOBAL uint32_t *)at = (uint32_t)word;
        break;
    case 8:
        *(LAM_GLOBAL uint64_t *)at = word;
        break;
    default:
        LAM_ROLLED
        for (int i = 0; i < p->bytes; i++, word >>= 8)
            at[p->is_big_endian ? p->bytes - 1 - i : i] = (char)word;
    }
}

/* ---- Runs ---- */

/* One thread's share of a run, and what it has found there. */
typedef struct resident_share {
    resident_run run;
    int32_t first, step;
    LAM_GLOBAL char *elements, *other;
    resident_tally found;
} resident_share;

#define RESIDENT_EACH_BATCH(s, start) \
    for (int32_t start = (s)->first; start < (s)->run.length; start += RESIDENT_BATCH * (s)->step)
#define RESIDENT_EACH(s, start, i, x)                             \
    LAM_UNROLL for (int32_t i = 0, x = start; i < RESIDENT_BATCH; \
                    i++, x += (s)->step) if (x < (s)->run.length)
#define RESIDENT_AT(p, s, x) ((s)->elements + ((s)->run.element + (x) * (p)->stride[0]))

/* The commonest types get code of their own, in which the last two arguments are constants. */
#define RESIDENT_DISPATCH(take, p, s)                      \
    if (!(p)->is_bytewise && (p)->dtype == VOXEL_F32)      \
        take(p, s, VOXEL_F32, 4);                          \
    else if (!(p)->is_bytewise && (p)->dtype == VOXEL_U16) \
        take(p, s, VOXEL_U16, 2);                          \
    else                                                   \
        take(p, s, (p)->dtype, (p)->is_bytewise ? 0 : (p)->bytes)

LAM_INLINE void resident_load_batch(const resident_params *p, const resident_share *s, int32_t start,
                                    int bytes, uint64_t words[RESIDENT_BATCH])
{
    RESIDENT_EACH(s, start, i, x)
    words[i] = resident_load(p, RESIDENT_AT(p, s, x), bytes);
}

LAM_INLINE float resident_convert(resident_share *s, uint64_t word, int dtype)
{
    const float value = element_to_float(word, dtype);
    if (element_overflows(word, dtype, value))
        s->found.faults.bad_input = STAGE_TOO_LARGE;
    return value;
}

LAM_INLINE void resident_unpack_as(const resident_params *p, resident_share *s, int dtype, int bytes)
{
    LAM_GLOBAL float *window = (LAM_GLOBAL float *)s->other + s->run.window;
    RESIDENT_EACH_BATCH(s, start)
    {
        uint64_t words[RESIDENT_BATCH] = {0};
        resident_load_batch(p, s, start, bytes, words);
        RESIDENT_EACH(s, start, i, x)
        {
            const float value = resident_convert(s, words[i], dtype);
            const bool is_good = stage_fits(value, VOXEL_F32, p->keeps_nonfinite);
            window[x] = is_good ? value : 0.0F;
            s->found.faults.bad_input =
                resident_max(s->found.faults.bad_input, is_good ? 0 : STAGE_NOT_FINITE);
        }
    }
}

LAM_INLINE void resident_pack_as(const resident_params *p, resident_share *s, int dtype, int bytes)
{
    LAM_GLOBAL const float *window = (LAM_GLOBAL const float *)s->other + s->run.window;
    const int narrow = dtype < VOXEL_F32 ? dtype : VOXEL_F32;
    RESIDENT_EACH_BATCH(s, start)
    {
        float values[RESIDENT_BATCH] = {0};
        RESIDENT_EACH(s, start, i, x)
        values[i] = window[x];
        RESIDENT_EACH(s, start, i, x)
        {
            const float kept = voxel_keep(values[i], narrow, p->keep_bits);
            if (stage_fits(values[i], narrow, p->keeps_nonfinite) && element_fits(kept, dtype)) {
                resident_store(p, RESIDENT_AT(p, s, x), bytes, element_from_float(kept, dtype));
            } else {
                s->found.faults.bad_output = resident_max(s->found.faults.bad_output, ~(s->run.index + x));
                s->found.faults.magnitude =
                    resident_max(s->found.faults.magnitude, stage_magnitude(values[i]));
            }
        }
    }
}

LAM_INLINE void resident_survey_as(const resident_params *p, resident_share *s, int dtype, int bytes)
{
    RESIDENT_EACH_BATCH(s, start)
    {
        uint64_t words[RESIDENT_BATCH] = {0};
        resident_load_batch(p, s, start, bytes, words);
        RESIDENT_EACH(s, start, i, x)
        {
            const float value = resident_convert(s, words[i], dtype);
            const uint32_t key = resident_key(lam_is_finite(value) ? value : 0.0F);
            s->found.lowest = resident_max(s->found.lowest, ~key);
            s->found.highest = resident_max(s->found.highest, key);
            if (!lam_is_finite(value)) {
                s->found.nonfinite++;
                s->found.faults.bad_output = resident_max(s->found.faults.bad_output, ~(s->run.index + x));
            }
        }
    }
}

/* Into a window, and out of one. */
LAM_INLINE void resident_unpack(const resident_params *p, resident_share *s)
{
    RESIDENT_DISPATCH(resident_unpack_as, p, s);
}

LAM_INLINE void resident_pack(const resident_params *p, resident_share *s)
{
    RESIDENT_DISPATCH(resident_pack_as, p, s);
}

LAM_INLINE void resident_survey(const resident_params *p, resident_share *s)
{
    RESIDENT_DISPATCH(resident_survey_as, p, s);
}

/* Into packed voxels, as a source gives them, or into packed little-endian elements. */
LAM_INLINE void resident_get(const resident_params *p, resident_share *s)
{
    const int bytes = p->packed_bytes ? p->packed_bytes : p->bytes;
    for (int32_t x = s->first; x < s->run.length; x += s->step) {
        uint64_t word = resident_load(p, RESIDENT_AT(p, s, x), p->is_bytewise ? 0 : p->bytes);
        if (p->packed_bytes && p->dtype > VOXEL_F32)
            word = p->dtype == ELEMENT_BOOL ? word != 0 : lam_float_bits(resident_convert(s, word, p->dtype));
        resident_store(p, s->other + (int64_t)(s->run.index + x) * bytes, bytes, word);
    }
}

/* Out of packed little-endian elements. */
LAM_INLINE void resident_put(const resident_params *p, resident_share *s)
{
    for (int32_t x = s->first; x < s->run.length; x += s->step)
        resident_store(p, RESIDENT_AT(p, s, x), p->is_bytewise ? 0 : p->bytes,
                       resident_load(p, s->other + (int64_t)(s->run.index + x) * p->bytes, p->bytes));
}

#endif
