/* A record is a format, an attribute and 16 bits: the value, or the size of one that follows. The names are
 * cuobjdump's, without their EIATTR_. */
#include "gpu/nvidia/attributes.h"

#include <stdlib.h>

#include "core/box.h"
#include "gpu/nvidia/sass.h"

enum {
    FORMAT_BYTE = 2,
    FORMAT_SIZED = 4,

    MAX_THREADS = 0x05,
    PARAM_CBANK = 0x0a,
    EXTERNS = 0x0f,
    REQNTID = 0x10,
    MIN_STACK_SIZE = 0x12,
    KPARAM_INFO = 0x17,
    REGCOUNT = 0x2f,
    CTA_PER_CLUSTER = 0x3d,
    EXPLICIT_CLUSTER = 0x3e,
    MAX_CLUSTER_RANK = 0x3f,
    KPARAM_INFO_V2 = 0x45,
    VRC_CTA_INIT_COUNT = 0x4a,
    NUM_BARRIERS = 0x4c,

    COMPAT_ACCELERATOR_TARGET = 0x09,
};

/* These describe the code to tools, and ask nothing of a launch. */
static const unsigned char remarks[] = {
    0x01, 0x04, 0x11, 0x19, /* PAD, CTAIDZ_USED, FRAME_SIZE, CBANK_PARAM_SIZE */
    0x1b, 0x1e, 0x23, 0x2b, /* MAXREG_COUNT, CRS_STACK_SIZE, MAX_STACK_SIZE, WMMA_USED */
    0x1c, 0x1d, 0x25, 0x27, 0x28, 0x29, 0x31, 0x34, 0x38, 0x39, 0x44, /* where certain instructions lie */
    0x2a, 0x30, 0x35, 0x36,                                           /* the compiler's workarounds */
    0x37, 0x50, 0x55, 0x5f, /* CUDA_API_VERSION, SPARSE_MMA_MASK, ANNOTATIONS, the portable code's version */
};

struct record {
    int attribute;
    const unsigned char *value;
    size_t bytes;
};

/* False at the section's end, which `*at` has reached unless the section is damaged. */
static bool next_record(const lam_section *section, size_t *at, struct record *record)
{
    const size_t total = section->header.sh_size;
    if (!section->data || !lam_fits(*at, 4, total))
        return false;
    const unsigned char *start = section->data + *at;
    const size_t extra = start[0] == FORMAT_SIZED ? lam_number_at(start + 2, 2) : 0;
    if (!lam_fits(*at + 4, extra, total))
        return false;
    *record = start[0] == FORMAT_SIZED
                  ? (struct record){start[1], start + 4, extra}
                  : (struct record){start[1], start + 2, start[0] == FORMAT_BYTE ? 1 : 2};
    *at += 4 + extra;
    return true;
}

static lam_status check_end(const lam_section *section, size_t at, lam_error *err)
{
    return at == section->header.sh_size ? LAM_OK : lam_fail_cubin(err, "an attribute is incomplete");
}

/* The value's 32-bit words; 0 past its end. */
static int64_t word_of(const struct record *record, size_t index)
{
    const int64_t left = (int64_t)record->bytes - 4 * (int64_t)index;
    return left > 0 ? (int64_t)lam_number_at(record->value + 4 * index, lam_min(left, 4)) : 0;
}

static int count_of(const struct record *record, size_t index)
{
    return (int)lam_min(word_of(record, index), 1 << 16);
}

static bool is_param(const struct record *record)
{
    return record->attribute == KPARAM_INFO || record->attribute == KPARAM_INFO_V2;
}

