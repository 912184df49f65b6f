#include "io/tiff_write.h"

#include <string.h>
#include <tiff.h>

#include "io/writer.h"

enum {
    FIRST_DIRECTORY = 16,
    RESOLUTION = 512,  /* two fractions */
    DESCRIPTION = 528, /* to the end of the head */
    PAGE_TAGS = 13,    /* in each directory; the first has the description too */
    BATCH = 128,       /* directories in one write */
    MAX_DIRECTORY_BYTES = 16 + 20 * PAGE_TAGS,
};

_Static_assert(DESCRIPTION + sizeof((lam_imagej_tags){0}.description) <= LAM_TIFF_HEAD_BYTES, "it fits");

struct plan {
    const lam_volume *volume;
    lam_imagej_tags tags;
    int64_t images, plane_bytes;
    int word; /* the bytes of an offset: 4, or 8 in BigTIFF */
};

static int64_t directory_offset(const struct plan *plan, int64_t page)
{
    const int64_t bytes = plan->word == 8 ? MAX_DIRECTORY_BYTES : 6 + 12 * PAGE_TAGS;
    return LAM_TIFF_HEAD_BYTES + lam_round_up(plan->images * plan->plane_bytes, 2) + (page - 1) * bytes;
}

static struct plan plan_for(const lam_volume *volume, int64_t images, int keep_bits)
{
    const int64_t plane_bytes = volume->size[LAM_X] * volume->size[LAM_Y] * lam_dtype_bytes(volume->dtype);
    struct plan plan = {volume, lam_imagej_tags_for(volume, images, keep_bits), images, plane_bytes, 4};
    if (directory_offset(&plan, images) > UINT32_MAX)
        plan.word = 8;
    return plan;
}

static uint8_t *put(uint8_t *at, uint64_t value, int bytes)
{
    memcpy(at, &value, bytes);
    return at + bytes;
}

static uint8_t *put_tag(const struct plan *plan, uint8_t *at, int tag, int type, uint64_t count,
                        uint64_t value)
{
    return put(put(put(put(at, tag, 2), type, 2), count, plan->word), value, plan->word);
}

/* BigTIFF keeps eight bytes in the tag itself. */
static uint8_t *put_resolution(const struct plan *plan, uint8_t *at, int tag, int axis)
{
    const uint32_t *fraction = plan->tags.resolution[axis];
    const uint64_t value =
        plan->word == 8 ? (uint64_t)fraction[1] << 32 | fraction[0] : RESOLUTION + 8U * axis;
    return put_tag(plan, at, tag, TIFF_RATIONAL, 1, value);
}

static uint8_t *put_directory(const struct plan *plan, uint8_t *at, int64_t page)
{
    const int64_t *size = plan->volume->size;
    const lam_sample sample = lam_sample_of(plan->volume->dtype);
    const int format = sample.kind == 'f'   ? SAMPLEFORMAT_IEEEFP
                       : sample.kind == 'i' ? SAMPLEFORMAT_INT
                                            : SAMPLEFORMAT_UINT;
    const int offset_type = plan->word == 8 ? TIFF_LONG8 : TIFF_LONG;

    at = put(at, PAGE_TAGS + (page == 0), plan->word == 8 ? 8 : 2);
    at = put_tag(plan, at, TIFFTAG_IMAGEWIDTH, TIFF_LONG, 1, size[LAM_X]);
    at = put_tag(plan, at, TIFFTAG_IMAGELENGTH, TIFF_LONG, 1, size[LAM_Y]);
    at = put_tag(plan, at, TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 1, sample.bits);
    at = put_tag(plan, at, TIFFTAG_COMPRESSION, TIFF_SHORT, 1, COMPRESSION_NONE);
    at = put_tag(plan, at, TIFFTAG_PHOTOMETRIC, TIFF_SHORT, 1, PHOTOMETRIC_MINISBLACK);
    if (page == 0)
        at = put_tag(plan, at, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, strlen(plan->tags.description) + 1,
                     DESCRIPTION);
    at = put_tag(plan, at, TIFFTAG_STRIPOFFSETS, offset_type, 1,
                 LAM_TIFF_HEAD_BYTES + page * plan->plane_bytes);
    at = put_tag(plan, at, TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, 1, 1);
    at = put_tag(plan, at, TIFFTAG_ROWSPERSTRIP, TIFF_LONG, 1, size[LAM_Y]);
    at = put_tag(plan, at, TIFFTAG_STRIPBYTECOUNTS, offset_type, 1, plan->plane_bytes);
    at = put_resolution(plan, at, TIFFTAG_XRESOLUTION, LAM_X);
    at = put_resolution(plan, at, TIFFTAG_YRESOLUTION, LAM_Y);
    at = put_tag(plan, at, TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, 1, RESUNIT_NONE);
    at = put_tag(plan, at, TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, 1, format);
    return put(at, page + 1 < plan->images ? directory_offset(plan, page + 1) : 0, plan->word);
}

void lam_tiff_compose_head(const lam_volume *volume, int64_t images, int keep_bits,
                           uint8_t head[LAM_TIFF_HEAD_BYTES])
{
    const struct plan plan = plan_for(volume, images, keep_bits);
    memset(head, 0, LAM_TIFF_HEAD_BYTES);
    uint8_t *at = put(head, TIFF_LITTLEENDIAN, 2);
    at = plan.word == 8 ? put(put(at, TIFF_VERSION_BIG, 2), 8, 4) : put(at, TIFF_VERSION_CLASSIC, 2);
    put(at, FIRST_DIRECTORY, plan.word);
    put_directory(&plan, head + FIRST_DIRECTORY, 0);
    memcpy(head + RESOLUTION, plan.tags.resolution, sizeof plan.tags.resolution);
    memcpy(head + DESCRIPTION, plan.tags.description, sizeof plan.tags.description);
}

static lam_status tiff_plan(lam_output *output, lam_error *err)
{
    (void)err;
    const struct plan plan =
        plan_for(&output->sink.volume, output->sink.volume.size[LAM_Z], output->keep_bits);
    lam_flat_plan(output, LAM_TIFF_HEAD_BYTES);
    output->bytes = directory_offset(&plan, plan.images);
    return LAM_OK;
}

static lam_status tiff_finish(lam_output *output, lam_error *err)
{
    const struct plan plan =
        plan_for(&output->sink.volume, output->sink.volume.size[LAM_Z], output->keep_bits);
    uint8_t buffer[BATCH * MAX_DIRECTORY_BYTES];
    for (int64_t first = 1; first < plan.images; first += BATCH) {
        uint8_t *at = buffer;
        for (int64_t page = first; page < lam_min(first + BATCH, plan.images); page++)
            at = put_directory(&plan, at, page);
        LAM_TRY(lam_flat_put(output, directory_offset(&plan, first), buffer, at - buffer, err));
    }
    lam_tiff_compose_head(plan.volume, plan.images, output->keep_bits, buffer);
    return lam_flat_put(output, 0, buffer, LAM_TIFF_HEAD_BYTES, err);
}

const lam_writer lam_tiff_writer = {LAM_FLAT_WRITER, .plan = tiff_plan, .finish = tiff_finish};
