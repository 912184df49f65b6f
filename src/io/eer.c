#include "io/eer.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/chunks.h"
#include "io/reader.h"
#include "io/tiff_handle.h"

enum {
    CODE_8_BITS = 65000, /* the compressions */
    CODE_7_BITS,
    CODE_TAGGED,
    TAG_METADATA = 65001,
    TAG_RUN_BITS = 65007,
    TAG_X_BITS,
    TAG_Y_BITS,
    DEFAULT_GROUPS = 40,
};

/* An event is a run of empty pixels and then, in signed fields, where in its pixel the electron fell. */
typedef struct code {
    int run_bits, x_bits, y_bits;
    bool pads_skips; /* a run of all ones holds no electron, but has the fields all the same */
} code;

typedef struct extent {
    int64_t offset, bytes;
} extent;

typedef struct frame {
    code code;
    int64_t first, count; /* its strips, which form one stream */
} frame;

struct eer {
    lam_source source;
    lam_file file;
    int64_t size[2], group;
    int shift; /* the logarithm of the upsampling */
    frame *frames;
    extent *strips;
    int64_t frame_count, strip_count, most_bytes;
    lam_chunks *chunks;
};

/* ---- The directories ---- */

static int compression_of(TIFF *tiff)
{
    uint16_t compression = 0;
    TIFFGetField(tiff, TIFFTAG_COMPRESSION, &compression);
    return compression;
}

static bool holds_events(TIFF *tiff)
{
    return compression_of(tiff) >= CODE_8_BITS && compression_of(tiff) <= CODE_TAGGED;
}

/* The first directory may be an ordinary image of the sum. */
bool lam_eer_recognise(const lam_file *file)
{
    lam_tiff_handle handle;
    if (lam_tiff_handle_open(&handle, file, 0, NULL))
        return false;
    const bool is_eer =
        holds_events(handle.tiff) || (TIFFReadDirectory(handle.tiff) && holds_events(handle.tiff));
    TIFFClose(handle.tiff);
    return is_eer;
}

/* The values of a tag that libtiff does not know, or NULL. */
static const void *private_tag(TIFF *tiff, uint32_t tag, TIFFDataType *type, uint32_t *count)
{
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    const void *values = NULL;
    *count = 0;
    if (!field || TIFFFieldReadCount(field) != TIFF_VARIABLE2 || !TIFFGetField(tiff, tag, count, &values))
        return NULL;
    *type = TIFFFieldDataType(field);
    return *count ? values : NULL;
}

static int bits_in(TIFF *tiff, uint32_t tag, int otherwise)
{
    TIFFDataType type;
    uint32_t count;
    const void *value = private_tag(tiff, tag, &type, &count);
    if (!value)
        return otherwise;
    return type == TIFF_SHORT  ? *(const uint16_t *)value
           : type == TIFF_LONG ? (int)lam_min(*(const uint32_t *)value, 99)
                               : -1;
}

static code code_of(TIFF *tiff)
{
    if (compression_of(tiff) != CODE_TAGGED)
        return compression_of(tiff) == CODE_8_BITS ? (code){8, 2, 2, true} : (code){7, 2, 2};
    const int x_bits = bits_in(tiff, TAG_X_BITS, 2);
    return (code){bits_in(tiff, TAG_RUN_BITS, 7), x_bits, bits_in(tiff, TAG_Y_BITS, x_bits)};
}

/* From XML such as <item name="sensorPixelSize.width" unit="m">9.4e-11</item>; 0 if there is none. */
static double pixel_angstrom(TIFF *tiff)
{
    static const char key[] = "\"sensorPixelSize.width\"";
    TIFFDataType type;
    uint32_t count;
    const char *xml = private_tag(tiff, TAG_METADATA, &type, &count);
    const char *item = xml ? memmem(xml, count, key, strlen(key)) : NULL;
    if (!item)
        return 0;
    char text[96] = "";
    memcpy(text, item, lam_min(sizeof text - 1, xml + count - item));
    const char *value = strchr(text, '>'), *end;
    const double angstrom = value ? lam_strtod(value + 1, &end) * 1e10 : 0;
    return angstrom > 0.01 && angstrom < 1000 ? lam_round_digits(angstrom, 7) : 0;
}

