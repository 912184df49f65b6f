#include "gpu/direct/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/box.h"

/* ---- Requests ---- */

lam_status lam_nv_open(const char *path, int *fd, lam_error *err)
{
    *fd = open(path, O_RDWR | O_CLOEXEC);
    if (*fd >= 0)
        return LAM_OK;
    return lam_fail(err, LAM_ERR_BACKEND, "%s: %s; %s", path, strerror(errno),
                    errno == ENOENT ? "load NVIDIA's kernel modules, and in a container pass the node in"
                                    : "check that this user may use the card");
}

static lam_status open_card(const lam_client *client, int *fd, lam_error *err)
{
    char path[32];
    lam_format(path, sizeof path, "/dev/nvidia%u", client->minor);
    LAM_TRY(lam_nv_open(path, fd, err));
    int control_fd = client->control_fd;
    return lam_nv_request(NULL, *fd, NV_ESC_REGISTER_FD, &control_fd, sizeof control_fd, NULL, err);
}

lam_status lam_client_alloc(const lam_client *client, nv_handle parent, uint32_t class_id, void *params,
                            nv_handle *out, lam_error *err)
{
    struct nv_alloc request = {client->root, parent, 0, class_id, params};
    LAM_TRY(LAM_NV_REQUEST(client->chip, client->control_fd, NV_ESC_RM_ALLOC, &request, err));
    *out = request.object;
    return LAM_OK;
}

void lam_client_free(const lam_client *client, nv_handle parent, nv_handle *object)
{
    struct nv_free request = {client->root, parent, *object};
    if (*object)
        (void)LAM_NV_REQUEST(NULL, client->control_fd, NV_ESC_RM_FREE, &request, NULL);
    *object = 0;
}

lam_status lam_client_control(const lam_client *client, nv_handle object, uint32_t command, void *params,
                              size_t bytes, lam_error *err)
{
    struct nv_control request = {client->root, object, command, 0, params, (uint32_t)bytes};
    return LAM_NV_REQUEST(NULL, client->control_fd, NV_ESC_RM_CONTROL, &request, err);
}

