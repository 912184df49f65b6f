/* The simulated device: its back-end table, which counts each call and may strike it. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/box.h"
#include "gpu/cpu/cpu.h"
#include "gpu/fft_engine.h"
#include "support/check.h"
#include "support/sim_parts.h"

struct sim_queue {
    lam_queue base;
    int lane;
    bool is_live;
};

struct sim_event {
    lam_event base;
    struct sim_device *owner; /* the handle whose queue it was recorded in */
    int lane;
    sim_clock clock;
};

struct sim_texture {
    lam_texture base;
    struct sim_buffer store;
};

/* ---- Every call ---- */

static struct sim_device *enter(lam_device *base)
{
    struct sim_device *device = (struct sim_device *)base;
    pthread_mutex_lock(&device->sim->lock);
    return device;
}

static lam_status leave(const struct sim_device *device, lam_status status)
{
    pthread_mutex_unlock(&device->sim->lock);
    return status;
}

/* Counts a call, and strikes it if its turn has come. */
static lam_status count_call(struct sim_device *device, sim_call kind, lam_error *err)
{
    lam_sim *sim = device->sim;
    if (++sim->calls[kind] == sim->fault_call && kind == sim->fault_kind) {
        sim->has_struck = true;
        if (sim->fault == SIM_FAIL_NOW)
            return lam_fail(err, kind == SIM_ALLOCATE ? LAM_ERR_MEMORY : LAM_ERR_DEVICE,
                            "simulated failure of %s", sim_call_name(kind));
        device->is_halted = true;
        device->fails_waits = sim->fault == SIM_FAIL_LATER;
    }
    if (kind == SIM_WAIT && device->fails_waits)
        return lam_fail(err, LAM_ERR_DEVICE, "simulated failure of earlier work");
    return LAM_OK;
}

/* ---- Devices and memory ---- */

static lam_status sim_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err)
{
    (void)err;
    const sim_config *config = &((const lam_sim *)self)->config;
    for (*count = 0; *count < config->devices; ++*count)
        devices[*count] = (lam_device_info){
            .name = "simulator",
            .is_gpu = config->is_gpu,
            .runs_cpu_kernels = true,
            .is_host_memory = config->is_host_memory,
            .has_mapped_memory = true,
            .is_exact = true,
            .reports_late = config->has_late_fault,
            .memory_bytes = config->memory_bytes,
            .max_buffer_bytes = config->memory_bytes,
            .shared_bytes = LAM_CPU_SHARED_BYTES,
            .max_threads = 1024,
            .processors = 2,
            .max_texture_side_2d = 1024,
            .max_texture_side_3d = 128,
        };
    return LAM_OK;
}

static lam_status sim_open(lam_device *base, int threads, lam_error *err)
{
    (void)threads;
    ((struct sim_device *)base)->sim = (lam_sim *)base->backend;
    struct sim_device *device = enter(base);
    device->sim->live_objects++;
    device->is_eager = random_bits(&device->sim->random) % 3 == 0;
    const lam_status status = count_call(device, SIM_OPEN, err);
    return leave(device, status ? status : lam_cpu_isa(&device->isa, err));
}

static void sim_close(lam_device *base)
{
    struct sim_device *device = enter(base);
    device->sim->live_objects--;
    leave(device, LAM_OK);
}

static lam_status sim_confirm(lam_device *base, lam_error *err)
{
    (void)base;
    return lam_fail(err, LAM_ERR_DEVICE, "simulated late fault");
}

static int64_t *used_bytes(const struct sim_device *device, lam_memory memory)
{
    return &device->sim->used_bytes[device->base.info.index][memory];
}

static lam_status sim_free_bytes(lam_device *base, int64_t *bytes, lam_error *err)
{
    struct sim_device *device = enter(base);
    *bytes = base->info.memory_bytes - *used_bytes(device, LAM_MEMORY_DEVICE);
    return leave(device, count_call(device, SIM_FREE_BYTES, err));
}

