#include "gpu/direct/commands.h"

#include <assert.h>
#include <string.h>

/* Subchannels. The channel takes its own methods on any. */
enum {
    CHANNEL = 0,
    COMPUTE = 1,
    COPY = 4,
};

static void put(lam_commands *commands, uint32_t subchannel, uint32_t method, const uint32_t *values,
                int count)
{
    assert(commands->count + 1 + count <= LAM_COMMAND_BYTES / 4);
    commands->words[commands->count] = 1U << 29 | (uint32_t)count << 16 | subchannel << 13 | method >> 2;
    memcpy(commands->words + commands->count + 1, values, count * sizeof *values);
    commands->count += 1 + count;
}

/* Gives values to a method and those that follow it. */
#define PUT(subchannel, method, ...)                                   \
    put(commands, subchannel, method, (const uint32_t[]){__VA_ARGS__}, \
        sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
#define HIGH(value) (uint32_t)((value) >> 32)
#define LOW(value) (uint32_t)(value)

/* ---- The channel ---- */

enum {
    SET_OBJECT = 0x0,
    SEM_ADDR_LO = 0x5c,

    SEM_RELEASE = 1,
    SEM_ACQUIRE_AT_LEAST = 3,
    SEM_YIELDS = 1 << 12,
    SEM_AWAITS_WORK = 1 << 20,
    SEM_64_BITS = 1 << 24,
    SEM_WITH_TIME = 1 << 25,
};

static void semaphore(lam_commands *commands, uint64_t address, uint64_t value, uint32_t operation)
{
    assert(address >> 40 == 0 && address % 16 == 0);
    PUT(CHANNEL, SEM_ADDR_LO, LOW(address), HIGH(address), LOW(value), HIGH(value), operation | SEM_64_BITS);
}

void lam_commands_acquire(lam_commands *commands, uint64_t address, uint64_t value)
{
    semaphore(commands, address, value, SEM_ACQUIRE_AT_LEAST | SEM_YIELDS);
}

void lam_commands_release(lam_commands *commands, uint64_t address, uint64_t value, bool awaits_work)
{
    semaphore(commands, address, value, SEM_RELEASE | (awaits_work ? SEM_AWAITS_WORK : 0));
}

void lam_commands_stamp(lam_commands *commands, uint64_t address, uint64_t value)
{
    semaphore(commands, address, value, SEM_RELEASE | SEM_WITH_TIME);
}

/* ---- The copy engine ---- */

enum {
    LAUNCH_DMA = 0x300,
    OFFSET_IN_UPPER = 0x400,
    OFFSET_OUT_UPPER = 0x408,
    LINE_LENGTH_IN = 0x418,
    SET_REMAP_CONST_A = 0x700,
    SET_REMAP_COMPONENTS = 0x708,

    DMA_ONE_LINE = 0x186, /* after the last has ended, between plain addresses, with a flush */
    DMA_REMAPPED = 1 << 10,
    REMAP_TO_WORDS_OF_A = 4 | 3 << 16,
};

void lam_commands_bind_copy(lam_commands *commands, const lam_chip *chip)
{
    PUT(COPY, SET_OBJECT, chip->copy);
}

void lam_commands_copy(lam_commands *commands, uint64_t to, uint64_t from, uint32_t bytes)
{
    PUT(COPY, OFFSET_IN_UPPER, HIGH(from), LOW(from), HIGH(to), LOW(to));
    PUT(COPY, LINE_LENGTH_IN, bytes);
    PUT(COPY, LAUNCH_DMA, DMA_ONE_LINE);
}

void lam_commands_fill(lam_commands *commands, uint64_t to, uint32_t word, uint32_t count)
{
    PUT(COPY, SET_REMAP_CONST_A, word);
    PUT(COPY, SET_REMAP_COMPONENTS, REMAP_TO_WORDS_OF_A);
    PUT(COPY, OFFSET_OUT_UPPER, HIGH(to), LOW(to));
    PUT(COPY, LINE_LENGTH_IN, count);
    PUT(COPY, LAUNCH_DMA, DMA_ONE_LINE | DMA_REMAPPED);
}

/* ---- The compute engine ---- */

enum {
    INVALIDATE_SKED_CACHES = 0x298,
    SET_SHADER_SHARED_MEMORY_WINDOW_A = 0x2a0,
    SEND_PCAS_A = 0x2b4,
    SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A = 0x2e4,
    SET_SHADER_LOCAL_MEMORY_A = 0x790,
    SET_SHADER_LOCAL_MEMORY_WINDOW_A = 0x7b0,
    INVALIDATE_SHADER_CACHES_NO_WFI = 0x1698,

    ON_ALL_TPCS = 0xff,
    CODE_DATA_AND_CONSTANTS = 0x1011,
    READ_AFRESH_AND_SCHEDULE = 3,
};

void lam_commands_bind_compute(lam_commands *commands, const lam_chip *chip, uint64_t shared_window,
                               uint64_t local_window)
{
    PUT(COMPUTE, SET_OBJECT, chip->compute);
    PUT(COMPUTE, SET_SHADER_SHARED_MEMORY_WINDOW_A, HIGH(shared_window), LOW(shared_window));
    PUT(COMPUTE, SET_SHADER_LOCAL_MEMORY_WINDOW_A, HIGH(local_window), LOW(local_window));
    PUT(COMPUTE, INVALIDATE_SKED_CACHES, 0);
}

void lam_commands_bind_stacks(lam_commands *commands, uint64_t address, uint64_t tpc_bytes)
{
    PUT(COMPUTE, SET_SHADER_LOCAL_MEMORY_A, HIGH(address), LOW(address));
    PUT(COMPUTE, SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A, HIGH(tpc_bytes), LOW(tpc_bytes), ON_ALL_TPCS);
}

void lam_commands_forget_code(lam_commands *commands)
{
    PUT(COMPUTE, INVALIDATE_SHADER_CACHES_NO_WFI, CODE_DATA_AND_CONSTANTS);
}

void lam_commands_launch(lam_commands *commands, const lam_chip *chip, uint64_t descriptor)
{
    assert(descriptor >> 40 == 0 && descriptor % 256 == 0);
    PUT(COMPUTE, SEND_PCAS_A, LOW(descriptor >> 8));
    PUT(COMPUTE, chip->trigger, READ_AFRESH_AND_SCHEDULE);
}