/* The driver ties a mapping to a file that has had none, and the mapping then keeps that open. */
lam_status lam_client_map(const lam_client *client, nv_handle parent, nv_handle object, bool is_on_card,
                          void *address, int64_t bytes, lam_error *err)
{
    struct nv_map request = {client->root, parent, object, .bytes = bytes};
    lam_status status =
        is_on_card ? open_card(client, &request.fd, err) : lam_nv_open("/dev/nvidiactl", &request.fd, err);
    const int fd = request.fd;
    if (!status)
        status = LAM_NV_REQUEST(NULL, client->control_fd, NV_ESC_RM_MAP_MEMORY, &request, err);
    if (!status && mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
        status = lam_fail(err, errno == ENOMEM ? LAM_ERR_MEMORY : LAM_ERR_BACKEND,
                          "mmap of the driver's memory failed: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return status;
}

lam_status lam_client_memory(const lam_client *client, int64_t *total_bytes, int64_t *free_bytes,
                             lam_error *err)
{
    enum {
        HEAP_KIB = 0x9,
        FREE_KIB = 0x16
    };
    struct nv_memory_facts memory = {2, {{HEAP_KIB}, {FREE_KIB}}};
    const size_t bytes = sizeof memory.count + client->abi->memory_facts * sizeof memory.facts[0];
    LAM_TRY(
        lam_client_control(client, client->subdevice, NV2080_CTRL_CMD_FB_GET_INFO_V2, &memory, bytes, err));
    *total_bytes = memory.facts[0].value * INT64_C(1024);
    *free_bytes = memory.facts[1].value * INT64_C(1024);
    return LAM_OK;
}

/* ---- One card ---- */

static lam_status attach(lam_client *client, uint32_t gpu_id, lam_error *err)
{
    enum {
        MANY_ADDRESS_SPACES = 2,
        IN_BINARY = 2
    };
    LAM_TRY(lam_nv_open("/dev/nvidiactl", &client->control_fd, err));
    LAM_TRY(open_card(client, &client->card_fd, err));
    LAM_TRY(lam_client_alloc(client, 0, NV01_ROOT_CLIENT, NULL, &client->root, err));

    struct nv_id_info id = {gpu_id};
    LAM_TRY(
        lam_client_control(client, client->root, NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2, &id, sizeof id, err));
    struct nv_device_params device = {id.instance, client->root, .space_mode = MANY_ADDRESS_SPACES};
    LAM_TRY(lam_client_alloc(client, client->root, NV01_DEVICE_0, &device, &client->device, err));
    LAM_TRY(
        lam_client_alloc(client, client->device, NV20_SUBDEVICE_0, &(uint32_t){0}, &client->subdevice, err));

    struct nv_gid gid = {.flags = IN_BINARY};
    LAM_TRY(lam_client_control(client, client->subdevice, NV2080_CTRL_CMD_GPU_GET_GID_INFO, &gid, sizeof gid,
                               err));
    client->uuid = gid.uuid;
    return LAM_OK;
}

static lam_status find_chip(lam_client *client, lam_error *err)
{
    uint32_t classes[1024];
    struct nv_class_list list = {0};
    for (int pass = 0; pass < 2; pass++) { /* the first only counts */
        LAM_TRY(lam_client_control(client, client->device, NV0080_CTRL_CMD_GPU_GET_CLASSLIST, &list,
                                   sizeof list, err));
        if (list.count > sizeof classes / sizeof classes[0])
            return lam_fail(err, LAM_ERR_BACKEND, "%s lists %u classes", client->name, list.count);
        list.classes = classes;
    }
    client->chip = lam_chip_find(classes, (int)list.count);
    if (!client->chip)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "the chip of %s is unknown: it is no Turing, Ampere, Ada, Hopper or Blackwell; use "
                        "--backend cuda or opencl",
                        client->name);
    return LAM_OK;
}

static lam_status identify(lam_client *client, lam_error *err)
{
    enum {
        TPCS = 0x9,
        PROCESSORS_A_TPC = 0x20,
        WARPS_A_PROCESSOR = 0xd,
        MOST_GPCS = 0x14,
        MOST_TPCS_A_GPC = 0x17
    };
    struct nv_name name = {0};
    LAM_TRY(lam_client_control(client, client->subdevice, NV2080_CTRL_CMD_GPU_GET_NAME_STRING, &name,
                               client->abi->name_bytes, err));
    lam_format(client->name, sizeof client->name, "%.63s", name.text);
    LAM_TRY(find_chip(client, err));

    struct nv_fact facts[] = {
        {TPCS}, {PROCESSORS_A_TPC}, {WARPS_A_PROCESSOR}, {MOST_GPCS}, {MOST_TPCS_A_GPC}};
    struct nv_graphics_facts graphics = {sizeof facts / sizeof facts[0], facts};
    LAM_TRY(lam_client_control(client, client->subdevice, NV2080_CTRL_CMD_GR_GET_INFO, &graphics,
                               sizeof graphics, err));
    client->processors = (int)(facts[0].value * facts[1].value);
    client->tpc_processors = (int)facts[1].value;
    client->warps = (int)facts[2].value;
    client->most_tpcs = (int)lam_max(facts[0].value, (int64_t)facts[3].value * facts[4].value);
    if (client->processors < 1 || client->warps < 32)
        return lam_fail(err, LAM_ERR_BACKEND,
                        "%s shows no multiprocessors, as when it is divided by MIG; use --backend cuda",
                        client->name);
    return LAM_OK;
}

void lam_client_close(lam_client *client)
{
    if (!client->abi)
        return;
    lam_client_free(client, 0, &client->root);
    if (client->card_fd >= 0)
        close(client->card_fd);
    if (client->control_fd >= 0)
        close(client->control_fd);
    *client = (lam_client){0};
}

/* ---- All cards ---- */

static int by_bus(const void *first, const void *second)
{
    const struct nv_card *a = first, *b = second;
    return a->domain != b->domain ? (a->domain < b->domain ? -1 : 1)
                                  : (a->bus * 256 + a->slot) - (b->bus * 256 + b->slot);
}

static lam_status ask_driver(const lam_driver_abi **abi, struct nv_card cards[NV_MAX_CARDS], lam_error *err)
{
    int fd;
    LAM_TRY(lam_nv_open("/dev/nvidiactl", &fd, err));
    struct nv_version version = {'2'}; /* which only asks */
    lam_status status =
        lam_nv_request(NULL, fd, NV_ESC_CHECK_VERSION_STR, &version, sizeof version, NULL, err);
    version.text[sizeof version.text - 1] = '\0';
    if (!status)
        status = lam_driver_abi_find(version.text, abi, err);
    if (!status)
        status = lam_nv_request(NULL, fd, NV_ESC_CARD_INFO, cards, NV_MAX_CARDS * sizeof *cards, NULL, err);
    close(fd);
    qsort(cards, NV_MAX_CARDS, sizeof *cards, by_bus);
    return status;
}

/* Whether an entry of CUDA_VISIBLE_DEVICES is this card's number, or the start of its "GPU-" name. */
static bool is_named(const lam_client *client, int number, const char *entry, size_t length)
{
    char name[48] = "GPU", digits[16];
    for (int i = 0; i < 16; i++)
        lam_append(name, sizeof name, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                   client->uuid.bytes[i]);
    return (length > strlen("GPU-") && strncasecmp(entry, name, length) == 0) ||
           (lam_format(digits, sizeof digits, "%d", number) == length && memcmp(entry, digits, length) == 0);
}

/* Fills `order` with the visible cards. The list ends before an entry that names none. */
static int choose(const lam_client *all, int count, int order[NV_MAX_CARDS])
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    int chosen = 0;
    for (uint64_t taken = 0; chosen < count; chosen++) {
        int card = chosen;
        if (entry) {
            entry += strspn(entry, ", ");
            const size_t length = strcspn(entry, ", ");
            for (card = 0; card < count && !is_named(&all[card], card, entry, length);)
                card++;
            entry += length;
        }
        if (card == count || taken >> card & 1)
            break;
        taken |= UINT64_C(1) << card;
        order[chosen] = card;
    }
    return chosen;
}

