/* The UVM module, which owns the card's address space: uvm_ioctl.h and uvm_linux_ioctl.h. Its calls carry no
 * size, so a wrong layout shows as nonsense in the fields, as it would in the driver. */
#include <stdlib.h>
#include <string.h>

#include "parts.h"

const struct range *range_at(const struct space *space, uint64_t address)
{
    FOR_EACH (range, range, space->ranges)
        if (range->memory && address - range->base < range->bytes)
            return range;
    return NULL;
}

void *reach(const struct space *space, uint64_t address, uint64_t bytes, const char *what)
{
    const struct range *range = range_at(space, address);
    REQUIRE(range && bytes <= range->base + range->bytes - address, "%s at %#lx + %#lx is not mapped", what,
            address, bytes);
    return range->memory->host + range->offset + (address - range->base);
}

static void require_no_range(const struct space *space, uint64_t base, uint64_t bytes, const char *what)
{
    REQUIRE(base && bytes && (base | bytes) % PAGE == 0 && (base + bytes - 1) >> 49 == 0,
            "%s at %#lx + %#lx is not whole pages that every card can address", what, base, bytes);
    FOR_EACH (range, range, space->ranges)
        REQUIRE(!overlap(base, bytes, range->base, range->bytes),
                "%s at %#lx + %#lx overlaps the range at %#lx", what, base, bytes, range->base);
}

void require_vacant(const struct space *space, uint64_t base, uint64_t bytes, const char *what)
{
    require_no_range(space, base, bytes, what);
    FOR_EACH (channel, channel, channels)
        REQUIRE(channel->space != space ||
                    !overlap(base, bytes, channel->context_base, channel->context_bytes),
                "%s at %#lx + %#lx overlaps the addresses lent for a channel's context", what, base, bytes);
}

static void require_card(const struct space *space, const uint8_t uuid[16])
{
    uint8_t own[16];
    card_uuid(space->card, own);
    REQUIRE(space->card >= 0 && memcmp(uuid, own, 16) == 0, "UVM: the UUID is not of the registered card");
}

struct rm_object {
    int32_t fd;
    uint32_t client, handle;
};

static struct object *find(const struct space *space, struct rm_object named, enum kind kind)
{
    struct object *object = rm_find(file_of(named.fd, NODE_CONTROL, "UVM"), named.client, named.handle, kind);
    REQUIRE(object->card == space->card, "UVM: object %#x is of another card", named.handle);
    return object;
}

/* ---- Building up ---- */

static void initialize(struct file *file, void *params)
{
    const uint64_t flags = *(uint64_t *)params;
    REQUIRE(flags == 1, "UVM_INITIALIZE: flags %#lx; without DISABLE_HMM a stray pointer reaches the host",
            flags);
    file->space = zeroed(sizeof *file->space);
    file->space->card = -1;
}

static void initialize_mm(struct file *file, void *params)
{
    struct space *space = file_of(*(int *)params, NODE_UVM, "UVM_MM_INITIALIZE")->space;
    REQUIRE(space && !space->has_mm, "UVM_MM_INITIALIZE names a descriptor that is not newly initialised");
    space->has_mm = true;
    file->mm = space;
}

static void register_card(struct file *file, void *params)
{
    const struct {
        uint8_t uuid[16];
        uint32_t numa[2];
        int32_t fd;
        uint32_t client, partition;
    } *p = params;
    struct space *space = file->space;
    REQUIRE(space->has_mm && space->card < 0 && !p->partition,
            "UVM_REGISTER_GPU: once, after UVM_MM_INITIALIZE, and of a whole card");
    for (uint8_t uuid[16]; ++space->card < nvsim.cards - 1;)
        if (card_uuid(space->card, uuid), memcmp(uuid, p->uuid, 16) == 0)
            break;
    require_card(space, p->uuid);
    if (p->fd != -1)
        file_of(p->fd, NODE_CONTROL, "UVM_REGISTER_GPU");
}