static lam_status take_params(const lam_section *section, lam_cubin_function *function, lam_error *err)
{
    struct record record;
    int count = 0;
    for (size_t at = 0; next_record(section, &at, &record);)
        count += is_param(&record);
    lam_cubin_range *params = calloc(count + 1, sizeof *params);
    if (!params)
        return lam_fail_memory(err, "a cubin");
    function->params = params;
    function->param_count = count;

    for (size_t at = 0; next_record(section, &at, &record);) {
        if (!is_param(&record))
            continue;
        const int64_t ordinal = word_of(&record, 1) & 0xffff, offset = word_of(&record, 1) >> 16;
        const int64_t bytes =
            record.attribute == KPARAM_INFO ? word_of(&record, 2) >> 18 : word_of(&record, 2) & 0xffff;
        if (ordinal >= count || params[ordinal].bytes || !bytes ||
            offset + bytes > function->param_area.bytes)
            return lam_fail_cubin(err, "a parameter is out of place");
        params[ordinal] = (lam_cubin_range){offset, bytes};
    }
    return LAM_OK;
}

static void take(const lam_object *object, const struct record *record, lam_cubin_function *function)
{
    const int64_t first = word_of(record, 0);
    switch (record->attribute) {
    case KPARAM_INFO:
    case KPARAM_INFO_V2:
        break;
    case PARAM_CBANK:
        function->param_area = (lam_cubin_range){word_of(record, 1) & 0xffff, word_of(record, 1) >> 16};
        break;
    case REQNTID:
        for (int axis = 0; axis < 3; axis++)
            function->required_block[axis] = count_of(record, axis);
        break;
    case MAX_THREADS:
        function->max_threads = (int)lam_min(
            function->max_threads, (int64_t)count_of(record, 0) * count_of(record, 1) * count_of(record, 2));
        break;
    case NUM_BARRIERS:
        function->barriers = count_of(record, 0);
        break;
    case EXTERNS:
        lam_cubin_obstruct(function, "%s() from NVIDIA's library",
                           first < (int64_t)object->symbol_count ? object->symbols[first].name : "?");
        break;
    case CTA_PER_CLUSTER:
    case EXPLICIT_CLUSTER:
    case MAX_CLUSTER_RANK:
        lam_cubin_obstruct(function, "thread block clusters");
        break;
    case VRC_CTA_INIT_COUNT:
        if (first)
            lam_cubin_obstruct(function, "tensor memory");
        break;
    default:
        if (!memchr(remarks, record->attribute, sizeof remarks))
            lam_cubin_obstruct(function, "the unknown attribute %#x", record->attribute);
    }
}

lam_status lam_attributes_of_function(const lam_object *object, const lam_section *section,
                                      lam_cubin_function *function, lam_error *err)
{
    if (function->params)
        return lam_fail_cubin(err, "a function is described twice");
    struct record record;
    size_t at = 0;
    while (next_record(section, &at, &record))
        take(object, &record, function);
    LAM_TRY(check_end(section, at, err));
    return take_params(section, function, err);
}

lam_status lam_attributes_of_module(const lam_object *object, const lam_section *section,
                                    lam_cubin_function *const *by_symbol, lam_error *err)
{
    struct record record;
    size_t at = 0;
    while (next_record(section, &at, &record)) {
        const size_t symbol = word_of(&record, 0);
        lam_cubin_function *function = symbol < object->symbol_count ? by_symbol[symbol] : NULL;
        if (record.attribute == REGCOUNT) {
            if (function)
                function->registers = count_of(&record, 1);
        } else if (record.attribute == MIN_STACK_SIZE) {
            if (function && word_of(&record, 1) == UINT32_MAX)
                lam_cubin_obstruct(function, "a stack of unknown size, as recursion or alloca() has");
            else if (function)
                function->stack_bytes = word_of(&record, 1);
        } else if (!memchr(remarks, record.attribute, sizeof remarks)) {
            for (size_t i = 0; i < object->symbol_count; i++)
                if (by_symbol[i])
                    lam_cubin_obstruct(by_symbol[i], "the module's unknown attribute %#x", record.attribute);
        }
    }
    return check_end(section, at, err);
}

bool lam_attributes_are_specific(const lam_section *section)
{
    struct record record;
    for (size_t at = 0; next_record(section, &at, &record);)
        if (record.attribute == COMPAT_ACCELERATOR_TARGET)
            return word_of(&record, 0) != 0;
    return false;
}
