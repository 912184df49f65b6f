/* Each entry point has a section of code, and its other sections name that one in their sh_info. Those that
 * name none belong to the whole module. */
#include "gpu/nvidia/cubin.h"

#include <stdlib.h>

#include "core/box.h"
#include "gpu/nvidia/attributes.h"
#include "gpu/nvidia/sass.h"

enum {
    SHT_CUDA_INFO = SHT_LOPROC,
    STO_CUDA_MANAGED = 0x04,
    STO_CUDA_ENTRY = 0x10,
    R_CUDA_64 = 2,
    R_CUDA_G64 = 4, /* a generic address, which for a global is the same */

    RESERVED_SHARED_BYTES = 1024, /* from Ampere on; from Hopper on a function's section includes them */
    MAX_BANK_BYTES = 64 << 10,
    MAX_REGISTERS = 255,
    MAX_BARRIERS = 16,
    MAX_BLOCK_THREADS = 1024,
};

#define MAX_IMAGE_BYTES (INT64_C(1) << 40)

struct place {
    lam_cubin_function *function; /* whose code the section is */
    bool is_in_image;
    int64_t offset;
};

/* The 8 bytes at `at` in the image hold the address of `target` in it. */
struct address {
    int64_t at;
    uint64_t target;
};

struct cubin {
    lam_cubin base;
    lam_object object;
    lam_cubin_function *functions, **by_symbol;
    lam_cubin_function common; /* the banks and the obstacle of the whole module */
    struct place *places;      /* for each section */
    struct address *addresses;
    size_t address_count;
};

/* ---- Functions ---- */

static lam_status read_target(struct cubin *cubin, lam_error *err)
{
    const int version = cubin->object.header.e_ident[EI_ABIVERSION];
    const uint32_t flags = cubin->object.header.e_flags;
    if (version != 7 && version != 8)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "the cubin has version %d of its format, not 7 or 8; compile it with CUDA 12 or 13",
                        version);
    cubin->base.sm = (int)((version == 7 ? flags : flags >> 8) & 0xff);
    cubin->base.is_specific = flags & (version == 7 ? 0x800 : 0x8);
    return LAM_OK;
}

static bool is_entry(const lam_elf_symbol *symbol)
{
    return ELF64_ST_TYPE(symbol->header.st_info) == STT_FUNC && symbol->header.st_other & STO_CUDA_ENTRY &&
           symbol->header.st_shndx != SHN_UNDEF;
}

static lam_status find_functions(struct cubin *cubin, lam_error *err)
{
    const lam_object *object = &cubin->object;
    size_t count = 0;
    for (size_t i = 0; i < object->symbol_count; i++)
        count += is_entry(&object->symbols[i]);
    cubin->base.functions = cubin->functions = calloc(count + 1, sizeof *cubin->functions);
    cubin->by_symbol = calloc(object->symbol_count + 1, sizeof(lam_cubin_function *));
    cubin->places = calloc(object->section_count, sizeof *cubin->places);
    if (!cubin->functions || !cubin->by_symbol || !cubin->places)
        return lam_fail_memory(err, "a cubin");

    for (size_t i = 0; i < object->symbol_count; i++) {
        const lam_elf_symbol *symbol = &object->symbols[i];
        const size_t home = symbol->header.st_shndx;
        if (symbol->header.st_other & STO_CUDA_MANAGED)
            lam_cubin_obstruct(&cubin->common, "the managed variable %s", symbol->name);
        if (!is_entry(symbol))
            continue;
        if (home >= object->section_count || cubin->places[home].function || symbol->header.st_value ||
            !object->sections[home].data || !lam_section_is(&object->sections[home], ".text."))
            return lam_fail_cubin(err, "a function has no code");
        lam_cubin_function *function = &cubin->functions[cubin->base.function_count++];
        *function = (lam_cubin_function){
            .name = symbol->name,
            .barriers = (int)(object->sections[home].header.sh_flags >> 20 & 0x1f), /* in version 7 */
            .max_threads = MAX_BLOCK_THREADS,
        };
        cubin->by_symbol[i] = cubin->places[home].function = function;
    }
    return LAM_OK;
}

