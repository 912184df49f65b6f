/* The allowed controls: the headers under ctrl/. */
#include <stdio.h>
#include <string.h>

#include "parts.h"

/* A card's four numbers all differ, so that none can pass for another. */
uint32_t card_id(int card)
{
    return 0x1800 + 0x100 * card;
}

int card_minor(int card)
{
    return 2 * card + 3;
}

int card_instance(int card)
{
    return card + 1;
}

void card_uuid(int card, uint8_t uuid[16])
{
    for (int i = 0; i < 16; i++)
        uuid[i] = 0xa0 + i + 16 * card;
}

struct query {
    uint32_t index, answer;
};

static void tell_id_info(struct object *client, void *params)
{
    (void)client;
    struct {
        uint32_t id, flags, instance, subdevice, sli, board, gpu_instance;
        int32_t numa;
    } *p = params;
    int card = 0;
    while (card < nvsim.cards && card_id(card) != p->id)
        card++;
    REQUIRE(card < nvsim.cards, "GPU_GET_ID_INFO_V2: no card has id %#x", p->id);
    REQUIRE(open_files(NODE_CARD, card),
            "GPU_GET_ID_INFO_V2: a card is attached only while its node is open");
    p->flags = p->subdevice = p->sli = 0;
    p->instance = card_instance(card);
    p->board = p->id;
    p->gpu_instance = card + 7;
    p->numa = -1;
}

static void tell_classes(struct object *device, void *params)
{
    (void)device;
    struct {
        uint32_t count;
        uint32_t *list;
    } *p = params;
    const struct chip *chip = the_chip();
    uint32_t list[160] = {0x3e, 0x40, 0x2080, 0x83de, 0x9067, 0x90f1, 0xa06c, 0xb2cc}, count = 8;

    /* A chip also lists the channels and doorbells of those before it, and much that does not concern us. */
    static const uint32_t channel_classes[] = {0xc36f, 0xc46f, 0xc56f, 0xc86f, 0xc96f, 0xca6f},
                          usermode_classes[] = {0xc361, 0xc461, 0xc561, 0xc661, 0xc761};
    for (size_t i = 0; i < COUNT(channel_classes) && channel_classes[i] < chip->channel; i++)
        list[count++] = channel_classes[i];
    for (size_t i = 0; i < COUNT(usermode_classes) && usermode_classes[i] < chip->usermode; i++)
        list[count++] = usermode_classes[i];
    for (uint32_t other = 0x5000; count < 120; other++)
        list[count++] = other;
    list[count++] = chip->channel;
    list[count++] = chip->usermode;
    list[count++] = chip->copy;
    list[count++] = chip->compute;

    REQUIRE(p->list ? p->count >= count : !p->count, "GPU_GET_CLASSLIST: room for %u of %u classes", p->count,
            count);
    if (p->list)
        memcpy(p->list, list, count * sizeof *list);
    p->count = count;
}

static void tell_uuid(struct object *subdevice, void *params)
{
    struct {
        uint32_t index, flags, bytes;
        uint8_t data[256];
    } *p = params;
    REQUIRE(!p->index && p->flags == 2, "GPU_GET_GID_INFO: flags %#x are not the binary SHA-1", p->flags);
    p->bytes = 16;
    card_uuid(subdevice->card, p->data);
}

static void tell_name(struct object *subdevice, void *params)
{
    (void)subdevice;
    REQUIRE(is_zero(params, 4), "GPU_GET_NAME_STRING: only ASCII is in every driver");
    snprintf((char *)params + 4, 64, "%s", the_chip()->name);
}

static uint32_t graphics_fact(uint32_t index)
{
    const struct chip *chip = the_chip();
    switch (index) {
    case 0x07: /* SHADER_PIPE_COUNT */
    case 0x14: /* LITTER_NUM_GPCS */
        return chip->gpcs;
    case 0x09: /* SHADER_PIPE_SUB_COUNT: the TPCs that work */
        return chip->gpcs * chip->tpcs_per_gpc - 6;
    case 0x0c:
        return chip->sm_version;
    case 0x0d:
        return chip->warps;
    case 0x17:
        return chip->tpcs_per_gpc;
    case 0x20: /* LITTER_NUM_SM_PER_TPC */
        return 2;
    default:
        nvsim_violation("GR_GET_INFO: index %#x is not simulated", index);
    }
}

static void tell_graphics(struct object *subdevice, void *params)
{
    (void)subdevice;
    struct {
        uint32_t count;
        struct query *list;
        uint64_t route[2];
    } *p = params;
    REQUIRE(p->count && p->list && IS_ZERO(p->route), "GR_GET_INFO needs a list, and no route");
    for (uint32_t i = 0; i < p->count; i++)
        p->list[i].answer = graphics_fact(p->list[i].index);
}

