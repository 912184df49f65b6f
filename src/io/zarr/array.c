#include "io/zarr/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/exact.h"

#define MAX_EXTENT 0x1p40
#define MAX_CODED_BYTES 0x1p32 /* of a chunk that has to be decoded whole */
#define MAX_CHUNK_BYTES 0x1p60

typedef struct parser {
    lam_zarr_array *array;
    int64_t order[LAM_ZARR_MAX_RANK]; /* the dimensions as a chunk nests them, slowest first */
    const char *name;
    lam_error *err;
} parser;

static lam_status fail_member(const parser *p, const char *key)
{
    return lam_fail(p->err, LAM_ERR_FORMAT,
                    "%s: the array's metadata has no valid \"%s\"; copy or write the store again", p->name,
                    key);
}

static lam_status fail_feature(const parser *p, const char *kind, const char *which)
{
    return lam_fail(p->err, LAM_ERR_FORMAT,
                    "%s: uses the %s \"%.40s\", which lamella does not read there; save the array with only "
                    "Blosc, zstd or gzip",
                    p->name, kind, which);
}

static bool is(const char *text, const char *word)
{
    return !strcmp(text, word);
}

/* One for each dimension. */
static lam_status take_integers(const parser *p, const json_t *object, const char *key, int least,
                                int64_t *values)
{
    const json_t *list = json_object_get(object, key);
    if (!json_is_array(list) || json_array_size(list) != (size_t)p->array->rank)
        return fail_member(p, key);
    for (int i = 0; i < p->array->rank; i++) {
        const double value = json_real_value(json_array_get(list, i));
        if (!json_is_real(json_array_get(list, i)) || value < least || value > MAX_EXTENT ||
            value != floor(value))
            return fail_member(p, key);
        values[i] = (int64_t)value;
    }
    return LAM_OK;
}

static lam_status take_separator(const parser *p, const json_t *object, const char *key)
{
    const char *text = lam_json_member_text(object, key);
    if (is(text, "/") || is(text, "."))
        p->array->separator = *text;
    return !*text || (*text == p->array->separator && !text[1]) ? LAM_OK : fail_member(p, key);
}

static lam_status take_compressor(const parser *p, const char *name)
{
    static const char *const names[] = {
        [LAM_BLOSC] = "blosc", [LAM_ZSTD] = "zstd", [LAM_GZIP] = "gzip", [LAM_ZLIB] = "zlib"};
    lam_encoding *encoding = &p->array->encoding;
    const char *bare = name + (strncmp(name, "numcodecs.", 10) == 0 ? 10 : 0);
    for (int i = LAM_BLOSC; i < LAM_COUNT(names) && !encoding->compressor && !encoding->has_checksum; i++)
        if (is(bare, names[i])) {
            encoding->compressor = (lam_compressor)i;
            return LAM_OK;
        }
    return fail_feature(p, "codec", name);
}

static lam_status check_type(const parser *p, const char *type)
{
    if (p->array->sample.bits >= 8 && lam_sample_name(p->array->sample))
        return LAM_OK;
    return lam_fail(p->err, LAM_ERR_FORMAT, "%s: holds values of %s%.40s; save real numbers, such as float32",
                    p->name, *type ? "type " : "a compound type", type);
}

static lam_status parse_v2(parser *p, const json_t *document)
{
    lam_zarr_array *array = p->array;
    const char *type = lam_json_member_text(document, "dtype"),
               *order = lam_json_member_text(document, "order");
    if (strlen(type) == 3 && strchr("<>|", type[0]))
        array->sample = (lam_sample){is(type + 1, "b1") ? 'u' : type[1], 8 * (type[2] - '0'), type[0] == '>'};
    LAM_TRY(check_type(p, type));
    LAM_TRY(take_integers(p, document, "chunks", 1, array->chunk));
    memcpy(array->file, array->chunk, sizeof array->file);
    if (!is(order, "C") && !is(order, "F"))
        return fail_member(p, "order");
    for (int i = 0; is(order, "F") && i < array->rank; i++)
        p->order[i] = array->rank - 1 - i;

    const json_t *filter = json_array_get(json_object_get(document, "filters"), 0);
    const json_t *compressor = json_object_get(document, "compressor");
    if (filter)
        return fail_feature(p, "filter", lam_json_member_text(filter, "id"));
    if (!compressor)
        return fail_member(p, "compressor");
    if (!json_is_null(compressor))
        LAM_TRY(take_compressor(p, lam_json_member_text(compressor, "id")));
    return take_separator(p, document, "dimension_separator");
}