static lam_status allocate(struct sim_device *device, lam_buffer *buffer, lam_error *err)
{
    lam_sim *sim = device->sim;
    int64_t *used = used_bytes(device, buffer->memory);
    LAM_TRY(count_call(device, SIM_ALLOCATE, err));
    void *bytes;
    if ((buffer->memory == LAM_MEMORY_DEVICE && *used + buffer->bytes > sim->config.memory_bytes) ||
        buffer->bytes > (int64_t)1 << 36 || posix_memalign(&bytes, 256, buffer->bytes))
        return lam_fail(err, LAM_ERR_MEMORY, "the simulated memory is full");

    ((struct sim_buffer *)buffer)->bytes = memset(bytes, SIM_POISON, buffer->bytes);
    if (buffer->memory == LAM_MEMORY_PINNED || sim->config.is_host_memory)
        buffer->host = bytes;
    ((struct sim_buffer *)buffer)->next = sim->buffers;
    sim->buffers = (struct sim_buffer *)buffer;
    *used += buffer->bytes;
    sim->peak_bytes[buffer->memory] = lam_max(sim->peak_bytes[buffer->memory], *used);
    sim->live_objects++;
    return LAM_OK;
}

static lam_status sim_buffer_create(lam_buffer *buffer, lam_error *err)
{
    struct sim_device *device = enter(buffer->device);
    return leave(device, allocate(device, buffer, err));
}

static void sim_buffer_destroy(lam_buffer *base)
{
    struct sim_buffer *buffer = (struct sim_buffer *)base;
    if (!buffer->bytes)
        return;
    struct sim_device *device = enter(base->device);
    sim_retire(device, base);
    for (struct sim_buffer **link = &device->sim->buffers; *link; link = &(*link)->next)
        if (*link == buffer) {
            *link = buffer->next;
            *used_bytes(device, base->memory) -= base->bytes;
            break;
        }
    device->sim->live_objects--;
    leave(device, LAM_OK);

    /* Through a volatile pointer, or the compiler would drop the stores before free(). */
    void *(*volatile poison)(void *, int, size_t) = memset;
    if (!base->is_foreign)
        free(poison(buffer->bytes, SIM_POISON, base->bytes));
    free(buffer->accesses);
    free(buffer->stale);
}

static lam_span store_of(const lam_texture *texture)
{
    return lam_buffer_span((lam_buffer *)&((const struct sim_texture *)texture)->store);
}

static lam_status sim_texture_create(lam_texture *texture, lam_error *err)
{
    struct sim_buffer *store = &((struct sim_texture *)texture)->store;
    store->base = (lam_buffer){texture->device, LAM_MEMORY_DEVICE, lam_texture_bytes(texture)};
    LAM_TRY(sim_buffer_create(&store->base, err));
    texture->texels.values = (float *)store->bytes;
    return LAM_OK;
}

static void sim_texture_destroy(lam_texture *texture)
{
    sim_buffer_destroy(store_of(texture).buffer);
}

static void sim_on_host_access(lam_span span, lam_access access)
{
    struct sim_device *device = enter(span.buffer->device);
    sim_host_access(device, span, access, "the host");
    leave(device, LAM_OK);
}

static void sim_on_discard(lam_span span, bool is_idle)
{
    struct sim_device *device = enter(span.buffer->device);
    sim_mark_stale(span);
    if (is_idle)
        sim_host_access(device, span, LAM_WRITE, "releasing pool memory");
    leave(device, LAM_OK);
}

/* ---- Queues ---- */

static int lane_of(const lam_queue *queue)
{
    return ((const struct sim_queue *)queue)->lane;
}

static lam_status take_lane(struct sim_device *device, struct sim_queue *queue, lam_error *err)
{
    LAM_TRY(count_call(device, SIM_CREATE, err));
    while (queue->lane < SIM_MAX_QUEUES && device->lanes[queue->lane].is_taken)
        queue->lane++;
    LAM_REQUIRE(queue->lane < SIM_MAX_QUEUES, err, "it has only %d queues", SIM_MAX_QUEUES);
    struct sim_lane *lane = &device->lanes[queue->lane];
    *lane = (struct sim_lane){.is_taken = true, .clock = device->host, .done = lane->done};
    device->lane_count = (int)lam_max(device->lane_count, queue->lane + 1);
    device->sim->live_objects++;
    queue->is_live = true;
    return LAM_OK;
}

static lam_status sim_queue_create(lam_queue *queue, lam_error *err)
{
    struct sim_device *device = enter(queue->device);
    return leave(device, take_lane(device, (struct sim_queue *)queue, err));
}

static bool sim_queue_stop(lam_queue *queue)
{
    struct sim_device *device = enter(queue->device);
    sim_drop_lane(device, lane_of(queue));
    leave(device, LAM_OK);
    return true;
}

