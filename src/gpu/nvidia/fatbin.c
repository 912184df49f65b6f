/* A fatbin is a header and a run of entries, each a header and a payload. */
#include "gpu/nvidia/fatbin.h"

#include <lz4.h>
#include <stdlib.h>
#include <zstd.h>

#include "gpu/nvidia/object.h"

#define MAGIC 0xba55ed50u
#define MAX_CUBIN_BYTES (1u << 30)

enum {
    KIND_PTX = 1,
    KIND_CUBIN = 2,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_SPECIFIC = 0x100000,
};

struct file_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t entries_bytes;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t payload_bytes; /* with padding */
    uint32_t compressed_bytes, options_offset, code_version, sm, name_offset, name_bytes;
    uint64_t flags, reserved, unpacked_bytes;
};

static lam_status damaged(lam_error *err, const char *what)
{
    return lam_fail(err, LAM_ERR_FORMAT, "the fatbin is damaged or cut short (%s); compile or copy it again",
                    what);
}

static lam_status no_code(lam_error *err, const char *found, int sm)
{
    return lam_fail(err, LAM_ERR_BACKEND,
                    "it holds %s, but no machine code that this card runs; compile it with -arch=sm_%d",
                    found[0] ? found : "nothing", sm);
}

static lam_status read_cubin(const void *data, size_t bytes, int sm, lam_cubin **out, lam_error *err)
{
    lam_cubin *cubin;
    LAM_TRY(lam_cubin_read(data, bytes, &cubin, err));
    if (lam_cubin_runs_on(cubin->sm, cubin->is_specific, sm)) {
        *out = cubin;
        return LAM_OK;
    }
    char found[16];
    lam_format(found, sizeof found, "sm_%d%s", cubin->sm, cubin->is_specific ? "a" : "");
    lam_cubin_destroy(cubin);
    return no_code(err, found, sm);
}

static lam_status read_entry(const struct entry_header *entry, const char *payload, int sm, lam_cubin **out,
                             lam_error *err)
{
    if (!(entry->flags & (FLAG_LZ4 | FLAG_ZSTD)))
        return read_cubin(payload, entry->payload_bytes, sm, out, err);
    const size_t packed = entry->compressed_bytes, bytes = entry->unpacked_bytes;
    if (packed > entry->payload_bytes || packed > MAX_CUBIN_BYTES || !bytes || bytes > MAX_CUBIN_BYTES)
        return damaged(err, "an entry has a wrong size");
    char *cubin = malloc(bytes);
    if (!cubin)
        return lam_fail_memory(err, "a cubin");
    const bool is_whole = entry->flags & FLAG_ZSTD
                              ? ZSTD_decompress(cubin, bytes, payload, packed) == bytes
                              : LZ4_decompress_safe(payload, cubin, (int)packed, (int)bytes) == (int)bytes;
    const lam_status status =
        is_whole ? read_cubin(cubin, bytes, sm, out, err) : damaged(err, "an entry cannot be decompressed");
    free(cubin);
    return status;
}

static lam_status read_best(const char *data, size_t bytes, int sm, lam_cubin **out, lam_error *err)
{
    struct file_header file;
    if (bytes < sizeof file)
        return damaged(err, "it has no header");
    memcpy(&file, data, sizeof file);
    if (file.header_bytes < sizeof file || !lam_fits(file.header_bytes, file.entries_bytes, bytes))
        return damaged(err, "its entries lie outside it");

    struct entry_header entry, best = {0};
    const char *payload = NULL;
    char found[160] = "";
    const size_t end = file.header_bytes + file.entries_bytes;
    for (size_t at = file.header_bytes; at < end; at += entry.header_bytes + entry.payload_bytes) {
        if (!lam_fits(at, sizeof entry, end))
            return damaged(err, "an entry has no header");
        memcpy(&entry, data + at, sizeof entry);
        if (entry.header_bytes < sizeof entry ||
            !lam_fits(at + entry.header_bytes, entry.payload_bytes, end) || entry.sm > 1000)
            return damaged(err, "an entry lies outside it");
        const bool is_specific = entry.flags & FLAG_SPECIFIC;
        if (entry.kind == KIND_CUBIN || entry.kind == KIND_PTX)
            lam_append(found, sizeof found, "%s%ssm_%u%s", found[0] ? ", " : "",
                       entry.kind == KIND_PTX ? "PTX for " : "", entry.sm, is_specific ? "a" : "");
        if (entry.kind == KIND_CUBIN && lam_cubin_runs_on((int)entry.sm, is_specific, sm) &&
            (entry.sm > best.sm || (entry.sm == best.sm && is_specific))) {
            best = entry;
            payload = data + at + entry.header_bytes;
        }
    }
    return payload ? read_entry(&best, payload, sm, out, err) : no_code(err, found, sm);
}

bool lam_fatbin_has_magic(const void *data, size_t bytes)
{
    return bytes >= 4 && lam_number_at(data, 4) == MAGIC;
}

lam_status lam_fatbin_read(const void *data, size_t bytes, int sm, lam_cubin **out, lam_error *err)
{
    *out = NULL;
    if (lam_cubin_has_magic(data, bytes))
        return read_cubin(data, bytes, sm, out, err);
    if (lam_fatbin_has_magic(data, bytes))
        return read_best(data, bytes, sm, out, err);
    return lam_fail(err, LAM_ERR_FORMAT,
                    "it is neither a cubin nor a fatbin; make one with nvcc -cubin -arch=sm_%d", sm);
}
