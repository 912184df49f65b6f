/* NumPy's .npy: a signature, a version, a length, a Python dictionary as text, and then the array. */
#include <inttypes.h>
#include <string.h>

#include "io/reader.h"
#include "io/writer.h"

enum {
    MAX_HEADER_BYTES = 10000, /* as in NumPy */
    WRITTEN_HEADER_BYTES = 128,
};

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* What follows `'key':`, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at || !at[strlen(key)] || !strchr("'\"", at[strlen(key)]))
        return "";
    at = skip_space(at + strlen(key) + 1);
    return *at == ':' ? skip_space(at + 1) : "";
}

/* From a string such as '<f4'. Booleans are bytes of 0 and 1. */
static lam_sample parse_type(const char *text)
{
    if (!*text || !strchr("'\"", *text))
        return (lam_sample){0};
    const char *code = text + 1 + (text[1] && strchr("<>|=", text[1]));
    if (strnlen(code, 3) < 3 || code[2] != *text || (code[0] == 'b' && code[1] != '1'))
        return (lam_sample){0};
    return (lam_sample){code[0] == 'b' ? 'u' : code[0], 8 * (code[1] - '0'), text[1] == '>'};
}

/* From a tuple such as (5, 4, 3). Returns the rank, or -1. */
static int parse_shape(const char *text, int64_t shape[LAM_MAX_RANK])
{
    if (*text != '(')
        return -1;
    int rank = 0;
    for (text = skip_space(text + 1); *text != ')'; rank++) {
        const size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > 18 || rank == LAM_MAX_RANK)
            return -1;
        shape[rank] = 0;
        for (size_t i = 0; i < digits; i++)
            shape[rank] = shape[rank] * 10 + (*text++ - '0');
        text = skip_space(text + (*text == 'L')); /* from Python 2 */
        if (*text != ',' && *text != ')')
            return -1;
        text = skip_space(text + (*text == ','));
    }
    return rank;
}

static lam_status fail_damaged(const lam_file *file, lam_error *err)
{
    return lam_fail(err, LAM_ERR_FORMAT, "%s: the NumPy header is damaged; save the array again", file->name);
}

lam_status lam_npy_read_header(const lam_file *file, lam_flat_source *flat, lam_error *err)
{
    uint8_t start[12];
    LAM_TRY(lam_file_read(file, 0, sizeof start, start, err));
    const int version = start[6], length_bytes = version == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, start + 8, length_bytes);
    if (version < 1 || version > 3 || length > MAX_HEADER_BYTES)
        return fail_damaged(file, err);
    char header[MAX_HEADER_BYTES + 1] = "";
    LAM_TRY(lam_file_read(file, 8 + length_bytes, length, header, err));

    int64_t shape[LAM_MAX_RANK];
    const int rank = parse_shape(value_of(header, "shape"), shape);
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    const bool is_fortran = !strncmp(order, "True", 4);
    if (rank < 0 || !*type || (!is_fortran && strncmp(order, "False", 5) != 0))
        return fail_damaged(file, err);
    const lam_sample sample = parse_type(type);
    if (!lam_sample_name(sample))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: holds values of type %.*s; save real numbers, such as float32", file->name,
                        (int)lam_min(strcspn(type, ","), 40), type);

    int64_t size[3];
    int dimensions[3];
    LAM_TRY(lam_size_from_shape(shape, rank, file->name, size, dimensions, err));
    *flat = (lam_flat_source){"npy", {8 + length_bytes + length, .sample = sample}};
    for (int i = 0; i < 3; i++) {
        flat->axes[i] = is_fortran ? LAM_Z - i : i;
        flat->layout.size[i] = size[flat->axes[i]];
    }
    return LAM_OK;
}

lam_status lam_npy_open(lam_file *file, const lam_source_params *params, lam_source **out, lam_error *err)
{
    lam_flat_source flat;
    LAM_TRY(lam_npy_read_header(file, &flat, err));
    return lam_flat_open(file, &flat, params, out, err);
}

static lam_status npy_plan(lam_output *output, lam_error *err)
{
    (void)err;
    lam_flat_plan(output, WRITTEN_HEADER_BYTES);
    return LAM_OK;
}

static lam_status npy_finish(lam_output *output, lam_error *err)
{
    const int64_t *size = output->sink.volume.size;
    const lam_sample sample = lam_sample_of(output->sink.volume.dtype);
    char text[WRITTEN_HEADER_BYTES], header[WRITTEN_HEADER_BYTES + 1] = LAM_NPY_SIGNATURE "\1\0";
    lam_format(
        text, sizeof text,
        "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 ", %" PRId64 "), }",
        sample.bits == 8 ? '|' : '<', sample.kind, sample.bits / 8, size[LAM_Z], size[LAM_Y], size[LAM_X]);
    header[8] = WRITTEN_HEADER_BYTES - 10;
    lam_format(header + 10, sizeof header - 10, "%-*s\n", WRITTEN_HEADER_BYTES - 11, text);
    return lam_flat_put(output, 0, header, WRITTEN_HEADER_BYTES, err);
}

const lam_writer lam_npy_writer = {LAM_FLAT_WRITER, .plan = npy_plan, .finish = npy_finish};
