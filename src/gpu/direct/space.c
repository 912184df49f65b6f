#include "gpu/direct/space.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/box.h"

#define HOST_PAGE 4096
#define CARD_PAGE (INT64_C(2) << 20)
#define LOW_END (UINT64_C(1) << 40)
#define WINDOW_BYTES (INT64_C(1) << 32) /* and its alignment, from Hopper on */
#define CONTEXT_BYTES (INT64_C(192) << 20)

/* ---- Addresses ---- */

static char *reserve_near(uintptr_t hint, int64_t bytes)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return mmap((void *)hint, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Linux takes a hint where that place is free, and otherwise gives a high one. */
static char *reserve_low(int64_t bytes)
{
    for (uintptr_t hint = LOW_END / 4; hint > (uintptr_t)bytes; hint -= hint / 32) {
        char *start = reserve_near(hint / HOST_PAGE * HOST_PAGE, bytes);
        if (start == MAP_FAILED || (uintptr_t)start + bytes <= LOW_END)
            return start;
        munmap(start, bytes);
    }
    errno = ENOMEM;
    return MAP_FAILED;
}

lam_status lam_addresses_reserve(lam_addresses *out, int64_t bytes, int64_t alignment, bool is_low,
                                 lam_error *err)
{
    const int64_t padded = bytes + alignment;
    char *start = is_low ? reserve_low(padded) : reserve_near(0, padded);
    if (start == MAP_FAILED)
        return lam_fail(err, LAM_ERR_MEMORY, "cannot reserve %s of addresses: %s; see `ulimit -v`",
                        lam_bytes_label(padded).text, strerror(errno));
    const int64_t before = lam_round_up((int64_t)(uintptr_t)start, alignment) - (int64_t)(uintptr_t)start;
    if (before)
        munmap(start, before);
    munmap(start + before + bytes, alignment - before);
    *out = (lam_addresses){start + before, bytes};
    return LAM_OK;
}

void lam_addresses_release(lam_addresses *addresses)
{
    if (addresses->start)
        munmap(addresses->start, addresses->bytes);
    *addresses = (lam_addresses){0};
}

/* ---- The space ---- */

lam_status lam_space_open(lam_space *space, const lam_client *client, lam_error *err)
{
    enum {
        DISABLE_HMM = 1, /* so that a stray pointer faults, and does not reach the host's memory */
        EXTERNALLY_OWNED = 1 << 3,
        PAGE_FAULTING = 1 << 6
    };
    *space = (lam_space){client, .fd = -1, .process_fd = -1};
    LAM_TRY(lam_addresses_reserve(&space->windows, 2 * WINDOW_BYTES, WINDOW_BYTES, false, err));
    LAM_TRY(lam_addresses_reserve(&space->contexts, CONTEXT_BYTES, CARD_PAGE, true, err));

    LAM_TRY(lam_nv_open("/dev/nvidia-uvm", &space->fd, err));
    LAM_TRY(lam_nv_open("/dev/nvidia-uvm", &space->process_fd, err));
    struct uvm_word start = {DISABLE_HMM};
    LAM_TRY(LAM_NV_REQUEST(NULL, space->fd, UVM_INITIALIZE, &start, err));
    struct uvm_process process = {space->fd};
    LAM_TRY(LAM_NV_REQUEST(NULL, space->process_fd, UVM_MM_INITIALIZE, &process, err));

    struct nv_space_params params = {.flags = EXTERNALLY_OWNED | PAGE_FAULTING};
    LAM_TRY(lam_client_alloc(client, client->device, FERMI_VASPACE_A, &params, &space->handle, err));
    struct uvm_gpu card = {client->uuid, .fd = -1};
    LAM_TRY(LAM_NV_REQUEST(NULL, space->fd, UVM_REGISTER_GPU, &card, err));
    space->has_card = true;
    struct uvm_space tables = {client->uuid, client->control_fd, client->root, space->handle};
    LAM_TRY(LAM_NV_REQUEST(NULL, space->fd, UVM_REGISTER_GPU_VASPACE, &tables, err));
    space->has_handle = true;
    return LAM_OK;
}

void lam_space_close(lam_space *space)
{
    const lam_client *client = space->client;
    if (!client)
        return;
    struct uvm_release release = {client->uuid};
    if (space->has_handle)
        (void)LAM_NV_REQUEST(NULL, space->fd, UVM_UNREGISTER_GPU_VASPACE, &release, NULL);
    if (space->has_card)
        (void)LAM_NV_REQUEST(NULL, space->fd, UVM_UNREGISTER_GPU, &release, NULL);
    lam_client_free(client, client->device, &space->handle);
    if (space->process_fd >= 0)
        close(space->process_fd);
    if (space->fd >= 0)
        close(space->fd);
    lam_addresses_release(&space->contexts);
    lam_addresses_release(&space->windows);
    *space = (lam_space){0};
}

uint64_t lam_space_shared_window(const lam_space *space)
{
    return (uintptr_t)space->windows.start;
}

uint64_t lam_space_local_window(const lam_space *space)
{
    return (uintptr_t)space->windows.start + WINDOW_BYTES;
}

lam_status lam_space_add_channel(const lam_space *space, nv_handle channel, lam_error *err)
{
    const lam_client *client = space->client;
    struct uvm_channel request = {
        client->uuid, client->control_fd, client->root, channel, (uintptr_t)space->contexts.start,
        CONTEXT_BYTES};
    return LAM_NV_REQUEST(NULL, space->fd, UVM_REGISTER_CHANNEL, &request, err);
}

void lam_space_remove_channel(const lam_space *space, nv_handle channel)
{
    struct uvm_channel_release request = {space->client->uuid, space->client->root, channel};
    const size_t skipped = space->client->abi->has_short_releases ? sizeof request.uuid : 0;
    (void)lam_nv_request(NULL, space->fd, UVM_UNREGISTER_CHANNEL, (char *)&request + skipped,
                         sizeof request - skipped, &request.status, NULL);
}

/* ---- Memory ---- */

static lam_status allocate(lam_region *region, const lam_client *client, unsigned flags, lam_error *err)
{
    enum { /* NVOS32_ALLOC_FLAGS, NVOS32_ATTR and NVOS32_ATTR2 */
        ANY_BANK = 0x1,
        ALIGNED = 0x100,
        NOT_MAPPED = 0x8000,
        PERSISTENT = 0x10000,
        SMALL_PAGES = 1 << 23,
        HUGE_PAGES = 3 << 23,
        ON_HOST = 1 << 25,
        SCATTERED = 1 << 27,
        CONTIGUOUS = 2 << 27,
        EITHER = 3 << 27,
        HOST_CACHES = 1 << 29,
        HOST_COMBINES = 2 << 29,
        NO_CLEAR_TABLE = 1,
        CARD_CACHES = 1 << 2,
        CARD_NEVER_CACHES = 2 << 2,
        OF_2_MIB = 1 << 20
    };
    struct nv_memory_params params = {client->root, .flags = ANY_BANK | NOT_MAPPED,
                                      .bytes = region->at.bytes};
    if (flags & LAM_REGION_ON_CARD) {
        params.flags |= ALIGNED | PERSISTENT;
        params.attr = HUGE_PAGES | HOST_COMBINES | (flags & LAM_REGION_FOR_CHANNELS ? CONTIGUOUS : EITHER);
        params.attr2 = NO_CLEAR_TABLE | CARD_CACHES | OF_2_MIB;
        params.alignment = CARD_PAGE;
    } else {
        params.attr =
            SMALL_PAGES | ON_HOST | HOST_CACHES | (region->at.bytes > HOST_PAGE ? SCATTERED : CONTIGUOUS);
        params.attr2 = NO_CLEAR_TABLE | CARD_NEVER_CACHES;
        params.alignment = HOST_PAGE;
    }
    const uint32_t class_id = flags & LAM_REGION_ON_CARD ? NV01_MEMORY_LOCAL_USER : NV01_MEMORY_SYSTEM;
    return lam_client_alloc(client, client->device, class_id, &params, &region->handle, err);
}

static lam_status map_on_card(lam_region *region, const lam_space *space, lam_error *err)
{
    enum {
        READ_WRITE_ATOMIC = 1
    };
    const lam_client *client = space->client;
    struct uvm_range range = {(uintptr_t)region->at.start, region->at.bytes};
    LAM_TRY(LAM_NV_REQUEST(NULL, space->fd, UVM_CREATE_EXTERNAL_RANGE, &range, err));
    region->has_range = true;

    struct {
        struct uvm_map_head head;
        struct uvm_map_target target;
        uint32_t rest[(UVM_MAX_TARGETS * sizeof(struct uvm_map_target) + sizeof(struct uvm_map_tail)) / 4];
    } request = {{range.base, range.bytes}, {client->uuid, READ_WRITE_ATOMIC}};
    const struct uvm_map_tail tail = {1, client->control_fd, client->root, region->handle};
    uint32_t *tail_at = request.rest + (client->abi->map_targets - 1) * sizeof request.target / 4;
    memcpy(tail_at, &tail, sizeof tail);
    return lam_nv_request(NULL, space->fd, UVM_MAP_EXTERNAL_ALLOCATION, &request, sizeof request,
                          tail_at + offsetof(struct uvm_map_tail, status) / 4, err);
}

lam_status lam_region_create(lam_region *region, const lam_space *space, int64_t bytes, unsigned flags,
                             lam_error *err)
{
    const lam_client *client = space->client;
    const bool is_on_card = flags & LAM_REGION_ON_CARD;
    *region = (lam_region){0};
    bytes = lam_round_up(bytes, is_on_card ? CARD_PAGE : HOST_PAGE);
    LAM_TRY(lam_addresses_reserve(&region->at, bytes, CARD_PAGE, flags & LAM_REGION_FOR_CHANNELS, err));
    LAM_TRY(allocate(region, client, flags, err));
    if (flags & LAM_REGION_FOR_HOST)
        LAM_TRY(
            lam_client_map(client, client->device, region->handle, is_on_card, region->at.start, bytes, err));
    return map_on_card(region, space, err);
}

void lam_region_destroy(lam_region *region, const lam_space *space)
{
    const lam_client *client = space->client;
    struct uvm_word start = {(uintptr_t)region->at.start};
    struct uvm_range range = {start.value, region->at.bytes};
    if (region->has_range && client->abi->has_short_releases)
        (void)LAM_NV_REQUEST(NULL, space->fd, UVM_FREE, &start, NULL);
    else if (region->has_range)
        (void)LAM_NV_REQUEST(NULL, space->fd, UVM_FREE, &range, NULL);
    lam_addresses_release(&region->at);
    if (region->handle)
        lam_client_free(client, client->device, &region->handle);
    *region = (lam_region){0};
}
