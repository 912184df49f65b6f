#include "ranks/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/box.h"

/* 0 where the variable is absent. */
static int count_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)lam_clamp(strtol(text, NULL, 10), 0, INT_MAX) : 0;
}

/* Launchers nest, as mpirun starts its daemons with srun, so the innermost is asked first. SLURM_NTASKS would
 * not do for srun: a batch script has it too, and is one process. */
lam_launcher lam_launcher_read(void)
{
    const int of_mpirun = count_in("OMPI_COMM_WORLD_SIZE"), of_srun = count_in("SLURM_STEP_NUM_TASKS");
    const int of_others = (int)lam_max(count_in("PMI_SIZE"), count_in("MV2_COMM_WORLD_SIZE"));
    if (of_mpirun)
        return (lam_launcher){of_mpirun, .is_mpirun = true};
    if (getenv("SLURM_PTY_PORT") && (isatty(STDIN_FILENO) || isatty(STDERR_FILENO)))
        return (lam_launcher){1}; /* typed into the shell of srun --pty, which only the first task has */
    if (of_others && (!of_srun || getenv("MPI_LOCALNRANKS")))
        return (lam_launcher){of_others,
                              .obstacle = "their launcher is another MPI's; use Open MPI's mpirun"};
    if (of_srun && !of_others && !getenv("PMIX_RANK"))
        return (lam_launcher){of_srun, .obstacle = "srun gave them no way to meet; use srun --mpi=pmix"};
    return (lam_launcher){(int)lam_max(of_srun, 1)};
}
