/* The resource manager's escapes and objects: nv_escape.h, nv-ioctl.h, nvos.h and alloc_channel.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "parts.h"

enum {
    NV_ERR_NO_MEMORY = 0x51,
    ENGINE_GRAPHICS = 1,
    ENGINE_COPY0 = 9,
    ENGINE_COPY9 = 18,
    USERD_BYTES = 512,
};

static const char *const kind_names[] = {
    "client",        "device",        "subdevice", "usermode object", "memory object", "VA space",
    "channel group", "context share", "channel",   "compute object",  "copy object"};

struct object *objects; /* the newest first, so children before their parents */

static struct object *lookup(const struct object *client, uint32_t handle)
{
    FOR_EACH (object, object, objects)
        if (object->handle == handle && (client ? object->client == client : object->kind == CLIENT))
            return object;
    return NULL;
}

static struct object *find_any(const struct file *file, uint32_t client, uint32_t handle)
{
    struct object *root = lookup(NULL, client);
    REQUIRE(root && root->file == file, "%#x is not a client of this descriptor", client);
    struct object *object = lookup(root, handle);
    REQUIRE(object, "client %#x has no object %#x", client, handle);
    return object;
}

struct object *rm_find(const struct file *file, uint32_t client, uint32_t handle, enum kind kind)
{
    struct object *object = find_any(file, client, handle);
    REQUIRE(object->kind == kind, "%#x is a %s, where a %s is needed", handle, kind_names[object->kind],
            kind_names[kind]);
    return object;
}

struct object *rm_child(const struct object *parent, enum kind kind)
{
    FOR_EACH (object, object, objects)
        if (object->parent == parent && object->kind == kind)
            return object;
    return NULL;
}

static struct object *relative(const struct object *object, uint32_t handle, enum kind kind)
{
    struct object *found = rm_find(object->client->file, object->client->handle, handle, kind);
    REQUIRE(found->card == object->card, "%s %#x is of another card", kind_names[kind], handle);
    return found;
}

/* ---- Each class's parameters. Fields that nothing should set are called `unused`. ---- */

static uint32_t make_device(struct object *device, void *params)
{
    const struct {
        uint32_t instance, share, unused[2], flags, padding;
        uint64_t unused_addresses[3];
        uint32_t va_mode;
    } *p = params;
    while (device->card < nvsim.cards && card_instance(device->card) != (int)p->instance)
        device->card++;
    REQUIRE(device->card < nvsim.cards, "NV01_DEVICE_0: no card is device instance %u", p->instance);
    REQUIRE(open_files(NODE_CARD, device->card), "NV01_DEVICE_0: the card's own node is not open");
    REQUIRE((!p->share || p->share == device->client->handle) && IS_ZERO(p->unused) && !p->flags &&
                IS_ZERO(p->unused_addresses) && (p->va_mode == 0 || p->va_mode == 2),
            "NV01_DEVICE_0: only the instance, the client itself and multiple VA spaces may be asked for");
    return 0;
}

static uint32_t make_subdevice(struct object *subdevice, void *params)
{
    REQUIRE(!rm_child(subdevice->parent, SUBDEVICE) && (!params || is_zero(params, 4)),
            "NV20_SUBDEVICE_0: a device has one, number 0");
    return 0;
}

static uint32_t make_usermode(struct object *usermode, void *params)
{
    const struct {
        uint8_t is_in_bar1, is_privileged;
    } *p = params;
    REQUIRE(!p || (p->is_in_bar1 <= 1 && !p->is_privileged), "the privileged doorbell is the kernel's");
    usermode->memory = memory_create(usermode->card, false, 64 * KIB);
    doorbell_reset(usermode->memory);
    return 0;
}

struct memory_params {
    uint32_t owner, type, flags, unused_shape[3], attr, attr2, format, unused_coverage[3];
    uint64_t unused_range[2], size, alignment, offset, limit, unused_address;
    uint32_t unused[4];
};

