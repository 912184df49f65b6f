/* Each run of 64 voxels is summed in double in a fixed order, and the runs are summed exactly.
 *
 * The variance is a difference of large sums, so an offset in the data would magnify their rounding. But the
 * square of a float has 48 bits, and so 32 squares of like size add up with none: they are kept in halves. */
#include "io/stats.h"

#include <math.h>
#include <string.h>

#include "core/exact.h"

#ifdef __x86_64__
#include <immintrin.h>
#define WITH_AVX2 __attribute__((target("avx2,fma,f16c")))
#endif

#ifdef __SIZEOF_FLOAT128__
typedef __float128 quad;
#else
typedef long double quad;
#endif

enum {
    RUN = LAM_STATS_RUN,
    LANES = 16,
    NOT_FINITE_BIN = LAM_STATS_BINS - 1, /* no finite sum of squared floats comes near it */
    INTEGER_BLOCK = 1 << 15,             /* 16-bit values whose sum fits 32 bits */
};

void lam_stats_init(lam_stats *stats)
{
    *stats = (lam_stats){.min = INFINITY, .max = -INFINITY};
}

/* Zero lands in bin 0 with the hidden bit set. No other sum of floats does, and that bin is ignored. */
LAM_INLINE void add_exactly(__int128 *bins, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int64_t units = (int64_t)(((bits & 0xfffffffffffffU) | 0x10000000000000U) << (bits >> 52 & 7));
    const int64_t sign = (int64_t)bits >> 63;
    bins[bits >> 55 & 0xff] += (units ^ sign) - sign;
}

/* Infinity and NaN of either sign must not cancel in their bin. */
LAM_INLINE void add_run(lam_stats *stats, double sum, double even_squares, double odd_squares)
{
    add_exactly(stats->sum, sum);
    add_exactly(stats->squares, fabs(even_squares));
    add_exactly(stats->squares, fabs(odd_squares));
}

LAM_INLINE void widen_range(lam_stats *stats, float min, float max)
{
    stats->min = min < stats->min ? min : stats->min;
    stats->max = max > stats->max ? max : stats->max;
}

static double fold_lanes(const double lanes[LANES], int i)
{
    return (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12]);
}

static void add_run_plain(lam_stats *stats, const char *voxels, lam_dtype dtype, int64_t count)
{
    float values[RUN];
    double sum[LANES] = {0}, squares[LANES] = {0};
    lam_dtype_to_float(values, voxels, dtype, count);
    for (int i = 0; i < count; i++) {
        sum[i % LANES] += values[i];
        squares[i % LANES] += (double)values[i] * values[i];
        widen_range(stats, values[i], values[i]);
    }
    add_run(stats, (fold_lanes(sum, 0) + fold_lanes(sum, 2)) + (fold_lanes(sum, 1) + fold_lanes(sum, 3)),
            fold_lanes(squares, 0) + fold_lanes(squares, 2), fold_lanes(squares, 1) + fold_lanes(squares, 3));
}

/* Integers need no runs: their sums are exact anyway. */
#define ADD_INTEGERS(type)                                                          \
    for (int64_t start = 0; start < count; start += INTEGER_BLOCK) {                \
        const int length = (int)lam_min(INTEGER_BLOCK, count - start);              \
        const char *block = voxels + start * sizeof(type);                          \
        type min, max;                                                              \
        memcpy(&min, block, sizeof min);                                            \
        max = min;                                                                  \
        int32_t sum = 0;                                                            \
        uint32_t low = 0, high = 0; /* halves of the squares, to stay in 32 bits */ \
        for (int i = 0; i < length; i++) {                                          \
            type value;                                                             \
            memcpy(&value, block + i * sizeof value, sizeof value);                 \
            min = value < min ? value : min;                                        \
            max = value > max ? value : max;                                        \
            sum += value;                                                           \
            const uint32_t square = (uint32_t)value * (uint32_t)value;              \
            low += square & 0xffff;                                                 \
            high += square >> 16;                                                   \
        }                                                                           \
        add_integer_sums(stats, sum, ((int64_t)high << 16) + low);                  \
        widen_range(stats, min, max);                                               \
    }

/* Always in the same bin, whose unit is 2^-3, so that the bins do not depend on the blocks. */
LAM_INLINE void add_integer_sums(lam_stats *stats, int64_t sum, int64_t squares)
{
    stats->sum[134] += (__int128)sum * 8;
    stats->squares[134] += (__int128)squares * 8;
}

LAM_INLINE void add_integers(lam_stats *stats, const char *voxels, lam_dtype dtype, int64_t count)
{
    if (dtype == LAM_U16)
        ADD_INTEGERS(uint16_t)
    else if (dtype == LAM_I16)
        ADD_INTEGERS(int16_t)
    else if (dtype == LAM_U8)
        ADD_INTEGERS(uint8_t)
    else
        ADD_INTEGERS(int8_t)
}

void lam_stats_add_plain(lam_stats *stats, const void *voxels, lam_dtype dtype, int64_t width, int64_t rows)
{
    const int64_t unit = lam_dtype_bytes(dtype);
    stats->count += width * rows;
    if (dtype != LAM_F32 && dtype != LAM_F16) {
        add_integers(stats, voxels, dtype, width * rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t x = 0; x < width; x += RUN)
            add_run_plain(stats, (const char *)voxels + (row * width + x) * unit, dtype,
                          lam_min(RUN, width - x));
}

#ifdef __x86_64__
struct range {
    __m256 min, max;
};

WITH_AVX2 LAM_INLINE __m256 load_eight(const char *run, int64_t index, bool is_half)
{
    return is_half ? _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(run + 2 * index)))
                   : _mm256_loadu_ps((const float *)(run + 4 * index));
}

