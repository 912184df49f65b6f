/* Files inside a test program, so that it runs wherever it is copied to. */
#ifndef LAM_TESTS_EMBED_H
#define LAM_TESTS_EMBED_H

/* Defines `name` as the bytes of the file, with a zero after them. */
#define EMBED(name, path)                                                                                  \
    __asm__(".pushsection .rodata; " #name ": .incbin \"" path "\"; " #name "_end: .byte 0; .popsection"); \
    extern const char name[], name##_end[] /* NOLINT(bugprone-macro-parentheses) */

#define EMBEDDED_BYTES(name) ((size_t)((uintptr_t)name##_end - (uintptr_t)(name)))

#endif