static lam_status add_frame(struct eer *self, lam_tiff_handle *handle, lam_error *err)
{
    TIFF *tiff = handle->tiff;
    uint32_t width = 0, height = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    if (self->frame_count == 0)
        memcpy(self->size, (int64_t[]){width, height}, sizeof self->size);
    const code c = code_of(tiff);
    if (width != self->size[0] || height != self->size[1] || (uint64_t)width * height > 1 << 26 ||
        TIFFIsTiled(tiff) || c.run_bits < 2 || c.run_bits > 16 || c.x_bits < 0 || c.x_bits > 4 ||
        c.y_bits < 0 || c.y_bits > 4)
        return lam_tiff_handle_fail(handle, err);
    if (self->shift > lam_min(c.x_bits, c.y_bits))
        return lam_fail(err, LAM_ERR_USAGE, "%s: places electrons only to 1/%d pixel; lower the upsampling",
                        self->source.name, 1 << lam_min(c.x_bits, c.y_bits));

    frame *frames = lam_grow(self->frames, self->frame_count, sizeof *frames);
    if (!frames)
        return lam_fail_memory(err, "a list of frames");
    self->frames = frames;
    frames[self->frame_count++] = (frame){c, self->strip_count, TIFFNumberOfStrips(tiff)};
    uint64_t total = 0;
    for (uint32_t i = 0; i < TIFFNumberOfStrips(tiff); i++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, i), bytes = TIFFGetStrileByteCount(tiff, i),
                       end = self->file.bytes;
        handle->ran_off_the_end |= offset > end || bytes > end - offset;
        if (handle->ran_off_the_end || offset == 0 || (total += bytes) > end)
            return lam_tiff_handle_fail(handle, err);
        extent *strips = lam_grow(self->strips, self->strip_count, sizeof *strips);
        if (!strips)
            return lam_fail_memory(err, "a list of frames");
        self->strips = strips;
        strips[self->strip_count++] = (extent){(int64_t)offset, (int64_t)bytes};
    }
    self->most_bytes = lam_max(self->most_bytes, (int64_t)total);
    return LAM_OK;
}

static lam_status walk(struct eer *self, lam_tiff_handle *handle, lam_error *err)
{
    for (bool is_first = true;; is_first = false) {
        if (self->frame_count == 0 && self->source.volume.voxel_angstrom[LAM_X] == 0)
            self->source.volume.voxel_angstrom[LAM_X] = pixel_angstrom(handle->tiff) / (1 << self->shift);
        if (handle->ran_off_the_end || !(is_first || holds_events(handle->tiff)))
            return lam_tiff_handle_fail(handle, err);
        if (holds_events(handle->tiff))
            LAM_TRY(add_frame(self, handle, err));
        if (TIFFLastDirectory(handle->tiff))
            return self->frame_count ? LAM_OK : lam_tiff_handle_fail(handle, err);
        handle->complaint[0] = '\0';
        if (!TIFFReadDirectory(handle->tiff))
            return lam_tiff_handle_fail(handle, err);
    }
}

/* ---- The events ---- */

/* Turns a signed field into an offset from the pixel's corner, with `shift` bits. */
static inline uint32_t within_pixel(uint32_t field, int bits, int shift)
{
    return ((field & ((1U << bits) - 1)) ^ (1U << bits >> 1)) >> (bits - shift);
}

/* Adds the electrons to an image of counts. The stream has four bytes of zeros after it. Returns whether it
 * ends on the frame's last pixel. */
static bool add_events(const struct eer *self, code c, const uint8_t *stream, int64_t bytes, void *image)
{
    const uint32_t width = (uint32_t)self->size[0], total = width * (uint32_t)self->size[1];
    const uint32_t skip = (1U << c.run_bits) - 1;
    const int shift = self->shift, event_bits = c.run_bits + c.x_bits + c.y_bits;
    const bool is_wide = self->source.volume.dtype == LAM_U16;
    uint32_t pixel = 0;
    for (int64_t bit = 0; pixel < total && bit + c.run_bits <= 8 * bytes;) {
        uint32_t word;
        memcpy(&word, stream + bit / 8, sizeof word);
        word = le32toh(word) >> bit % 8;
        pixel += word & skip;
        const bool is_skip = (word & skip) == skip;
        bit += is_skip && !c.pads_skips ? c.run_bits : event_bits;
        if (is_skip || pixel >= total)
            continue;

        int64_t at = pixel++;
        if (shift) {
            const uint32_t x =
                (uint32_t)at % width << shift | within_pixel(word >> c.run_bits, c.x_bits, shift);
            const uint32_t y = (uint32_t)at / width << shift |
                               within_pixel(word >> (c.run_bits + c.x_bits), c.y_bits, shift);
            at = (int64_t)y * (width << shift) + x;
        }
        if (is_wide)
            ((uint16_t *)image)[at]++;
        else
            ((uint8_t *)image)[at]++;
    }
    return pixel == total;
}