static uint32_t make_memory(struct object *object, struct memory_params *p, bool is_video)
{
    /* IGNORE_BANK_PLACEMENT, ALIGNMENT_FORCE, NO_SCANOUT, HANDLE_PROVIDED, MAP_NOT_REQUIRED, PERSISTENT */
    const uint32_t harmless_flags = 0x1d101;
    REQUIRE(p->owner && p->owner != UINT32_MAX && p->owner >> 16 != 0xdeaf, "memory: owner %#x is reserved",
            p->owner);
    REQUIRE((p->type == 0 || p->type == 13) && !(p->flags & ~harmless_flags) && !(p->attr & 0x7fffff) &&
                !(p->attr2 & ~0x30000fU) && (p->format == 0 || p->format == 6),
            "memory: type %u, flags %#x, attr %#x, attr2 %#x and format %u are not plain memory", p->type,
            p->flags, p->attr, p->attr2, p->format);
    REQUIRE(IS_ZERO(p->unused_shape) && IS_ZERO(p->unused_coverage) && IS_ZERO(p->unused_range) &&
                !p->offset && !p->unused_address && IS_ZERO(p->unused),
            "memory: a field is set that plain memory does not use");
    REQUIRE(p->size && !(p->alignment & (p->alignment - 1)), "memory: size %#lx, alignment %#lx", p->size,
            p->alignment);
    REQUIRE(bits(p->attr, 26, 25) == (is_video ? 0 : 1), "memory: the location is not that of the class");
    REQUIRE(bits(p->attr, 31, 29) <= 5 && bits(p->attr2, 3, 2) != 3 && bits(p->attr2, 21, 20) <= 1,
            "memory: attr %#x or attr2 %#x has an invalid caching or page size", p->attr, p->attr2);
    REQUIRE(is_video || bits(p->attr2, 3, 2) != 1, "system memory that the card caches is not coherent");
    REQUIRE(is_video || bits(p->attr, 28, 27) != 2 || p->size <= 4 * MIB,
            "Linux cannot be relied on for %#lx contiguous bytes", p->size);

    const uint64_t page = (uint64_t[]){PAGE, PAGE, 64 * KIB, 2 * MIB}[bits(p->attr, 24, 23)];
    if (p->size > (is_video ? video_bytes_left(object->card) : 64 * GIB) / page * page)
        return NV_ERR_NO_MEMORY;
    p->size = round_up(p->size, page);
    p->limit = p->size - 1;
    object->memory = memory_create(object->card, is_video, p->size);
    object->memory->page_bytes = page;
    p->offset = object->memory->file_offset;
    return 0;
}

static uint32_t make_system_memory(struct object *object, void *params)
{
    return make_memory(object, params, false);
}

static uint32_t make_video_memory(struct object *object, void *params)
{
    return make_memory(object, params, true);
}

static uint32_t make_va_space(struct object *object, void *params)
{
    (void)object;
    const struct {
        uint32_t index, flags;
        uint64_t size, unused[2];
        uint32_t big_page, padding;
        uint64_t base;
    } *p = params;
    REQUIRE(p->flags == (1 << 3 | 1 << 6), "FERMI_VASPACE_A: UVM needs it externally owned and faulting");
    REQUIRE(!p->index && IS_ZERO(p->unused) && !p->big_page && (p->base | p->size) % PAGE == 0,
            "FERMI_VASPACE_A: it must be new, of whole pages and otherwise the default");
    return 0;
}

static uint32_t make_group(struct object *group, void *params)
{
    const struct {
        uint32_t notifier, ecc_notifier, va_space, engine;
        uint8_t is_vgpu;
    } *p = params;
    REQUIRE(p->engine == ENGINE_GRAPHICS || (p->engine >= ENGINE_COPY0 && p->engine <= ENGINE_COPY9),
            "KEPLER_CHANNEL_GROUP_A: engine %u is neither graphics nor a copy engine", p->engine);
    REQUIRE(!p->ecc_notifier && !p->is_vgpu, "KEPLER_CHANNEL_GROUP_A: a field is set that is not ours");
    if (p->notifier)
        relative(group, p->notifier, MEMORY);
    group->engine = p->engine;
    group->va_space = p->va_space ? relative(group, p->va_space, VA_SPACE) : NULL;
    return 0;
}

