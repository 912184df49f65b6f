/* Ring entries and methods: the class headers clc?6f.h, clc?c0.h and clc?b5.h. */
#include <string.h>

#include "parts.h"

static const char *const engine_names[] = {"host", "compute", "copy"};

/* The methods that may be sent, with the bits that may be set. A later row replaces an earlier one. */
static const struct method {
    enum engine engine;
    uint32_t offset;
    const char *name;
    uint32_t mask;
    int from_sm;
} methods[] = {
    {ENGINE_HOST, 0x000, "SET_OBJECT", 0xffff},
    {ENGINE_HOST, 0x05c, "SEM_ADDR_LO", ~3U},
    {ENGINE_HOST, 0x060, "SEM_ADDR_HI", 0xff},
    {ENGINE_HOST, 0x060, "SEM_ADDR_HI", 0x1ffffff, 90},
    {ENGINE_HOST, 0x064, "SEM_PAYLOAD_LO", ~0U},
    {ENGINE_HOST, 0x068, "SEM_PAYLOAD_HI", ~0U},
    {ENGINE_HOST, 0x06c, "SEM_EXECUTE", 0x3101003},
    {ENGINE_HOST, 0x078, "WFI", 1},

    {ENGINE_COMPUTE, 0x110, "WAIT_FOR_IDLE", 0},
    {ENGINE_COMPUTE, 0x21c, "INVALIDATE_SHADER_CACHES", 0x1011},
    {ENGINE_COMPUTE, 0x298, "INVALIDATE_SKED_CACHES", 0},
    {ENGINE_COMPUTE, 0x2a0, "SET_SHADER_SHARED_MEMORY_WINDOW_A", 0x1ffff},
    {ENGINE_COMPUTE, 0x2a4, "SET_SHADER_SHARED_MEMORY_WINDOW_B", ~0U},
    {ENGINE_COMPUTE, 0x2b4, "SEND_PCAS_A", ~0U},
    {ENGINE_COMPUTE, 0x2bc, "SEND_SIGNALING_PCAS_B", 3},
    {ENGINE_COMPUTE, 0x2bc, NULL, 0, 80}, /* still defined, but no known driver launches with it */
    {ENGINE_COMPUTE, 0x2c0, "SEND_SIGNALING_PCAS2_B", 0xf, 80},
    {ENGINE_COMPUTE, 0x2e4, "SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A", 0xff},
    {ENGINE_COMPUTE, 0x2e8, "SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_B", ~0x7fffU},
    {ENGINE_COMPUTE, 0x2ec, "SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_C", 0x1ff},
    {ENGINE_COMPUTE, 0x790, "SET_SHADER_LOCAL_MEMORY_A", 0x1ffff},
    {ENGINE_COMPUTE, 0x790, "SET_SHADER_LOCAL_MEMORY_A", 0x1ffffff, 90},
    {ENGINE_COMPUTE, 0x794, "SET_SHADER_LOCAL_MEMORY_B", ~0x1ffffU},
    {ENGINE_COMPUTE, 0x7b0, "SET_SHADER_LOCAL_MEMORY_WINDOW_A", 0x1ffff},
    {ENGINE_COMPUTE, 0x7b4, "SET_SHADER_LOCAL_MEMORY_WINDOW_B", ~0U},
    {ENGINE_COMPUTE, 0x1698, "INVALIDATE_SHADER_CACHES_NO_WFI", 0x1011},

    {ENGINE_COPY, 0x240, "SET_SEMAPHORE_A", 0x1ffff},
    {ENGINE_COPY, 0x240, "SET_SEMAPHORE_A", 0x1ffffff, 90},
    {ENGINE_COPY, 0x244, "SET_SEMAPHORE_B", ~3U},
    {ENGINE_COPY, 0x248, "SET_SEMAPHORE_PAYLOAD", ~0U},
    {ENGINE_COPY, 0x24c, "SET_SEMAPHORE_PAYLOAD_UPPER", ~0U, 86},
    {ENGINE_COPY, 0x300, "LAUNCH_DMA", 0x400079f},
    {ENGINE_COPY, 0x300, "LAUNCH_DMA", 0xc00079f, 86},
    {ENGINE_COPY, 0x400, "OFFSET_IN_UPPER", 0x1ffff},
    {ENGINE_COPY, 0x400, "OFFSET_IN_UPPER", 0x1ffffff, 90},
    {ENGINE_COPY, 0x404, "OFFSET_IN_LOWER", ~0U},
    {ENGINE_COPY, 0x408, "OFFSET_OUT_UPPER", 0x1ffff},
    {ENGINE_COPY, 0x408, "OFFSET_OUT_UPPER", 0x1ffffff, 90},
    {ENGINE_COPY, 0x40c, "OFFSET_OUT_LOWER", ~0U},
    {ENGINE_COPY, 0x410, "PITCH_IN", INT32_MAX},
    {ENGINE_COPY, 0x414, "PITCH_OUT", INT32_MAX},
    {ENGINE_COPY, 0x418, "LINE_LENGTH_IN", ~0U},
    {ENGINE_COPY, 0x41c, "LINE_COUNT", ~0U},
    {ENGINE_COPY, 0x700, "SET_REMAP_CONST_A", ~0U},
    {ENGINE_COPY, 0x704, "SET_REMAP_CONST_B", ~0U},
    {ENGINE_COPY, 0x708, "SET_REMAP_COMPONENTS", 0x3337777},
};

