/* MRC2014, little-endian, with exact statistics and nothing in it that differs from run to run. */
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunks.h"
#include "io/mrc.h"
#include "io/writer.h"

enum {
    ADOPT_VOXELS = 1 << 18 /* read back at a time */
};

struct mrc {
    lam_flat_output flat;
    pthread_mutex_t lock;
    lam_stats stats;
};

static lam_status mrc_plan(lam_output *output, lam_error *err)
{
    struct mrc *self = (struct mrc *)output;
    lam_volume *volume = &output->sink.volume;
    for (int axis = 0; axis < 3; axis++)
        if (volume->start[axis] != (int32_t)volume->start[axis] ||
            !(fabs(volume->origin_angstrom[axis]) <= FLT_MAX) ||
            !(volume->voxel_angstrom[axis] * (double)volume->size[axis] <= FLT_MAX))
            return lam_fail(err, LAM_ERR_FORMAT,
                            "%s: the voxel size or the origin is too large for MRC; "
                            "choose another format",
                            output->sink.name);

    if (volume->dtype == LAM_U8) /* mode 0 is signed */
        volume->dtype = LAM_U16;
    if (lam_path_has_extension(output->sink.name, ".mrcs .st .ali"))
        volume->is_stack = true;
    output->sink.grain[LAM_X] = LAM_STATS_RUN;
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    lam_stats_init(&self->stats);
    lam_flat_plan(output, sizeof(lam_mrc_header));
    return LAM_OK;
}

static void measure(struct mrc *self, lam_box box, const void *voxels)
{
    lam_stats stats;
    lam_stats_init(&stats);
    lam_stats_add(&stats, voxels, self->flat.output.sink.volume.dtype, lam_box_extent(box, LAM_X),
                  lam_box_extent(box, LAM_Y) * lam_box_extent(box, LAM_Z));
    pthread_mutex_lock(&self->lock);
    lam_stats_merge(&self->stats, &stats);
    pthread_mutex_unlock(&self->lock);
}

static lam_status mrc_write(lam_output *output, lam_box box, const void *voxels, lam_error *err)
{
    LAM_TRY(lam_flat_write(output, box, voxels, err));
    measure((struct mrc *)output, box, voxels);
    return LAM_OK;
}

static lam_status mrc_adopt(lam_output *output, lam_box box, lam_error *err)
{
    struct mrc *self = (struct mrc *)output;
    const lam_file part = {.fd = output->target.part, .name = output->sink.name};
    const int64_t width = lam_min(lam_round_up(output->sink.volume.size[LAM_X], LAM_STATS_RUN), ADOPT_VOXELS);
    const lam_cells bands = lam_cells_touching(box, (int64_t[]){width, ADOPT_VOXELS / width, 1});
    void *voxels = malloc(ADOPT_VOXELS * sizeof(float));
    lam_status status = voxels ? LAM_OK : lam_fail_memory(err, "resuming");
    for (int64_t i = 0; i < bands.count && !status; i++) {
        const lam_box band = lam_box_intersect(lam_cells_get(&bands, i), box);
        status = lam_layout_read(&self->flat.layout, &part, band, voxels, err);
        if (!status)
            measure(self, band, voxels);
    }
    free(voxels);
    return status;
}

static lam_status mrc_unite(lam_output *output, lam_error *err)
{
    struct mrc *self = (struct mrc *)output;
    lam_stats *all;
    LAM_TRY(lam_ranks_gather(output->ranks, &self->stats, sizeof self->stats, (void **)&all, err));
    lam_stats_init(&self->stats);
    for (int rank = 0; rank < lam_ranks_size(output->ranks); rank++)
        lam_stats_merge(&self->stats, &all[rank]);
    free(all);
    return LAM_OK;
}

static void add_label(lam_mrc_header *header, const char *text)
{
    char *label = header->labels[header->label_count++];
    for (size_t i = 0; i < sizeof header->labels[0]; i++)
        label[i] = (char)(*text ? *text++ : ' ');
}

static lam_status mrc_finish(lam_output *output, lam_error *err)
{
    static const int32_t modes[] = {
        [LAM_I8] = 0, [LAM_I16] = 1, [LAM_F32] = 2, [LAM_U16] = 6, [LAM_F16] = 12};
    const lam_volume *volume = &output->sink.volume;
    lam_summary summary = lam_stats_summarise(&((struct mrc *)output)->stats);
    if (!summary.is_finite) /* the standard's way to say "not determined" */
        summary = (lam_summary){.min = 0, .max = -1, .mean = -2, .deviation = -1};

    lam_mrc_header header = {
        .mode = modes[volume->dtype],
        .cell_degrees = {90, 90, 90},
        .axes = {1, 2, 3},
        .min = summary.min,
        .max = summary.max,
        .mean = summary.mean,
        .space_group = volume->is_stack ? 0 : 1,
        .version = volume->dtype == LAM_F16 ? 20141 : 20140,
        .map = {'M', 'A', 'P', ' '},
        .machine = {0x44, 0x44},
        .deviation = summary.deviation,
    };
    for (int axis = 0; axis < 3; axis++) {
        header.size[axis] = (int32_t)volume->size[axis];
        header.start[axis] = (int32_t)volume->start[axis];
        header.intervals[axis] = axis == LAM_Z && volume->is_stack ? 1 : header.size[axis];
        header.cell_angstrom[axis] = (float)(volume->voxel_angstrom[axis] * header.intervals[axis]);
        header.origin_angstrom[axis] = (float)volume->origin_angstrom[axis];
    }
    add_label(&header, volume->voxel_is_nominal ? LAM_MRC_LABEL_NOMINAL : LAM_MRC_LABEL);
    if (output->keep_bits) {
        lam_label label;
        lam_format(label.text, sizeof label.text, "keep_bits=%d", output->keep_bits);
        add_label(&header, label.text);
    }
    return lam_flat_put(output, 0, &header, sizeof header, err);
}

const lam_writer lam_mrc_writer = {
    .struct_bytes = sizeof(struct mrc),
    .plan = mrc_plan,
    .can_resume = lam_flat_can_resume,
    .begin = lam_flat_begin,
    .write = mrc_write,
    .share = lam_flat_share,
    .unite = mrc_unite,
    .adopt = mrc_adopt,
    .finish = mrc_finish,
    .release = lam_flat_release,
};
