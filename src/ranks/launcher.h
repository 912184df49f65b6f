/* What the program that started this process says of its fellows. Loads nothing. */
#ifndef LAM_RANKS_LAUNCHER_H
#define LAM_RANKS_LAUNCHER_H

#include <stdbool.h>

typedef struct lam_launcher {
    int size;             /* 1 if the process is on its own */
    bool is_mpirun;       /* Open MPI's */
    const char *obstacle; /* NULL, or why the ranks cannot be joined, and the cure */
} lam_launcher;

lam_launcher lam_launcher_read(void);

#endif