static const struct method *find_method(enum engine engine, uint32_t offset)
{
    const struct chip *chip = the_chip();
    const struct method *found = NULL;
    for (size_t i = 0; i < COUNT(methods); i++)
        if (methods[i].engine == engine && methods[i].offset == offset && methods[i].from_sm <= chip->sm)
            found = &methods[i];
    REQUIRE(found && found->name, "method %#x is not legal for %s class %#x", offset, engine_names[engine],
            ((uint32_t[]){chip->channel, chip->compute, chip->copy})[engine]);
    return found;
}

uint32_t method_value(const struct channel *channel, enum engine engine, uint32_t method)
{
    REQUIRE(channel->is_set[engine][method / 4], "%s is needed, and was never sent on this channel",
            find_method(engine, method)->name);
    return channel->state[engine][method / 4];
}

uint64_t method_pair(const struct channel *channel, enum engine engine, uint32_t upper_method)
{
    return (uint64_t)method_value(channel, engine, upper_method) << 32 |
           method_value(channel, engine, upper_method + 4);
}

/* ---- The host ---- */

static void add_semaphore(struct channel *channel, int kind, struct semaphore semaphore)
{
    const uint64_t bytes = semaphore.is_stamped ? 16 : semaphore.is_wide ? 8 : 4;
    REQUIRE(semaphore.address % bytes == 0, "a semaphore of %lu bytes at %#lx is misaligned", bytes,
            semaphore.address);
    struct task *task = task_add(channel, kind);
    task->semaphore = semaphore;
    task_claim(channel, task, semaphore.address, bytes, "a semaphore");
}

static void wait_for_idle(struct channel *channel)
{
    channel->unawaited = ENGINE_HOST;
    channel->is_launch_running = false;
}

static void host_semaphore(struct channel *channel, uint32_t word)
{
    struct semaphore semaphore = {
        .address = (uint64_t)method_value(channel, ENGINE_HOST, 0x60) << 32 |
                   method_value(channel, ENGINE_HOST, 0x5c),
        .value = method_value(channel, ENGINE_HOST, 0x64),
        .is_wide = bits(word, 24, 24),
        .is_stamped = bits(word, 25, 25),
        .operation = bits(word, 2, 0),
    };
    if (semaphore.is_wide)
        semaphore.value |= (uint64_t)method_value(channel, ENGINE_HOST, 0x68) << 32;
    if (semaphore.operation != 1) {
        REQUIRE(!semaphore.is_stamped && !bits(word, 20, 20), "an acquire has a release's bits: %#x", word);
        add_semaphore(channel, TASK_ACQUIRE, semaphore);
        return;
    }
    if (bits(word, 20, 20))
        wait_for_idle(channel);
    REQUIRE(!channel->unawaited, "a release could overtake %s work, for want of a wait for idle",
            engine_names[channel->unawaited]);
    add_semaphore(channel, TASK_RELEASE, semaphore);
}

static enum engine engine_on(uint32_t subchannel)
{
    REQUIRE(subchannel == 1 || subchannel == 4, "subchannel %u has no engine", subchannel);
    return subchannel == 1 ? ENGINE_COMPUTE : ENGINE_COPY;
}

