#include "io/inflate.h"

#include <bzlib.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "io/scratch.h"

enum {
    BUFFER_BYTES = 256 << 10,
    GZIP_MAX_RATIO = 1032,
    BZIP2_MAX_RATIO = 1 << 21, /* a block of 46 MB can shrink to some 30 bytes */
};

struct lam_inflater {
    int fd;
    bool is_bzip2;
    lam_scratch scratch;
    _Atomic int64_t ready; /* bytes in the scratch file */

    pthread_mutex_t lock; /* guards the rest */
    lam_error failure;    /* the first, which every later call repeats */
    bool in_member, has_ended;
    z_stream gzip;
    bz_stream bzip2;
    int64_t consumed; /* bytes of the file that have been decoded */
    int64_t input_start, input_end;
    unsigned char input[BUFFER_BYTES], output[BUFFER_BYTES];
    char name[];
};

static bool starts_member(const unsigned char *bytes, int64_t count, bool is_bzip2)
{
    if (count < 10)
        return false;
    if (is_bzip2)
        return !memcmp(bytes, "BZh", 3) && bytes[3] >= '1' && bytes[3] <= '9';
    return !memcmp(bytes, "\x1f\x8b\x08", 3);
}

static void end_member(lam_inflater *self)
{
    if (self->in_member && self->is_bzip2)
        BZ2_bzDecompressEnd(&self->bzip2);
    else if (self->in_member)
        inflateEnd(&self->gzip);
    self->in_member = false;
}

/* Decodes from `input` to `output`, and turns both counts into what was used. False for damaged data. */
static bool decode(lam_inflater *self, unsigned char *input, int64_t *in_bytes, int64_t *out_bytes)
{
    bool is_sound, is_last;
    if (self->is_bzip2) {
        bz_stream *stream = &self->bzip2;
        stream->next_in = (char *)input;
        stream->avail_in = *in_bytes;
        stream->next_out = (char *)self->output;
        stream->avail_out = *out_bytes;
        const int code = BZ2_bzDecompress(stream);
        *in_bytes -= stream->avail_in;
        *out_bytes -= stream->avail_out;
        is_sound = code == BZ_OK;
        is_last = code == BZ_STREAM_END;
    } else {
        z_stream *stream = &self->gzip;
        stream->next_in = input;
        stream->avail_in = *in_bytes;
        stream->next_out = self->output;
        stream->avail_out = *out_bytes;
        const int code = inflate(stream, Z_NO_FLUSH);
        *in_bytes -= stream->avail_in;
        *out_bytes -= stream->avail_out;
        is_sound = code == Z_OK;
        is_last = code == Z_STREAM_END;
    }
    if (is_last)
        end_member(self);
    return is_last || (is_sound && *in_bytes + *out_bytes > 0);
}

/* Fills `output` with the next `*bytes`, which may be none. Parallel compressors write many members. */
static lam_status advance(lam_inflater *self, int64_t *bytes, lam_error *err)
{
    *bytes = 0;
    if (self->input_end - self->consumed < 16) {
        const int64_t count = lam_read_fully(self->fd, self->consumed, BUFFER_BYTES, self->input);
        if (count < 0)
            return lam_fail_system(err, errno, self->name, "read");
        self->input_start = self->consumed;
        self->input_end = self->consumed + count;
    }
    unsigned char *input = self->input + (self->consumed - self->input_start);
    int64_t in_bytes = self->input_end - self->consumed;

    if (!self->in_member) {
        self->has_ended = !starts_member(input, in_bytes, self->is_bzip2);
        if (self->has_ended)
            return LAM_OK;
        if (self->is_bzip2 ? BZ2_bzDecompressInit(&self->bzip2, 0, 0) : inflateInit2(&self->gzip, 16 + 15))
            return lam_fail_memory(err, "decompression");
        self->in_member = true;
    }
    *bytes = BUFFER_BYTES;
    if (!decode(self, input, &in_bytes, bytes))
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the %s data is damaged or cut short; copy the file again",
                        self->name, self->is_bzip2 ? "bzip2" : "gzip");
    self->consumed += in_bytes;
    return LAM_OK;
}

static lam_status extend(lam_inflater *self, lam_error *err)
{
    if (self->has_ended)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: the contents end too soon, after %" PRId64
                        " bytes; check that the copy finished",
                        self->name, (int64_t)self->ready);
    int64_t bytes;
    LAM_TRY(advance(self, &bytes, err));
    LAM_TRY(lam_check_file_limit(self->ready + bytes, self->scratch.name, err));
    const int code = lam_write_fully(self->scratch.file.fd, self->ready, bytes, self->output);
    if (code)
        return lam_fail_system(err, code, self->scratch.name, "write");
    self->ready += bytes;
    return LAM_OK;
}

static lam_status unlock_and_report(lam_inflater *self, lam_error *err)
{
    const lam_status status = self->failure.status;
    if (status && err)
        *err = self->failure;
    pthread_mutex_unlock(&self->lock);
    return status;
}

lam_status lam_inflater_reach(lam_inflater *inflater, int64_t bytes, int *fd, lam_error *err)
{
    *fd = inflater->scratch.file.fd;
    /* One step a turn, so that a reader of early bytes is not held up by a reader of late ones. */
    while (inflater->ready < bytes) {
        pthread_mutex_lock(&inflater->lock);
        if (!inflater->failure.status && inflater->ready < bytes)
            extend(inflater, &inflater->failure);
        LAM_TRY(unlock_and_report(inflater, err));
    }
    return LAM_OK;
}

lam_status lam_inflater_verify(lam_inflater *inflater, lam_error *err)
{
    pthread_mutex_lock(&inflater->lock);
    for (int64_t dropped; !inflater->failure.status && !inflater->has_ended;)
        advance(inflater, &dropped, &inflater->failure);
    return unlock_and_report(inflater, err);
}

lam_status lam_inflater_attach(lam_file *file, const char *scratch_dir, lam_error *err)
{
    unsigned char head[10];
    const int64_t count = lam_read_fully(file->fd, 0, sizeof head, head);
    const bool is_bzip2 = starts_member(head, count, true);
    if (!is_bzip2 && !starts_member(head, count, false))
        return LAM_OK;

    const size_t name_bytes = strlen(file->name) + 1;
    lam_inflater *inflater = calloc(1, sizeof *inflater + name_bytes);
    if (!inflater)
        return lam_fail_memory(err, "decompression");
    inflater->fd = file->fd;
    memcpy(inflater->name, file->name, name_bytes);
    inflater->is_bzip2 = is_bzip2;
    pthread_mutex_init(&inflater->lock, NULL);
    file->inflater = inflater;
    file->bytes = lam_min(file->bytes, INT64_C(1) << 41) * (is_bzip2 ? BZIP2_MAX_RATIO : GZIP_MAX_RATIO);
    return lam_scratch_open(&inflater->scratch, scratch_dir, err);
}

void lam_inflater_destroy(lam_inflater *inflater)
{
    if (!inflater)
        return;
    end_member(inflater);
    lam_file_close(&inflater->scratch.file);
    pthread_mutex_destroy(&inflater->lock);
    free(inflater);
}
