/* Each pixel's frames are added in their order, in double, so bands of rows can go to any thread. */
#include <math.h>
#include <stdlib.h>

#include "io/scan.h"

enum {
    BAND_PIXELS = 16 << 10
};

/* The highest value is kept apart from the sums until the end. */
struct tally {
    double sum, squares;
    float highest;
    int32_t count;
};

struct average {
    const lam_scan *scan;
    const lam_scan_group *groups;
    int64_t count, band_rows;
    float *image;
};

static void add_frame(struct tally *tallies, const float *values, int64_t pixels)
{
    for (int64_t i = 0; i < pixels; i++) {
        struct tally *tally = &tallies[i];
        if (!isfinite(values[i]))
            continue;
        const bool is_highest = !tally->count++ || values[i] > tally->highest;
        const double other = is_highest ? tally->highest : values[i];
        tally->highest = is_highest ? values[i] : tally->highest;
        tally->sum += other;
        tally->squares += other * other;
    }
}

/* A few frames can agree by chance, so a zinger must also exceed the rest by a tenth. */
static float mean_of(struct tally tally)
{
    if (tally.count > 2) {
        const double others = tally.count - 1, mean = tally.sum / others, excess = tally.highest - mean;
        const double variance = (tally.squares - tally.sum * mean) / (others - 1);
        if (excess > fabs(mean) / 10 && excess * excess > 64 * variance)
            return (float)mean;
    }
    return tally.count ? (float)((tally.sum + tally.highest) / tally.count) : 0;
}

/* `values` is room for the band, and `stored` too. */
static lam_status add_group(const lam_scan_group *group, lam_box band, struct tally *tallies, float *values,
                            void *stored, lam_error *err)
{
    const int64_t pixels = lam_box_area(band);
    if (!group->frames) {
        for (int64_t i = 0; i < pixels; i++)
            values[i] = (float)group->constant;
        add_frame(tallies, values, pixels);
        return LAM_OK;
    }
    const lam_volume *volume = &group->frames->volume;
    const int axis = group->is_sinogram ? LAM_Y : LAM_Z;
    band = lam_box_with(band, LAM_Z, band.lo[LAM_Y], band.hi[LAM_Y]);
    for (int64_t frame = 0; frame < volume->size[axis]; frame++) {
        LAM_TRY(lam_source_read(group->frames, lam_box_with(band, axis, frame, frame + 1), stored, err));
        lam_dtype_to_float(values, stored, volume->dtype, pixels);
        add_frame(tallies, values, pixels);
    }
    return LAM_OK;
}

static lam_status average_band(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    const struct average *self = context;
    const int64_t first = index * self->band_rows, columns = self->scan->columns;
    const lam_box band = {{0, first, 0}, {columns, lam_min(first + self->band_rows, self->scan->rows), 1}};
    const int64_t pixels = lam_box_area(band);
    float *means = self->image + first * columns, *stored = malloc(pixels * sizeof *stored);
    struct tally *tallies = calloc(pixels, sizeof *tallies);
    lam_status status = stored && tallies ? LAM_OK : lam_fail_memory(err, "averaging frames");
    for (int64_t i = 0; i < self->count && !status; i++)
        status = add_group(&self->groups[i], band, tallies, means, stored, err);
    for (int64_t i = 0; i < pixels && !status; i++)
        means[i] = mean_of(tallies[i]);
    free(tallies);
    free(stored);
    return status;
}

lam_status lam_scan_average(const lam_scan *scan, const lam_scan_group *groups, int64_t count, lam_team *team,
                            float *image, lam_error *err)
{
    struct average average = {scan, groups, count, lam_div_up(BAND_PIXELS, scan->columns)};
    average.image = image;
    return lam_team_run(team, lam_div_up(scan->rows, average.band_rows), average_band, &average, err);
}
