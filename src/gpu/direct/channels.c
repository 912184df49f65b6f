#include "gpu/direct/channels.h"

#include <string.h>

#include "gpu/direct/status.h"
#include "gpu/pace.h"

#define SLOTS 1024 /* in a ring, which is full with one less */
#define DOORBELL_BYTES 0x10000
#define DOORBELL_AT 0x90

/* How long one submission may keep a full ring waiting, and the first may take. */
static const double ring_seconds = 60, start_seconds = 10;

/* On the card, which reads it quickest there. Submission n has slot (n - 1) % SLOTS of each array. */
struct rings {
    struct ring {
        uint32_t before_put[0x8c / 4], put, after_put[(4096 - 0x90) / 4]; /* NVIDIA's USERD */
        uint64_t entries[SLOTS];
        uint32_t commands[SLOTS][LAM_COMMAND_BYTES / 4];
    } of[LAM_CHANNEL_COUNT];
    char launches[SLOTS][LAM_LAUNCH_BYTES];
};

/* On the host, which polls it. */
struct progress {
    _Alignas(64) _Atomic uint64_t passed;
};

static struct rings *rings_of(const lam_channels *channels)
{
    return (struct rings *)channels->rings.at.start;
}

static struct progress *progress_of(const lam_channels *channels, lam_channel_id id)
{
    return (struct progress *)channels->progress.at.start + id;
}

/* ---- Watching ---- */

bool lam_channel_has_passed(const lam_channels *channels, lam_channel_id id, uint64_t number)
{
    return atomic_load_explicit(&progress_of(channels, id)->passed, memory_order_acquire) >= number;
}

lam_status lam_channels_check(const lam_channels *channels, lam_error *err)
{
    const struct nv_notification *report = (struct nv_notification *)channels->notifier.at.start;
    if (!__atomic_load_n(&report->status, __ATOMIC_ACQUIRE))
        return LAM_OK;
    return lam_fail(
        err, LAM_ERR_DEVICE,
        "the driver ended a channel: %s (Xid %u); the system's log has more, or try --backend cuda",
        lam_nv_fault_name(report->xid), report->xid);
}

static lam_status wait_for(const lam_channels *channels, lam_channel_id id, uint64_t number, double seconds,
                           lam_error *err)
{
    static const char *const names[] = {"compute", "upload", "download"};
    lam_status status = lam_channels_check(channels, err);
    if (status || lam_channel_has_passed(channels, id, number))
        return status;
    lam_pace pace = lam_pace_start();
    do {
        lam_pace_rest(&pace);
        status = lam_channels_check(channels, err);
        if (!status && pace.waited > seconds)
            status =
                lam_fail(err, LAM_ERR_DEVICE,
                         "the %s channel gave no answer within %g s; check the driver, or try --backend cuda",
                         names[id], seconds);
    } while (!status && !lam_channel_has_passed(channels, id, number));
    lam_pace_end(&pace);
    return status;
}

/* ---- Submitting ---- */

lam_status lam_submission_begin(lam_submission *submission, lam_channels *channels, lam_channel_id id,
                                const uint64_t after[LAM_CHANNEL_COUNT], lam_error *err)
{
    lam_channel *channel = &channels->all[id];
    pthread_mutex_lock(&channel->lock);
    const uint64_t number = channel->submitted + 1;
    const lam_status status =
        wait_for(channels, id, number < SLOTS ? 0 : number - SLOTS + 1, ring_seconds, err);
    if (status) {
        pthread_mutex_unlock(&channel->lock);
        return status;
    }

    *submission = (lam_submission){id, number, .has_work = true};
    if (id == LAM_CHANNEL_COMPUTE)
        submission->launch = rings_of(channels)->launches[(number - 1) % SLOTS];
    for (lam_channel_id other = 0; other < LAM_CHANNEL_COUNT; other++)
        if (other != id && !lam_channel_has_passed(channels, other, after[other]))
            lam_commands_acquire(&submission->commands, (uintptr_t)progress_of(channels, other),
                                 after[other]);
    return LAM_OK;
}

void lam_submission_end(lam_submission *submission, lam_channels *channels)
{
    lam_channel *channel = &channels->all[submission->channel];
    lam_commands *commands = &submission->commands;
    lam_commands_release(commands, (uintptr_t)progress_of(channels, submission->channel), submission->number,
                         submission->has_work);

    struct ring *ring = &rings_of(channels)->of[submission->channel];
    const int slot = (int)((submission->number - 1) % SLOTS);
    memcpy(ring->commands[slot], commands->words, commands->count * sizeof commands->words[0]);
    ring->entries[slot] = (uintptr_t)ring->commands[slot] | (uint64_t)commands->count << 42;
    lam_flush_writes();
    __atomic_store_n(&ring->put, (slot + 1) % SLOTS, __ATOMIC_RELEASE);
    lam_flush_writes();

    /* The doorbell could overtake those writes, and the card would then sleep on. A read cannot. */
    (void)*(volatile uint32_t *)&ring->put;
    __atomic_store_n((uint32_t *)(channels->doorbell.start + DOORBELL_AT), channel->token, __ATOMIC_RELEASE);
    lam_flush_writes();

    channel->submitted = submission->number;
    pthread_mutex_unlock(&channel->lock);
}

/* ---- Opening and closing ---- */

static lam_status open_doorbell(lam_channels *channels, lam_error *err)
{
    const lam_client *client = channels->space->client;
    struct nv_usermode_params params = {.is_in_bar1 = true};
    LAM_TRY(lam_client_alloc(client, client->subdevice, client->chip->usermode,
                             client->chip->has_bar1_doorbell ? &params : NULL, &channels->usermode, err));
    LAM_TRY(lam_addresses_reserve(&channels->doorbell, DOORBELL_BYTES, DOORBELL_BYTES, false, err));
    return lam_client_map(client, client->subdevice, channels->usermode, true, channels->doorbell.start,
                          DOORBELL_BYTES, err);
}