WITH_AVX2 LAM_INLINE __m128d fold_avx2(const __m256d lanes[4])
{
    const __m256d four = _mm256_add_pd(_mm256_add_pd(lanes[0], lanes[1]), _mm256_add_pd(lanes[2], lanes[3]));
    return _mm_add_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd(four, 1));
}

/* Reads a whole run, of which `count` voxels matter. A square is exact, so fusing it changes nothing. */
WITH_AVX2 LAM_INLINE void add_run_avx2(lam_stats *stats, struct range *range, const char *run, int count,
                                       bool is_half)
{
    __m256d sum[4] = {0}, squares[4] = {0};
    const __m256 first = _mm256_broadcastss_ps(_mm256_castps256_ps128(load_eight(run, 0, is_half)));
    __m256 min = first, max = first;
#pragma GCC unroll 8
    for (int i = 0; i < RUN; i += 8) {
        __m256 values = load_eight(run, i, is_half), compared = values;
        if (count < RUN) {
            const __m256 is_inside = _mm256_castsi256_ps(
                _mm256_cmpgt_epi32(_mm256_set1_epi32(count - i), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
            compared = _mm256_blendv_ps(first, values, is_inside);
            values = _mm256_and_ps(values, is_inside);
        }
        min = _mm256_min_ps(min, compared);
        max = _mm256_max_ps(max, compared);
        const __m256d low = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
        const __m256d high = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
        const int lane = i % LANES / 4;
        sum[lane] = _mm256_add_pd(sum[lane], low);
        sum[lane + 1] = _mm256_add_pd(sum[lane + 1], high);
        squares[lane] = _mm256_fmadd_pd(low, low, squares[lane]);
        squares[lane + 1] = _mm256_fmadd_pd(high, high, squares[lane + 1]);
    }
    range->min = _mm256_min_ps(range->min, min);
    range->max = _mm256_max_ps(range->max, max);
    const __m128d sums = fold_avx2(sum), halves = fold_avx2(squares);
    add_run(stats, sums[0] + sums[1], halves[0], halves[1]);
}

WITH_AVX2 LAM_INLINE void add_floats_avx2(lam_stats *stats, const char *voxels, int64_t width, int64_t rows,
                                          bool is_half)
{
    const int64_t unit = is_half ? 2 : 4;
    const char *end = voxels + width * rows * unit;
    struct range range = {_mm256_set1_ps(INFINITY), _mm256_set1_ps(-INFINITY)};
    for (const char *run = voxels; run < end;) {
        int64_t left = width;
        for (; left >= RUN; left -= RUN, run += RUN * unit)
            add_run_avx2(stats, &range, run, RUN, is_half);
        if (left && end - run >= RUN * unit)
            add_run_avx2(stats, &range, run, (int)left, is_half);
        else if (left)
            add_run_plain(stats, run, is_half ? LAM_F16 : LAM_F32, left);
        run += left * unit;
    }
    for (int i = 0; i < 8; i++)
        widen_range(stats, range.min[i], range.max[i]);
}

WITH_AVX2 static void add_avx2(lam_stats *stats, const void *voxels, lam_dtype dtype, int64_t width,
                               int64_t rows)
{
    stats->count += width * rows;
    if (dtype == LAM_F32)
        add_floats_avx2(stats, voxels, width, rows, false);
    else if (dtype == LAM_F16)
        add_floats_avx2(stats, voxels, width, rows, true);
    else
        add_integers(stats, voxels, dtype, width * rows);
}
#endif

void lam_stats_add(lam_stats *stats, const void *voxels, lam_dtype dtype, int64_t width, int64_t rows)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) { /* F16C is older than both */
        add_avx2(stats, voxels, dtype, width, rows);
        return;
    }
#endif
    lam_stats_add_plain(stats, voxels, dtype, width, rows);
}

void lam_stats_merge(lam_stats *into, const lam_stats *from)
{
    for (int bin = 0; bin < LAM_STATS_BINS; bin++) {
        into->sum[bin] += from->sum[bin];
        into->squares[bin] += from->squares[bin];
    }
    into->count += from->count;
    widen_range(into, from->min, from->max);
}

static quad total_of(const __int128 *bins)
{
    quad total = 0;
    for (int bin = NOT_FINITE_BIN - 1; bin > 0; bin--)
        total += (quad)bins[bin] * ldexp(1, 8 * bin - 1075);
    return total;
}

lam_summary lam_stats_summarise(const lam_stats *stats)
{
    if (stats->squares[NOT_FINITE_BIN] || !stats->count)
        return (lam_summary){.is_finite = false};
    const quad mean = total_of(stats->sum) / stats->count;
    const double variance = (double)(total_of(stats->squares) / stats->count - mean * mean);
    const bool varies = stats->min < stats->max && variance > 0;
    /* Adding zero turns -0 into 0: which of the two a comparison keeps depends on the order. */
    return (lam_summary){true, stats->min + 0.0F, stats->max + 0.0F, (float)mean,
                         varies ? (float)sqrt(variance) : 0};
}
