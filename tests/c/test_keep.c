/* Rounding to fewer bits, and the pyramid's means, against their definitions in float64. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codec/halve.h"
#include "stream/stage.h"
#include "support/rig.h"

static const struct {
    double least, most;
    int lowest_exponent, mantissa_bits;
} types[] = {
    [LAM_U8] = {0, 255},
    [LAM_I8] = {-128, 127},
    [LAM_U16] = {0, 65535},
    [LAM_I16] = {-32768, 32767},
    [LAM_F16] = {-65504, 65504, -14, 10},
    [LAM_F32] = {-FLT_MAX, FLT_MAX, -126, 23},
};

static double kept(double value, lam_dtype dtype, int bits)
{
    if (!isfinite(value))
        return value;
    if (dtype < LAM_F16) {
        value = rint(value);
        const double step = bits && value ? ldexp(1, ilogb(value) + 1 - bits) : 1;
        return fmin(fmax(round(value / step) * step, types[dtype].least), types[dtype].most) + 0.0;
    }
    bits = bits ? (int)lam_min(bits, types[dtype].mantissa_bits) : types[dtype].mantissa_bits;
    const double step = ldexp(1, (int)lam_max(ilogb(value), types[dtype].lowest_exponent) - bits);
    const double nearest = rint(value / step) * step;
    return fabs(nearest) <= types[dtype].most ? nearest : trunc(value / step) * step;
}

/* Of any size that fits, and often at a tie, beside one, or near the type's ends. */
static float draw_value(lam_dtype dtype, uint64_t *seed)
{
    for (;;) {
        const uint32_t low = (1U << random_between(seed, 0, 23)) - 1;
        uint32_t bits = random_bits(seed);
        if (dtype != LAM_F32 || random_bits(seed) % 2)
            bits = (bits & 0x807fffffU) | (uint32_t)random_between(seed, 100, 143) << 23;
        bits = random_bits(seed) % 2 ? (bits & ~low) + (uint32_t)random_between(seed, -1, 1) : bits;
        const double share = 1 - ldexp(random_unit(seed), -(int)random_between(seed, 0, 24));
        const float value = random_bits(seed) % 8 ? lam_bits_float(bits)
                            : bits % 2            ? (float)(share * types[dtype].most)
                                                  : (float)(share * types[dtype].least);
        if (value >= types[dtype].least && value <= types[dtype].most)
            return value;
    }
}

static void assert_holds(const void *stored, lam_dtype dtype, const double *expected, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        float got;
        lam_dtype_to_float(&got, (const char *)stored + i * lam_dtype_bytes(dtype), dtype, 1);
        if (isnan(expected[i]) ? !isnan(got) : got != expected[i] || !signbit(got) != !signbit(expected[i]))
            fail_msg("%s voxel %d is %a, not %a", lam_dtype_names[dtype], (int)i, got, expected[i]);
    }
}

static lam_span pack(test_rig *rig, const float *values, int64_t count, lam_dtype dtype, int bits)
{
    lam_error err;
    const lam_box box = lam_box_of((int64_t[]){count, 1, 1});
    const lam_stage stage = {
        .staging = rig_take(rig, LAM_MEMORY_DEVICE, count * lam_dtype_bytes(dtype)),
        .dtype = dtype,
        .window = {lam_view_over(box, 1, 1), rig_upload(rig, values, count * (int64_t)sizeof *values)},
        .box = box,
        .keeps_nonfinite = true,
        .keep_bits = bits,
        .faults = rig_upload(rig, &(lam_faults){0}, sizeof(lam_faults)),
        .device = rig->info,
    };
    assert_ok(lam_stage_pack(rig->queue, &stage, &err));
    return stage.staging;
}

#define COUNT 1200

