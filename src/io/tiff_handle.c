#include "io/tiff_handle.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static tmsize_t on_read(thandle_t user, void *to, tmsize_t wanted)
{
    lam_tiff_handle *handle = user;
    const int64_t at = handle->position;
    const int64_t count = at < 0 ? -1 : lam_read_fully(handle->file->fd, at, wanted, to);
    handle->ran_off_the_end |= count < wanted;
    if (count <= 0)
        return 0;
    if (at < handle->header_bytes)
        memcpy(to, handle->header + at, lam_min(count, handle->header_bytes - at));
    handle->position += count;
    return count;
}

static tmsize_t on_write(thandle_t user, void *from, tmsize_t bytes)
{
    (void)user, (void)from, (void)bytes;
    return -1;
}

static toff_t on_size(thandle_t user)
{
    return ((lam_tiff_handle *)user)->file->bytes;
}

static toff_t on_seek(thandle_t user, toff_t offset, int whence)
{
    lam_tiff_handle *handle = user;
    offset += whence == SEEK_CUR ? (toff_t)handle->position : whence == SEEK_END ? on_size(user) : 0;
    handle->position = (int64_t)offset;
    return offset;
}

static int on_close(thandle_t user)
{
    (void)user;
    return 0;
}

/* m: no mapping. c: strips as they are stored. O: their offsets only on demand. */
#define MODE "rmcO"

#if TIFFLIB_VERSION >= 20221213
LAM_PRINTF(4, 0)
static int on_message(TIFF *tiff, void *user, const char *module, const char *format, va_list args)
{
    (void)tiff, (void)module;
    lam_tiff_handle *handle = user;
    if (handle && !handle->complaint[0])
        lam_vformat(handle->complaint, sizeof handle->complaint, format, args);
    return 1;
}

static TIFF *open_quietly(lam_tiff_handle *handle)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, handle);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, NULL);
    TIFF *tiff = TIFFClientOpenExt("TIFF", MODE, handle, on_read, on_write, on_seek, on_close, on_size, NULL,
                                   NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else /* before libtiff 4.5 the handlers belong to the whole process */
static void silence(void)
{
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
}

static TIFF *open_quietly(lam_tiff_handle *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence);
    return TIFFClientOpen("TIFF", MODE, handle, on_read, on_write, on_seek, on_close, on_size, NULL, NULL);
}
#endif

/* libtiff reaches a page by walking to it, so it is shown a header that makes the page the first. */
static lam_status redirect_header(lam_tiff_handle *handle, int64_t directory, lam_error *err)
{
    uint8_t *header = handle->header;
    LAM_TRY(lam_file_read(handle->file, 0, 8, header, err));
    const int width = header[2] == '+' || header[3] == '+' ? 8 : 4;
    for (int i = 0; i < width; i++)
        header[width + (header[0] == 'M' ? width - 1 - i : i)] = (uint8_t)(directory >> (8 * i));
    handle->header_bytes = 2 * (int64_t)width;
    return LAM_OK;
}

lam_status lam_tiff_handle_open(lam_tiff_handle *handle, const lam_file *file, int64_t directory,
                                lam_error *err)
{
    *handle = (lam_tiff_handle){.file = file};
    if (directory)
        LAM_TRY(redirect_header(handle, directory, err));
    handle->tiff = open_quietly(handle);
    return handle->tiff ? LAM_OK : lam_tiff_handle_fail(handle, err);
}

lam_status lam_tiff_handle_fail(const lam_tiff_handle *handle, lam_error *err)
{
    if (handle->ran_off_the_end)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: truncated: the TIFF file refers to data beyond its end; "
                        "check that the copy finished",
                        handle->file->name);
    return lam_fail(err, LAM_ERR_FORMAT, "%s: the TIFF file is damaged (%s); copy or export it again",
                    handle->file->name, handle->complaint[0] ? handle->complaint : "its parts do not agree");
}

static uint16_t short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static int64_t long_field(TIFF *tiff, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static lam_sample sample_of(TIFF *tiff, int bits)
{
    static const char kinds[] = {0, [SAMPLEFORMAT_UINT] = 'u', [SAMPLEFORMAT_INT] = 'i',
                                 [SAMPLEFORMAT_IEEEFP] = 'f', [SAMPLEFORMAT_VOID] = 'u'};
    const uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT);
    lam_sample sample = {kinds[format < sizeof kinds ? format : 0], bits, TIFFIsBigEndian(tiff)};
    if (sample.kind == 'u' && bits > 0 && bits < 16)
        sample.bits = (int)lam_round_up(bits, 8);
    return sample;
}

lam_status lam_tiff_handle_form(const lam_tiff_handle *handle, lam_tiff_form *form, lam_error *err)
{
    TIFF *tiff = handle->tiff;
    const char *name = handle->file->name;
    const int64_t width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
                  height = long_field(tiff, TIFFTAG_IMAGELENGTH);
    const bool is_tiled = TIFFIsTiled(tiff);
    *form = (lam_tiff_form){
        .size = {width, height},
        .piece = {is_tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : width,
                  is_tiled ? long_field(tiff, TIFFTAG_TILELENGTH)
                           : lam_min(long_field(tiff, TIFFTAG_ROWSPERSTRIP), height),
                  1},
        .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE),
        .planes = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL),
        .compression = short_field(tiff, TIFFTAG_COMPRESSION),
    };
    form->sample = sample_of(tiff, form->bits);
    LAM_TRY(lam_volume_check_size((int64_t[]){width, height, form->planes}, name, err));
    LAM_TRY(lam_volume_check_size(form->piece, name, err));

    if (form->planes > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG) != PLANARCONFIG_SEPARATE)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: has %d samples a pixel, as colour images do; save it as "
                        "greyscale",
                        name, form->planes);
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: has pages with a depth; save one plane a page", name);
    if (!lam_sample_name(form->sample) || form->sample.bits < 8)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: its %d-bit samples are complex or of an unusual width; save "
                        "them as 32-bit floats",
                        name, form->bits);
    if (!TIFFIsCODECConfigured(form->compression))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: libtiff cannot decode TIFF compression %d; save it with "
                        "Deflate, LZW or none",
                        name, form->compression);
    return LAM_OK;
}
