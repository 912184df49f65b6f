/* Mixed differences over 2 x 2 voxels cancel levels, slopes and edges that run along an axis, and keep white
 * noise as it is. A clipped mean square then sets aside the edges that remain. */
#include "ops/denoise/noise.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define BOXES_AN_AXIS 4
#define LEAST_SAMPLE 65536 /* voxels, where the volume has as many */
#define PATCH 8            /* the side of the squares that are judged blank or not */
#define CLIP 2.5           /* in standard deviations */
#define KEPT 0.911256      /* the variance of a unit normal distribution that is cut there */

/* Sizes are counted by their leading bits as floats. */
#define OCTAVE 64
#define BINS (256 * OCTAVE)
#define STRAY_OCTAVES INT64_C(3)
#define FADED_OCTAVES INT64_C(16) /* 2^-111 is well below the least weight */

/* The sample is gone through twice: to find how rough most patches are, and then to pool the differences of
 * those that are not much smoother, as a soft mask's tail is. */
typedef struct histogram {
    int32_t roughness[BINS]; /* differences, by their patch's geometric mean */
    int64_t left_out;        /* those in patches that show no noise */
    bool is_pooling;
    int64_t least_roughness;
    double squares[BINS];
    int32_t counts[BINS];
} histogram;

static uint32_t bin_of(double size)
{
    return lam_float_bits((float)(size < FLT_MAX ? size : FLT_MAX)) >> 17;
}

/* Up to BOXES_AN_AXIS cubed boxes of one shape that do not overlap, each in the middle of its share. */
int lam_noise_sample(const int64_t size[3], lam_box boxes[LAM_NOISE_BOXES])
{
    const int64_t wanted[3] = {128, size[LAM_Z] > 1 ? 16 : 128, 4};
    const int64_t enough = lam_min(LEAST_SAMPLE, lam_box_voxels(lam_box_of(size)));
    int64_t extent[3], count[3];
    /* A thin volume makes up along its long axes for what it lacks along the others. */
    for (int64_t scale = 1, voxels = 0; scale == 1 || voxels < enough; scale *= 2) {
        voxels = 1;
        for (int axis = 0; axis < 3; axis++) {
            count[axis] = lam_min(lam_div_up(size[axis], scale * wanted[axis]), BOXES_AN_AXIS);
            extent[axis] = lam_min(scale * wanted[axis], size[axis] / count[axis]);
            voxels *= count[axis] * extent[axis];
        }
    }
    const int total = (int)(count[0] * count[1] * count[2]);
    for (int i = 0; i < total; i++) {
        const int64_t index[3] = {i % count[0], i / count[0] % count[1], i / count[0] / count[1]};
        for (int axis = 0; axis < 3; axis++) {
            const int64_t lo =
                ((2 * index[axis] + 1) * size[axis] - extent[axis] * count[axis]) / (2 * count[axis]);
            boxes[i] = lam_box_with(boxes[i], axis, lo, lo + extent[axis]);
        }
    }
    return total;
}

/* Whether differences die away across a patch, as in a mask's tail, or have all but underflowed. The
 * logarithms of white noise stray from their mean by 1.2 octaves on average. */
static bool is_fading(const double *sizes, int count, int64_t mean_bin)
{
    int64_t strays = 0, nonzero = 0;
    for (int i = 0; i < count; i++)
        if (sizes[i] != 0) {
            strays += llabs(bin_of(sizes[i]) - mean_bin);
            nonzero++;
        }
    return mean_bin < FADED_OCTAVES * OCTAVE || strays > nonzero * STRAY_OCTAVES * OCTAVE;
}

/* Adds the differences at the voxels of `patch`, across the strides a and b; with a = b they are second
 * differences. Level places are padding or a mask, and are left out. A patch whose differences are mostly
 * zero has no noise. */