static void sim_queue_destroy(lam_queue *queue)
{
    if (!((struct sim_queue *)queue)->is_live)
        return;
    struct sim_device *device = enter(queue->device);
    sim_drop_lane(device, lane_of(queue));
    device->lanes[lane_of(queue)].is_taken = false;
    device->sim->live_objects--;
    leave(device, LAM_OK);
}

static lam_status submit(lam_queue *queue, sim_call kind, const struct sim_command *command, lam_error *err)
{
    struct sim_device *device = enter(queue->device);
    const lam_status status = count_call(device, kind, err);
    if (!status)
        sim_enqueue(device, lane_of(queue), command);
    const lam_span to = command->args[0].span, from = command->args[1].span;
    if (from.buffer && command->action == SIM_DO_COPY && to.buffer->memory != from.buffer->memory)
        device->sim->bus_bytes += from.bytes;
    return leave(device, status);
}

static lam_status sim_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    struct sim_command command = {.action = SIM_DO_COPY, .args = {{to, LAM_WRITE}, {from, LAM_READ}}};
    lam_format(command.what, sizeof command.what, "%s",
               from.buffer->memory == LAM_MEMORY_PINNED ? "an upload"
               : to.buffer->memory == LAM_MEMORY_PINNED ? "a download"
                                                        : "a copy");
    return submit(queue, SIM_COPY, &command, err);
}

static lam_status sim_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    const struct sim_command command = {
        .action = SIM_DO_FILL, .what = "a fill", .args = {{span, LAM_WRITE}}, .word = word};
    return submit(queue, SIM_FILL, &command, err);
}

static lam_status sim_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err)
{
    const struct sim_command command = {
        .action = SIM_DO_TEXELS,
        .what = "loading a texture",
        .args = {{store_of(to), LAM_WRITE}, {from.span, LAM_READ}},
        .texels = &to->texels,
        .pitch = from.pitch,
        .rows = from.rows,
    };
    return submit(queue, SIM_COPY, &command, err);
}

static lam_status sim_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err)
{
    (void)entry;
    struct sim_command command = {
        .action = SIM_DO_LAUNCH,
        .code = lam_cpu_variant(launch->kernel, ((struct sim_device *)queue->device)->isa),
        .blocks = launch->blocks,
        .shared_bytes = launch->kernel->shared_bytes,
    };
    lam_format(command.what, sizeof command.what, "kernel %s", launch->kernel->name);
    memset(command.params, SIM_POISON, sizeof command.params);
    if (launch->params_bytes)
        memcpy(command.params, launch->params, launch->params_bytes);
    for (int i = 0; i < LAM_MAX_SPANS; i++)
        command.args[i] = (struct sim_arg){launch->args[i].span, launch->args[i].access};
    if (launch->texture) {
        command.args[LAM_MAX_SPANS] = (struct sim_arg){store_of(launch->texture), LAM_READ};
        command.texels = &launch->texture->texels;
    }
    return submit(queue, SIM_LAUNCH, &command, err);
}

/* ---- Events ---- */

static lam_status sim_await(lam_queue *queue, lam_event *base, lam_error *err)
{
    const struct sim_event *event = (struct sim_event *)base;
    struct sim_device *device = enter(queue->device);
    const lam_status status = count_call(device, SIM_AWAIT, err);
    if (!status) {
        sim_join(&device->lanes[lane_of(queue)].clock, &event->clock);
        sim_enqueue(device, lane_of(queue),
                    &(struct sim_command){.action = SIM_DO_AWAIT,
                                          .awaited_lane = event->lane,
                                          .awaited_tick = event->clock.ticks[event->lane]});
    }
    return leave(device, status);
}

static lam_status sim_event_create(lam_event *event, lam_error *err)
{
    struct sim_device *device = enter(event->device);
    device->sim->live_objects++;
    return leave(device, count_call(device, SIM_CREATE, err));
}

static void sim_event_destroy(lam_event *event)
{
    struct sim_device *device = enter(event->device);
    device->sim->live_objects--;
    leave(device, LAM_OK);
}

static lam_status sim_event_record(lam_event *base, lam_queue *queue, lam_error *err)
{
    struct sim_event *event = (struct sim_event *)base;
    struct sim_device *device = enter(queue->device);
    const lam_status status = count_call(device, SIM_RECORD, err);
    if (!status) {
        event->owner = device;
        sim_enqueue(device, lane_of(queue), &(struct sim_command){.action = SIM_DO_NOTHING});
        event->lane = lane_of(queue);
        event->clock = device->lanes[event->lane].clock;
    }
    return leave(device, status);
}

