/* A shared mapping of a file on tmpfs, backed by huge pages as it is first written.
 *
 * Small pages enter a file one at a time under one lock, which holds any number of threads to about 4 GB/s.
 * With huge ones the lock is taken 512 times less often. Linux 6.1 makes them on request, whatever the file
 * system's default; where it cannot, the mapping works all the same. */
#ifndef LAM_IO_HUGE_H
#define LAM_IO_HUGE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

typedef struct lam_huge {
    char *data;
    int64_t bytes;
    atomic_bool has_given_up;
    atomic_char pages[]; /* the state of each whole huge page */
} lam_huge;

/* NULL if the file cannot be mapped. */
lam_huge *lam_huge_map(int fd, int64_t bytes);
void lam_huge_unmap(lam_huge *huge);

/* Allocates the huge pages that a range touches, unless another thread has. Returns false once the kernel has
 * declined one. */
bool lam_huge_claim(lam_huge *huge, int64_t offset, int64_t bytes);

#endif
