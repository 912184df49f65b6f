/* Devices and their memory. */
#include "gpu/direct/direct.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/fft_engine.h"
#include "gpu/nvidia/fatbin.h"
#include "gpu/pace.h"

/* A kernel that faulted may seem to end as it should, and the driver's report follow up to 40 ms later. */
static const double report_seconds = 0.05;

static lam_status describe(const lam_client *client, lam_device_info *info, lam_error *err)
{
    const lam_chip *chip = client->chip;
    int64_t free_bytes;
    LAM_TRY(lam_client_memory(client, &info->memory_bytes, &free_bytes, err));
    lam_format(info->name, sizeof info->name, "%s", client->name);
    info->is_gpu = info->is_exact = info->has_mapped_memory = info->reports_late = true;
    info->is_untested = !chip->is_tested;
    info->max_buffer_bytes = info->memory_bytes;
    info->shared_bytes = lam_chip_carve_out(chip, INT64_MAX) - chip->reserved_shared_bytes;
    info->max_threads = 1024;
    info->processors = client->processors;
    return LAM_OK;
}

static lam_status direct_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err)
{
    (void)self;
    lam_client clients[NV_MAX_CARDS];
    lam_status status = lam_clients_open(clients, count, err);
    for (int i = 0; i < *count; i++) {
        if (!status)
            status = describe(&clients[i], &devices[i], err);
        lam_client_close(&clients[i]);
    }
    return status;
}

static lam_status take_client(struct direct_device *device, lam_error *err)
{
    lam_client clients[NV_MAX_CARDS];
    int count;
    LAM_TRY(lam_clients_open(clients, &count, err));
    for (int i = 0; i < count; i++) {
        if (i == device->base.info.index)
            device->client = clients[i];
        else
            lam_client_close(&clients[i]);
    }
    const lam_chip *chip = device->client.chip;
    if (!chip)
        return lam_fail(err, LAM_ERR_BACKEND, "the card has gone");

    const char *consent = getenv("LAMELLA_DIRECT_UNTESTED");
    if (chip->is_tested || (consent && strcmp(consent, "1") == 0))
        return LAM_OK;
    return lam_fail(
        err, LAM_ERR_BACKEND,
        "%s is untested: this back end has never run on such a card, and a mistake can leave the card "
        "in need of a reset; use --backend cuda, or set LAMELLA_DIRECT_UNTESTED=1 on a card that "
        "nobody else is using",
        chip->name);
}

static bool has_code(const lam_module *module, const lam_chip *chip)
{
    lam_cubin *cubin;
    const lam_status status = lam_fatbin_read(module->fatbin, module->fatbin_bytes, chip->sm, &cubin, NULL);
    lam_cubin_destroy(cubin);
    return status == LAM_OK;
}

static lam_status direct_open(lam_device *base, int threads, lam_error *err)
{
    (void)threads;
    struct direct_device *device = lam_direct_device(base);
    LAM_TRY(take_client(device, err));
    device->has_mover = has_code(&lam_module_move, device->client.chip);
    LAM_TRY(lam_space_open(&device->space, &device->client, err));
    LAM_TRY(lam_region_create(&device->stamps, &device->space,
                              sizeof(struct direct_stamp[LAM_DIRECT_EVENTS][LAM_CHANNEL_COUNT]),
                              LAM_REGION_FOR_HOST | LAM_REGION_FOR_CHANNELS, err));
    memset(device->stamps.at.start, 0, device->stamps.at.bytes);
    return lam_channels_open(&device->channels, &device->space, err);
}

static void direct_close(lam_device *base)
{
    struct direct_device *device = lam_direct_device(base);
    lam_channels_close(&device->channels);
    lam_direct_drop_stacks(device);
    lam_region_destroy(&device->stamps, &device->space);
    lam_space_close(&device->space);
    lam_client_close(&device->client);
}

/* A launch that is still running stays to be confirmed. */
static lam_status direct_confirm(lam_device *base, lam_error *err)
{
    struct direct_device *device = lam_direct_device(base);
    const uint64_t launch = device->last_launch;
    const bool has_ended = lam_channel_has_passed(&device->channels, LAM_CHANNEL_COMPUTE, launch);
    const double seconds = launch == device->confirmed ? 0 : report_seconds;
    lam_pace pace = lam_pace_start();
    while (pace.waited < seconds && !lam_channels_check(&device->channels, NULL))
        lam_pace_rest(&pace);
    lam_pace_end(&pace);
    if (has_ended)
        device->confirmed = launch;
    return lam_channels_check(&device->channels, err);
}

static lam_status direct_free_bytes(lam_device *device, int64_t *bytes, lam_error *err)
{
    int64_t total_bytes;
    return lam_client_memory(&lam_direct_device(device)->client, &total_bytes, bytes, err);
}

static lam_status direct_buffer_create(lam_buffer *buffer, lam_error *err)
{
    lam_region *region = &((struct direct_buffer *)buffer)->region;
    const bool is_pinned = buffer->memory == LAM_MEMORY_PINNED;
    LAM_TRY(lam_region_create(region, &lam_direct_device(buffer->device)->space, buffer->bytes,
                              is_pinned ? LAM_REGION_FOR_HOST : LAM_REGION_ON_CARD, err));
    buffer->host = is_pinned ? region->at.start : NULL;
    return LAM_OK;
}

static void direct_buffer_destroy(lam_buffer *buffer)
{
    lam_region_destroy(&((struct direct_buffer *)buffer)->region, &lam_direct_device(buffer->device)->space);
}

static lam_status refuse_fft(lam_error *err)
{
    return lam_fail(
        err, LAM_ERR_BACKEND,
        "it needs Fourier transforms, and cuFFT runs only on CUDA's own driver library; use --backend "
        "cuda, opencl or cpu");
}

const lam_backend lam_backend_direct = {
    .name = "direct",
    .is_only_by_name = true,
    .device_size = sizeof(struct direct_device),
    .buffer_size = sizeof(struct direct_buffer),
    .queue_size = sizeof(struct direct_queue),
    .event_size = sizeof(struct direct_event),
    .fft = &(const lam_fft_engine){.check = refuse_fft},
    .programs = &lam_programs_direct,
    .list = direct_list,
    .open = direct_open,
    .close = direct_close,
    .confirm = direct_confirm,
    .free_bytes = direct_free_bytes,
    .buffer_create = direct_buffer_create,
    .buffer_destroy = direct_buffer_destroy,
    .queue_create = lam_direct_queue_create,
    .queue_stop = lam_direct_queue_stop,
    .queue_destroy = lam_direct_queue_destroy,
    .await = lam_direct_await,
    .copy = lam_direct_copy,
    .fill = lam_direct_fill,
    .event_create = lam_direct_event_create,
    .event_destroy = lam_direct_event_destroy,
    .event_record = lam_direct_event_record,
    .event_poll = lam_direct_event_poll,
    .event_seconds = lam_direct_event_seconds,
    .module_load = lam_direct_module_load,
    .module_unload = lam_direct_module_unload,
    .entry_load = lam_direct_entry_load,
    .launch = lam_direct_launch,
};