static uint32_t make_share(struct object *share, void *params)
{
    const struct {
        uint32_t va_space, flags, id;
    } *p = params;
    REQUIRE(p->flags <= 1 && !p->id, "FERMI_CONTEXT_SHARE_A: the driver must choose the subcontext");
    share->va_space = relative(share, p->va_space, VA_SPACE);
    REQUIRE(share->va_space->space, "FERMI_CONTEXT_SHARE_A: UVM has not given the VA space its page tables");
    return 0;
}

static uint32_t make_channel(struct object *object, void *params)
{
    const struct {
        uint32_t notifier, buffer;
        uint64_t ring;
        uint32_t entries, flags, share, va_space, userd[8];
        uint64_t userd_offsets[8];
        uint32_t engine, unused[57];
    } *p = params;
    const struct object *group = object->parent;
    REQUIRE(!p->flags && !p->va_space && IS_ZERO(p->unused) && is_zero(p->userd + 1, 28) &&
                is_zero(p->userd_offsets + 1, 56),
            "channel: flags, hVASpace or a field of the driver's own is set");
    REQUIRE(!p->engine || p->engine == group->engine, "channel: engine %u is not its group's", p->engine);
    REQUIRE(p->entries >= 2 && !(p->entries & (p->entries - 1)) && p->ring % 8 == 0 && p->ring >> 40 == 0,
            "channel: a ring of %u entries at %#lx", p->entries, p->ring);
    if (p->buffer)
        relative(object, p->buffer, MEMORY);

    const struct object *share = p->share ? relative(object, p->share, SHARE) : NULL;
    REQUIRE(share ? share->parent == group : group->va_space && !rm_child(group, SHARE),
            "channel: it needs a context share of its own group, or a group with a VA space");
    object->va_space = share ? share->va_space : group->va_space;

    struct memory *notifier = relative(object, p->notifier, MEMORY)->memory,
                  *userd = relative(object, p->userd[0], MEMORY)->memory;
    const uint64_t offset = p->userd_offsets[0];
    REQUIRE(!notifier->is_video && is_zero(notifier->host, 16),
            "channel: the error notifier must be zeroed system memory");
    REQUIRE(offset % USERD_BYTES == 0 && offset < userd->bytes, "channel: USERD at offset %#lx", offset);
    REQUIRE(userd->is_video || the_chip()->sm >= 90, "channel: system memory may lie beyond USERD's 40 bits");
    FOR_EACH (channel, other, channels) {
        REQUIRE(other->userd != userd || other->userd_offset != offset, "channel: its USERD is another's");
        REQUIRE(other->object->va_space != object->va_space ||
                    !overlap(other->ring, 8 * other->entries, p->ring, 8 * p->entries),
                "channel: its ring overlaps another's");
        REQUIRE(other->object->parent != group || !other->is_scheduled, "channel: its group already runs");
    }
    memset(userd->host + offset, 0, USERD_BYTES);

    struct channel *channel = object->channel = zeroed(sizeof *channel);
    channel->object = object;
    channel->notifier = memory_hold(notifier);
    channel->userd = memory_hold(userd);
    channel->userd_offset = offset;
    channel->ring = p->ring;
    channel->entries = p->entries;
    channel_start(channel);
    return 0;
}

static uint32_t make_engine(struct object *object, void *params)
{
    const struct object *channel = object->parent;
    const uint32_t engine = channel->parent->engine;
    REQUIRE(!channel->channel->space, "%s: UVM has already bound the channel's context",
            kind_names[object->kind]);
    REQUIRE(!rm_child(channel, object->kind), "the channel already has a %s", kind_names[object->kind]);
    if (object->kind == COMPUTE) {
        REQUIRE(engine == ENGINE_GRAPHICS, "a copy engine's channel cannot compute");
        return 0;
    }
    /* Version 0 counts copy engines, and version 1 names them. Graphics has the first two. */
    const uint32_t *p = params, wanted = !p ? ENGINE_COPY0 : p[0] ? p[1] : ENGINE_COPY0 + p[1];
    REQUIRE((!p || p[0] <= 1) &&
                (wanted == engine || (engine == ENGINE_GRAPHICS && wanted - ENGINE_COPY0 < 2)),
            "copy object: engine %u is not on the runlist of the group's engine %u", wanted, engine);
    return 0;
}

/* ---- Allocating and freeing ---- */

struct class
{
    uint32_t id;
    enum kind kind, parent;
    uint32_t (*make)(struct object *object, void *params);
    uint32_t bytes;
    bool needs_params;
};