/* NULL for a section of a function that is no entry point. */
static lam_cubin_function *owner_of(struct cubin *cubin, size_t index)
{
    const Elf64_Shdr *header = &cubin->object.sections[index].header;
    if (header->sh_flags & SHF_EXECINSTR || cubin->places[index].function)
        return cubin->places[index].function;
    if (!header->sh_info)
        return &cubin->common;
    return header->sh_info < cubin->object.section_count ? cubin->places[header->sh_info].function : NULL;
}

/* ---- Sections ---- */

static lam_status place(struct cubin *cubin, size_t index, int64_t alignment, lam_cubin_range *range,
                        lam_error *err)
{
    const Elf64_Shdr *header = &cubin->object.sections[index].header;
    const uint64_t wanted = header->sh_addralign;
    if (wanted > LAM_CUBIN_IMAGE_ALIGNMENT)
        lam_cubin_obstruct(&cubin->common, "an alignment of %llu bytes", (unsigned long long)wanted);
    else if (wanted & (wanted - 1))
        return lam_fail_cubin(err, "an alignment is no power of two");
    else
        alignment = lam_max(alignment, (int64_t)wanted);
    const int64_t offset = lam_round_up(cubin->base.image_bytes, alignment);
    if (!lam_fits(offset, header->sh_size, MAX_IMAGE_BYTES))
        return lam_fail_cubin(err, "a section is larger than any card");

    *range = (lam_cubin_range){offset, (int64_t)header->sh_size};
    cubin->places[index].is_in_image = true;
    cubin->places[index].offset = offset;
    cubin->base.image_bytes = lam_round_up(offset + range->bytes, 256);
    return LAM_OK;
}

static lam_status take_bank(struct cubin *cubin, size_t index, lam_cubin_function *owner, lam_error *err)
{
    const lam_section *section = &cubin->object.sections[index];
    const long bank = strtol(section->name + strlen(".nv.constant"), NULL, 10);
    if (!section->data || section->header.sh_size > MAX_BANK_BYTES)
        return lam_fail_cubin(err, "a constant bank has a wrong size");
    if (bank == 0 && owner != &cubin->common) {
        owner->bank0 = section->data;
        owner->bank0_bytes = (int)section->header.sh_size;
    } else if (bank > 0 && bank < LAM_CUBIN_BANKS && !owner->banks[bank].bytes) {
        LAM_TRY(place(cubin, index, 256, &owner->banks[bank], err));
        owner->banks[bank].bytes = lam_round_up(owner->banks[bank].bytes, 16);
    } else {
        lam_cubin_obstruct(owner, "the section %s", section->name);
    }
    return LAM_OK;
}

static lam_status take_section(struct cubin *cubin, size_t index, lam_error *err)
{
    const lam_section *section = &cubin->object.sections[index];
    lam_cubin_function *owner = owner_of(cubin, index);
    const bool is_common = owner == &cubin->common;
    lam_cubin_range range;

    /* .nv.merc holds the module once more, in a form that the driver can compile for a later chip. */
    if (!owner || lam_section_is(section, ".nv.merc"))
        return LAM_OK;
    if (cubin->places[index].function)
        return place(cubin, index, 128, &owner->code, err);
    if (section->header.sh_type == SHT_CUDA_INFO)
        return is_common ? lam_attributes_of_module(&cubin->object, section, cubin->by_symbol, err)
                         : lam_attributes_of_function(&cubin->object, section, owner, err);
    if (lam_section_is(section, ".nv.compat"))
        cubin->base.is_specific |= lam_attributes_are_specific(section);
    if (!(section->header.sh_flags & SHF_ALLOC))
        return LAM_OK;

    if (lam_section_is(section, ".nv.constant"))
        return take_bank(cubin, index, owner, err);
    if (lam_section_is(section, ".nv.global"))
        return place(cubin, index, 256, &range, err);
    if (lam_section_is(section, ".nv.shared.") && !is_common && section->header.sh_size <= INT32_MAX)
        owner->shared_bytes = (int64_t)section->header.sh_size;
    else if (!lam_section_is(section, ".nv.shared.reserved."))
        lam_cubin_obstruct(owner, "the section %s", section->name);
    return LAM_OK;
}

