#include "api/slice.h"

#include <stdlib.h>
#include <string.h>

#include "io/sample.h"
#include "stream/chunks.h"

#define MOST_SEEN_BYTES (32 << 20)
#define READ_VOXELS (1 << 18)
#define RUN_VOXELS 1024

static int64_t length_of(const lam_slice *slice, int direction)
{
    return lam_box_extent(slice->box, slice->axes[direction]);
}

lam_status lam_slice_start(lam_slice *slice, const int most_cells[2], bool voxels_may_repeat, lam_error *err)
{
    for (int i = 0; i < 2; i++) {
        slice->factor[i] = lam_div_up(length_of(slice, i), most_cells[i]);
        slice->cells[i] = lam_div_up(length_of(slice, i), slice->factor[i]);
    }
    const int64_t seen_bytes = lam_div_up(lam_box_voxels(slice->box), 8);
    slice->is_deaf = voxels_may_repeat && seen_bytes > MOST_SEEN_BYTES;
    const bool keeps_track = voxels_may_repeat && !slice->is_deaf;
    slice->seen = keeps_track ? calloc(seen_bytes, 1) : NULL;
    slice->sums = calloc(slice->cells[0] * slice->cells[1], sizeof *slice->sums);
    return slice->sums && (slice->seen || !keeps_track) ? LAM_OK : lam_fail_memory(err, "the preview");
}

void lam_slice_release(lam_slice *slice)
{
    free(slice->sums);
    free(slice->seen);
}

static bool is_new(lam_slice *slice, int64_t index)
{
    if (!slice->seen)
        return true;
    const uint8_t before = slice->seen[index >> 3];
    slice->seen[index >> 3] |= 1 << (index & 7);
    return slice->seen[index >> 3] != before;
}

static void add_run(lam_slice *slice, int64_t column, int64_t row, const float *values, int64_t count)
{
    const int64_t factor = slice->factor[0], first = row * length_of(slice, 0) + column;
    double *cell = slice->sums + row / slice->factor[1] * slice->cells[0] + column / factor;
    for (int64_t i = 0, end = factor - column % factor; i < count; end += factor, cell++) {
        double sum = 0;
        int64_t taken = 0;
        for (; i < lam_min(end, count); i++)
            if (is_new(slice, first + i)) {
                sum += values[i];
                taken++;
            }
        *cell += sum;
        slice->taken += taken;
    }
}

void lam_slice_offer(lam_slice *slice, lam_box box, const void *voxels)
{
    const lam_box part = lam_box_intersect(box, slice->box), place = lam_box_from(part, slice->box.lo);
    if (slice->is_deaf || lam_box_is_empty(part))
        return;
    const int across = slice->axes[0], down = slice->axes[1];
    const int64_t steps[3] = {1, lam_box_extent(box, LAM_X), lam_box_area(box)};
    const int64_t columns = lam_box_extent(part, across), run = steps[across] == 1 ? RUN_VOXELS : 1;

    for (int64_t row = 0; row < lam_box_extent(part, down); row++)
        for (int64_t column = 0; column < columns; column += run) {
            float values[RUN_VOXELS];
            const int64_t count = lam_min(run, columns - column);
            const int64_t index = lam_index_in(box, part) + row * steps[down] + column * steps[across];
            lam_dtype_to_float(values, (const char *)voxels + index * lam_dtype_bytes(slice->dtype),
                               slice->dtype, count);
            add_run(slice, place.lo[across] + column, place.lo[down] + row, values, count);
        }
}

lam_status lam_slice_read(lam_slice *slice, lam_source *source, const atomic_bool *stop, lam_error *err)
{
    memset(slice->sums, 0, slice->cells[0] * slice->cells[1] * sizeof *slice->sums);
    free(slice->seen);
    slice->seen = NULL;
    slice->is_deaf = false;
    slice->taken = 0;
    slice->dtype = source->volume.dtype;

    /* A plane at a time, since even one column of it may cost the whole plane's decoding. */
    const lam_chunks chunks = lam_chunks_of(slice->box, lam_min(READ_VOXELS, lam_box_area(slice->box)), 1);
    void *voxels = malloc(lam_max(READ_VOXELS, lam_box_extent(slice->box, LAM_X)) * sizeof(float));
    lam_status status = voxels ? LAM_OK : lam_fail_memory(err, "the preview");
    for (int64_t i = 0; !status && i < chunks.count; i++) {
        const lam_box box = lam_chunk_box(&chunks, i);
        status = atomic_load(stop) ? lam_fail(err, LAM_ERR_CANCELLED, "interrupted")
                                   : lam_source_read(source, box, voxels, err);
        if (!status)
            lam_slice_offer(slice, box, voxels);
    }
    free(voxels);
    return status;
}

float lam_slice_mean(const lam_slice *slice, int64_t column, int64_t row)
{
    const int64_t width = lam_min(slice->factor[0], length_of(slice, 0) - column * slice->factor[0]);
    const int64_t height = lam_min(slice->factor[1], length_of(slice, 1) - row * slice->factor[1]);
    return (float)(slice->sums[row * slice->cells[0] + column] / (double)(width * height));
}
