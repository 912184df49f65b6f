/* Launch descriptors (QMDs): the headers clc3c0qmd.h, clc6c0qmd.h, clcbc0qmd.h and clcdc0qmd.h. */
#include <string.h>

#include "parts.h"

enum version {
    V2,
    V3,
    V4,
    V5,
};

enum name {
    MAJOR,
    MINOR,
    TYPE,
    GROUP_ID,
    GLOBAL_CACHING,
    CALL_LIMIT,
    SAMPLER_INDEX,
    MEMBAR,
    INVALIDATE_TEXTURES,
    INVALIDATE_DATA,
    INVALIDATE_CODE,
    INVALIDATE_CONSTANTS,
    GRID_X,
    GRID_Y,
    GRID_Z,
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    SHARED,
    CARVE_MIN,
    CARVE_MAX,
    CARVE_TARGET,
    REGISTERS,
    BARRIERS,
    LOCAL_LOW,
    LOCAL_HIGH,
    PROGRAM_LOWER,
    PROGRAM_UPPER,
    BANK_VALID,
    BANK_INVALIDATE,
    BANK_LOWER,
    BANK_UPPER,
    BANK_SIZE,
};

/* Bits high to low hold the value >> shift. Each further bank's lie `stride` bits on. */
struct place {
    uint16_t high, low, shift, stride;
};

#define FIELD(name, ...) [name] = {#name, {__VA_ARGS__}}
static const struct {
    const char *name;
    struct place places[4];
} fields[] = {
    FIELD(MAJOR, {583, 580}, {583, 580}, {583, 580}, {471, 468}),
    FIELD(MINOR, {579, 576}, {579, 576}, {579, 576}, {467, 464}),
    FIELD(TYPE, {0}, {0}, {25, 23}, {153, 151}),
    FIELD(GROUP_ID, {133, 128}, {133, 128}, {21, 16}, {149, 144}),
    FIELD(GLOBAL_CACHING, {134, 134}, {134, 134}),
    FIELD(CALL_LIMIT, {378, 378}, {378, 378}, {568, 568}, {456, 456}),
    FIELD(SAMPLER_INDEX, {382, 382}, {382, 382}, {569, 569}, {457, 457}),
    FIELD(MEMBAR, {369, 368}, {369, 368}, {1137, 1136}, {625, 624}),
    FIELD(INVALIDATE_TEXTURES, {188, 186}, {188, 186}, {604, 602}, {474, 472}),
    FIELD(INVALIDATE_DATA, {189, 189}, {189, 189}, {605, 605}, {475, 475}),
    FIELD(INVALIDATE_CODE, {190, 190}, {190, 190}, {606, 606}, {476, 476}),
    FIELD(INVALIDATE_CONSTANTS, {191, 191}, {191, 191}, {607, 607}, {477, 477}),
    FIELD(GRID_X, {415, 384}, {415, 384}, {1055, 1024}, {1279, 1248}),
    FIELD(GRID_Y, {431, 416}, {431, 416}, {1071, 1056}, {1295, 1280}),
    FIELD(GRID_Z, {463, 448}, {463, 448}, {1103, 1088}, {1327, 1312}),
    FIELD(BLOCK_X, {607, 592}, {607, 592}, {1167, 1152}, {1103, 1088}),
    FIELD(BLOCK_Y, {623, 608}, {623, 608}, {1183, 1168}, {1119, 1104}),
    FIELD(BLOCK_Z, {639, 624}, {639, 624}, {1199, 1184}, {1127, 1120}),
    FIELD(SHARED, {561, 544}, {561, 544}, {601, 584}, {1162, 1152, 7}),
    FIELD(CARVE_MIN, {568, 562}, {567, 562}, {613, 608}, {1168, 1163}),
    FIELD(CARVE_MAX, {575, 569}, {574, 569}, {619, 614}, {1174, 1169}),
    FIELD(CARVE_TARGET, {663, 657}, {662, 657}, {625, 620}, {1180, 1175}),
    FIELD(REGISTERS, {656, 648}, {656, 648}, {1208, 1200}, {1136, 1128}),
    FIELD(BARRIERS, {959, 955}, {767, 763}, {1215, 1211}, {1141, 1137}),
    FIELD(LOCAL_LOW, {951, 928}, {759, 736}, {535, 512}, {1199, 1184, 4}),
    FIELD(LOCAL_HIGH, {983, 960}, {1623, 1600}, {567, 544}, {1215, 1200, 4}),
    FIELD(PROGRAM_LOWER, {1567, 1536}, {1567, 1536}, {1247, 1216}, {1055, 1024, 4}),
    FIELD(PROGRAM_UPPER, {1584, 1568, 32}, {1584, 1568, 32}, {1272, 1248, 32}, {1076, 1056, 36}),
    FIELD(BANK_VALID, {640, 640, 0, 1}, {640, 640, 0, 1}, {416, 416, 0, 4}, {1856, 1856, 0, 4}),
    FIELD(BANK_INVALIDATE, {1074, 1074, 0, 64}, {1074, 1074, 0, 64}, {419, 419, 0, 4}, {1859, 1859, 0, 4}),
    FIELD(BANK_LOWER, {1055, 1024, 0, 64}, {1055, 1024, 0, 64}, {1567, 1536, 6, 64}, {1375, 1344, 6, 64}),
    FIELD(BANK_UPPER, {1072, 1056, 32, 64}, {1072, 1056, 32, 64}, {1586, 1568, 38, 64}, {1394, 1376, 38, 64}),
    FIELD(BANK_SIZE, {1087, 1075, 4, 64}, {1087, 1075, 4, 64}, {1599, 1587, 4, 64}, {1407, 1395, 4, 64}),
};

