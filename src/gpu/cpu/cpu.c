#include "gpu/cpu/cpu.h"

#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/box.h"
#include "core/host.h"
#include "gpu/fft_engine.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    PIECE_BYTES = 2 << 20, /* a step of a copy or a fill */
    PIECES_FOR_TEAM = 4,
};

/* ---- The processor ---- */

static lam_isa best_isa(void)
{
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return LAM_ISA_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        return LAM_ISA_AVX512;
    return LAM_ISA_AVX2;
#else
    return LAM_ISA_BASELINE;
#endif
}

lam_status lam_cpu_isa(lam_isa *isa, lam_error *err)
{
    static const char *const names[LAM_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    const char *cap = getenv("LAMELLA_CPU_ISA");
    *isa = best_isa();
    if (!cap || !*cap)
        return LAM_OK;
    for (int i = 0; i < LAM_ISA_COUNT; i++) {
        if (strcmp(cap, names[i]) == 0) {
            *isa = (lam_isa)lam_min(*isa, i);
            return LAM_OK;
        }
    }
    return lam_fail(err, LAM_ERR_USAGE, "LAMELLA_CPU_ISA is '%s'; choose one of baseline, avx2, avx512", cap);
}

lam_cpu_kernel *lam_cpu_variant(const lam_kernel *kernel, lam_isa isa)
{
    while (!kernel->cpu[isa])
        isa--;
    return kernel->cpu[isa];
}

static void name_processor(char *name, size_t size)
{
    lam_format(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        const char *colon = strstr(line, ": ");
        if (colon && strncmp(line, "model name", strlen("model name")) == 0) {
            lam_format(name, size, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
            break;
        }
    }
    (void)fclose(file);
}

static lam_status cpu_list(const lam_backend *self, lam_device_info *devices, int *count, lam_error *err)
{
    (void)self, (void)err;
    const int64_t memory_bytes = lam_host_total_bytes();
    devices[0] = (lam_device_info){
        .runs_cpu_kernels = true,
        .is_host_memory = true,
        .has_mapped_memory = true,
        .is_exact = true,
        .memory_bytes = memory_bytes,
        .max_buffer_bytes = memory_bytes,
        .shared_bytes = LAM_CPU_SHARED_BYTES,
        .max_threads = 1024,
        .max_texture_side_2d = 1 << 16,
        .max_texture_side_3d = 1 << 14,
        .processors = lam_host_threads(),
    };
    name_processor(devices[0].name, sizeof devices[0].name);
    *count = 1;
    return LAM_OK;
}

static lam_status cpu_open(lam_device *base, int threads, lam_error *err)
{
    struct cpu_device *device = (struct cpu_device *)base;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->team_lock, NULL);
    base->info.processors = threads;
    LAM_TRY(lam_cpu_isa(&device->isa, err));

    /* Threads inherit their creator's rounding, and a host program may well flush denormals. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    const lam_status status = lam_team_create(threads, &device->team, err);
    fesetenv(&callers);
    return status;
}

static void cpu_close(lam_device *base)
{
    struct cpu_device *device = (struct cpu_device *)base;
    lam_team_destroy(device->team);
    for (int bits = 0; bits <= LAM_CPU_SHARED_BITS; bits++)
        if (device->shared[bits])
            munmap(device->shared[bits], (size_t)base->info.processors << bits);
    pthread_mutex_destroy(&device->team_lock);
    pthread_mutex_destroy(&device->lock);
}

/* ---- Memory ---- */

static lam_status cpu_free_bytes(lam_device *device, int64_t *bytes, lam_error *err)
{
    (void)device, (void)err;
    *bytes = lam_host_free_bytes();
    return LAM_OK;
}

static lam_status cpu_buffer_create(lam_buffer *buffer, lam_error *err)
{
    void *memory;
    if (buffer->bytes < HUGE_PAGE_BYTES) {
        if (posix_memalign(&memory, 256, buffer->bytes))
            return lam_fail(err, LAM_ERR_MEMORY, "%s", strerror(ENOMEM));
    } else {
        memory = mmap(NULL, buffer->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return lam_fail(err, LAM_ERR_MEMORY, "%s", strerror(errno));
        /* Fewer faults and TLB misses, where the system allows it. */
        (void)madvise(memory, buffer->bytes, MADV_HUGEPAGE);
    }
    buffer->host = memory;
    return LAM_OK;
}

static void cpu_buffer_destroy(lam_buffer *buffer)
{
    if (buffer->bytes < HUGE_PAGE_BYTES)
        free(buffer->host);
    else if (buffer->host)
        munmap(buffer->host, buffer->bytes);
}

static lam_status cpu_texture_create(lam_texture *texture, lam_error *err)
{
    texture->texels.values = malloc(lam_texture_bytes(texture));
    return texture->texels.values ? LAM_OK : lam_fail_memory(err, "its texels");
}

static void cpu_texture_destroy(lam_texture *texture)
{
    free(texture->texels.values);
}

/* ---- Work ---- */

static char *address_of(lam_span span)
{
    return span.buffer ? span.buffer->host + span.offset : NULL;
}

static void memory_step(const cpu_work *work, int64_t index, int lane)
{
    (void)lane;
    const int64_t start = index * PIECE_BYTES, bytes = lam_min(PIECE_BYTES, work->memory.bytes - start);
    if (work->memory.from) {
        memcpy(work->memory.to + start, work->memory.from + start, bytes);
        return;
    }
    uint32_t *words = (uint32_t *)(work->memory.to + start);
    const uint32_t word = work->memory.word;
    for (int64_t i = 0; i < bytes / 4; i++)
        words[i] = word;
}

static lam_status enqueue_memory(lam_queue *queue, lam_span to, const char *from, uint32_t word,
                                 lam_error *err)
{
    const int64_t pieces = (to.bytes + PIECE_BYTES - 1) / PIECE_BYTES;
    const cpu_work work = {memory_step, pieces, pieces > PIECES_FOR_TEAM,
                           .memory = {address_of(to), from, to.bytes, word}};
    return lam_cpu_enqueue(queue, &work, err);
}

static lam_status cpu_copy(lam_queue *queue, lam_span to, lam_span from, lam_error *err)
{
    return enqueue_memory(queue, to, address_of(from), 0, err);
}

static lam_status cpu_fill(lam_queue *queue, lam_span span, uint32_t word, lam_error *err)
{
    return enqueue_memory(queue, span, NULL, word, err);
}

static void texture_step(const cpu_work *work, int64_t index, int lane)
{
    (void)index, (void)lane;
    lam_texels_copy(work->texture.to, work->texture.from, work->texture.pitch, work->texture.rows);
}

static lam_status cpu_texture_load(lam_queue *queue, lam_texture *to, lam_texel_source from, lam_error *err)
{
    const cpu_work work = {texture_step, 1,
                           .texture = {&to->texels, (float *)address_of(from.span), from.pitch, from.rows}};
    return lam_cpu_enqueue(queue, &work, err);
}

static void launch_step(const cpu_work *work, int64_t index, int lane)
{
    lam_block block = work->launch.block;
    block.params = work->launch.params;
    block.shared = (char *)block.shared + lane * work->launch.lane_bytes;
    block.index = index;
    work->launch.code(&block);
}

/* Earlier launches may be running in the smaller sizes, so those stay. */
static lam_status find_shared(struct cpu_device *device, int64_t bytes, cpu_work *work, lam_error *err)
{
    int bits = 16;
    while ((int64_t)1 << bits < bytes)
        bits++;
    pthread_mutex_lock(&device->lock);
    if (!device->shared[bits]) {
        void *memory = mmap(NULL, (size_t)device->base.info.processors << bits, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        device->shared[bits] = memory == MAP_FAILED ? NULL : memory;
    }
    work->launch.block.shared = device->shared[bits];
    work->launch.lane_bytes = (int64_t)1 << bits;
    pthread_mutex_unlock(&device->lock);
    return work->launch.block.shared ? LAM_OK
                                     : lam_fail(err, LAM_ERR_MEMORY, "out of host memory; lower --threads");
}

static lam_status cpu_launch(lam_queue *queue, void *entry, const lam_launch *launch, lam_error *err)
{
    (void)entry;
    struct cpu_device *device = (struct cpu_device *)queue->device;
    cpu_work work = {launch_step, launch->blocks, true,
                     .launch.code = lam_cpu_variant(launch->kernel, device->isa)};
    LAM_TRY(find_shared(device, launch->kernel->shared_bytes, &work, err));
    for (int i = 0; i < LAM_MAX_SPANS; i++)
        work.launch.block.spans[i] = address_of(launch->args[i].span);
    if (launch->texture)
        work.launch.block.texture = &launch->texture->texels;
    if (launch->params_bytes)
        memcpy(work.launch.params, launch->params, launch->params_bytes);
    return lam_cpu_enqueue(queue, &work, err);
}

const lam_backend lam_backend_cpu = {
    .name = "cpu",
    .device_size = sizeof(struct cpu_device),
    .buffer_size = sizeof(lam_buffer),
    .queue_size = sizeof(struct cpu_queue),
    .event_size = sizeof(struct cpu_event),
    .texture_size = sizeof(lam_texture),
    .fft = &lam_fft_fftw,
    .has_no_driver = true,
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    .free_bytes = cpu_free_bytes,
    .buffer_create = cpu_buffer_create,
    .buffer_destroy = cpu_buffer_destroy,
    .texture_create = cpu_texture_create,
    .texture_destroy = cpu_texture_destroy,
    .texture_load = cpu_texture_load,
    .queue_create = lam_cpu_queue_create,
    .queue_stop = lam_cpu_queue_stop,
    .queue_destroy = lam_cpu_queue_destroy,
    .await = lam_cpu_await,
    .copy = cpu_copy,
    .fill = cpu_fill,
    .event_destroy = lam_cpu_event_destroy,
    .event_record = lam_cpu_event_record,
    .event_poll = lam_cpu_event_poll,
    .event_wait = lam_cpu_event_wait,
    .event_seconds = lam_cpu_event_seconds,
    .launch = cpu_launch,
};
