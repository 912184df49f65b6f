/* The fields are as in clc3c0qmd.h, clc6c0qmd.h, clcbc0qmd.h and clcdc0qmd.h of NVIDIA's open-gpu-doc. */
#include "gpu/direct/descriptor.h"

#include <assert.h>
#include <string.h>

/* A value is stored less its lowest `shift` bits. In an array, the next one lies `step` bits on. A version
 * that lacks a field has it all zero. */
typedef struct field {
    uint16_t high, low;
    uint8_t shift, step;
} field;

struct lam_descriptor_layout {
    int major, minor, group;
    field major_at, minor_at, group_at, type, caches_globals, has_no_call_limit;
    field forgets_textures, forgets_data, membar;
    field grid[3], block[3], code, registers, barriers, local;
    field shared, least_carve_out, most_carve_out, best_carve_out;
    field bank, bank_bytes, has_bank, forgets_bank;
};

#define BEFORE_HOPPER                                                                             \
    .major_at = {583, 580}, .minor_at = {579, 576}, .caches_globals = {134, 134},                 \
    .has_no_call_limit = {378, 378}, .forgets_textures = {188, 188}, .forgets_data = {189, 189},  \
    .membar = {369, 368}, .grid = {{415, 384}, {431, 416}, {463, 448}},                           \
    .block = {{607, 592}, {623, 608}, {639, 624}}, .code = {1584, 1536}, .registers = {656, 648}, \
    .shared = {561, 544}, .bank = {1072, 1024, 0, 64}, .bank_bytes = {1087, 1075, 4, 64},         \
    .has_bank = {640, 640, 0, 1}, .forgets_bank = {1074, 1074, 0, 64}

const lam_descriptor_layout lam_descriptor_2_2 = {
    .major = 2,
    .minor = 2,
    BEFORE_HOPPER,
    .barriers = {959, 955},
    .local = {983, 960},
    .least_carve_out = {568, 562},
    .most_carve_out = {575, 569},
    .best_carve_out = {663, 657},
};

const lam_descriptor_layout lam_descriptor_3_0 = {
    .major = 3,
    BEFORE_HOPPER,
    .barriers = {767, 763},
    .local = {1623, 1600},
    .least_carve_out = {567, 562},
    .most_carve_out = {574, 569},
    .best_carve_out = {662, 657},
};

const lam_descriptor_layout lam_descriptor_4_0 = {
    .major = 4,
    .major_at = {583, 580},
    .minor_at = {579, 576},
    .type = {25, 23},
    .has_no_call_limit = {568, 568},
    .forgets_textures = {604, 604},
    .forgets_data = {605, 605},
    .membar = {1137, 1136},
    .grid = {{1055, 1024}, {1071, 1056}, {1103, 1088}},
    .block = {{1167, 1152}, {1183, 1168}, {1199, 1184}},
    .code = {1272, 1216},
    .registers = {1208, 1200},
    .barriers = {1215, 1211},
    .local = {567, 544},
    .shared = {601, 584},
    .least_carve_out = {613, 608},
    .most_carve_out = {619, 614},
    .best_carve_out = {625, 620},
    .bank = {1586, 1536, 6, 64},
    .bank_bytes = {1599, 1587, 4, 64},
    .has_bank = {416, 416, 0, 4},
    .forgets_bank = {419, 419, 0, 4},
};

const lam_descriptor_layout lam_descriptor_5_0 = {
    .major = 5,
    .group = 0x1f,
    .major_at = {471, 468},
    .minor_at = {467, 464},
    .group_at = {149, 144},
    .type = {153, 151},
    .has_no_call_limit = {456, 456},
    .forgets_textures = {474, 474},
    .forgets_data = {475, 475},
    .membar = {625, 624},
    .grid = {{1279, 1248}, {1295, 1280}, {1327, 1312}},
    .block = {{1103, 1088}, {1119, 1104}, {1127, 1120}},
    .code = {1076, 1024, 4},
    .registers = {1136, 1128},
    .barriers = {1141, 1137},
    .local = {1215, 1200, 4},
    .shared = {1162, 1152, 7},
    .least_carve_out = {1168, 1163},
    .most_carve_out = {1174, 1169},
    .best_carve_out = {1180, 1175},
    .bank = {1394, 1344, 6, 64},
    .bank_bytes = {1407, 1395, 4, 64},
    .has_bank = {1856, 1856, 0, 4},
    .forgets_bank = {1859, 1859, 0, 4},
};

/* A value that does not fit must never reach the card cut short. */
static void set_at(uint32_t *words, field f, int index, uint64_t value)
{
    if (f.high == 0)
        return;
    const int low = f.low + index * f.step, width = f.high - f.low + 1;
    assert(value % (1U << f.shift) == 0 && value >> f.shift >> width == 0 && low % 32 + width <= 64);
    const uint64_t bits = value >> f.shift << low % 32;
    words[low / 32] |= (uint32_t)bits;
    words[low / 32 + 1] |= (uint32_t)(bits >> 32);
}

static void set(uint32_t *words, field f, uint64_t value)
{
    set_at(words, f, 0, value);
}

void lam_descriptor_encode(const lam_descriptor_layout *layout, const lam_descriptor *launch,
                           uint32_t words[LAM_DESCRIPTOR_BYTES / 4])
{
    enum {
        PLAIN_GRID = 2,
        SYSTEM_MEMBAR = 1
    };
    memset(words, 0, LAM_DESCRIPTOR_BYTES);
    set(words, layout->major_at, layout->major);
    set(words, layout->minor_at, layout->minor);
    set(words, layout->group_at, layout->group);
    set(words, layout->type, PLAIN_GRID);
    set(words, layout->caches_globals, true);
    set(words, layout->has_no_call_limit, true);

    /* A launch sees all that came before it, and leaves all that it wrote where the host sees it. */
    set(words, layout->forgets_textures, true);
    set(words, layout->forgets_data, true);
    set(words, layout->membar, SYSTEM_MEMBAR);

    for (int axis = 0; axis < 3; axis++) {
        set(words, layout->grid[axis], launch->grid[axis]);
        set(words, layout->block[axis], launch->block[axis]);
    }
    set(words, layout->code, launch->code);
    set(words, layout->registers, launch->registers);
    set(words, layout->barriers, launch->barriers);
    set(words, layout->local, launch->local_bytes);
    set(words, layout->shared, launch->shared_bytes);
    set(words, layout->least_carve_out, launch->least_carve_out / 4096 + 1);
    set(words, layout->most_carve_out, launch->most_carve_out / 4096 + 1);
    set(words, layout->best_carve_out, launch->best_carve_out / 4096 + 1);
    for (int i = 0; i < LAM_CUBIN_BANKS; i++) {
        if (!launch->banks[i].bytes)
            continue;
        set_at(words, layout->bank, i, launch->banks[i].address);
        set_at(words, layout->bank_bytes, i, launch->banks[i].bytes);
        set_at(words, layout->has_bank, i, true);
        set_at(words, layout->forgets_bank, i, true);
    }
}