static void register_va_space(struct file *file, void *params)
{
    const struct {
        uint8_t uuid[16];
        struct rm_object object;
    } *p = params;
    require_card(file->space, p->uuid);
    struct object *va_space = find(file->space, p->object, VA_SPACE);
    REQUIRE(!va_space->space && !file->space->va_space, "UVM_REGISTER_GPU_VASPACE comes twice");
    va_space->space = file->space;
    file->space->va_space = va_space;
}

static void register_channel(struct file *file, void *params)
{
    const struct {
        uint8_t uuid[16];
        struct rm_object object;
        uint64_t base, bytes;
    } *p = params;
    struct space *space = file->space;
    require_card(space, p->uuid);
    struct object *object = find(space, p->object, CHANNEL);
    REQUIRE(object->va_space == space->va_space && !object->channel->space,
            "UVM_REGISTER_CHANNEL: the channel is registered, or of another VA space");
    REQUIRE(rm_child(object, COMPUTE) || rm_child(object, COPY),
            "UVM_REGISTER_CHANNEL: it has no engine yet");
    if (rm_child(object, COMPUTE)) {
        require_no_range(space, p->base, p->bytes, "a channel's context");
        REQUIRE(p->bytes >= 64 * MIB, "UVM_REGISTER_CHANNEL: %#lx bytes may not hold a context", p->bytes);
        object->channel->context_base = p->base;
        object->channel->context_bytes = p->bytes;
    }
    object->channel->space = space;
}

static void create_range(struct file *file, void *params)
{
    const uint64_t *p = params;
    trace(1, "    %#lx + %#lx", p[0], p[1]);
    require_vacant(file->space, p[0], p[1], "an external range");
    struct range *range = zeroed(sizeof *range);
    *range = (struct range){.base = p[0], p[1]};
    PUSH(file->space->ranges, range);
}

static struct range *find_range(const struct space *space, uint64_t base)
{
    FOR_EACH (range, range, space->ranges)
        if (range->base == base)
            return range;
    nvsim_violation("UVM: no range starts at %#lx", base);
}

static void map_range(struct file *file, void *params)
{
    const struct {
        uint64_t base, bytes, offset;
        struct {
            uint8_t uuid[16];
            uint32_t mapping, unused[4];
        } cards[];
    } *p = params;
    const struct {
        uint64_t count;
        struct rm_object object;
    } *tail = (const void *)&p->cards[the_driver()->uvm_gpus];
    REQUIRE(tail->count == 1, "UVM_MAP_EXTERNAL_ALLOCATION: this driver's layout gives %lu cards",
            tail->count);
    require_card(file->space, p->cards[0].uuid);
    REQUIRE(file->space->va_space, "UVM_MAP_EXTERNAL_ALLOCATION: no VA space is registered");
    REQUIRE(p->cards[0].mapping <= 1 && IS_ZERO(p->cards[0].unused),
            "UVM_MAP_EXTERNAL_ALLOCATION: only plain writable mappings are simulated");
    struct memory *memory = find(file->space, tail->object, MEMORY)->memory;
    struct range *range = find_range(file->space, p->base);
    REQUIRE(!range->memory && p->bytes == range->bytes && p->offset + p->bytes <= memory->bytes,
            "UVM_MAP_EXTERNAL_ALLOCATION: %#lx bytes are not the whole range, or exceed the memory",
            p->bytes);
    REQUIRE((p->base | p->bytes | p->offset) % memory->page_bytes == 0,
            "UVM_MAP_EXTERNAL_ALLOCATION: %#lx + %#lx splits pages of %#lx bytes", p->base, p->bytes,
            memory->page_bytes);
    range->memory = memory_hold(memory);
    range->offset = p->offset;
}

/* ---- Tearing down ---- */

static void drop_range(struct space *space, struct range *range)
{
    require_unclaimed(space, range->base, range->bytes);
    UNLINK(range, space->ranges, range);
    memory_release(range->memory);
    free(range);
}

static void drop_channels(const struct space *space)
{
    FOR_EACH (channel, channel, channels) {
        if (channel->space == space) {
            channel_stop(channel);
            channel->space = NULL;
        }
    }
}