static void packing_rounds_once(void **state)
{
    test_rig *rig = *state;
    /* Rounding these NaNs as numbers would make an infinity of one, and a zero of the other. */
    const float special[] = {lam_bits_float(0x7f800001), lam_bits_float(0xffffffff), INFINITY, -INFINITY,
                             -0.0F};
    for (lam_dtype dtype = LAM_U8; dtype <= LAM_F32; dtype++)
        for (int bits = 0; bits <= 23; bits++) {
            float values[COUNT];
            double expected[COUNT];
            for (int i = 0; i < COUNT; i++) {
                values[i] =
                    dtype >= LAM_F16 && i < LAM_COUNT(special) ? special[i] : draw_value(dtype, &rig->random);
                expected[i] = kept(values[i], dtype, bits);
            }
            assert_holds(rig_download(rig, pack(rig, values, COUNT, dtype, bits)), dtype, expected, COUNT);
            rig_release(rig);
        }
}

static double mean_at(const float *fine, const lam_level *levels, int64_t index)
{
    double sum = 0;
    for (int corner = 0; corner < 8; corner++) {
        int64_t offset = 0, pitch = 1, rest = index;
        for (int axis = 0; axis < 3; pitch *= levels[0].size[axis], rest /= levels[1].size[axis++]) {
            const int64_t factor = levels[1].factor[axis];
            offset += (rest % levels[1].size[axis] * factor + (corner >> axis & 1) % factor) * pitch;
        }
        sum += fine[offset];
    }
    return sum / 8;
}

/* The values have so few bits that their sums are exact, and for f32 are so large that those would overflow.
 */
static void check_halving(test_rig *rig, lam_pyramid pyramid, const int64_t size[3], bool halves_z)
{
    lam_error err;
    lam_pyramid_lay_out(&pyramid, size, halves_z);
    const lam_dtype dtype = pyramid.dtype;
    const lam_box fine = lam_box_of(size), coarse = lam_box_of(pyramid.level[1].size);
    float values[COUNT];
    double expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const double value =
            types[dtype].least + (types[dtype].most - types[dtype].least) * random_unit(&rig->random);
        values[i] =
            (float)kept(dtype == LAM_F32 ? 0x1p112 * trunc(value * 0x1p-112) : trunc(value), dtype, 0);
    }
    values[0] = dtype >= LAM_F16 ? NAN : 0;
    for (int64_t i = 0; i < lam_box_voxels(coarse); i++)
        expected[i] = kept(mean_at(values, pyramid.level, i), dtype, pyramid.keep_bits);

    const lam_packed from = {fine, pack(rig, values, COUNT, dtype, 0)};
    const lam_packed to = {coarse,
                           rig_take(rig, LAM_MEMORY_DEVICE, lam_box_voxels(coarse) * lam_dtype_bytes(dtype))};
    assert_ok(lam_halve(rig->queue, &pyramid, 1, to, from, (lam_span){0}, &err));
    const void *on_device = rig_download(rig, to.span);
    assert_holds(on_device, dtype, expected, lam_box_voxels(coarse));
    lam_pyramid_halve(&pyramid, 1, values, coarse, rig_download(rig, from.span), fine);
    assert_true(memcmp(values, on_device, to.span.bytes) == 0);
    rig_release(rig);
}

static void a_level_is_the_rounded_mean(void **state)
{
    static const int64_t sizes[][3] = {{13, 9, 7}, {299, 2, 2}, {1, 30, 9}, {31, 1, 6}, {20, 21, 1}};
    for (lam_dtype dtype = LAM_U8; dtype <= LAM_F32; dtype++)
        for (int i = 0; i < 2 * LAM_COUNT(sizes); i++)
            check_halving(*state, (lam_pyramid){dtype, i % 2 * 5, .chunk = {8, 8, 8}, .levels = 2},
                          sizes[i / 2], i != 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_rounds_once),
        cmocka_unit_test(a_level_is_the_rounded_mean),
    };
    return rig_run_everywhere(tests, LAM_COUNT(tests));
}
