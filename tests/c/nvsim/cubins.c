/* The functions in the compiler's output. These files are the build's own, so they are trusted. */
#include <elf.h>
#include <glob.h>
#include <lz4.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "parts.h"

enum {
    INSTRUCTION_BYTES = 16
};

static struct function *functions;

struct cubin {
    const uint8_t *data;
    const Elf64_Shdr *sections;
    int count;
    const char *names;
};

static struct bytes section(const struct cubin *cubin, const char *prefix, const char *suffix)
{
    for (int i = 0; i < cubin->count; i++) {
        const char *name = cubin->names + cubin->sections[i].sh_name;
        if (strncmp(name, prefix, strlen(prefix)) == 0 && strcmp(name + strlen(prefix), suffix) == 0)
            return (struct bytes){cubin->data + cubin->sections[i].sh_offset, cubin->sections[i].sh_size};
    }
    return (struct bytes){0};
}

/* A record is a format, an attribute and 16 bits, which in format 4 count the bytes that follow. */
static void read_attributes(const struct cubin *cubin, struct function *function, struct bytes info)
{
    const Elf64_Sym *symbols = (const void *)section(cubin, ".symtab", "").data;
    const char *symbol_names = (const char *)section(cubin, ".strtab", "").data;
    for (uint64_t at = 0; at < info.size;) {
        const uint32_t *record = (const void *)(info.data + at), *words = record + 1;
        const uint32_t attribute = bits(*record, 15, 8), value = bits(*record, 31, 16);
        at += 4 + (bits(*record, 7, 0) == 4 ? value : 0);
        if (attribute == 0x2f || attribute == 0x12) {
            if (strcmp(symbol_names + symbols[words[0]].st_name, function->name) == 0)
                *(attribute == 0x2f ? &function->registers : &function->stack_bytes) = words[1];
        } else if (attribute == 0x4c) {
            function->barriers = value & 0xff;
        } else if (attribute == 0x05) {
            function->max_threads = words[0] * words[1] * words[2];
        } else if (attribute == 0x0a) {
            function->param_base = bits(words[1], 15, 0);
        } else if (attribute == 0x17 && bits(words[1], 15, 0) < NVSIM_MAX_PARAMS) {
            function->params[bits(words[1], 15, 0)].offset = bits(words[1], 31, 16);
            function->params[bits(words[1], 15, 0)].bytes = bits(words[2], 31, 18);
            function->param_count++;
        }
    }
}

static void read_relocations(const struct cubin *cubin, struct function *function)
{
    function->is_relocated = zeroed(function->text.size / INSTRUCTION_BYTES);
    for (const Elf64_Shdr *list = cubin->sections; list < cubin->sections + cubin->count; list++) {
        if ((list->sh_type != SHT_REL && list->sh_type != SHT_RELA) || !list->sh_size)
            continue;
        const uint8_t *target = cubin->data + cubin->sections[list->sh_info].sh_offset;
        for (int i = 0; i < 8; i++)
            function->is_bank_relocated[i] |= target == function->banks[i].data;
        for (uint64_t at = 0; target == function->text.data && at < list->sh_size; at += list->sh_entsize) {
            const Elf64_Rel *relocation = (const void *)(cubin->data + list->sh_offset + at);
            function->is_relocated[relocation->r_offset / INSTRUCTION_BYTES] = true;
        }
    }
}

static void read_cubin(const uint8_t *data)
{
    const Elf64_Ehdr *header = (const void *)data;
    if (memcmp(data, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA)
        return;
    struct cubin cubin = {data, (const void *)(data + header->e_shoff), header->e_shnum};
    cubin.names = (const char *)data + cubin.sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < cubin.count; i++) {
        const char *name = cubin.names + cubin.sections[i].sh_name;
        if (strncmp(name, ".text.", 6) != 0)
            continue;
        struct function *function = zeroed(sizeof *function);
        function->name = name += 6;
        function->sm =
            header->e_ident[EI_ABIVERSION] >= 8 ? bits(header->e_flags, 15, 8) : bits(header->e_flags, 7, 0);
        function->text = section(&cubin, ".text.", name);
        function->barriers = bits(cubin.sections[i].sh_flags, 24, 20); /* before CUDA 13 */
        function->shared_bytes = section(&cubin, ".nv.shared.", name).size;
        function->banks[0] = section(&cubin, ".nv.constant0.", name);
        function->banks[2] = section(&cubin, ".nv.constant2.", name);
        function->banks[3] = section(&cubin, ".nv.constant3", "");
        function->banks[4] = section(&cubin, ".nv.constant4", "");
        read_attributes(&cubin, function, section(&cubin, ".nv.info", ""));
        read_attributes(&cubin, function, section(&cubin, ".nv.info.", name));
        read_relocations(&cubin, function);
        PUSH(functions, function);
    }
}

/* CUDA 12 packs a fatbin's entries with LZ4, which has no magic number. */
static void read_lz4_entries(const uint8_t *data, size_t size)
{
    const bool is_fatbin = *(const uint32_t *)data == 0xba55ed50;
    for (size_t at = 16; is_fatbin && at < size;) {
        const uint32_t *words = (const void *)(data + at);
        const uint32_t header = words[1], padded = words[2], packed = words[4], bytes = words[14];
        if (words[10] & 0x2000) {
            char *unpacked = zeroed(bytes + sizeof(Elf64_Ehdr));
            LZ4_decompress_safe((const char *)words + header, unpacked, (int)packed, (int)bytes);
            read_cubin((uint8_t *)unpacked);
        }
        at += header + padded;
    }
}

/* A fatbin's other cubins are found by their magic numbers, bare or in zstd frames, and not by its index. */
static void read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct stat status;
    REQUIRE(file && fstat(fileno(file), &status) == 0, "NVSIM_CUBINS: cannot open %s", path);
    const size_t size = status.st_size;
    uint8_t *data = zeroed(size + sizeof(Elf64_Ehdr));
    REQUIRE(fread(data, 1, size, file) == size, "NVSIM_CUBINS: cannot read %s", path);
    fclose(file);
    read_lz4_entries(data, size);
    for (size_t at = 0; at < size; at += 8) {
        read_cubin(data + at);
        const size_t packed = ZSTD_findFrameCompressedSize(data + at, size - at);
        const unsigned long long bytes = ZSTD_getFrameContentSize(data + at, size - at);
        if (ZSTD_isError(packed) || bytes < sizeof(Elf64_Ehdr) || bytes > GIB)
            continue;
        uint8_t *unpacked = zeroed(bytes);
        if (ZSTD_decompress(unpacked, bytes, data + at, packed) == bytes)
            read_cubin(unpacked);
    }
}

static bool starts(struct bytes code, const struct function *function)
{
    if (function->text.size > code.size)
        return false;
    for (uint64_t at = 0; at < function->text.size; at += INSTRUCTION_BYTES)
        if (!function->is_relocated[at / INSTRUCTION_BYTES] &&
            memcmp(code.data + at, function->text.data + at, INSTRUCTION_BYTES) != 0)
            return false;
    return true;
}

const struct function *find_function(struct bytes code)
{
    if (!functions && nvsim.cubins) {
        glob_t found;
        REQUIRE(glob(nvsim.cubins, GLOB_BRACE, NULL, &found) == 0, "NVSIM_CUBINS: nothing matches %s",
                nvsim.cubins);
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_file(found.gl_pathv[i]);
        globfree(&found);
    }
    const int sm = the_chip()->sm;
    FOR_EACH (function, function, functions)
        if (function->sm / 10 == sm / 10 && function->sm <= sm && starts(code, function))
            return function;
    return NULL;
}