/* ---- Relocations ---- */

static bool is_global(const struct cubin *cubin, size_t index)
{
    return index < cubin->object.section_count && cubin->places[index].is_in_image &&
           lam_section_is(&cubin->object.sections[index], ".nv.global");
}

/* Compilers since CUDA 12 keep addresses out of the code, in bank 4, unless they compile for a debugger. */
static lam_status take_relocation(struct cubin *cubin, size_t index, Elf64_Rela entry, bool has_addend,
                                  lam_error *err)
{
    const lam_object *object = &cubin->object;
    const lam_section *section = &object->sections[index];
    lam_cubin_function *owner = owner_of(cubin, index);
    const uint32_t type = ELF64_R_TYPE(entry.r_info);
    if (ELF64_R_SYM(entry.r_info) >= object->symbol_count)
        return lam_fail_cubin(err, "a relocation has no symbol");
    const lam_elf_symbol *symbol = &object->symbols[ELF64_R_SYM(entry.r_info)];
    const size_t home = symbol->header.st_shndx;

    /* Each function that calls one of the driver's says so itself. */
    if (home == SHN_UNDEF && ELF64_ST_TYPE(symbol->header.st_info) == STT_FUNC &&
        lam_section_is(section, ".nv.constant4"))
        return LAM_OK;
    if ((type != R_CUDA_64 && type != R_CUDA_G64) || !cubin->places[index].is_in_image ||
        cubin->places[index].function) {
        lam_cubin_obstruct(owner, "a relocation of type %u in %s", type, section->name);
        return LAM_OK;
    }
    if (!is_global(cubin, home)) {
        lam_cubin_obstruct(owner, "the address of %s", symbol->name);
        return LAM_OK;
    }
    if (!section->data || !lam_fits(entry.r_offset, 8, section->header.sh_size))
        return lam_fail_cubin(err, "a relocation lies outside its section");
    const uint64_t addend =
        has_addend ? (uint64_t)entry.r_addend : lam_number_at(section->data + entry.r_offset, 8);
    cubin->addresses[cubin->address_count++] = (struct address){
        .at = cubin->places[index].offset + (int64_t)entry.r_offset,
        .target = cubin->places[home].offset + symbol->header.st_value + addend,
    };
    return LAM_OK;
}

static lam_status take_relocations(struct cubin *cubin, const lam_section *table, lam_error *err)
{
    const size_t index = table->header.sh_info;
    if (index >= cubin->object.section_count)
        return lam_fail_cubin(err, "relocations have no section");
    const bool is_loaded = cubin->object.sections[index].header.sh_flags & SHF_ALLOC;
    if (!is_loaded || !owner_of(cubin, index))
        return LAM_OK;

    const bool has_addend = table->header.sh_type == SHT_RELA;
    const size_t size = has_addend ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    const size_t count = table->header.sh_size / size;
    struct address *grown = reallocarray(cubin->addresses, cubin->address_count + count + 1, sizeof *grown);
    if (!grown)
        return lam_fail_memory(err, "a cubin");
    cubin->addresses = grown;
    for (size_t i = 0; i < count; i++) {
        Elf64_Rela entry = {0};
        memcpy(&entry, table->data + i * size, size);
        LAM_TRY(take_relocation(cubin, index, entry, has_addend, err));
    }
    return LAM_OK;
}

/* ---- The whole ---- */

/* A multiprocessor has four files of 16384 registers, and a warp takes from one in steps of 256. */
static int threads_by_registers(int registers)
{
    return 4 * (int)(16384 / lam_round_up(32 * (int64_t)registers, 256)) * 32;
}

