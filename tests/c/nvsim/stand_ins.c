/* Linked into a test, this has the simulator run the CPU halves of probe.kernel in place of its machine code.
 */
#include <stdlib.h>
#include <string.h>

#include "nvsim.h"
#include "support/rig.h"

static void run_probe(const struct nvsim_launch *launch)
{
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
    for (int i = 0; i < LAM_MAX_SPANS; i++) {
        const uint64_t address = *(const uint64_t *)launch->params[1 + i];
        block.spans[i] = address ? nvsim_reach(launch, address) : NULL;
    }
    for (; block.index < launch->grid[0]; block.index++)
        (*kernel)->cpu[LAM_ISA_BASELINE](&block);
}

__attribute__((constructor)) static void stand_in(void)
{
    nvsim.stand_in = run_probe;
    nvsim.cubins = nvsim.cubins ? nvsim.cubins : NVSIM_PROBE_FATBIN;
}