/* Each channel is alone in its group, since a group runs on one engine. */
static lam_status create_channel(lam_channels *channels, lam_channel_id id, lam_error *err)
{
    enum {
        ASYNCHRONOUS = 1,
        BY_ENGINE_TYPE = 1
    };
    const lam_space *space = channels->space;
    const lam_client *client = space->client;
    const bool computes = id == LAM_CHANNEL_COMPUTE;
    const uint32_t engine = computes ? NV_ENGINE_GRAPHICS : NV_ENGINE_COPY0 + 1 + id;
    lam_channel *channel = &channels->all[id];
    struct ring *ring = &rings_of(channels)->of[id];
    memset(ring, 0, offsetof(struct ring, entries));
    lam_flush_writes();

    struct nv_group_params group = {.space = computes ? 0 : space->handle, .engine = engine};
    LAM_TRY(lam_client_alloc(client, client->device, KEPLER_CHANNEL_GROUP_A, &group, &channel->group, err));
    struct nv_channel_params params = {
        .notifier = channels->notifier.handle,
        .ring = (uintptr_t)ring->entries,
        .ring_entries = SLOTS,
        .userd = {channels->rings.handle},
        .userd_offset = {(char *)ring - channels->rings.at.start},
        .engine = engine,
    };
    struct nv_context_params context = {space->handle, ASYNCHRONOUS};
    if (computes)
        LAM_TRY(
            lam_client_alloc(client, channel->group, FERMI_CONTEXT_SHARE_A, &context, &params.context, err));
    LAM_TRY(lam_client_alloc(client, channel->group, client->chip->channel, &params, &channel->handle, err));

    nv_handle object;
    struct nv_copy_params copy = {BY_ENGINE_TYPE, engine};
    if (computes)
        LAM_TRY(lam_client_alloc(client, channel->handle, client->chip->compute, NULL, &object, err));
    LAM_TRY(
        lam_client_alloc(client, channel->handle, client->chip->copy, computes ? NULL : &copy, &object, err));
    LAM_TRY(lam_client_control(client, channel->handle, NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN,
                               &channel->token, sizeof channel->token, err));
    LAM_TRY(lam_space_add_channel(space, channel->handle, err));
    channel->is_in_space = true;

    uint8_t schedule[4] = {true};
    return lam_client_control(client, channel->group, NVA06C_CTRL_CMD_GPFIFO_SCHEDULE, schedule,
                              client->abi->schedule_bytes, err);
}

static lam_status start_channel(lam_channels *channels, lam_channel_id id, lam_error *err)
{
    const lam_space *space = channels->space;
    lam_submission first;
    LAM_TRY(lam_submission_begin(&first, channels, id, (const uint64_t[LAM_CHANNEL_COUNT]){0}, err));
    if (id == LAM_CHANNEL_COMPUTE)
        lam_commands_bind_compute(&first.commands, space->client->chip, lam_space_shared_window(space),
                                  lam_space_local_window(space));
    lam_commands_bind_copy(&first.commands, space->client->chip);
    lam_submission_end(&first, channels);
    return wait_for(channels, id, first.number, start_seconds, err);
}

lam_status lam_channels_open(lam_channels *channels, const lam_space *space, lam_error *err)
{
    const unsigned shared = LAM_REGION_FOR_HOST | LAM_REGION_FOR_CHANNELS;
    *channels = (lam_channels){space, space->client->chip->has_copy_engines ? LAM_CHANNEL_COUNT : 1};
    for (int id = 0; id < channels->count; id++)
        pthread_mutex_init(&channels->all[id].lock, NULL);

    LAM_TRY(open_doorbell(channels, err));
    LAM_TRY(
        lam_region_create(&channels->rings, space, sizeof(struct rings), shared | LAM_REGION_ON_CARD, err));
    LAM_TRY(lam_region_create(&channels->progress, space, LAM_CHANNEL_COUNT * sizeof(struct progress), shared,
                              err));
    LAM_TRY(lam_region_create(&channels->notifier, space, sizeof(struct nv_notification), shared, err));
    memset(channels->progress.at.start, 0, channels->progress.at.bytes);
    memset(channels->notifier.at.start, 0, channels->notifier.at.bytes);

    for (int id = 0; id < channels->count; id++)
        LAM_TRY(create_channel(channels, id, err));
    for (int id = 0; id < channels->count; id++)
        LAM_TRY(start_channel(channels, id, err));
    return LAM_OK;
}

void lam_channels_halt(lam_channels *channels)
{
    const lam_client *client = channels->space->client;
    for (lam_channel *channel = channels->all; channel < channels->all + channels->count; channel++) {
        pthread_mutex_lock(&channel->lock);
        if (channel->is_in_space)
            lam_space_remove_channel(channels->space, channel->handle);
        channel->is_in_space = false;
        lam_client_free(client, client->device, &channel->group);
        pthread_mutex_unlock(&channel->lock);
    }
}

void lam_channels_close(lam_channels *channels)
{
    const lam_space *space = channels->space;
    if (!space)
        return;
    lam_channels_halt(channels);
    lam_region_destroy(&channels->notifier, space);
    lam_region_destroy(&channels->progress, space);
    lam_region_destroy(&channels->rings, space);
    lam_addresses_release(&channels->doorbell);
    lam_client_free(space->client, space->client->subdevice, &channels->usermode);
    for (int id = 0; id < channels->count; id++)
        pthread_mutex_destroy(&channels->all[id].lock);
    *channels = (lam_channels){0};
}
