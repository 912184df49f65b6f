/* Linked into a test, this has the simulator run the CPU halves of probe.kernel in place of its machine code,
 * and memcpy() in place of move.kernel's. */
#include <stdlib.h>
#include <string.h>

#include "nvsim.h"
#include "support/rig.h"

static void *span_of(const struct nvsim_launch *launch, int index)
{
    const uint64_t address = *(const uint64_t *)launch->params[1 + index];
    return address ? nvsim_reach(launch, address) : NULL;
}

static void run_probe(const struct nvsim_launch *launch)
{
    if (strncmp(launch->name, "lam_move_", strlen("lam_move_")) == 0)
        memcpy(span_of(launch, 0), span_of(launch, 1), (size_t)launch->grid[0] * 16384);

    const lam_kernel *const *kernel = (const lam_kernel *[]){
        &probe_mix, &probe_echo, &probe_arithmetic, &probe_mirror, &probe_large_mirror, &probe_tally, NULL};
    while (*kernel && strcmp((*kernel)->name, launch->name) != 0)
        kernel++;
    if (!*kernel)
        return;
    if (launch->block[0] != PROBE_THREADS ||
        launch->block[1] * launch->block[2] * launch->grid[1] * launch->grid[2] != 1 ||
        launch->dynamic_shared_bytes < (*kernel)->shared_bytes)
        nvsim_violation("%s has the wrong shape, or too little shared memory", launch->name);

    static _Alignas(64) uint32_t shared[PROBE_LARGE_WORDS];
    lam_block block = {launch->params[0], .shared = shared};
    for (int i = 0; i < LAM_MAX_SPANS; i++)
        block.spans[i] = span_of(launch, i);
    for (; block.index < launch->grid[0]; block.index++)
        (*kernel)->cpu[LAM_ISA_BASELINE](&block);
}

__attribute__((constructor)) static void stand_in(void)
{
    unsetenv("CUDA_VISIBLE_DEVICES"); /* which speaks of real cards */
    nvsim.stand_in = run_probe;
    nvsim.cubins = nvsim.cubins ? nvsim.cubins : "{" NVSIM_FATBINS "}";
}
