#include "io/huge.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/box.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define PAGE_BYTES (INT64_C(2) << 20)

enum {
    UNCLAIMED,
    CLAIMING,
    CLAIMED
};

lam_huge *lam_huge_map(int fd, int64_t bytes)
{
    /* Addresses must be aligned as the file's offsets are, so map it into a larger gap and trim that. */
    const int64_t mapped = lam_round_up(bytes, sysconf(_SC_PAGESIZE));
    char *gap =
        mmap(NULL, mapped + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (gap == MAP_FAILED)
        return NULL;
    const int64_t lead = (int64_t)(-(uintptr_t)gap % PAGE_BYTES);
    if (lead)
        munmap(gap, lead);
    munmap(gap + lead + mapped, PAGE_BYTES - lead);

    lam_huge *huge = calloc(1, sizeof *huge + bytes / PAGE_BYTES);
    if (!huge ||
        mmap(gap + lead, mapped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        munmap(gap + lead, mapped);
        free(huge);
        return NULL;
    }
    huge->data = gap + lead;
    huge->bytes = bytes;
    return huge;
}

void lam_huge_unmap(lam_huge *huge)
{
    if (huge)
        munmap(huge->data, huge->bytes);
    free(huge);
}

static void make_page(lam_huge *huge, char *page)
{
    /* The kernel collapses only a range that holds something. EAGAIN concerns this page alone. */
    if (madvise(page, 1, MADV_POPULATE_WRITE) ||
        (madvise(page, PAGE_BYTES, MADV_COLLAPSE) && errno != EAGAIN))
        huge->has_given_up = true;
    madvise(page, PAGE_BYTES, MADV_DONTNEED); /* it stays in the file, and leaves our resident set */
}

bool lam_huge_claim(lam_huge *huge, int64_t offset, int64_t bytes)
{
    const int64_t first = offset / PAGE_BYTES;
    const int64_t end = lam_min(lam_div_up(offset + bytes, PAGE_BYTES), huge->bytes / PAGE_BYTES);
    for (int64_t i = first; i < end && !huge->has_given_up; i++)
        if (atomic_compare_exchange_strong(&huge->pages[i], &(char){UNCLAIMED}, CLAIMING)) {
            make_page(huge, huge->data + i * PAGE_BYTES);
            huge->pages[i] = CLAIMED;
        }
    for (int64_t i = first; i < end; i++)
        while (huge->pages[i] == CLAIMING)
            sched_yield();
    return !huge->has_given_up;
}
