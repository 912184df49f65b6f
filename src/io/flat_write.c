#include <string.h>

#include "io/shared.h"
#include "io/writer.h"

void lam_flat_plan(lam_output *output, int64_t offset)
{
    const lam_volume *volume = &output->sink.volume;
    lam_layout *layout = &((lam_flat_output *)output)->layout;
    *layout = (lam_layout){.offset = offset, .sample = lam_sample_of(volume->dtype)};
    memcpy(layout->size, volume->size, sizeof layout->size);
    output->bytes = lam_layout_end(layout);
}

bool lam_flat_can_resume(lam_output *output)
{
    struct stat part;
    return fstat(output->target.part, &part) == 0 && part.st_size == output->bytes;
}

lam_status lam_flat_begin(lam_output *output, lam_error *err)
{
    return lam_store_create(output->target.part, output->sink.name, output->bytes, true,
                            &((lam_flat_output *)output)->store, err);
}

/* What rank 0 has written so far must not reach the disk after the others' voxels beside it. */
lam_status lam_flat_share(lam_output *output, lam_error *err)
{
    lam_flat_output *flat = (lam_flat_output *)output;
    const int code = flat->store ? lam_target_flush(&output->target) : 0;
    if (code)
        return lam_fail_system(err, code, output->sink.name, "write");
    lam_share_file(output->target.part);

    int64_t place[] = {flat->layout.offset, output->bytes};
    LAM_TRY(lam_ranks_follow(output->ranks, place, sizeof place, err));
    flat->layout.offset = place[0];
    if (!flat->store)
        LAM_TRY(lam_store_join(output->target.part, output->sink.name, place[1], true, &flat->store, err));
    lam_store_share(flat->store);
    return LAM_OK;
}

lam_status lam_flat_write(lam_output *output, lam_box box, const void *voxels, lam_error *err)
{
    const lam_flat_output *flat = (lam_flat_output *)output;
    return lam_store_put_box(flat->store, &flat->layout, box, voxels, err);
}

lam_status lam_flat_put(lam_output *output, int64_t offset, const void *data, int64_t bytes, lam_error *err)
{
    return lam_store_put(((lam_flat_output *)output)->store, lam_one_row(offset, bytes), data, err);
}

void lam_flat_release(lam_output *output)
{
    lam_store_destroy(((lam_flat_output *)output)->store);
}
