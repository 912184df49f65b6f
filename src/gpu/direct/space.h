/* A card's address space, and the memory in it. Everything has one address for both the card and the host,
 * also what the host cannot reach, so the host's own mmap() hands out the addresses. */
#ifndef LAM_GPU_DIRECT_SPACE_H
#define LAM_GPU_DIRECT_SPACE_H

#include "gpu/direct/client.h"

typedef struct lam_addresses {
    char *start;
    int64_t bytes;
} lam_addresses;

typedef struct lam_space {
    const lam_client *client;
    int fd, process_fd;
    nv_handle handle;
    bool has_card, has_handle; /* as UVM knows */
    lam_addresses windows;     /* where kernels see their shared and local memory in place of any other */
    lam_addresses contexts;    /* for the driver's own buffers of each channel */
} lam_space;

/* Close it also after a failure. */
lam_status lam_space_open(lam_space *space, const lam_client *client, lam_error *err);
void lam_space_close(lam_space *space);

uint64_t lam_space_shared_window(const lam_space *space);
uint64_t lam_space_local_window(const lam_space *space);

/* A channel runs only while it is in the space. */
lam_status lam_space_add_channel(const lam_space *space, nv_handle channel, lam_error *err);
void lam_space_remove_channel(const lam_space *space, nv_handle channel);

typedef enum lam_region_flags {
    LAM_REGION_ON_CARD = 1,
    LAM_REGION_FOR_HOST = 2,     /* on the card, the host should only write it */
    LAM_REGION_FOR_CHANNELS = 4, /* in one piece, and within the 40 bits that commands have for an address */
} lam_region_flags;

typedef struct lam_region {
    lam_addresses at;
    nv_handle handle;
    bool has_range;
} lam_region;

/* Destroy it also after a failure. */
lam_status lam_region_create(lam_region *region, const lam_space *space, int64_t bytes, unsigned flags,
                             lam_error *err);
void lam_region_destroy(lam_region *region, const lam_space *space);

/* Sets addresses aside, with no memory behind them. */
lam_status lam_addresses_reserve(lam_addresses *out, int64_t bytes, int64_t alignment, bool is_low,
                                 lam_error *err);
void lam_addresses_release(lam_addresses *addresses);

/* The host's writes to the card wait in buffers that only this empties. */
static inline void lam_flush_writes(void)
{
    atomic_thread_fence(memory_order_release);
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

#endif
