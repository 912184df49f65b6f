/* The sink behind every file format. */
#include <stdlib.h>
#include <string.h>

#include "io/shared.h"
#include "io/writer.h"

static lam_status output_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    return output->writer->write(output, box, voxels, err);
}

static lam_status output_write_pieces(lam_sink *sink, int level, lam_box box, const void *pieces,
                                      int64_t bytes, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    return output->writer->write_pieces(output, level, box, pieces, bytes, err);
}

static lam_status output_write_level(lam_sink *sink, int level, lam_box box, const void *voxels,
                                     lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    return output->writer->write_level(output, level, box, voxels, err);
}

static lam_status output_derive(lam_sink *sink, int level, lam_box box, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    return output->writer->derive(output, level, box, err);
}

lam_status lam_output_mark(const lam_output *output, lam_box box, lam_error *err)
{
    return output->no_resume ? LAM_OK : lam_journal_mark(output->journal, box, err);
}

static lam_status output_mark_done(lam_sink *sink, lam_box box, lam_error *err)
{
    const lam_output *output = (lam_output *)sink;
    return output->journal_planes ? LAM_OK : lam_output_mark(output, box, err);
}

static int64_t output_planes_held(const lam_sink *sink, lam_box box)
{
    return lam_box_list_planes_covered(&((const lam_output *)sink)->held, box);
}

static lam_box output_largest_held(const lam_sink *sink, lam_box box)
{
    return lam_box_list_largest_in(&((const lam_output *)sink)->held, box);
}

static lam_status output_adopt(lam_sink *sink, lam_box box, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    return output->writer->adopt ? output->writer->adopt(output, box, err) : LAM_OK;
}

static lam_status flush(lam_output *output, lam_error *err)
{
    const int code = lam_target_flush(&output->target);
    output->is_sound = code == 0;
    return code ? lam_fail_system(err, code, output->sink.name, "write") : LAM_OK;
}

static lam_status output_unite(lam_sink *sink, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    if (!output->ranks)
        return LAM_OK;
    if (!lam_ranks_leads(output->ranks)) {
        LAM_TRY(lam_journal_stop(output->journal, err));
        LAM_TRY(flush(output, err));
    }
    int64_t counts[] = {sink->voxels_taken, sink->stored_bytes, sink->host_blocks};
    LAM_TRY(lam_ranks_add(output->ranks, counts, LAM_COUNT(counts), err));
    sink->voxels_taken = counts[0];
    sink->stored_bytes = counts[1];
    sink->host_blocks = counts[2];
    return output->writer->unite ? output->writer->unite(output, err) : LAM_OK;
}

static lam_status output_commit(lam_sink *sink, lam_error *err)
{
    lam_output *output = (lam_output *)sink;
    const lam_writer *writer = output->writer;
    LAM_TRY(lam_journal_stop(output->journal, err));
    if (writer->finish)
        LAM_TRY(writer->finish(output, err));
    LAM_TRY(flush(output, err));
    return lam_target_publish(&output->target, output->may_replace, output->is_obsolete, err);
}

static bool output_close(lam_sink *sink, bool keep_progress)
{
    lam_output *output = (lam_output *)sink;
    const bool is_unpublished = output->target.part >= 0;
    const bool keeps =
        lam_journal_close(output->journal, keep_progress && is_unpublished && output->is_sound);
    if (output->writer->release)
        output->writer->release(output);
    lam_target_close(&output->target, keeps);
    free(output->held.boxes);
    free(output);
    return keeps;
}

static bool names_input(const lam_target *target, const char *input_path)
{
    lam_path input;
    struct stat found;
    return target->exists && input_path && lam_path_split(input_path, &input, NULL) == LAM_OK &&
           stat(input.file, &found) == 0 && lam_is_same_file(&found, &target->existing);
}

static lam_status plan(lam_output *output, const char *file, lam_error *err)
{
    const lam_sink_params *params = output->params;
    const char *name = output->sink.name;
    lam_target *target = &output->target;
    LAM_TRY(lam_target_find(target, file, name, output->writer->is_folder, err));

    output->is_input = names_input(target, params->input_path);
    if (output->is_input && !params->force)
        return lam_fail(err, LAM_ERR_IO,
                        "%s: is the same file as the input; choose another name, or use "
                        "--force to replace it",
                        name);
    output->needs_force = target->exists;
    output->may_replace = params->force;
    if (params->input_stamp && !*params->input_stamp)
        output->no_resume = "an input in memory may have changed";
    LAM_TRY(output->writer->plan(output, err));
    if (output->ranks && output->no_sharing)
        return lam_fail(err, LAM_ERR_USAGE, "%s: ranks cannot share it: %s", name, output->no_sharing);
    if (output->needs_force && !params->force)
        return lam_fail(err, LAM_ERR_IO, "%s: already exists; use --force to replace it", name);

    LAM_TRY(lam_check_file_limit(output->largest_file ? output->largest_file : output->bytes, name, err));
    return lam_check_free_space(target->parent, output->bytes - lam_target_leftover_bytes(target), name, err);
}

static uint64_t hash_text(const char *text)
{
    return text ? lam_hash(0, text, strlen(text)) : 0;
}