static lam_status finish(const struct cubin *cubin, lam_cubin_function *function, const unsigned char *code,
                         lam_error *err)
{
    if (!function->params || !function->code.bytes || function->registers < 1 ||
        function->registers > MAX_REGISTERS || function->barriers > MAX_BARRIERS || !function->bank0 ||
        function->param_area.offset + function->param_area.bytes > function->bank0_bytes)
        return lam_fail_cubin(err, "a function's description is incomplete");
    if (!function->param_area.bytes)
        function->param_area.offset = function->bank0_bytes;
    function->max_threads = (int)lam_min(function->max_threads, threads_by_registers(function->registers));

    const int sm = cubin->base.sm;
    const int64_t included = sm >= 90 ? RESERVED_SHARED_BYTES : 0;
    function->declared_shared_bytes = lam_max(function->shared_bytes - included, 0);
    function->shared_bytes = function->declared_shared_bytes + (sm >= 80 ? RESERVED_SHARED_BYTES : 0);

    for (int i = 0; i < LAM_CUBIN_BANKS; i++)
        if (!function->banks[i].bytes)
            function->banks[i] = cubin->common.banks[i];
    if (cubin->common.obstacle[0])
        lam_cubin_obstruct(function, "%s", cubin->common.obstacle);
    lam_sass_inspect(function, code, sm);
    return LAM_OK;
}

static lam_status parse(struct cubin *cubin, const void *data, size_t bytes, lam_error *err)
{
    const lam_object *object = &cubin->object;
    LAM_TRY(lam_object_open(data, bytes, &cubin->object, err));
    LAM_TRY(read_target(cubin, err));
    LAM_TRY(find_functions(cubin, err));
    for (size_t i = 0; i < object->section_count; i++)
        LAM_TRY(take_section(cubin, i, err));
    for (size_t i = 0; i < object->section_count; i++)
        if (object->sections[i].header.sh_type == SHT_REL || object->sections[i].header.sh_type == SHT_RELA)
            LAM_TRY(take_relocations(cubin, &object->sections[i], err));
    for (size_t i = 0; i < object->section_count; i++)
        if (cubin->places[i].function)
            LAM_TRY(finish(cubin, cubin->places[i].function, object->sections[i].data, err));
    return LAM_OK;
}

bool lam_cubin_has_magic(const void *data, size_t bytes)
{
    return bytes >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0;
}

lam_status lam_cubin_read(const void *data, size_t bytes, lam_cubin **out, lam_error *err)
{
    *out = NULL;
    struct cubin *cubin = calloc(1, sizeof *cubin);
    if (!cubin)
        return lam_fail_memory(err, "a cubin");
    const lam_status status = parse(cubin, data, bytes, err);
    if (status)
        lam_cubin_destroy(&cubin->base);
    else
        *out = &cubin->base;
    return status;
}

void lam_cubin_destroy(lam_cubin *base)
{
    struct cubin *cubin = (struct cubin *)base;
    if (!cubin)
        return;
    for (int i = 0; i < base->function_count; i++)
        free((void *)base->functions[i].params);
    free(cubin->addresses);
    free(cubin->places);
    free(cubin->by_symbol);
    free(cubin->functions);
    lam_object_close(&cubin->object);
    free(cubin);
}

void lam_cubin_write_image(const lam_cubin *described, uint64_t base, void *image)
{
    const struct cubin *cubin = (const struct cubin *)described;
    char *bytes = memset(image, 0, described->image_bytes);
    for (size_t i = 0; i < cubin->object.section_count; i++) {
        const lam_section *section = &cubin->object.sections[i];
        if (cubin->places[i].is_in_image && section->data)
            memcpy(bytes + cubin->places[i].offset, section->data, section->header.sh_size);
    }
    for (size_t i = 0; i < cubin->address_count; i++) {
        const uint64_t address = base + cubin->addresses[i].target;
        memcpy(bytes + cubin->addresses[i].at, &address, sizeof address);
    }
}

const lam_cubin_function *lam_cubin_find(const lam_cubin *cubin, const char *name)
{
    for (int i = 0; i < cubin->function_count; i++)
        if (strcmp(cubin->functions[i].name, name) == 0)
            return &cubin->functions[i];
    return NULL;
}
