/* Writes the commands of one submission. The methods are as in clc56f.h, clc6c0.h and clc6b5.h of NVIDIA's
 * open-gpu-doc, and have the same numbers from Turing to Blackwell. */
#ifndef LAM_GPU_DIRECT_COMMANDS_H
#define LAM_GPU_DIRECT_COMMANDS_H

#include "gpu/direct/chips.h"

#define LAM_COMMAND_BYTES 256

typedef struct lam_commands {
    int count;
    uint32_t words[LAM_COMMAND_BYTES / 4];
} lam_commands;

/* What a channel needs once. */
void lam_commands_bind_copy(lam_commands *commands, const lam_chip *chip);
void lam_commands_bind_compute(lam_commands *commands, const lam_chip *chip, uint64_t shared_window,
                               uint64_t local_window);

/* Holds the channel until the 64 bits at `address` have reached `value`. */
void lam_commands_acquire(lam_commands *commands, uint64_t address, uint64_t value);

/* Writes `value`: with `awaits_work`, once all earlier work has ended and its results can be seen. */
void lam_commands_release(lam_commands *commands, uint64_t address, uint64_t value, bool awaits_work);

/* Writes `value` and then the card's clock, in nanoseconds. `address` is a multiple of 16. */
void lam_commands_stamp(lam_commands *commands, uint64_t address, uint64_t value);

void lam_commands_copy(lam_commands *commands, uint64_t to, uint64_t from, uint32_t bytes);
void lam_commands_fill(lam_commands *commands, uint64_t to, uint32_t word, uint32_t count);

/* Where later launches keep their threads' local memory. */
void lam_commands_bind_stacks(lam_commands *commands, uint64_t address, uint64_t tpc_bytes);

/* Empties the caches that may hold older code or constants from the same addresses. */
void lam_commands_forget_code(lam_commands *commands);
void lam_commands_launch(lam_commands *commands, const lam_chip *chip, uint64_t descriptor);

#endif