/* Zarr 3 gives a codec and the like as a name, or as an object with a name and a configuration. */
static const char *name_of(const json_t *extension)
{
    return json_is_string(extension) ? json_string_value(extension) : lam_json_member_text(extension, "name");
}

static const json_t *settings_of(const json_t *extension)
{
    return json_object_get(extension, "configuration");
}

static bool is_big_endian(const json_t *codec)
{
    return is(lam_json_member_text(settings_of(codec), "endian"), "big");
}

static lam_status take_transpose(parser *p, const json_t *codec)
{
    int64_t order[LAM_ZARR_MAX_RANK] = {0};
    LAM_TRY(take_integers(p, settings_of(codec), "order", 0, order));
    unsigned seen = 0;
    for (int i = 0; i < p->array->rank; i++) {
        if (order[i] >= p->array->rank || seen >> order[i] & 1)
            return fail_member(p, "order");
        seen |= 1U << order[i];
        order[i] = p->order[order[i]];
    }
    memcpy(p->order, order, sizeof order);
    return LAM_OK;
}

static lam_status take_codecs(parser *p, const json_t *codecs)
{
    bool is_bytes = false;
    for (size_t i = 0; i < json_array_size(codecs); i++) {
        const json_t *codec = json_array_get(codecs, i);
        const char *name = name_of(codec);
        if (is_bytes && is(name, "crc32c") && !p->array->encoding.has_checksum) {
            p->array->encoding.has_checksum = true;
        } else if (is_bytes) {
            LAM_TRY(take_compressor(p, name));
        } else if (is(name, "transpose")) {
            LAM_TRY(take_transpose(p, codec));
        } else if (is(name, "bytes")) {
            p->array->sample.is_big_endian = is_big_endian(codec);
            is_bytes = true;
        } else {
            return fail_feature(p, "codec", name);
        }
    }
    return is_bytes ? LAM_OK : fail_member(p, "codecs");
}

static lam_status take_sharding(parser *p, const json_t *settings)
{
    lam_zarr_array *array = p->array;
    LAM_TRY(take_integers(p, settings, "chunk_shape", 1, array->chunk));
    array->index.chunks = 1;
    for (int i = 0; i < array->rank; i++) {
        const int64_t across = array->file[i] / array->chunk[i];
        if (array->file[i] % array->chunk[i] || across > LAM_MAX_SHARD_CHUNKS / array->index.chunks)
            return fail_member(p, "chunk_shape");
        array->index.chunks *= across;
    }

    const char *location = lam_json_member_text(settings, "index_location");
    array->index.is_at_start = is(location, "start");
    if (*location && !array->index.is_at_start && !is(location, "end"))
        return fail_member(p, "index_location");
    const json_t *codecs = json_object_get(settings, "index_codecs"), *first = json_array_get(codecs, 0);
    array->index.has_checksum = is(name_of(json_array_get(codecs, 1)), "crc32c");
    if (!is(name_of(first), "bytes") || is_big_endian(first) ||
        json_array_size(codecs) != 1U + array->index.has_checksum)
        return fail_member(p, "index_codecs");
    return take_codecs(p, json_object_get(settings, "codecs"));
}

static lam_status parse_v3(parser *p, const json_t *document)
{
    lam_zarr_array *array = p->array;
    const char *type = name_of(json_object_get(document, "data_type"));
    const size_t letters = strcspn(type, "0123456789");
    char brief[8];
    lam_format(brief, sizeof brief, "%c%s", *type, type + letters);
    if (is(type, "bool"))
        array->sample = lam_sample_of(LAM_U8);
    else if (!strncmp(type, "float", letters) || !strncmp(type, "int", letters) ||
             !strncmp(type, "uint", letters))
        array->sample = lam_sample_named(brief);
    LAM_TRY(check_type(p, type));

    const json_t *grid = json_object_get(document, "chunk_grid");
    const json_t *keys = json_object_get(document, "chunk_key_encoding");
    const json_t *transformer = json_array_get(json_object_get(document, "storage_transformers"), 0);
    if (transformer)
        return fail_feature(p, "storage transformer", name_of(transformer));
    if (!is(name_of(grid), "regular"))
        return fail_member(p, "chunk_grid");
    LAM_TRY(take_integers(p, settings_of(grid), "chunk_shape", 1, array->file));
    memcpy(array->chunk, array->file, sizeof array->chunk);
    array->has_prefix = is(name_of(keys), "default");
    if (!array->has_prefix && !is(name_of(keys), "v2"))
        return fail_member(p, "chunk_key_encoding");
    array->separator = array->has_prefix ? '/' : '.';
    LAM_TRY(take_separator(p, settings_of(keys), "separator"));

    const json_t *codecs = json_object_get(document, "codecs"), *first = json_array_get(codecs, 0);
    if (json_array_size(codecs) == 1 && is(name_of(first), "sharding_indexed"))
        return take_sharding(p, settings_of(first));
    return take_codecs(p, codecs);
}

