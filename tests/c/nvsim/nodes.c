/* The device nodes: libc's calls on them, and the memory that the host maps through them. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "parts.h"

enum {
    MAX_FILES = 4096,
    MAX_CARDS = 16,
};

static struct file *_Atomic files[MAX_FILES];

static struct view {
    struct view *next;
    uint64_t address, bytes;
    struct memory *memory;
} * views;

/* The process that first opened a node. In a child of its, the simulator stands aside. */
static _Atomic pid_t owner;

static bool is_active(void)
{
    return owner && owner == getpid();
}

static struct file *simulated(int fd)
{
    return fd >= 0 && fd < MAX_FILES ? files[fd] : NULL;
}

struct file *file_of(int fd, enum node node, const char *role)
{
    static const char *const names[] = {"/dev/nvidiactl", "/dev/nvidiaN", "/dev/nvidia-uvm"};
    struct file *file = simulated(fd);
    REQUIRE(file && file->node == node, "%s: descriptor %d is not of %s", role, fd, names[node]);
    return file;
}

int open_files(enum node node, int card)
{
    int count = 0;
    for (int fd = 0; fd < MAX_FILES; fd++)
        count += files[fd] && files[fd]->node == node && files[fd]->card == card;
    return count;
}

/* ---- Memory: pieces of one sparse file, never used twice ---- */

static int store = -1;
static uint64_t store_bytes, video_bytes[MAX_CARDS];

static void *map(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset);
}

uint64_t video_bytes_left(int card)
{
    return the_chip()->memory_gib * GIB - 512 * MIB - video_bytes[card];
}

struct memory *memory_create(int card, bool is_video, uint64_t bytes)
{
    if (store < 0)
        store = memfd_create("nvsim", MFD_CLOEXEC);
    struct memory *memory = zeroed(sizeof *memory);
    *memory = (struct memory){1, .is_video = is_video, .card = card, bytes, PAGE, store_bytes};
    store_bytes += bytes;
    REQUIRE(ftruncate(store, store_bytes) == 0, "the simulator cannot grow its store: %s", strerror(errno));
    memory->host = map(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, store, memory->file_offset);
    REQUIRE(memory->host != MAP_FAILED, "the simulator cannot map its store: %s", strerror(errno));
    video_bytes[card] += is_video ? bytes : 0;
    return memory;
}

struct memory *memory_hold(struct memory *memory)
{
    memory->references++;
    return memory;
}

void memory_release(struct memory *memory)
{
    if (!memory || --memory->references)
        return;
    video_bytes[memory->card] -= memory->is_video ? memory->bytes : 0;
    syscall(SYS_munmap, memory->host, memory->bytes);
    fallocate(store, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, memory->file_offset, memory->bytes);
    free(memory);
}

static void drop_views(uint64_t address, uint64_t bytes)
{
    for (struct view **link = &views, *view; (view = *link);) {
        if (!overlap(address, bytes, view->address, view->bytes)) {
            link = &view->next;
            continue;
        }
        REQUIRE(address <= view->address && view->address + view->bytes <= address + round_up(bytes, PAGE),
                "only part of the host's mapping at %#lx is unmapped", view->address);
        *link = view->next;
        view->memory->views--;
        memory_release(view->memory);
        nvsim_counts.live--;
        free(view);
    }
}

static void *map_node(struct file *file, void *address, size_t bytes, int protection, int flags, off_t offset)
{
    REQUIRE(file->node != NODE_UVM, "mmap of /dev/nvidia-uvm makes managed memory, which is banned");
    REQUIRE(file->to_map, "mmap of a descriptor that no NV_ESC_RM_MAP_MEMORY has just named");
    REQUIRE(offset == 0 && round_up(bytes, PAGE) == file->bytes && (flags & MAP_TYPE) == MAP_SHARED,
            "mmap must be shared, at offset 0, and of the %#lx bytes asked of the driver", file->bytes);
    REQUIRE(!(flags & MAP_FIXED) || msync(address, bytes, MS_ASYNC) == 0,
            "mmap at the fixed address %p, which has not been reserved", address);
    FOR_EACH (view, view, views)
        REQUIRE(!(flags & MAP_FIXED) || !overlap((uint64_t)address, bytes, view->address, view->bytes),
                "mmap at %p replaces a mapping that is in use", address);
    void *result = map(address, bytes, protection, flags, store, file->to_map->file_offset + file->offset);
    if (result == MAP_FAILED)
        return result;
    struct view *view = zeroed(sizeof *view);
    *view = (struct view){views, (uint64_t)result, file->bytes, file->to_map};
    views = view;
    view->memory->views++;
    file->to_map = NULL;
    nvsim_counts.live++;
    trace(1, "mmap %p + %#zx", result, bytes);
    return result;
}

/* ---- Opening, calling and closing ---- */

