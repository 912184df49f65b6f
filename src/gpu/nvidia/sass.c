/* From Volta on an instruction has 128 bits. The first nine name the operation, and the next three the form
 * of its operands. NVIDIA publishes no encoding; these are as nvdisasm decodes them. */
#include "gpu/nvidia/sass.h"

#include "gpu/nvidia/object.h"

enum {
    INSTRUCTION_BYTES = 16,
    OLDEST_SM = 70,
    NEWEST_SM = 129,

    /* Operations */
    MOV = 0x002,
    IADD3 = 0x010,
    LOP3 = 0x012,
    IMAD = 0x024,
    IADD = 0x035,
    VIADD = 0x036,
    LAST_ARITHMETIC = 0x113,
    FIRST_TEXTURE = 0x160,
    LAST_TEXTURE = 0x170,
    FIRST_SURFACE = 0x193,
    LAST_SURFACE = 0x1a0,

    /* With their form */
    LDC = 0xb82,
    LDCU = 0x7ac,

    STACK_REGISTER = 1,
    ZERO_REGISTER = 255,
};

/* The parts of constant bank 0 that any launch fills, as [first, end). */
static const struct {
    int first_sm, end_sm, first, end;
} filled[] = {
    {70, 90, 0x00, 0x30},     /* block, grid, both windows, stack pointer, dynamic shared bytes */
    {80, 90, 0x118, 0x120},   /* global memory descriptor */
    {90, 100, 0x00, 0x18},    /* block, grid */
    {90, 100, 0x20, 0x30},    /* local window, stack pointer, dynamic shared bytes */
    {90, 100, 0x208, 0x210},  /* descriptor */
    {100, 130, 0x2f8, 0x300}, /* local window */
    {100, 130, 0x358, 0x36c}, /* descriptor, block */
    {100, 130, 0x370, 0x380}, /* grid, stack pointer */
};

void lam_cubin_obstruct(lam_cubin_function *function, const char *format, ...)
{
    if (function->obstacle[0])
        return;
    va_list args;
    va_start(args, format);
    lam_vformat(function->obstacle, sizeof function->obstacle, format, args);
    va_end(args);
}

static int field(uint64_t word, int first, int bits)
{
    return (int)(word >> first & ((1u << bits) - 1));
}

static bool has_constant_operand(uint64_t word, int sm)
{
    const int form = field(word, 9, 3);
    return sm < 100 && field(word, 0, 9) <= LAST_ARITHMETIC && (form == 3 || form == 5);
}

/* The offset in bank 0 that the instruction reads, or -1. LDC with an index reads an array of parameters. */
static int bank0_offset(uint64_t word, int sm)
{
    const int opcode = field(word, 0, 12);
    if (field(word, 54, 5) != 0)
        return -1;
    if (sm >= 100 && opcode == LDCU)
        return field(word, 37, 17);
    if (has_constant_operand(word, sm) || (opcode == LDC && field(word, 24, 8) == ZERO_REGISTER))
        return field(word, 38, 16);
    return -1;
}

static bool is_filled(int offset, int sm)
{
    for (size_t i = 0; i < sizeof filled / sizeof filled[0]; i++)
        if (sm >= filled[i].first_sm && sm < filled[i].end_sm && offset >= filled[i].first &&
            offset < filled[i].end)
            return true;
    return false;
}

static bool moves_stack(uint64_t word, int sm)
{
    const int op = field(word, 0, 9);
    return (op == MOV || op == IADD3 || op == LOP3 || op == IMAD || op == IADD || op == VIADD) &&
           field(word, 16, 8) == STACK_REGISTER && !has_constant_operand(word, sm);
}

void lam_sass_inspect(lam_cubin_function *function, const unsigned char *code, int sm)
{
    if (sm < OLDEST_SM || sm > NEWEST_SM) {
        lam_cubin_obstruct(function, "the instructions of sm_%d", sm);
        return;
    }
    /* A frame whose size is known is taken once, at the entry, and covers all that the function calls. */
    int frames = function->stack_bytes ? 1 : 0;
    for (int64_t at = 0; at + INSTRUCTION_BYTES <= function->code.bytes; at += INSTRUCTION_BYTES) {
        const uint64_t word = lam_number_at(code + at, sizeof word);
        const int op = field(word, 0, 9), offset = bank0_offset(word, sm);
        if (op >= FIRST_TEXTURE && op <= LAST_TEXTURE)
            lam_cubin_obstruct(function, "textures");
        else if (op >= FIRST_SURFACE && op <= LAST_SURFACE)
            lam_cubin_obstruct(function, "surfaces");
        else if (offset >= 0 && offset < function->param_area.offset && !is_filled(offset, sm))
            lam_cubin_obstruct(
                function, "a value from NVIDIA's library at c[0][%#x], as a cooperative launch has", offset);
        else if (moves_stack(word, sm) && --frames < 0)
            lam_cubin_obstruct(function, "a stack of unknown size, as recursion or alloca() has");
    }
}