static void set_object(struct channel *channel, uint32_t subchannel, uint32_t class)
{
    const enum engine engine = engine_on(subchannel);
    const bool is_compute = engine == ENGINE_COMPUTE;
    REQUIRE(class == (is_compute ? the_chip()->compute : the_chip()->copy) &&
                rm_child(channel->object, is_compute ? COMPUTE : COPY),
            "SET_OBJECT: the channel has no %s object of class %#x", engine_names[engine], class);
    channel->is_bound[engine] = true;
}

/* ---- Copies ---- */

static void read_pattern(const struct channel *channel, struct copy *copy)
{
    const uint32_t remap = method_value(channel, ENGINE_COPY, 0x708), bytes = bits(remap, 17, 16) + 1;
    for (int i = 0; i <= (int)bits(remap, 25, 24); i++) {
        const uint32_t source = bits(remap, 4 * i + 2, 4 * i);
        REQUIRE(source == 4 || source == 5, "a fill's component %d is not a constant", i);
        const uint32_t constant = method_value(channel, ENGINE_COPY, source == 4 ? 0x700 : 0x704);
        memcpy(copy->pattern + copy->pattern_bytes, &constant, bytes);
        copy->pattern_bytes += bytes;
    }
    REQUIRE(copy->to % bytes == 0, "a fill of %u-byte components at %#lx is misaligned", bytes, copy->to);
    copy->line_bytes *= copy->pattern_bytes;
}

static void transfer(struct channel *channel, uint32_t word)
{
    const bool is_fill = bits(word, 10, 10), has_lines = bits(word, 9, 9);
    REQUIRE(bits(word, 1, 0) != 3 && bits(word, 8, 8) && (is_fill || bits(word, 7, 7)),
            "LAUNCH_DMA %#x is not a transfer in pitch layout", word);
    REQUIRE(channel->unawaited != ENGINE_COMPUTE,
            "a copy could overlap a launch, for want of a wait for idle");
    REQUIRE(!channel->unawaited || bits(word, 1, 0) == 2, "a pipelined copy could overlap the one before it");
    channel->unawaited = ENGINE_COPY;

    struct task *task = task_add(channel, TASK_COPY);
    struct copy *copy = &task->copy;
    copy->to = method_pair(channel, ENGINE_COPY, 0x408);
    copy->line_bytes = method_value(channel, ENGINE_COPY, 0x418);
    copy->lines = has_lines ? method_value(channel, ENGINE_COPY, 0x41c) : 1;
    if (is_fill)
        read_pattern(channel, copy);
    REQUIRE(copy->line_bytes && copy->lines && copy->line_bytes <= UINT32_MAX,
            "a copy of %lu lines of %lu bytes", copy->lines, copy->line_bytes);
    copy->to_pitch = has_lines ? method_value(channel, ENGINE_COPY, 0x414) : copy->line_bytes;
    REQUIRE(copy->to_pitch >= copy->line_bytes, "a copy's lines overlap");
    const uint64_t to_bytes = (copy->lines - 1) * copy->to_pitch + copy->line_bytes;
    task_claim(channel, task, copy->to, to_bytes, "a copy's target");
    if (is_fill)
        return;
    copy->from = method_pair(channel, ENGINE_COPY, 0x400);
    copy->from_pitch = has_lines ? method_value(channel, ENGINE_COPY, 0x410) : 0;
    const uint64_t from_bytes = (copy->lines - 1) * copy->from_pitch + copy->line_bytes;
    task_claim(channel, task, copy->from, from_bytes, "a copy's source");
    REQUIRE(!overlap(copy->to, to_bytes, copy->from, from_bytes), "a copy's source and target overlap");
}

static void launch_dma(struct channel *channel, uint32_t word)
{
    if (bits(word, 1, 0))
        transfer(channel, word);
    const uint32_t type = bits(word, 4, 3);
    if (!type)
        return;
    REQUIRE(type != 3 && bits(word, 2, 2), "LAUNCH_DMA %#x interrupts, or releases without a flush", word);
    REQUIRE(channel->unawaited != ENGINE_COMPUTE, "the copy engine's release could overtake a launch");
    struct semaphore semaphore = {method_pair(channel, ENGINE_COPY, 0x240),
                                  method_value(channel, ENGINE_COPY, 0x248), .is_wide = bits(word, 27, 27),
                                  .is_stamped = type == 2};
    if (semaphore.is_wide)
        semaphore.value |= (uint64_t)method_value(channel, ENGINE_COPY, 0x24c) << 32;
    add_semaphore(channel, TASK_RELEASE, semaphore);
}

/* ---- Launches ---- */