static struct class find_class(uint32_t id)
{
    const struct chip *chip = the_chip();
    const struct driver *driver = the_driver();
    const struct class allowed[] = {
        {0x80, DEVICE, CLIENT, make_device, 56, true},
        {0x2080, SUBDEVICE, DEVICE, make_subdevice, 4},
        /* From here on, only for the chips whose rules are known. */
        {0x3e, MEMORY, DEVICE, make_system_memory, driver->memory, true},
        {0x40, MEMORY, DEVICE, make_video_memory, driver->memory, true},
        {0x90f1, VA_SPACE, DEVICE, make_va_space, driver->space, true},
        {0xa06c, GROUP, DEVICE, make_group, 20, true},
        {0x9067, SHARE, GROUP, make_share, 12, true},
        {chip->channel, CHANNEL, GROUP, make_channel, driver->channel, true},
        {chip->usermode, USERMODE, SUBDEVICE, make_usermode, chip->sm >= 90 ? 2 : 0},
        {chip->usermode == 0xc561 ? 0xc461 : chip->usermode, USERMODE, SUBDEVICE, make_usermode},
        {chip->compute, COMPUTE, CHANNEL, make_engine},
        {chip->copy, COPY, CHANNEL, make_engine, 8},
    };
    for (size_t i = 0; i < (chip->sm >= 75 && chip->sm <= 120 ? COUNT(allowed) : 2); i++)
        if (allowed[i].id == id)
            return allowed[i];
    nvsim_violation("class %#x is not on the allow-list of this chip", id);
}

static void allocate(struct file *file, void *argument)
{
    struct {
        uint32_t client, parent, handle, class;
        char *params;
        uint64_t rights;
        uint32_t bytes, flags, status;
    } *p = argument;
    static uint32_t serial;
    REQUIRE(!p->rights && !p->flags, "NV_ESC_RM_ALLOC: rights or flags are set");
    struct object made = {.handle = p->handle ? p->handle
                                              : (p->class == 0x41 ? 0xc1d00000 : 0xcaf00000) + ++serial};
    struct class class = {0x41, CLIENT};
    if (p->class == class.id) {
        the_driver();
        REQUIRE(!p->client && !p->parent && !p->handle,
                "NV01_ROOT_CLIENT: the driver must choose the handle");
        made.file = file;
    } else {
        class = find_class(p->class);
        made.kind = class.kind;
        made.parent = rm_find(file, p->client, p->parent, class.parent);
        made.client = made.parent->client;
        made.card = made.parent->card;
        REQUIRE(!lookup(made.client, made.handle), "handle %#x is in use", made.handle);
        REQUIRE(p->handle >> 20 != 0xcaf, "handle %#x is among those that the driver generates", p->handle);
        /* The driver reads as much as the class has, whatever it is told. */
        REQUIRE(p->params ? class.bytes && (!p->bytes || p->bytes == class.bytes)
                          : !class.needs_params && !p->bytes,
                "class %#x takes %u bytes of parameters, not %u", class.id, class.bytes, p->bytes);
    }
    if ((p->status = injected_status(p->class)))
        return;
    struct object *object = duplicate(&made, sizeof made);
    object->client = made.client ? made.client : object;
    p->status = class.make ? class.make(object, p->params) : 0;
    trace(1, "alloc %s %#x (class %#x) under %#x: status %#x", kind_names[made.kind], made.handle, p->class,
          p->parent, p->status);
    if (p->status) {
        free(object);
        return;
    }
    p->handle = object->handle;
    PUSH(objects, object);
}

static bool descends(const struct object *object, const struct object *ancestor)
{
    while (object && object != ancestor)
        object = object->parent;
    return object;
}

static void destroy(struct object *top)
{
    FOR_EACH (object, object, objects)
        if (object->channel && descends(object, top))
            channel_stop(object->channel);
    for (struct object **link = &objects, *object; (object = *link);) {
        if (!descends(object, top)) {
            REQUIRE(!descends(object->va_space, top), "a VA space is freed before its %s",
                    kind_names[object->kind]);
            link = &object->next;
            continue;
        }
        *link = object->next;
        if (object->channel)
            channel_destroy(object->channel);
        if (object->space)
            object->space->va_space = NULL;
        memory_release(object->memory);
        const bool is_last = object == top;
        free(object);
        if (is_last)
            return;
    }
}