struct qmd {
    enum version version;
    uint32_t words[96]; /* each field is cleared as it is read, so that only stray bits remain */
};

static uint64_t take_bank(struct qmd *qmd, enum name name, int bank)
{
    const struct place place = fields[name].places[qmd->version];
    if (!place.high)
        return 0;
    const int low = place.low + bank * place.stride, width = place.high - place.low + 1;
    const uint64_t value = bits(qmd->words[low / 32], low % 32 + width - 1, low % 32);
    qmd->words[low / 32] ^= value << low % 32;
    if (value)
        trace(2, place.stride ? "      %s = %#lx, of bank %d" : "      %s = %#lx", fields[name].name,
              value << place.shift, bank);
    return value << place.shift;
}

static uint64_t take(struct qmd *qmd, enum name name)
{
    return take_bank(qmd, name, 0);
}

const struct bank_layout *the_bank_layout(void)
{
    static const struct bank_layout turing = {0x0, 0xc, 0x18, 0x20, 0x28, 0x2c, 0x160},
                                    hopper = {0x0, 0xc, 0, 0x20, 0x28, 0x2c, 0x210},
                                    blackwell = {0x360, 0x370, 0, 0x2f8, 0x37c, 0, 0x380};
    return the_chip()->sm < 90 ? &turing : the_chip()->sm == 90 ? &hopper : &blackwell;
}

static void read_header(struct qmd *qmd)
{
    const uint32_t major = take(qmd, MAJOR), minor = take(qmd, MINOR), type = take(qmd, TYPE);
    REQUIRE(major == qmd->version + 2 && (qmd->version == V2 ? minor == 2 || minor == 3 : minor == 0),
            "QMD version %u.%u is not that of class %#x", major, minor, the_chip()->compute);
    REQUIRE(qmd->version < V4 || type == 2, "QMD_TYPE %u is not a plain grid", type);
    REQUIRE(take(qmd, CALL_LIMIT), "the QMD limits the depth of calls");
    REQUIRE(take(qmd, GLOBAL_CACHING) || qmd->version >= V4, "the QMD turns off global caching");
    REQUIRE(take(qmd, MEMBAR) == 1, "without a system membar, the host may not see what a launch wrote");
    take(qmd, GROUP_ID);
    take(qmd, SAMPLER_INDEX);
    take(qmd, INVALIDATE_TEXTURES);
}