static uint64_t memory_fact(int card, uint32_t index)
{
    switch (index) {
    case 0x05: /* BAR1_SIZE */
    case 0x1d: /* BAR1_AVAIL_SIZE */
        return 256 * MIB;
    case 0x07: /* RAM_SIZE */
    case 0x08: /* TOTAL_RAM_SIZE */
        return the_chip()->memory_gib * GIB;
    case 0x09: /* HEAP_SIZE */
    case 0x20: /* USABLE_RAM_SIZE */
        return the_chip()->memory_gib * GIB - 256 * MIB;
    case 0x16: /* HEAP_FREE */
        return video_bytes_left(card);
    default:
        nvsim_violation("FB_GET_INFO_V2: index %#x is not simulated", index);
    }
}

static void tell_memory(struct object *subdevice, void *params)
{
    struct {
        uint32_t count;
        struct query list[];
    } *p = params;
    REQUIRE(p->count && p->count <= the_driver()->fb_info / 8, "FB_GET_INFO_V2: %u queries", p->count);
    for (uint32_t i = 0; i < p->count; i++)
        p->list[i].answer = memory_fact(subdevice->card, p->list[i].index) / KIB;
}

static void tell_token(struct object *object, void *params)
{
    REQUIRE(rm_child(object, COMPUTE) || rm_child(object, COPY),
            "GET_WORK_SUBMIT_TOKEN: a channel has no runlist until it has an engine");
    const struct channel *channel = object->channel;
    memcpy(params, &channel->token, 4);

    /* The notifier's second record gets the token too, with a status that is no error. */
    memcpy(channel->notifier->host + 16 + 8, (uint32_t[]){channel->token, 0xffff0000}, 8);
}

static void schedule(struct object *group, void *params)
{
    const uint8_t *p = params;
    REQUIRE(p[0] <= 1 && is_zero(p + 1, the_driver()->schedule - 1),
            "GPFIFO_SCHEDULE: only bEnable may be set");
    REQUIRE(rm_child(group, CHANNEL), "GPFIFO_SCHEDULE: the group has no channel");
    FOR_EACH (channel, channel, channels) {
        if (channel->object->parent != group)
            continue;
        if (!p[0]) {
            channel_stop(channel);
            continue;
        }
        REQUIRE(channel->space, "GPFIFO_SCHEDULE: channel %#x is not registered with UVM",
                channel->object->handle);
        reach(channel->space, channel->ring, 8 * channel->entries, "a channel's ring");
        channel->is_scheduled = true;
    }
}

uint32_t rm_control(const struct file *file, uint32_t client, uint32_t handle, uint32_t command, void *params,
                    uint32_t bytes)
{
    const struct driver *driver = the_driver();
    const struct {
        const char *name;
        uint32_t command;
        enum kind kind;
        uint32_t bytes;
        void (*run)(struct object *object, void *params);
    } allowed[] = {
        {"GPU_GET_ID_INFO_V2", 0x205, CLIENT, 32, tell_id_info},
        {"GPU_GET_CLASSLIST", 0x800201, DEVICE, 16, tell_classes},
        {"GPU_GET_NAME_STRING", 0x20800110, SUBDEVICE, driver->name, tell_name},
        {"GPU_GET_GID_INFO", 0x2080014a, SUBDEVICE, 268, tell_uuid},
        {"GR_GET_INFO", 0x20801201, SUBDEVICE, 32, tell_graphics},
        {"FB_GET_INFO_V2", 0x20801303, SUBDEVICE, driver->fb_info, tell_memory},
        {"GPFIFO_SCHEDULE", 0xa06c0101, GROUP, driver->schedule, schedule},
        {"GET_WORK_SUBMIT_TOKEN", 0xc36f0108, CHANNEL, 4, tell_token},
    };
    for (size_t i = 0; i < COUNT(allowed); i++) {
        if (allowed[i].command != command)
            continue;
        struct object *object = rm_find(file, client, handle, allowed[i].kind);
        REQUIRE(bytes == allowed[i].bytes, "%s takes %u bytes, not %u", allowed[i].name, allowed[i].bytes,
                bytes);
        const uint32_t status = injected_status(command);
        trace(1, "control %s of %#x", allowed[i].name, handle);
        if (!status)
            allowed[i].run(object, params);
        return status;
    }
    nvsim_violation("control %#x is not on the allow-list", command);
}