static lam_status look(lam_event *base, bool may_block, bool *passed, lam_error *err)
{
    const struct sim_event *event = (struct sim_event *)base;
    struct sim_device *device = enter(event->owner ? &event->owner->base : base->device);
    const lam_status status = count_call(device, SIM_WAIT, err);
    const int64_t steps = may_block ? INT64_MAX : random_between(&device->sim->random, 0, 3);
    *passed = !status && !device->is_halted && sim_advance(device, &event->clock, steps);
    if (*passed)
        sim_join(&device->host, &event->clock);
    return leave(device, status);
}

static lam_status sim_event_poll(lam_event *event, bool *passed, lam_error *err)
{
    return look(event, false, passed, err);
}

static lam_status sim_event_wait(lam_event *event, double seconds, bool *passed, lam_error *err)
{
    LAM_TRY(look(event, true, passed, err));
    if (!*passed)
        nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
    return LAM_OK;
}

/* Each command takes a microsecond. */
static lam_status sim_event_seconds(lam_event *from, lam_event *to, double *seconds, lam_error *err)
{
    const struct sim_event *start = (struct sim_event *)from, *end = (struct sim_event *)to;
    struct sim_device *device = enter(from->device);
    bool have_passed = true;
    for (int lane = 0; lane < device->lane_count; lane++) {
        have_passed &= lam_max(start->clock.ticks[lane], end->clock.ticks[lane]) <= device->host.ticks[lane];
        *seconds += 1e-6 * (double)(end->clock.ticks[lane] - start->clock.ticks[lane]);
    }
    leave(device, LAM_OK);
    LAM_REQUIRE(have_passed, err, "an event is timed before it has passed");
    return LAM_OK;
}

/* ---- Arrays of other handles ---- */

static lam_status sim_locate(const lam_backend *self, void *address, int64_t bytes, int *index,
                             lam_error *err)
{
    lam_sim *sim = (lam_sim *)self;
    *index = -1;
    pthread_mutex_lock(&sim->lock);
    for (const struct sim_buffer *buffer = sim->buffers; buffer; buffer = buffer->next)
        if ((uintptr_t)address >= (uintptr_t)buffer->bytes &&
            (uintptr_t)address + bytes <= (uintptr_t)buffer->bytes + buffer->base.bytes)
            *index = buffer->base.device->info.index;
    pthread_mutex_unlock(&sim->lock);
    return *index < 0 ? lam_fail(err, LAM_ERR_USAGE, "reaches outside its allocation") : LAM_OK;
}

static lam_status sim_import(lam_buffer *buffer, void *address, lam_error *err)
{
    (void)err;
    struct sim_device *device = enter(buffer->device);
    ((struct sim_buffer *)buffer)->bytes = address;
    device->sim->live_objects++;
    return leave(device, LAM_OK);
}

static lam_status sim_record_foreign(lam_event *event, void *stream, lam_error *err)
{
    return sim_event_record(event, stream, err);
}

const lam_backend sim_table = {
    .name = "sim",
    .device_size = sizeof(struct sim_device),
    .buffer_size = sizeof(struct sim_buffer),
    .queue_size = sizeof(struct sim_queue),
    .event_size = sizeof(struct sim_event),
    .texture_size = sizeof(struct sim_texture),
    .fft = &lam_fft_fftw,
    .foreign = &(const lam_foreign){sim_locate, sim_import, sim_record_foreign},
    .list = sim_list,
    .open = sim_open,
    .close = sim_close,
    .confirm = sim_confirm,
    .free_bytes = sim_free_bytes,
    .buffer_create = sim_buffer_create,
    .buffer_destroy = sim_buffer_destroy,
    .texture_create = sim_texture_create,
    .texture_destroy = sim_texture_destroy,
    .texture_load = sim_texture_load,
    .queue_create = sim_queue_create,
    .queue_stop = sim_queue_stop,
    .queue_destroy = sim_queue_destroy,
    .await = sim_await,
    .copy = sim_copy,
    .fill = sim_fill,
    .event_create = sim_event_create,
    .event_destroy = sim_event_destroy,
    .event_record = sim_event_record,
    .event_poll = sim_event_poll,
    .event_wait = sim_event_wait,
    .event_seconds = sim_event_seconds,
    .launch = sim_launch,
    .on_host_access = sim_on_host_access,
    .on_discard = sim_on_discard,
};
