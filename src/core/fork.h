/* What a child of fork() inherits: memory, but none of the threads, and no working GPU driver. */
#ifndef LAM_CORE_FORK_H
#define LAM_CORE_FORK_H

#include <pthread.h>

/* From 1, and higher in a child than in its parent. An object that notes it can tell that it was inherited.
 */
int lam_fork_generation(void);

/* After the definition of a static mutex: fork() waits for it, so that no child finds it held. */
#define LAM_HOLD_OVER_FORK(mutex)                                   \
    static void take_##mutex(void)                                  \
    {                                                               \
        pthread_mutex_lock(&(mutex));                               \
    }                                                               \
    static void leave_##mutex(void)                                 \
    {                                                               \
        pthread_mutex_unlock(&(mutex));                             \
    }                                                               \
    __attribute__((constructor)) static void guard_##mutex(void)    \
    {                                                               \
        pthread_atfork(take_##mutex, leave_##mutex, leave_##mutex); \
    }

#endif
