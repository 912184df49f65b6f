/* A connection to the kernel driver for one card. Whatever is made through it ends when it is closed. */
#ifndef LAM_GPU_DIRECT_CLIENT_H
#define LAM_GPU_DIRECT_CLIENT_H

#include "gpu/device.h"
#include "gpu/direct/gate.h"

typedef struct lam_client {
    const lam_driver_abi *abi;
    const lam_chip *chip;
    int control_fd, card_fd;
    uint32_t minor; /* of /dev/nvidiaN */
    nv_handle root, device, subdevice;
    nv_uuid uuid;
    char name[64];
    int processors, warps;         /* multiprocessors, and the warps that each holds */
    int tpc_processors, most_tpcs; /* a TPC is a pair or so of them; the chip may have more than are in use */
} lam_client;

/* The cards that this process may use and whose chips are known, or why there is none. Like CUDA, it heeds
 * CUDA_VISIBLE_DEVICES; the cards are counted in the order of the bus. */
lam_status lam_clients_open(lam_client clients[NV_MAX_CARDS], int *count, lam_error *err);
void lam_client_close(lam_client *client);

lam_status lam_client_alloc(const lam_client *client, nv_handle parent, uint32_t class_id, void *params,
                            nv_handle *out, lam_error *err);

/* Frees the object and those under it, unless the handle is 0, and sets that to 0. */
void lam_client_free(const lam_client *client, nv_handle parent, nv_handle *object);

lam_status lam_client_control(const lam_client *client, nv_handle object, uint32_t command, void *params,
                              size_t bytes, lam_error *err);

/* Maps an object's memory over `bytes` at `address`, which the caller has reserved. */
lam_status lam_client_map(const lam_client *client, nv_handle parent, nv_handle object, bool is_on_card,
                          void *address, int64_t bytes, lam_error *err);

lam_status lam_client_memory(const lam_client *client, int64_t *total_bytes, int64_t *free_bytes,
                             lam_error *err);

/* Opens one of the driver's device nodes, or says what is missing. */
lam_status lam_nv_open(const char *path, int *fd, lam_error *err);

#endif
