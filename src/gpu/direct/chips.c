#include "gpu/direct/chips.h"

#include <stdlib.h>

enum {
    SEND_SIGNALING_PCAS_B = 0x2bc,
    SEND_SIGNALING_PCAS2_B = 0x2c0, /* which Turing lacks: it would end the channel there */
};

static const lam_bank_layout first_bank = {0x0, 0xc, 0x18, 0x20, 0x28, 0x2c, 0x10c};
static const lam_bank_layout hopper_bank = {0x0, 0xc, 0, 0x20, 0x28, 0x2c, 0x10c};
static const lam_bank_layout blackwell_bank = {0x360, 0x370, 0x2f0, 0x2f8, 0x37c, 0x2ac, 0x2d0};

/* clang-format off */
static const lam_chip chips[] = {
    /*                    sm   tested compute copy    channel usermode bar1  engines trigger */
    {"Turing",            75,  false, 0xc5c0, 0xc5b5, 0xc46f, 0xc461, false, false, SEND_SIGNALING_PCAS_B,
     &lam_descriptor_2_2, &first_bank,     0,    16, {32, 64}},
    {"Ampere (GA100)",    80,  false, 0xc6c0, 0xc6b5, 0xc56f, 0xc461, false, true,  SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_3_0, &first_bank,     1024, 32, {8, 16, 32, 64, 100, 132, 164}},
    {"Ampere (GA10x)",    86,  false, 0xc7c0, 0xc7b5, 0xc56f, 0xc461, false, false, SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_3_0, &first_bank,     1024, 16, {8, 16, 32, 64, 100}},
    {"Ada",               89,  false, 0xc9c0, 0xc7b5, 0xc56f, 0xc461, false, false, SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_3_0, &first_bank,     1024, 24, {8, 16, 32, 64, 100}},
    {"Hopper",            90,  true,  0xcbc0, 0xc8b5, 0xc86f, 0xc661, true,  true,  SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_4_0, &hopper_bank,    1024, 32, {8, 16, 32, 64, 100, 132, 164, 196, 228}},
    {"Blackwell (GB10x)", 100, false, 0xcdc0, 0xc9b5, 0xc96f, 0xc661, true,  false, SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_5_0, &blackwell_bank, 1024, 32, {8, 16, 32, 64, 100, 132, 164, 196, 228}},
    {"Blackwell (GB20x)", 120, false, 0xcec0, 0xcab5, 0xca6f, 0xc761, true,  false, SEND_SIGNALING_PCAS2_B,
     &lam_descriptor_5_0, &blackwell_bank, 1024, 24, {8, 16, 32, 64, 100}},
};

static const lam_driver_abi drivers[] = {
    {535, 0,  132, 2, 54,  32,  false},
    {550, 54, 132, 2, 55,  256, false},
    {570, 0,  132, 2, 57,  256, false},
    {575, 0,  132, 3, 57,  256, false},
    {580, 0,  132, 3, 128, 256, false},
    {590, 0,  132, 3, 128, 256, true},
    {595, 0,  68,  3, 128, 256, true},
};
/* clang-format on */

/* A card lists older channel classes too, so only its newest compute class tells which it is. */
const lam_chip *lam_chip_find(const uint32_t *classes, int count)
{
    uint32_t compute = 0;
    for (int i = 0; i < count; i++)
        if ((classes[i] & 0xff) == 0xc0 && classes[i] <= 0xffff && classes[i] > compute)
            compute = classes[i];
    for (size_t i = 0; i < sizeof chips / sizeof chips[0]; i++)
        if (chips[i].compute == compute)
            return &chips[i];
    return NULL;
}

int lam_chip_carve_out(const lam_chip *chip, int64_t bytes)
{
    const uint8_t *kib = chip->carve_outs_kib;
    while (kib[1] && kib[0] * 1024 < bytes)
        kib++;
    return *kib * 1024;
}

/* UVM's requests carry no size, so that a driver would misread a layout of another version in silence. */
lam_status lam_driver_abi_find(const char *version, const lam_driver_abi **out, lam_error *err)
{
    char *end, known[96] = "";
    const long major = strtol(version, &end, 10), minor = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
    for (size_t i = 0; i < sizeof drivers / sizeof drivers[0]; i++) {
        *out = &drivers[i];
        if (major == drivers[i].major && minor >= drivers[i].least_minor)
            return LAM_OK;
        lam_append(known, sizeof known, "%s%d", i ? ", " : "", drivers[i].major);
        if (drivers[i].least_minor)
            lam_append(known, sizeof known, " from %d.%d", drivers[i].major, drivers[i].least_minor);
    }
    *out = NULL;
    return lam_fail(err, LAM_ERR_BACKEND,
                    "NVIDIA's kernel driver is version %s, and only %s are known; use --backend cuda",
                    version, known);
}