static int open_node(const char *path, int flags)
{
    const char *suffix = path + strlen("/dev/nvidia");
    struct file wanted = {strcmp(suffix, "ctl") == 0    ? NODE_CONTROL
                          : strcmp(suffix, "-uvm") == 0 ? NODE_UVM
                                                        : NODE_CARD};
    REQUIRE(nvsim.cards <= MAX_CARDS, "NVSIM_CARDS: at most %d", MAX_CARDS);
    if (wanted.node == NODE_CARD) {
        char *end;
        const long minor = strtol(suffix, &end, 10);
        REQUIRE(end > suffix && !*end, "%s is not among the nodes that may be opened", path);
        while (wanted.card < nvsim.cards && card_minor(wanted.card) != minor)
            wanted.card++;
    }
    if (wanted.card >= nvsim.cards) {
        errno = ENOENT;
        return -1;
    }
    REQUIRE((flags & O_ACCMODE) == O_RDWR && flags & O_CLOEXEC, "%s needs O_RDWR and O_CLOEXEC", path);
    const int fd = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return fd;
    REQUIRE(fd < MAX_FILES, "%d descriptors are open", fd);
    files[fd] = duplicate(&wanted, sizeof wanted);
    nvsim_counts.live++;
    trace(1, "open %s = %d", path, fd);
    return fd;
}

static void close_node(int fd)
{
    struct file *file = files[fd];
    trace(1, "close %d", fd);
    if (file->node == NODE_UVM)
        uvm_close(file);
    else
        rm_close(file);
    for (int other = 0; other < MAX_FILES; other++)
        if (files[other] && files[other]->control == file)
            files[other]->control = NULL;
    memory_release(file->to_map);
    files[fd] = NULL;
    nvsim_counts.live--;
    free(file);
}

uint32_t injected_status(uint32_t code)
{
    if (nvsim_counts.calls != nvsim.fail_call)
        return 0;
    trace(1, "the next call is made to fail");
    nvsim_counts.failed_code = code;
    return nvsim.fail_status;
}

__attribute__((destructor)) static void check_leaks(void)
{
    REQUIRE(!is_active() || !nvsim_counts.live, "%d descriptors and mappings are left at exit",
            nvsim_counts.live);
}

/* ---- libc. The labels keep its headers from renaming these. ---- */

#define INTERPOSE(type, name, label, ...)            \
    NVSIM_API type name(__VA_ARGS__) __asm__(label); \
    type name(__VA_ARGS__)
#define ALIAS(name, label, target) \
    extern NVSIM_API __typeof__(name) name##_##label __asm__(#label) __attribute__((alias(target)))

INTERPOSE(int, on_open, "open", const char *path, int flags, ...)
{
    if (strncmp(path, "/dev/nvidia", strlen("/dev/nvidia")) != 0) {
        va_list arguments;
        va_start(arguments, flags);
        const int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
        va_end(arguments);
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    }
    REQUIRE(!owner || is_active(), "a child opens %s, though its parent had the driver open", path);
    pthread_mutex_lock(&lock);
    owner = getpid();
    const int fd = open_node(path, flags);
    pthread_mutex_unlock(&lock);
    return fd;
}
ALIAS(on_open, open64, "open");
ALIAS(on_open, __open_2, "open");
ALIAS(on_open, __open64_2, "open");

INTERPOSE(int, on_close, "close", int fd)
{
    if (simulated(fd) && is_active()) {
        pthread_mutex_lock(&lock);
        close_node(fd);
        pthread_mutex_unlock(&lock);
    } else if (simulated(fd)) {
        files[fd] = NULL;
    }
    return syscall(SYS_close, fd);
}

INTERPOSE(int, on_ioctl, "ioctl", int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct file *file = simulated(fd);
    if (!file)
        return syscall(SYS_ioctl, fd, request, argument);

    REQUIRE(is_active(), "a child calls the driver through its parent's descriptor");
    REQUIRE(argument, "ioctl %#lx has no argument", request);
    pthread_mutex_lock(&lock);
    const bool fails = ++nvsim_counts.calls == nvsim.fail_call;
    nvsim_counts.failed_code = fails ? 0 : nvsim_counts.failed_code;
    request &= UINT32_MAX;
    if (file->node == NODE_UVM)
        uvm_ioctl(file, request, argument);
    else
        rm_ioctl(file, request, argument);
    /* Some calls have no status, and can fail only so. */
    const int error = !fails                     ? 0
                      : nvsim.fail_status < 0    ? -nvsim.fail_status
                      : nvsim_counts.failed_code ? 0
                                                 : EINVAL;
    pthread_mutex_unlock(&lock);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

INTERPOSE(void *, on_mmap, "mmap", void *address, size_t bytes, int protection, int flags, int fd,
          off_t offset)
{
    struct file *file = flags & MAP_ANONYMOUS ? NULL : simulated(fd);
    if ((!file && !(flags & MAP_FIXED)) || !is_active())
        return map(address, bytes, protection, flags, fd, offset);
    pthread_mutex_lock(&lock);
    if (!file)
        drop_views((uint64_t)address, bytes);
    void *result = file ? map_node(file, address, bytes, protection, flags, offset)
                        : map(address, bytes, protection, flags, fd, offset);
    pthread_mutex_unlock(&lock);
    return result;
}
ALIAS(on_mmap, mmap64, "mmap");

INTERPOSE(int, on_munmap, "munmap", void *address, size_t bytes)
{
    if (is_active()) {
        pthread_mutex_lock(&lock);
        drop_views((uint64_t)address, bytes);
        pthread_mutex_unlock(&lock);
    }
    return syscall(SYS_munmap, address, bytes);
}