static void add_patch(histogram *h, const float *voxels, lam_box patch, const int64_t stride[3], int64_t a,
                      int64_t b)
{
    const double norm = a == b ? 1 / sqrt(6) : 0.5;
    double sizes[PATCH * PATCH * PATCH];
    int count = 0;
    int64_t nonzero = 0, bins = 0;
    for (int64_t z = patch.lo[LAM_Z]; z < patch.hi[LAM_Z]; z++)
        for (int64_t y = patch.lo[LAM_Y]; y < patch.hi[LAM_Y]; y++)
            for (int64_t x = patch.lo[LAM_X]; x < patch.hi[LAM_X]; x++) {
                const float *v = voxels + z * stride[LAM_Z] + y * stride[LAM_Y] + x;
                if (v[0] == v[a] && v[0] == v[b] && v[0] == v[a + b])
                    continue;
                sizes[count] = norm * fabs(((double)v[0] - v[a]) - ((double)v[b] - v[a + b]));
                bins += bin_of(sizes[count]);
                nonzero += sizes[count++] != 0;
            }
    const bool shows_noise = nonzero > 0 && 2 * nonzero > lam_box_voxels(patch);
    if (shows_noise && is_fading(sizes, count, bins / nonzero))
        return;
    if (!h->is_pooling && shows_noise)
        h->roughness[bins / nonzero] += count;
    else if (!h->is_pooling)
        h->left_out += count;
    for (int i = 0; h->is_pooling && shows_noise && bins >= h->least_roughness * nonzero && i < count; i++) {
        h->squares[bin_of(sizes[i])] += sizes[i] * sizes[i];
        h->counts[bin_of(sizes[i])]++;
    }
}

static void add_box(histogram *h, const float *voxels, lam_box box, int axis_a, int axis_b)
{
    const int64_t stride[3] = {1, lam_box_extent(box, LAM_X), lam_box_area(box)};
    lam_box corners = lam_box_from(box, box.lo);
    corners.hi[axis_a]--;
    corners.hi[axis_b]--;
    for (int64_t z = 0; z < corners.hi[LAM_Z]; z += PATCH)
        for (int64_t y = 0; y < corners.hi[LAM_Y]; y += PATCH)
            for (int64_t x = 0; x < corners.hi[LAM_X]; x += PATCH) {
                const lam_box patch = {{x, y, z}, {x + PATCH, y + PATCH, z + PATCH}};
                add_patch(h, voxels, lam_box_intersect(patch, corners), stride, stride[axis_a],
                          stride[axis_b]);
            }
}

/* Finds the octave that holds the most. Returns false if the few rough patches are only where edges crowd. */
static bool choose_patches(histogram *h)
{
    int64_t total = 0, in_octave = 0, most = 0;
    for (int bin = 0; bin < BINS; bin++) {
        total += h->roughness[bin];
        in_octave += h->roughness[bin] - (bin >= OCTAVE ? h->roughness[bin - OCTAVE] : 0);
        if (in_octave > most) {
            most = in_octave;
            h->least_roughness = bin - 2 * OCTAVE;
        }
    }
    h->is_pooling = true;
    return total >= h->left_out / 4;
}

/* Lowers the clip until it lies CLIP deviations above zero, by the deviation of what it keeps. */
static double clipped_deviation(histogram *h)
{
    for (int bin = 1; bin < BINS; bin++) {
        h->squares[bin] += h->squares[bin - 1];
        h->counts[bin] += h->counts[bin - 1];
    }
    for (uint32_t top = BINS - 1; h->counts[top];) {
        const double sigma = sqrt(h->squares[top] / (double)h->counts[top] / KEPT);
        const uint32_t clip = bin_of(CLIP * sigma);
        if (clip >= top)
            return sigma;
        top = clip;
    }
    return 0;
}

static void add_sample(histogram *h, const lam_inquiry *sample, const float *voxels, const bool axes[3])
{
    const int dimensions = axes[0] + axes[1] + axes[2];
    for (int i = 0; i < sample->count; voxels += lam_box_voxels(sample->boxes[i++]))
        for (int a = 0; a < 3; a++)
            for (int b = dimensions == 1 ? a : a + 1; b < 3; b++)
                if (axes[a] && axes[b])
                    add_box(h, voxels, sample->boxes[i], a, b);
}

lam_status lam_noise_estimate(const lam_inquiry *sample, const float *voxels, const bool axes[3],
                              double *sigma, lam_error *err)
{
    histogram *h = calloc(1, sizeof *h);
    if (!h)
        return lam_fail_memory(err, "the noise estimate");
    add_sample(h, sample, voxels, axes);
    if (choose_patches(h))
        add_sample(h, sample, voxels, axes);
    *sigma = clipped_deviation(h);
    free(h);
    return LAM_OK;
}
