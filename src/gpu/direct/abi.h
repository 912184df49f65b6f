/* The part of NVIDIA's kernel interface that is used here, after the headers of open-gpu-kernel-modules. Each
 * struct is under its name there. Allocations have their newest layout, since a driver reads only as much of
 * it as it knows. */
#ifndef LAM_GPU_DIRECT_ABI_H
#define LAM_GPU_DIRECT_ABI_H

#include <stdint.h>

typedef uint32_t nv_handle;

typedef struct nv_uuid {
    uint8_t bytes[16];
} nv_uuid;

/* ---- Requests to the resource manager, on /dev/nvidiactl ---- */

enum {
    NV_ESC_RM_FREE = 0x29,
    NV_ESC_RM_CONTROL = 0x2a,
    NV_ESC_RM_ALLOC = 0x2b,
    NV_ESC_RM_MAP_MEMORY = 0x4e,
    NV_ESC_CARD_INFO = 0xc8,
    NV_ESC_REGISTER_FD = 0xc9,
    NV_ESC_CHECK_VERSION_STR = 0xd2,
};

struct nv_version { /* nv_ioctl_rm_api_version_t */
    uint32_t command, reply;
    char text[64];
};

#define NV_MAX_CARDS 32

struct nv_card { /* nv_ioctl_card_info_t */
    uint8_t is_valid;
    uint32_t domain;
    uint8_t bus, slot, function;
    uint16_t vendor, product;
    uint32_t gpu_id;
    uint16_t interrupt;
    uint64_t apertures[4];
    uint32_t minor;
    char node[10];
};

struct nv_free { /* NVOS00_PARAMETERS */
    nv_handle client, parent, object;
    uint32_t status;
};

struct nv_alloc { /* NVOS64_PARAMETERS */
    nv_handle client, parent, object;
    uint32_t class_id;
    void *params, *rights;
    uint32_t params_bytes, flags, status;
};

struct nv_control { /* NVOS54_PARAMETERS */
    nv_handle client, object;
    uint32_t command, flags;
    void *params;
    uint32_t params_bytes, status;
};

struct nv_map { /* nv_ioctl_nvos33_parameters_with_fd */
    nv_handle client, device, memory;
    uint64_t offset, bytes, cookie;
    uint32_t status, flags;
    int fd;
};

/* ---- Classes that all chips have ---- */

enum {
    NV01_MEMORY_SYSTEM = 0x3e,
    NV01_MEMORY_LOCAL_USER = 0x40,
    NV01_ROOT_CLIENT = 0x41,
    NV01_DEVICE_0 = 0x80,
    NV20_SUBDEVICE_0 = 0x2080,
    FERMI_CONTEXT_SHARE_A = 0x9067,
    FERMI_VASPACE_A = 0x90f1,
    KEPLER_CHANNEL_GROUP_A = 0xa06c,
};

enum {
    NV_ENGINE_GRAPHICS = 1,
    NV_ENGINE_COPY0 = 9,
};

struct nv_device_params { /* NV0080_ALLOC_PARAMETERS */
    uint32_t instance;
    nv_handle client, target_client, target_device;
    uint32_t flags;
    uint64_t space_bytes, space_range[2];
    uint32_t space_mode;
};

struct nv_space_params { /* NV_VASPACE_ALLOCATION_PARAMETERS */
    uint32_t index, flags;
    uint64_t rest[6];
};

struct nv_memory_params { /* NV_MEMORY_ALLOCATION_PARAMS */
    nv_handle owner;
    uint32_t type, flags, surface[3], attr, attr2, format[3];
    uint64_t range[2], bytes, alignment, rest[6];
};

struct nv_group_params { /* NV_CHANNEL_GROUP_ALLOCATION_PARAMETERS */
    nv_handle notifier, ecc_notifier, space;
    uint32_t engine, is_plugin;
};

struct nv_context_params { /* NV_CTXSHARE_ALLOCATION_PARAMETERS */
    nv_handle space;
    uint32_t flags, id;
};

struct nv_channel_params { /* NV_CHANNEL_ALLOC_PARAMS */
    nv_handle notifier, buffer;
    uint64_t ring;
    uint32_t ring_entries, flags;
    nv_handle context, space, userd[8];
    uint64_t userd_offset[8];
    uint32_t engine, rest[59];
};

struct nv_copy_params { /* NVB0B5_ALLOCATION_PARAMETERS */
    uint32_t version, engine;
};

struct nv_usermode_params { /* NV_HOPPER_USERMODE_A_PARAMS */
    uint8_t is_in_bar1, is_privileged;
};

struct nv_notification { /* NvNotification */
    uint32_t time[2], xid;
    uint16_t engine, status;
};

/* ---- Controls ---- */

