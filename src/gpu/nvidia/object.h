/* A cubin as an ELF object: its sections and symbols, checked once so that they can be used freely. */
#ifndef LAM_GPU_NVIDIA_OBJECT_H
#define LAM_GPU_NVIDIA_OBJECT_H

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "core/error.h"

typedef struct lam_section {
    Elf64_Shdr header;
    const char *name;
    const unsigned char *data; /* sh_size bytes; NULL for a section of zeros */
} lam_section;

typedef struct lam_elf_symbol {
    Elf64_Sym header;
    const char *name;
} lam_elf_symbol;

typedef struct lam_object {
    Elf64_Ehdr header;
    unsigned char *file;
    size_t section_count, symbol_count;
    lam_section *sections;
    lam_elf_symbol *symbols;
} lam_object;

/* Keeps a copy of `data`. Close the object also after a failure. */
lam_status lam_object_open(const void *data, size_t bytes, lam_object *object, lam_error *err);
void lam_object_close(lam_object *object);

#define lam_fail_cubin(err, what) \
    lam_fail(err, LAM_ERR_FORMAT, "the cubin is damaged or cut short (%s); compile or copy it again", what)

/* Whether `bytes` at `offset` lie within `total`. */
static inline bool lam_fits(uint64_t offset, uint64_t bytes, uint64_t total)
{
    return offset <= total && bytes <= total - offset;
}

/* A little-endian number of up to 8 bytes, at any alignment. */
static inline uint64_t lam_number_at(const unsigned char *at, size_t bytes)
{
    uint64_t number = 0;
    memcpy(&number, at, bytes);
    return number;
}

static inline bool lam_section_is(const lam_section *section, const char *prefix)
{
    return strncmp(section->name, prefix, strlen(prefix)) == 0;
}

#endif