lam_status lam_clients_open(lam_client clients[NV_MAX_CARDS], int *count, lam_error *err)
{
    *count = 0;
#ifndef __x86_64__
    return lam_fail(err, LAM_ERR_BACKEND, "it runs on x86-64 only; use --backend cuda");
#endif
    const lam_driver_abi *abi = NULL;
    struct nv_card cards[NV_MAX_CARDS] = {0};
    LAM_TRY(ask_driver(&abi, cards, err));

    /* A container or a batch job sees all the machine's cards here, but can open only its own. One
     * that opens and then fails keeps its number, lest CUDA_VISIBLE_DEVICES come to name its neighbour. */
    lam_client all[NV_MAX_CARDS];
    int reached = 0, attached = 0, order[NV_MAX_CARDS];
    lam_error_set(err, LAM_ERR_BACKEND, "NVIDIA's kernel driver finds no card");
    for (const struct nv_card *card = cards; card < cards + NV_MAX_CARDS; card++) {
        if (!card->is_valid)
            continue;
        lam_client *client = &all[reached];
        *client = (lam_client){abi, .control_fd = -1, .card_fd = -1, .minor = card->minor};
        const lam_status status = attach(client, card->gpu_id, err);
        reached += client->card_fd >= 0;
        attached += status == LAM_OK;
        if (status)
            lam_client_close(client);
    }

    const int visible = choose(all, reached, order);
    if (reached && attached == reached && !visible)
        lam_error_set(err, LAM_ERR_BACKEND, "CUDA_VISIBLE_DEVICES names none of the cards");
    for (int i = 0; i < visible; i++) {
        if (!all[order[i]].abi || identify(&all[order[i]], err))
            continue;
        clients[(*count)++] = all[order[i]];
        all[order[i]] = (lam_client){0};
    }
    for (int i = 0; i < reached; i++)
        lam_client_close(&all[i]);
    return *count ? LAM_OK : LAM_ERR_BACKEND;
}