static void read_shape(struct qmd *qmd, struct launch *launch)
{
    const uint32_t *grid = launch->grid, *block = launch->block;
    for (int axis = 0; axis < 3; axis++) {
        launch->grid[axis] = take(qmd, GRID_X + axis);
        launch->block[axis] = take(qmd, BLOCK_X + axis);
    }
    const uint64_t threads = (uint64_t)block[0] * block[1] * block[2];
    REQUIRE(grid[0] && grid[0] <= INT32_MAX && grid[1] && grid[2], "a grid of %u x %u x %u", grid[0], grid[1],
            grid[2]);
    REQUIRE(threads && threads <= 1024 && block[2] <= 64, "a block of %u x %u x %u", block[0], block[1],
            block[2]);

    /* Each quarter of a multiprocessor gives whole warps registers in eights. */
    launch->registers = take(qmd, REGISTERS);
    launch->barriers = take(qmd, BARRIERS);
    REQUIRE(launch->registers && launch->registers <= 255 &&
                round_up(launch->registers, 8) * round_up(threads, 4 * 32) <= 65536,
            "%lu threads of %u registers do not fit a multiprocessor", threads, launch->registers);
    REQUIRE(launch->barriers <= 16, "%u barriers", launch->barriers);
}

static uint32_t carve_out_kib(struct qmd *qmd, enum name name)
{
    static const uint32_t legal[] = {0, 8, 16, 32, 64, 100, 132, 164, 196, 228};
    const int64_t kib = 4 * ((int64_t)take(qmd, name) - 1);
    for (size_t i = qmd->version == V2 ? 3 : 0; i < COUNT(legal) && legal[i] <= the_chip()->shared_kib; i++)
        if (legal[i] == kib)
            return kib;
    nvsim_violation("%s: this chip has no carve-out of %ld KiB", fields[name].name, kib);
}

static void read_shared(struct qmd *qmd, struct launch *launch)
{
    const uint32_t bytes = launch->shared_bytes = take(qmd, SHARED);
    const uint32_t min = carve_out_kib(qmd, CARVE_MIN), target = carve_out_kib(qmd, CARVE_TARGET),
                   max = carve_out_kib(qmd, CARVE_MAX);
    REQUIRE(bytes % (qmd->version == V2 ? 256 : 128) == 0, "%u shared bytes are not whole units", bytes);
    REQUIRE(bytes <= min * KIB && min <= target && target <= max,
            "%u shared bytes, with carve-outs of %u, %u and %u KiB", bytes, min, target, max);
}

static void read_local(struct qmd *qmd, struct channel *channel, struct task *task)
{
    const struct chip *chip = the_chip();
    const uint64_t low = take(qmd, LOCAL_LOW), high = task->launch.local_bytes = take(qmd, LOCAL_HIGH);
    if (!low && !high)
        return;
    const uint64_t per_tpc = method_pair(channel, ENGINE_COMPUTE, 0x2e4);
    REQUIRE((low | high) % 16 == 0 && round_up((low + high) * 32, 512) * chip->warps * 2 <= per_tpc,
            "%#lx local bytes a thread do not fit the %#lx of a TPC", low + high, per_tpc);
    REQUIRE(method_value(channel, ENGINE_COMPUTE, 0x2ec) >= 2 * chip->gpcs * chip->tpcs_per_gpc,
            "local memory is not for every multiprocessor");
    task_claim(channel, task, method_pair(channel, ENGINE_COMPUTE, 0x790),
               per_tpc * chip->gpcs * chip->tpcs_per_gpc, "local memory");
}