static uint64_t float_bits(double value, int bits)
{
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return bits == 64 ? word : bits == 32 ? lam_float_bits((float)value) : lam_float_to_half((float)value);
}

/* The largest 64-bit integers have been rounded up to a power of two on the way here. */
static bool integer_bits(double value, lam_sample sample, uint64_t *word)
{
    const double end = ldexp(1, sample.bits - (sample.kind == 'i'));
    value = sample.bits == 64 && value == end ? nextafter(end, 0) : value;
    if (!(value >= (sample.kind == 'i' ? -end : 0) && value < end))
        return false;
    *word = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    return true;
}

/* A string is "NaN", an infinity, or a float's bits in hexadecimal. Null leaves the value open; 0 is usual.
 */
static lam_status take_fill(const parser *p, const json_t *fill)
{
    const lam_sample sample = p->array->sample;
    const char *text = json_is_string(fill) ? json_string_value(fill) : "0", *end = "";
    const double value =
        json_is_string(fill) ? lam_strtod(text, &end) : json_real_value(fill) + json_is_true(fill);
    uint64_t word = 0;
    if (sample.kind == 'f')
        word = strncmp(text, "0x", 2) == 0 ? strtoull(text, NULL, 16) : float_bits(value, sample.bits);
    if (!*text || *end || json_is_array(fill) || json_is_object(fill) ||
        (sample.kind != 'f' && !integer_bits(value, sample, &word)))
        return fail_member(p, "fill_value");
    word = sample.is_big_endian ? __builtin_bswap64(word) >> (64 - sample.bits) : word;
    memcpy(p->array->fill, &word, sizeof word);
    return LAM_OK;
}

static lam_status lay_out_chunk(const parser *p)
{
    lam_zarr_array *array = p->array;
    const bool is_coded = array->encoding.compressor || array->encoding.has_checksum;
    array->chunk_bytes = array->sample.bits / 8;
    for (int i = array->rank - 1; i >= 0; i--) {
        const int64_t dimension = p->order[i];
        if ((double)array->chunk_bytes * (double)array->chunk[dimension] >
            (is_coded ? MAX_CODED_BYTES : MAX_CHUNK_BYTES))
            return lam_fail(p->err, LAM_ERR_FORMAT,
                            "%s: its chunks are over the limit of 4G; save it in smaller ones", p->name);
        array->pitch[dimension] = array->chunk_bytes;
        array->chunk_bytes *= array->chunk[dimension];
    }
    return LAM_OK;
}

lam_status lam_zarr_array_parse(const lam_zarr_node *node, const char *name, lam_zarr_array *array,
                                lam_error *err)
{
    const json_t *document = node->document;
    memset(array, 0, sizeof *array);
    parser p = {array, .name = name, .err = err};
    if (json_real_value(json_object_get(document, "zarr_format")) != node->version)
        return fail_member(&p, "zarr_format");
    array->rank =
        (int)lam_min((int64_t)json_array_size(json_object_get(document, "shape")), LAM_ZARR_MAX_RANK);
    for (int i = 0; i < array->rank; i++)
        p.order[i] = i;
    LAM_TRY(take_integers(&p, document, "shape", 0, array->shape));
    LAM_TRY(node->version == 2 ? parse_v2(&p, document) : parse_v3(&p, document));
    LAM_TRY(take_fill(&p, json_object_get(document, "fill_value")));
    return lay_out_chunk(&p);
}