enum {
    NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2 = 0x205,
    NV0080_CTRL_CMD_GPU_GET_CLASSLIST = 0x800201,
    NV2080_CTRL_CMD_GPU_GET_NAME_STRING = 0x20800110,
    NV2080_CTRL_CMD_GPU_GET_GID_INFO = 0x2080014a,
    NV2080_CTRL_CMD_GR_GET_INFO = 0x20801201,
    NV2080_CTRL_CMD_FB_GET_INFO_V2 = 0x20801303,
};
#define NVA06C_CTRL_CMD_GPFIFO_SCHEDULE 0xa06c0101
#define NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN 0xc36f0108

struct nv_id_info { /* NV0000_CTRL_GPU_GET_ID_INFO_V2_PARAMS */
    uint32_t gpu_id, flags, instance, rest[5];
};

struct nv_class_list { /* NV0080_CTRL_GPU_GET_CLASSLIST_PARAMS */
    uint32_t count;
    uint32_t *classes;
};

struct nv_name { /* NV2080_CTRL_GPU_GET_NAME_STRING_PARAMS, at its longest */
    uint32_t flags;
    char text[128];
};

struct nv_gid { /* NV2080_CTRL_GPU_GET_GID_INFO_PARAMS */
    uint32_t index, flags, length;
    nv_uuid uuid;
    uint8_t rest[240];
};

struct nv_fact { /* NVXXXX_CTRL_XXX_INFO */
    uint32_t index, value;
};

struct nv_graphics_facts { /* NV2080_CTRL_GR_GET_INFO_PARAMS */
    uint32_t count;
    struct nv_fact *facts;
    uint64_t route[2];
};

struct nv_memory_facts { /* NV2080_CTRL_FB_GET_INFO_V2_PARAMS, at its longest */
    uint32_t count;
    struct nv_fact facts[128];
};

/* ---- Requests on /dev/nvidia-uvm, which keeps the page tables ---- */

#define NV_UVM 0x40000000 /* sets these apart here, and is no part of the number */

enum {
    UVM_REGISTER_GPU_VASPACE = NV_UVM | 25,
    UVM_UNREGISTER_GPU_VASPACE = NV_UVM | 26,
    UVM_REGISTER_CHANNEL = NV_UVM | 27,
    UVM_UNREGISTER_CHANNEL = NV_UVM | 28,
    UVM_MAP_EXTERNAL_ALLOCATION = NV_UVM | 33,
    UVM_FREE = NV_UVM | 34,
    UVM_REGISTER_GPU = NV_UVM | 37,
    UVM_UNREGISTER_GPU = NV_UVM | 38,
    UVM_CREATE_EXTERNAL_RANGE = NV_UVM | 73,
    UVM_MM_INITIALIZE = NV_UVM | 75,
    UVM_INITIALIZE = NV_UVM | 0x30000001,
};

struct uvm_word { /* UVM_INITIALIZE_PARAMS; UVM_FREE_PARAMS from 590 */
    uint64_t value;
    uint32_t status;
};

struct uvm_process { /* UVM_MM_INITIALIZE_PARAMS */
    int fd;
    uint32_t status;
};

struct uvm_gpu { /* UVM_REGISTER_GPU_PARAMS */
    nv_uuid uuid;
    uint32_t numa[2];
    int fd;
    nv_handle client, partition;
    uint32_t status;
};

struct uvm_release { /* UVM_UNREGISTER_GPU_PARAMS, UVM_UNREGISTER_GPU_VASPACE_PARAMS */
    nv_uuid uuid;
    uint32_t status;
};

struct uvm_space { /* UVM_REGISTER_GPU_VASPACE_PARAMS */
    nv_uuid uuid;
    int fd;
    nv_handle client, space;
    uint32_t status;
};

struct uvm_channel { /* UVM_REGISTER_CHANNEL_PARAMS */
    nv_uuid uuid;
    int fd;
    nv_handle client, channel;
    uint64_t base, bytes;
    uint32_t status;
};

struct uvm_channel_release { /* UVM_UNREGISTER_CHANNEL_PARAMS; from 590 it starts at `client` */
    nv_uuid uuid;
    nv_handle client, channel;
    uint32_t status;
};

struct uvm_range { /* UVM_CREATE_EXTERNAL_RANGE_PARAMS; UVM_FREE_PARAMS before 590 */
    uint64_t base, bytes;
    uint32_t status;
};

/* UVM_MAP_EXTERNAL_ALLOCATION_PARAMS is the head, as many targets as the driver has room for, and the tail.
 */
struct uvm_map_head {
    uint64_t base, bytes, offset;
};

struct uvm_map_target {
    nv_uuid uuid;
    uint32_t access, rest[4];
};

struct uvm_map_tail {
    uint64_t target_count;
    int fd;
    nv_handle client, memory;
    uint32_t status;
};

#define UVM_MAX_TARGETS 256

#endif