static void launch(struct channel *channel, uint32_t action)
{
    REQUIRE(action == 3 || action == 10, "launch action %u does not both invalidate and schedule", action);
    REQUIRE(!channel->is_launch_running && channel->unawaited != ENGINE_COPY,
            "a launch could overlap %s work, for want of a wait for idle", engine_names[channel->unawaited]);
    channel->unawaited = ENGINE_COMPUTE;
    channel->is_launch_running = true;
    decode_qmd(channel, (uint64_t)method_value(channel, ENGINE_COMPUTE, 0x2b4) << 8);
    channel->is_set[ENGINE_COMPUTE][0x2b4 / 4] = false;
}

static void invalidate(struct channel *channel, uint32_t word)
{
    if (bits(word, 0, 0))
        task_add(channel, TASK_FORGET_CODE);
    channel->is_data_fresh |= bits(word, 4, 4);
    channel->are_constants_fresh |= bits(word, 12, 12);
}

/* ---- The stream ---- */

static void send(struct channel *channel, uint32_t subchannel, uint32_t offset, uint32_t value)
{
    if (nvsim.tamper_method)
        nvsim.tamper_method(&offset, &value);
    const enum engine engine = offset < 0x100 ? ENGINE_HOST : engine_on(subchannel);
    const struct method *method = find_method(engine, offset);
    trace(2, "  channel %#x, subchannel %u: %s = %#x", channel->object->handle, subchannel, method->name,
          value);
    REQUIRE(!engine || channel->is_bound[engine], "%s comes before its subchannel's SET_OBJECT",
            method->name);
    REQUIRE(!(value & ~method->mask), "%s = %#x has bits outside %#x", method->name, value, method->mask);
    channel->state[engine][offset / 4] = value;
    channel->is_set[engine][offset / 4] = true;

    switch (offset) { /* no two engines share one of these */
    case 0x000:
        set_object(channel, subchannel, value);
        break;
    case 0x06c:
        host_semaphore(channel, value);
        break;
    case 0x078:
        wait_for_idle(channel);
        break;
    case 0x110:
        channel->is_launch_running = false;
        break;
    case 0x21c:
    case 0x1698:
        invalidate(channel, value);
        break;
    case 0x2bc:
    case 0x2c0:
        launch(channel, value);
        break;
    case 0x300:
        launch_dma(channel, value);
        break;
    }
}

/* Returns the number of words that the header and its data take. */
static uint32_t send_packet(struct channel *channel, const uint32_t *words, uint32_t left)
{
    enum {
        INCREMENTING = 1,
        IMMEDIATE = 4,
    };
    const uint32_t header = words[0], kind = bits(header, 31, 29), count = bits(header, 28, 16);
    const uint32_t subchannel = bits(header, 15, 13), offset = 4 * bits(header, 12, 0);
    if (kind == IMMEDIATE) {
        send(channel, subchannel, offset, count);
        return 1;
    }
    REQUIRE(kind == INCREMENTING && count, "%#x is not the header of a method", header);
    REQUIRE(count < left, "the data of header %#x run past the end of their ring entry", header);
    for (uint32_t i = 0; i < count; i++)
        send(channel, subchannel, offset + 4 * i, words[1 + i]);
    return 1 + count;
}

void decode_entry(struct channel *channel, uint32_t index)
{
    struct task *start = task_add(channel, TASK_ENTRY);
    start->next_entry = (index + 1) % channel->entries;
    const uint64_t entry =
        *(const uint64_t *)task_hold(channel, start, channel->ring + 8 * index, 8, "a ring entry");
    const uint64_t address = entry & (((uint64_t)1 << 40) - 4);
    const uint32_t count = bits(entry, 62, 42);
    trace(2, "channel %#x, entry %u: %u words at %#lx", channel->object->handle, index, count, address);
    REQUIRE(count && !bits(entry, 1, 0) && !bits(entry, 40, 40),
            "ring entry %#lx is not a plain run of methods", entry);

    /* Words must last until the task that they lead to has run. */
    const uint32_t *words = reach(channel->space, address, 4 * count, "a run of methods");
    for (uint32_t at = 0, held = 0; at < count;) {
        const struct task *before = channel->last;
        at += send_packet(channel, words + at, count - at);
        if (channel->last == before && at == count)
            task_add(channel, TASK_NONE);
        if (channel->last != before) {
            task_hold(channel, before->next, address + 4 * held, 4 * (at - held), "a run of methods");
            held = at;
        }
    }
}
