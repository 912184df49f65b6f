#include "gpu/direct/gate.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "gpu/direct/status.h"

_Static_assert(sizeof(void *) != 8 ||
                   (sizeof(struct nv_card) == 72 && sizeof(struct nv_alloc) == 48 &&
                    sizeof(struct nv_map) == 56 && sizeof(struct nv_device_params) == 56 &&
                    sizeof(struct nv_memory_params) == 128 && sizeof(struct nv_channel_params) == 368),
               "the driver's layouts");

typedef struct allowed {
    uint32_t number;
    const char *name;
} allowed;

/* clang-format off */
#define ALLOW(name) {name, #name}
/* clang-format on */

static const allowed requests[] = {
    ALLOW(NV_ESC_CHECK_VERSION_STR),
    ALLOW(NV_ESC_CARD_INFO),
    ALLOW(NV_ESC_REGISTER_FD),
    ALLOW(NV_ESC_RM_ALLOC),
    ALLOW(NV_ESC_RM_CONTROL),
    ALLOW(NV_ESC_RM_MAP_MEMORY),
    ALLOW(NV_ESC_RM_FREE),
    ALLOW(UVM_INITIALIZE),
    ALLOW(UVM_MM_INITIALIZE),
    ALLOW(UVM_REGISTER_GPU),
    ALLOW(UVM_UNREGISTER_GPU),
    ALLOW(UVM_REGISTER_GPU_VASPACE),
    ALLOW(UVM_UNREGISTER_GPU_VASPACE),
    ALLOW(UVM_REGISTER_CHANNEL),
    ALLOW(UVM_UNREGISTER_CHANNEL),
    ALLOW(UVM_CREATE_EXTERNAL_RANGE),
    ALLOW(UVM_MAP_EXTERNAL_ALLOCATION),
    ALLOW(UVM_FREE),
    {0},
};

static const allowed classes[] = {
    ALLOW(NV01_ROOT_CLIENT),       ALLOW(NV01_DEVICE_0),          ALLOW(NV20_SUBDEVICE_0),
    ALLOW(NV01_MEMORY_SYSTEM),     ALLOW(NV01_MEMORY_LOCAL_USER), ALLOW(FERMI_VASPACE_A),
    ALLOW(KEPLER_CHANNEL_GROUP_A), ALLOW(FERMI_CONTEXT_SHARE_A),  {0},
};

static const allowed controls[] = {
    ALLOW(NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2),
    ALLOW(NV0080_CTRL_CMD_GPU_GET_CLASSLIST),
    ALLOW(NV2080_CTRL_CMD_GPU_GET_NAME_STRING),
    ALLOW(NV2080_CTRL_CMD_GPU_GET_GID_INFO),
    ALLOW(NV2080_CTRL_CMD_GR_GET_INFO),
    ALLOW(NV2080_CTRL_CMD_FB_GET_INFO_V2),
    ALLOW(NVA06C_CTRL_CMD_GPFIFO_SCHEDULE),
    ALLOW(NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN),
    {0},
};

static const char *find(const allowed *list, uint32_t number)
{
    while (list->name && list->number != number)
        list++;
    return list->name;
}

static const char *find_class(const lam_chip *chip, uint32_t id)
{
    const char *name = find(classes, id);
    if (name || !chip)
        return name;
    const allowed own[] = {{chip->compute, "the compute class"},
                           {chip->copy, "the copy class"},
                           {chip->channel, "the channel class"},
                           {chip->usermode, "the doorbell class"},
                           {0}};
    return find(own, id);
}

/* Names the request for messages, and says whether it is allowed. */
static bool admit(const lam_chip *chip, uint32_t request, const void *params, size_t bytes, char *what,
                  size_t size)
{
    const char *name = find(requests, request);
    if (!name) {
        lam_format(what, size, "request 0x%x", request & ~NV_UVM);
        return false;
    }
    lam_format(what, size, "%s", name);
    if (request == NV_ESC_RM_ALLOC && bytes == sizeof(struct nv_alloc)) {
        const uint32_t id = ((const struct nv_alloc *)params)->class_id;
        name = find_class(chip, id);
        lam_append(what, size, " of %s (0x%x)", name ? name : "a class", id);
        return name;
    }
    if (request == NV_ESC_RM_CONTROL && bytes == sizeof(struct nv_control)) {
        const uint32_t command = ((const struct nv_control *)params)->command;
        name = find(controls, command);
        lam_append(what, size, " %s (0x%x)", name ? name : "command", command);
        return name;
    }
    return request != NV_ESC_RM_ALLOC && request != NV_ESC_RM_CONTROL;
}

lam_status lam_nv_request(const lam_chip *chip, int fd, uint32_t request, void *params, size_t bytes,
                          const uint32_t *status, lam_error *err)
{
    char what[128];
    if (!admit(chip, request, params, bytes, what, sizeof what))
        return lam_fail(err, LAM_ERR_INTERNAL, "%s is not on the allow-list, and was not made", what);

    const unsigned long number =
        request & NV_UVM ? request & ~NV_UVM : _IOC(_IOC_READ | _IOC_WRITE, 'F', request, bytes);
    int result, tries = 100;
    do
        result = ioctl(fd, number, params);
    while (result < 0 && errno == EINTR && --tries > 0);
    if (result < 0)
        return lam_fail(err, errno == ENOMEM ? LAM_ERR_MEMORY : LAM_ERR_BACKEND, "%s was refused: %s", what,
                        strerror(errno));

    const lam_status outcome = status ? lam_nv_outcome(*status) : LAM_OK;
    if (outcome)
        lam_error_set(err, outcome, "%s failed with %s (0x%x)", what, lam_nv_status_name(*status).text,
                      *status);
    return outcome;
}
