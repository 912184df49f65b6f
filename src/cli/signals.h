/* Signals end a run through the library, which leaves the files in order and says what became of them. */
#ifndef LAM_CLI_SIGNALS_H
#define LAM_CLI_SIGNALS_H

#include "lamella/lamella.h"

/* Turns a closed pipe and a file-size limit into errors that a write returns. */
void signals_ignore_write_faults(void);

/* Ctrl-C, SIGTERM and a hang-up now cancel `job`, and a second signal ends the process at once. */
void signals_cancel(lam_job *job);

/* Returns once no handler can reach the job any more. */
void signals_forget_job(void);

#endif
