/* The shared arithmetic, against IEEE 754's definitions worked out in double. */
#include <float.h>
#include <math.h>

#include "core/exact.h"
#include "support/check.h"

/* The pattern of infinity gives 65536, which is where rounding takes it to lie. */
static double half_magnitude(uint32_t bits)
{
    const int exponent = (int)(bits >> 10) & 31, fraction = (int)bits & 1023;
    return exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
}

static void every_half_widens_exactly_and_comes_back(void **state)
{
    (void)state;
    for (uint32_t bits = 0; bits < 0x10000; bits++) {
        const float value = lam_half_to_float(bits);
        const uint32_t rest = bits & 0x7fff;
        if (rest < 0x7c00)
            assert_true(fabsf(value) == half_magnitude(bits));
        else
            assert_true(rest == 0x7c00 ? isinf(value) : isnan(value));
        assert_int_equal(lam_is_finite(value), rest < 0x7c00);
        assert_int_equal(signbit(value) != 0, bits >> 15);
        assert_int_equal(lam_float_to_half(value), bits);
    }
}

static void assert_rounds(float value, uint32_t want)
{
    assert_int_equal(lam_float_to_half(value), want);
    assert_int_equal(lam_float_to_half(-value), want | 0x8000);
}

static void every_gap_between_halves_rounds_to_nearest_even(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (uint32_t below = 0; below < 0x7c00; below++) {
        const float lo = (float)half_magnitude(below), hi = (float)half_magnitude(below + 1);
        const float tie = (lo + hi) / 2;
        assert_rounds(nextafterf(lo, hi), below);
        assert_rounds(nextafterf(tie, lo), below);
        assert_rounds(tie, below + (below & 1));
        assert_rounds(nextafterf(tie, hi), below + 1);
        assert_rounds(nextafterf(hi, lo), below + 1);
        assert_rounds(lo + (tie - lo) * 0.99F * (float)random_unit(&seed), below);
    }
    assert_rounds(FLT_MAX, 0x7c00);
    assert_true(isnan(lam_half_to_float(lam_float_to_half(lam_bits_float(0x7f800001)))));
}

static double rsqrt_error(uint32_t bits)
{
    const float x = lam_bits_float(bits);
    return fabs(lam_rsqrt(x) * sqrt((double)x) - 1);
}

/* Scaling x by 4 only halves the result, so [1, 4) holds every case. The sweep checks that too. */
static void rsqrt_keeps_its_bound(void **state)
{
    (void)state;
    int misses = 0;
    for (uint32_t bits = lam_float_bits(1); bits < lam_float_bits(4); bits++)
        misses += !(rsqrt_error(bits) <= 1e-6);
    for (uint32_t bits = lam_float_bits(FLT_MIN); bits <= lam_float_bits(FLT_MAX); bits += 4099)
        misses += !(rsqrt_error(bits) <= 1e-6);
    assert_int_equal(misses, 0);

    for (uint32_t bits = 0; bits < lam_float_bits(FLT_MIN); bits += 101) {
        const float large = lam_rsqrt(lam_bits_float(bits));
        assert_true(large > 1e18F && isfinite(large));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_widens_exactly_and_comes_back),
        cmocka_unit_test(every_gap_between_halves_rounds_to_nearest_even),
        cmocka_unit_test(rsqrt_keeps_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