static lam_status add_frame_events(const struct eer *self, int64_t index, uint8_t *stream, void *image,
                                   lam_error *err)
{
    const frame *f = &self->frames[index];
    int64_t bytes = 0;
    for (const extent *strip = self->strips + f->first; strip < self->strips + f->first + f->count;
         bytes += strip++->bytes)
        LAM_TRY(lam_file_read(&self->file, strip->offset, strip->bytes, stream + bytes, err));
    memset(stream + bytes, 0, sizeof(uint32_t));
    if (add_events(self, f->code, stream, bytes, image))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: the electrons of frame %" PRId64
                    " do not end on its last pixel; the file is damaged, so copy it again",
                    self->source.name, index + 1);
}

static lam_status render(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const struct eer *self = (struct eer *)source;
    const int64_t image_bytes = lam_box_area(box) * lam_dtype_bytes(source->volume.dtype);
    uint8_t *stream = malloc(self->most_bytes + sizeof(uint32_t));
    if (!stream)
        return lam_fail_memory(err, "a frame");
    memset(voxels, 0, image_bytes * lam_box_extent(box, LAM_Z));
    lam_status status = LAM_OK;
    for (int64_t i = box.lo[LAM_Z] * self->group; i < box.hi[LAM_Z] * self->group && !status; i++)
        status = add_frame_events(self, i, stream,
                                  (char *)voxels + (i / self->group - box.lo[LAM_Z]) * image_bytes, err);
    free(stream);
    return status;
}

/* ---- The source ---- */

static lam_status eer_read(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const bool is_whole = lam_box_area(box) == lam_box_area(lam_box_of(source->volume.size));
    return is_whole ? render(source, box, voxels, err)
                    : lam_chunks_read(((struct eer *)source)->chunks, box, voxels, err);
}

static lam_status eer_check_unchanged(lam_source *source, lam_error *err)
{
    return lam_file_check_unchanged(&((struct eer *)source)->file, err);
}

static void eer_close(lam_source *source)
{
    struct eer *self = (struct eer *)source;
    lam_chunks_destroy(self->chunks);
    lam_file_close(&self->file);
    free(self->frames);
    free(self->strips);
    free(self);
}

static lam_status describe(struct eer *self, const lam_movie_params *params, lam_movie *movie, lam_error *err)
{
    lam_tiff_handle handle;
    LAM_TRY(lam_tiff_handle_open(&handle, &self->file, 0, err));
    const lam_status status = walk(self, &handle, err);
    TIFFClose(handle.tiff);
    LAM_TRY(status);

    lam_source *source = &self->source;
    self->group = params->eer_group ? params->eer_group : lam_max(1, self->frame_count / DEFAULT_GROUPS);
    if (self->group > lam_min(self->frame_count, UINT16_MAX))
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s: has %" PRId64 " frames, too few for a group of %" PRId64 "; lower that",
                        source->name, self->frame_count, self->group);
    const int64_t size[3] = {self->size[0] << self->shift, self->size[1] << self->shift,
                             self->frame_count / self->group};
    LAM_TRY(lam_volume_check_size(size, source->name, err));
    /* A pixel counts at most one electron a frame. */
    lam_source_describe(source, size, lam_sample_of(self->group > UINT8_MAX ? LAM_U16 : LAM_U8));
    lam_source_stamp(source, lam_hash_file(self->group * 8 + self->shift, &self->file.opened));
    source->volume.voxel_angstrom[LAM_Y] = source->volume.voxel_angstrom[LAM_Z] =
        source->volume.voxel_angstrom[LAM_X];
    source->volume.is_stack = true;
    *movie = (lam_movie){NULL, self->group, 1 << self->shift, self->frame_count % self->group};
    return lam_chunks_create(source, (int64_t[]){size[0], size[1], 1}, render, &params->source, &self->chunks,
                             err);
}

lam_status lam_eer_open(lam_file *file, const lam_movie_params *params, lam_movie *movie, lam_error *err)
{
    static const lam_source_class type = {"eer", eer_read, eer_close, eer_check_unchanged};
    const int64_t upsampling = lam_max(1, params->eer_upsampling);
    if (upsampling != 1 && upsampling != 2 && upsampling != 4)
        return lam_fail(err, LAM_ERR_USAGE, "%s: the upsampling must be 1, 2 or 4", file->name);
    struct eer *self = lam_source_allocate(sizeof *self, &type, file->name);
    if (!self)
        return lam_fail_memory(err, "the input");
    self->shift = (int)upsampling / 2;
    lam_file_move(&self->file, file, self->source.name);
    return lam_source_hand_over(&self->source, describe(self, params, movie, err), &movie->frames);
}