static lam_journal_key key_of(const lam_output *output)
{
    const lam_volume *volume = &output->sink.volume;
    uint64_t hash = lam_hash(output->variant, volume->size, sizeof volume->size);
    hash = lam_hash(hash, &volume->dtype, sizeof volume->dtype);
    hash = lam_hash(hash, volume->voxel_angstrom, sizeof volume->voxel_angstrom);
    hash = lam_hash(hash, volume->origin_angstrom, sizeof volume->origin_angstrom);
    return (lam_journal_key){hash_text(output->params->input_stamp), hash_text(output->params->recipe), hash};
}

/* Returns NULL, or why not. */
static const char *take_over(lam_output *output, const lam_journal_key *key)
{
    if (output->no_resume)
        return output->no_resume;
    const int64_t *size = output->sink.volume.size;
    const int64_t journalled[3] = {size[LAM_X], size[LAM_Y], lam_max(size[LAM_Z], output->journal_planes)};
    const char *reason = lam_journal_load(output->target.journal, key, journalled, &output->held);
    if (reason || (lam_target_reopen_part(&output->target) && output->writer->can_resume(output)))
        return reason;
    output->held.count = 0;
    return "the unfinished output is missing or damaged";
}

static int flush_part(void *target)
{
    return lam_target_flush(target);
}

static lam_status begin(lam_output *output, lam_error *err)
{
    const char *name = output->sink.name;
    lam_target *target = &output->target;
    LAM_TRY(lam_target_lock(target, err));

    const lam_journal_key key = key_of(output);
    const char *reason = output->params->resume ? take_over(output, &key) : NULL;
    if (reason)
        lam_notice(&output->params->notices, "%s: cannot resume, so starting afresh: %s", name, reason);
    const bool is_fresh = output->held.count == 0;
    LAM_TRY(
        lam_journal_start(target->journal, name, &key, is_fresh, flush_part, target, &output->journal, err));
    if (is_fresh)
        LAM_TRY(lam_target_create_part(target, err));
    return output->writer->begin(output, err);
}

/* For a rank other than 0, which takes no lock and never removes anything. */
static lam_status attach(lam_output *output, lam_error *err)
{
    const char *name = output->sink.name;
    lam_target *target = &output->target;
    lam_refresh_folder(target->parent);
    if (!lam_target_reopen_part(target))
        return lam_fail(err, LAM_ERR_IO,
                        "%s: cannot open the unfinished %s that rank 0 has made; check the mount", name,
                        target->part_leaf);
    LAM_TRY(lam_journal_start_relay(output->ranks, name, flush_part, target, &output->journal, err));
    return output->writer->share ? LAM_OK : output->writer->begin(output, err);
}

static lam_status begin_together(lam_output *output, lam_error *err)
{
    lam_ranks *ranks = output->ranks;
    LAM_TRY(lam_shared_check_folder(output->target.parent_path, ranks, err));
    if (lam_ranks_leads(ranks)) {
        LAM_TRY(begin(output, err));
        lam_journal_listen(output->journal, ranks);
    }
    lam_box_list *held = &output->held;
    int64_t bytes = held->count * (int64_t)sizeof(lam_box);
    void *boxes;
    LAM_TRY(lam_ranks_follow_copy(ranks, held->boxes, &bytes, &boxes, err));
    free(held->boxes);
    *held = (lam_box_list){boxes, bytes / (int64_t)sizeof(lam_box)};
    if (!lam_ranks_leads(ranks))
        LAM_TRY(attach(output, err));
    return output->writer->share ? output->writer->share(output, err) : LAM_OK;
}

lam_status lam_output_open(const lam_writer *writer, const lam_path *path, const lam_volume *volume,
                           const lam_sink_params *params, bool may_create, lam_sink **out, lam_error *err)
{
    static const lam_sink_class type = {
        .write = output_write,
        .mark_done = output_mark_done,
        .planes_held = output_planes_held,
        .largest_held = output_largest_held,
        .adopt = output_adopt,
        .unite = output_unite,
        .commit = output_commit,
        .close = output_close,
        .write_pieces = output_write_pieces,
        .write_level = output_write_level,
        .derive = output_derive,
    };
    const size_t path_bytes = strlen(path->whole) + 1;
    lam_output *output = calloc(1, writer->struct_bytes + path_bytes);
    if (!output)
        return lam_fail_memory(err, "the output");
    const char *name = memcpy((char *)output + writer->struct_bytes, path->whole, path_bytes);
    output->sink = (lam_sink){&type, name, *volume, {1, 1}};
    output->writer = writer;
    output->params = params;
    output->dataset = path->dataset ? name + (path->dataset - path->whole) : NULL;
    output->keep_bits = params->keep_bits;
    output->ranks = params->ranks;
    output->is_sound = true;

    lam_status status = plan(output, path->file, err);
    if (!status && may_create)
        status = output->ranks ? begin_together(output, err) : begin(output, err);
    output->params = NULL;
    if (!status) {
        *out = &output->sink;
        return LAM_OK;
    }
    status = lam_ranks_halt(output->ranks, status, err); /* the others may have begun to write */
    output_close(&output->sink, true);
    return status;
}