static void free_range(struct file *file, void *params)
{
    const uint64_t *p = params;
    trace(1, "    %#lx", p[0]);
    struct range *range = find_range(file->space, p[0]);
    REQUIRE(the_driver()->has_short_uvm_frees || p[1] == range->bytes,
            "UVM_FREE: the range has %#lx bytes, not %#lx", range->bytes, p[1]);
    drop_range(file->space, range);
}

static void unregister_channel(struct file *file, void *params)
{
    const uint32_t *p = params;
    if (!the_driver()->has_short_uvm_frees) {
        require_card(file->space, params);
        p += 4;
    }
    FOR_EACH (channel, channel, channels) {
        if (channel->space == file->space && channel->object->client->handle == p[0] &&
            channel->object->handle == p[1]) {
            channel_stop(channel);
            channel->space = NULL;
            return;
        }
    }
    nvsim_violation("UVM_UNREGISTER_CHANNEL: client %#x has no registered channel %#x", p[0], p[1]);
}

static void drop_va_space(struct space *space)
{
    drop_channels(space);
    if (space->va_space)
        space->va_space->space = NULL;
    space->va_space = NULL;
}

static void unregister_va_space(struct file *file, void *params)
{
    require_card(file->space, params);
    drop_va_space(file->space);
}

static void unregister_card(struct file *file, void *params)
{
    unregister_va_space(file, params);
    file->space->card = -1;
}

/* The second descriptor holds the first open, and the card can work only while it is itself open. */
void uvm_close(struct file *file)
{
    struct space *space = file->space ? file->space : file->mm;
    if (!space)
        return;
    if (file->mm) {
        drop_channels(space);
        space->has_mm = false;
    }
    space->is_closed |= file->space != NULL;
    if (space->has_mm || !space->is_closed)
        return;
    drop_va_space(space);
    while (space->ranges)
        drop_range(space, space->ranges);
    forget_code(space);
    free(space);
}

void uvm_ioctl(struct file *file, unsigned long request, void *argument)
{
    const struct driver *driver = the_driver();
    const struct {
        const char *name;
        uint32_t number, status_offset;
        void (*run)(struct file *file, void *params);
        enum {
            OPENS,
            BUILDS,
            TEARS_DOWN
        } role;
    } allowed[] = {
        {"UVM_INITIALIZE", 0x30000001, 8, initialize, OPENS},
        {"UVM_MM_INITIALIZE", 75, 4, initialize_mm, OPENS},
        {"UVM_REGISTER_GPU", 37, 36, register_card, BUILDS},
        {"UVM_REGISTER_GPU_VASPACE", 25, 28, register_va_space, BUILDS},
        {"UVM_REGISTER_CHANNEL", 27, 48, register_channel, BUILDS},
        {"UVM_CREATE_EXTERNAL_RANGE", 73, 16, create_range, BUILDS},
        {"UVM_MAP_EXTERNAL_ALLOCATION", 33, 44 + 36 * driver->uvm_gpus, map_range, BUILDS},
        {"UVM_FREE", 34, driver->has_short_uvm_frees ? 8 : 16, free_range, TEARS_DOWN},
        {"UVM_UNREGISTER_CHANNEL", 28, driver->has_short_uvm_frees ? 8 : 24, unregister_channel, TEARS_DOWN},
        {"UVM_UNREGISTER_GPU_VASPACE", 26, 16, unregister_va_space, TEARS_DOWN},
        {"UVM_UNREGISTER_GPU", 38, 16, unregister_card, TEARS_DOWN},
    };
    for (size_t i = 0; i < COUNT(allowed); i++) {
        if (allowed[i].number != request)
            continue;
        REQUIRE(!file->mm && !file->space == (allowed[i].role == OPENS), "%s is sent to the wrong descriptor",
                allowed[i].name);
        const uint32_t status = injected_status(request);
        trace(1, "%s", allowed[i].name);
        if (!status || allowed[i].role == TEARS_DOWN)
            allowed[i].run(file, argument);
        memcpy((char *)argument + allowed[i].status_offset, &status, sizeof status);
        return;
    }
    nvsim_violation("UVM call %lu is not on the allow-list", request);
}