static void free_object(struct file *file, void *argument)
{
    struct {
        uint32_t client, parent, handle, status;
    } *p = argument;
    struct object *object = find_any(file, p->client, p->handle);
    trace(1, "free %s %#x", kind_names[object->kind], p->handle);
    REQUIRE(!object->parent || p->parent == object->parent->handle, "free: %#x is not the parent of %#x",
            p->parent, p->handle);
    REQUIRE(!object->memory || !object->memory->views, "%s %#x is freed while the host has it mapped",
            kind_names[object->kind], p->handle);
    REQUIRE(!object->memory || object->memory->references == 1,
            "memory %#x is freed while a channel, a descriptor or UVM has it", p->handle);
    REQUIRE(!object->space && !(object->channel && object->channel->space),
            "%s %#x is freed while UVM has it", kind_names[object->kind], p->handle);
    if (object->kind == COMPUTE || object->kind == COPY)
        channel_stop(object->parent->channel);
    destroy(object);
    p->status = injected_status(0x29);
}

void rm_close(struct file *file)
{
    for (struct object *object = objects; object;) {
        if (object->file == file) {
            destroy(object);
            object = objects;
        } else {
            object = object->next;
        }
    }
}

/* ---- The other escapes ---- */

static struct object *find_mappable(const struct file *file, uint32_t client, uint32_t device,
                                    uint32_t handle)
{
    struct object *object = find_any(file, client, handle), *through = find_any(file, client, device);
    REQUIRE(object->memory, "a %s cannot be mapped", kind_names[object->kind]);
    REQUIRE((through->kind == DEVICE || through->kind == SUBDEVICE) && through->card == object->card,
            "mapping: %#x is not the memory's device", device);
    return object;
}

/* What the driver returns in place of an address, and wants back. */
static uint64_t cookie(const struct memory *memory)
{
    return (uint64_t)0xc0 << 48 | memory->file_offset;
}

static void map_memory(struct file *file, void *argument)
{
    struct {
        uint32_t client, device, memory;
        uint64_t offset, bytes, address;
        uint32_t status, flags;
        int32_t fd;
    } *p = argument;
    struct object *object = find_mappable(file, p->client, p->device, p->memory);
    struct memory *memory = object->memory;
    const bool is_on_card = memory->is_video || memory->is_doorbell;
    struct file *target = file_of(p->fd, is_on_card ? NODE_CARD : NODE_CONTROL, "NV_ESC_RM_MAP_MEMORY");
    trace(1, "map %#x, %#lx + %#lx, through %d", p->memory, p->offset, p->bytes, p->fd);
    REQUIRE(!target->is_used && target != file, "NV_ESC_RM_MAP_MEMORY: descriptor %d is not fresh", p->fd);
    REQUIRE(!is_on_card || (target->card == object->card && target->control == file),
            "NV_ESC_RM_MAP_MEMORY: descriptor %d is of another card, or is not registered", p->fd);
    REQUIRE(p->bytes && (p->offset | p->bytes) % PAGE == 0 && p->offset + p->bytes <= memory->bytes,
            "NV_ESC_RM_MAP_MEMORY: %#lx + %#lx are not whole pages of the memory", p->offset, p->bytes);
    REQUIRE(!(p->flags & ~0x3880003U) && bits(p->flags, 1, 0) != 3, "NV_ESC_RM_MAP_MEMORY: flags %#x",
            p->flags);
    if ((p->status = injected_status(0x4e)))
        return;
    target->is_used = true;
    target->to_map = memory_hold(memory);
    target->offset = p->offset;
    target->bytes = p->bytes;
    object->mappings++;
    p->address = cookie(memory);
}

static void unmap_memory(struct file *file, void *argument)
{
    struct {
        uint32_t client, device, memory;
        uint64_t address;
        uint32_t status, flags;
    } *p = argument;
    struct object *object = find_mappable(file, p->client, p->device, p->memory);
    trace(1, "unmap %#x", p->memory);
    REQUIRE(object->mappings-- && p->address == cookie(object->memory) && !p->flags,
            "NV_ESC_RM_UNMAP_MEMORY: %#lx is not what NV_ESC_RM_MAP_MEMORY returned", p->address);
    REQUIRE(object->memory->views <= object->mappings, "NV_ESC_RM_UNMAP_MEMORY comes before munmap");
    p->status = injected_status(0x4f);
}