/* Returns bank 0. The others may yet be on their way, by a copy. */
static const char *read_banks(struct qmd *qmd, struct channel *channel, struct task *task)
{
    struct launch *launch = &task->launch;
    const bool are_fresh = take(qmd, INVALIDATE_CONSTANTS) || channel->are_constants_fresh;
    for (int i = 0; i < 8; i++) {
        const uint64_t address = take_bank(qmd, BANK_LOWER, i) | take_bank(qmd, BANK_UPPER, i);
        const uint64_t bytes = take_bank(qmd, BANK_SIZE, i), is_fresh = take_bank(qmd, BANK_INVALIDATE, i);
        if (!take_bank(qmd, BANK_VALID, i)) {
            REQUIRE(i && !address && !bytes, "constant bank %d is not marked valid", i);
            continue;
        }
        REQUIRE(address % (qmd->version == V2 ? 256 : 64) == 0 && bytes && bytes <= 64 * KIB,
                "constant bank %d at %#lx + %#lx is misaligned, empty or too large", i, address, bytes);
        REQUIRE(i || is_fresh || are_fresh, "constant bank 0 may be stale in the cache");
        task_claim(channel, task, address, bytes, "a constant bank");
        launch->banks[i] = address;
        launch->bank_bytes[i] = bytes;
    }
    REQUIRE(launch->bank_bytes[0] >= the_bank_layout()->params, "constant bank 0 ends before its parameters");
    return task_hold(channel, task, launch->banks[0], launch->bank_bytes[0], "constant bank 0");
}

static void check_bank(const struct channel *channel, const struct launch *launch, const char *bank)
{
    const struct bank_layout *layout = the_bank_layout();
    REQUIRE(memcmp(bank + layout->block, launch->block, 12) == 0 &&
                memcmp(bank + layout->grid, launch->grid, 12) == 0,
            "constant bank 0 and the QMD differ on the block or the grid");

    const uint64_t shared = method_pair(channel, ENGINE_COMPUTE, 0x2a0),
                   local = method_pair(channel, ENGINE_COMPUTE, 0x7b0);
    const uint64_t shared_bytes = the_chip()->sm >= 90 ? 4 * GIB : 16 * MIB, local_bytes = 16 * MIB;
    REQUIRE(shared % shared_bytes == 0 && local % local_bytes == 0 &&
                !overlap(shared, shared_bytes, local, local_bytes),
            "the shared window at %#lx and the local one at %#lx are misaligned or overlap", shared, local);
    require_vacant(channel->space, shared, shared_bytes, "the shared window");
    require_vacant(channel->space, local, local_bytes, "the local window");
    REQUIRE((!layout->shared_window || memcmp(bank + layout->shared_window, &shared, 8) == 0) &&
                memcmp(bank + layout->local_window, &local, 8) == 0,
            "constant bank 0 and the channel differ on the windows");

    uint32_t stack;
    memcpy(&stack, bank + layout->stack, sizeof stack);
    REQUIRE(stack && stack % 16 == 0 && stack <= local_bytes,
            "the stack pointer %#x is not in the local window", stack);
}

void decode_qmd(struct channel *channel, uint64_t address)
{
    const int sm = the_chip()->sm;
    struct qmd qmd = {sm < 80 ? V2 : sm < 90 ? V3 : sm == 90 ? V4 : V5};
    const size_t bytes = qmd.version < V4 ? 256 : 384;
    memcpy(qmd.words, reach(channel->space, address, bytes, "a QMD"), bytes);
    if (nvsim.tamper_qmd)
        nvsim.tamper_qmd(qmd.words);
    read_header(&qmd);
    if (take(&qmd, INVALIDATE_CODE))
        task_add(channel, TASK_FORGET_CODE);
    REQUIRE(take(&qmd, INVALIDATE_DATA) || channel->is_data_fresh, "a launch may read stale data from L1");

    struct task *task = task_add(channel, TASK_LAUNCH);
    struct launch *launch = &task->launch;
    task_hold(channel, task, address, bytes, "a QMD");
    read_shape(&qmd, launch);
    read_shared(&qmd, launch);
    read_local(&qmd, channel, task);
    check_bank(channel, launch, read_banks(&qmd, channel, task));
    launch->program = take(&qmd, PROGRAM_LOWER) | take(&qmd, PROGRAM_UPPER);
    REQUIRE(launch->program % 128 == 0, "the program at %#lx is misaligned", launch->program);
    task_claim(channel, task, launch->program, 16 + PAGE, "a program");
    claim_pointers(channel, task);
    channel->is_data_fresh = channel->are_constants_fresh = false;

    for (size_t i = 0; i < COUNT(qmd.words); i++)
        REQUIRE(!qmd.words[i], "QMD bit %zu is set, outside the fields of a plain launch",
                32 * i + __builtin_ctz(qmd.words[i]));
}
