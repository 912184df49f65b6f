#include "gpu/nvidia/object.h"

#include <stdlib.h>

/* NULL unless a whole string lies there. */
static const char *string_at(const lam_object *object, size_t table, size_t offset)
{
    if (table >= object->section_count)
        return NULL;
    const lam_section *strings = &object->sections[table];
    const size_t bytes = strings->header.sh_size;
    if (!strings->data || offset >= bytes || strings->data[bytes - 1])
        return NULL;
    return (const char *)strings->data + offset;
}

static lam_status read_sections(lam_object *object, size_t bytes, lam_error *err)
{
    const Elf64_Ehdr *file = &object->header;
    if (!file->e_shnum || file->e_shentsize != sizeof(Elf64_Shdr) ||
        !lam_fits(file->e_shoff, file->e_shnum * sizeof(Elf64_Shdr), bytes) ||
        !lam_fits(file->e_phoff, (size_t)file->e_phnum * file->e_phentsize, bytes))
        return lam_fail_cubin(err, "its tables lie outside it");
    object->sections = calloc(file->e_shnum, sizeof *object->sections);
    if (!object->sections)
        return lam_fail_memory(err, "a cubin");
    object->section_count = file->e_shnum;

    for (size_t i = 0; i < object->section_count; i++) {
        Elf64_Shdr *header = &object->sections[i].header;
        memcpy(header, object->file + file->e_shoff + i * sizeof *header, sizeof *header);
        if (header->sh_type != SHT_NOBITS && lam_fits(header->sh_offset, header->sh_size, bytes))
            object->sections[i].data = object->file + header->sh_offset;
    }
    for (size_t i = 0; i < object->section_count; i++) {
        lam_section *section = &object->sections[i];
        section->name = string_at(object, file->e_shstrndx, section->header.sh_name);
        if (!section->name)
            return lam_fail_cubin(err, "a section has no name");
        /* NVIDIA has types of its own for zeros. */
        const bool may_be_zeros =
            section->header.sh_type == SHT_NOBITS ||
            (section->header.sh_type >= SHT_LOPROC && lam_section_is(section, ".nv.merc"));
        if (!section->data && !may_be_zeros)
            return lam_fail_cubin(err, "a section lies outside it");
    }
    return LAM_OK;
}

static lam_status read_symbols(lam_object *object, const lam_section *table, lam_error *err)
{
    const size_t count = table->header.sh_size / sizeof(Elf64_Sym);
    object->symbols = calloc(count + 1, sizeof *object->symbols);
    if (!object->symbols)
        return lam_fail_memory(err, "a cubin");
    object->symbol_count = count;
    for (size_t i = 0; i < count; i++) {
        lam_elf_symbol *symbol = &object->symbols[i];
        memcpy(&symbol->header, table->data + i * sizeof symbol->header, sizeof symbol->header);
        symbol->name = string_at(object, table->header.sh_link, symbol->header.st_name);
        if (!symbol->name)
            return lam_fail_cubin(err, "a symbol has no name");
    }
    return LAM_OK;
}

lam_status lam_object_open(const void *data, size_t bytes, lam_object *object, lam_error *err)
{
    *object = (lam_object){0};
    Elf64_Ehdr *header = &object->header;
    if (bytes < sizeof *header)
        return lam_fail_cubin(err, "it has no header");
    memcpy(header, data, sizeof *header);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_machine != EM_CUDA)
        return lam_fail(err, LAM_ERR_FORMAT, "it is not code for an NVIDIA card; make that with nvcc -cubin");
    if (header->e_type != ET_EXEC)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "the cubin is not linked; compile it without -rdc, or use nvlink");

    object->file = malloc(bytes);
    if (!object->file)
        return lam_fail_memory(err, "a cubin");
    memcpy(object->file, data, bytes);
    LAM_TRY(read_sections(object, bytes, err));
    for (size_t i = 0; i < object->section_count; i++)
        if (object->sections[i].header.sh_type == SHT_SYMTAB)
            return read_symbols(object, &object->sections[i], err);
    return lam_fail_cubin(err, "it has no symbols");
}

void lam_object_close(lam_object *object)
{
    free(object->symbols);
    free(object->sections);
    free(object->file);
}