static void control(struct file *file, void *argument)
{
    struct {
        uint32_t client, object, command, flags;
        void *params;
        uint32_t bytes, status;
    } *p = argument;
    REQUIRE(!p->flags && p->params, "control %#x has flags, or no parameters", p->command);
    p->status = rm_control(file, p->client, p->object, p->command, p->params, p->bytes);
}

static void tell_version(struct file *file, void *argument)
{
    (void)file;
    struct {
        uint32_t command, reply;
        char version[64];
    } *p = argument;
    REQUIRE(p->command == '2', "NV_ESC_CHECK_VERSION_STR: command %#x is not the query", p->command);
    p->reply = 1;
    snprintf(p->version, sizeof p->version, "%s", nvsim.driver);
}

static void list_cards(void *argument, size_t bytes)
{
    struct {
        uint8_t is_valid;
        uint32_t domain;
        uint8_t bus, slot, function;
        uint16_t vendor, device;
        uint32_t id;
        uint16_t interrupt;
        uint64_t registers, register_bytes, bar1, bar1_bytes;
        uint32_t minor;
        char name[10];
    } *cards = memset(argument, 0, bytes);
    REQUIRE(bytes % sizeof *cards == 0 && bytes / sizeof *cards >= 32,
            "NV_ESC_CARD_INFO: %zu bytes are not room for NV_MAX_DEVICES records", bytes);
    for (int i = 0; i < nvsim.cards; i++) {
        cards[i].is_valid = 1;
        cards[i].bus = card_id(i) >> 8;
        cards[i].vendor = 0x10de;
        cards[i].id = card_id(i);
        cards[i].register_bytes = 16 * MIB;
        cards[i].bar1_bytes = 256 * MIB;
        cards[i].minor = card_minor(i);
    }
}

static void register_fd(struct file *file, void *argument)
{
    REQUIRE(!file->control, "NV_ESC_REGISTER_FD: the descriptor is registered already");
    file->control = file_of(*(int *)argument, NODE_CONTROL, "NV_ESC_REGISTER_FD");
}

void rm_ioctl(struct file *file, unsigned long request, void *argument)
{
    static const struct {
        const char *name;
        uint32_t number, bytes;
        void (*run)(struct file *file, void *argument);
        enum node node;
    } allowed[] = {
        {"NV_ESC_RM_FREE", 0x29, 16, free_object},
        {"NV_ESC_RM_CONTROL", 0x2a, 32, control},
        {"NV_ESC_RM_ALLOC", 0x2b, 48, allocate},
        {"NV_ESC_RM_MAP_MEMORY", 0x4e, 56, map_memory},
        {"NV_ESC_RM_UNMAP_MEMORY", 0x4f, 32, unmap_memory},
        {"NV_ESC_CARD_INFO", 0xc8},
        {"NV_ESC_REGISTER_FD", 0xc9, 4, register_fd, NODE_CARD},
        {"NV_ESC_CHECK_VERSION_STR", 0xd2, 72, tell_version},
    };
    for (size_t i = 0; i < COUNT(allowed); i++) {
        const uint32_t bytes = allowed[i].run ? allowed[i].bytes : _IOC_SIZE(request);
        if (allowed[i].number != _IOC_NR(request))
            continue;
        REQUIRE(request == _IOC(_IOC_READ | _IOC_WRITE, 'F', allowed[i].number, bytes),
                "%s: request %#lx is not _IOWR('F') of %u bytes", allowed[i].name, request, bytes);
        REQUIRE(file->node == allowed[i].node, "%s is sent to the wrong node", allowed[i].name);
        if (allowed[i].number >= 0xc8)
            trace(1, "%s", allowed[i].name);
        if (allowed[i].run)
            allowed[i].run(file, argument);
        else
            list_cards(argument, bytes);
        return;
    }
    nvsim_violation("escape %#lx is not on the allow-list", _IOC_NR(request));
}
