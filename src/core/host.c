#include "core/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/box.h"
#include "core/text.h"

double lam_host_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    lam_format(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* Number `column` after `key`, on the first line that starts with it. -1 where there is none, or "max". */
static int64_t read_number(const char *folder, const char *name, const char *key, int column)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return -1;
    int64_t number = -1;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *at = line + strlen(key);
        for (int i = 0; i <= column; i++) {
            const char *start = at;
            number = strtoll(start, &at, 10);
            if (at == start)
                number = -1;
        }
        break;
    }
    fclose(file);
    return number;
}

static bool lists(const char *list, const char *word)
{
    for (const char *at = list; *at; at += *at == ',') {
        const size_t length = strcspn(at, ",");
        if (length == strlen(word) && strncmp(at, word, length) == 0)
            return true;
        at += length;
    }
    return false;
}

/* The process's cgroup for one controller. Limits of every folder from `folder` up to the mount apply. */
struct cgroup {
    bool is_v1;
    char folder[PATH_MAX];
    size_t mount_length;
};

/* Lines read "ID:CONTROLLERS:PATH". Version 2 lists no controllers, and has those that version 1 lacks. */
static bool find_membership(const char *root, const char *controller, char path[PATH_MAX], bool *is_v1)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return false;
    path[0] = '\0';
    *is_v1 = false;
    for (char line[PATH_MAX]; !*is_v1 && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        *is_v1 = lists(controllers, controller);
        if (*is_v1 || !controllers[0])
            lam_format(path, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    fclose(file);
    return path[0] == '/';
}

/* mountinfo writes blanks and backslashes in a path as \ooo. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return text;
}

/* Lines read "ID PARENT DEVICE SUBTREE MOUNT ... - TYPE SOURCE OPTIONS". A container mounts only a subtree;
 * if our path lies outside it, the mount itself is the nearest group that we can see. */
static bool find_cgroup(const char *root, const char *controller, struct cgroup *group)
{
    char path[PATH_MAX];
    if (!find_membership(root, controller, path, &group->is_v1))
        return false;
    FILE *file = open_in(root, "proc/self/mountinfo");
    if (!file)
        return false;

    bool is_found = false, is_inside = false;
    for (char line[2 * PATH_MAX]; !is_inside && fgets(line, sizeof line, file);) {
        char subtree[1024], mount[1024], type[32], options[1024];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", subtree, mount) != 2 ||
            sscanf(tail, " - %31s %*s %1023s", type, options) != 2)
            continue;
        if (strcmp(type, group->is_v1 ? "cgroup" : "cgroup2") != 0 ||
            (group->is_v1 && !lists(options, controller)))
            continue;
        const size_t shared = strcmp(unescape(subtree), "/") == 0 ? 0 : strlen(subtree);
        is_inside = strncmp(path, subtree, shared) == 0 && (path[shared] == '/' || !path[shared]) &&
                    strncmp(path + shared, "/..", 3) != 0;
        group->mount_length = lam_format(group->folder, sizeof group->folder, "%s%s", root, unescape(mount));
        if (is_inside)
            lam_append(group->folder, sizeof group->folder, "%s", path + shared);
        is_found = true;
    }
    fclose(file);
    return is_found;
}

static bool go_to_parent(struct cgroup *group)
{
    char *slash = strrchr(group->folder + group->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static void apply_quota(const struct cgroup *group, lam_host_limits *limits)
{
    const char *folder = group->folder;
    const int64_t quota = read_number(folder, group->is_v1 ? "cpu.cfs_quota_us" : "cpu.max", "", 0);
    const int64_t period = group->is_v1 ? read_number(folder, "cpu.cfs_period_us", "", 0)
                                        : read_number(folder, "cpu.max", "", 1);
    if (quota > 0 && period > 0)
        limits->threads = (int)lam_min(limits->threads, lam_div_up(quota, period));
}

/* A group's usage counts the page cache, which the kernel gives up on demand. */
static void apply_memory_limit(const struct cgroup *group, const char *name, lam_host_limits *limits)
{
    const char *folder = group->folder;
    const int64_t limit = read_number(folder, name, "", 0);
    if (limit < 0)
        return;
    const bool v1 = group->is_v1;
    const int64_t usage = read_number(folder, v1 ? "memory.usage_in_bytes" : "memory.current", "", 0);
    const int64_t active = read_number(folder, "memory.stat", v1 ? "total_active_file " : "active_file ", 0);
    const int64_t idle =
        read_number(folder, "memory.stat", v1 ? "total_inactive_file " : "inactive_file ", 0);
    const int64_t held = lam_clamp(usage - lam_max(active, 0) - lam_max(idle, 0), 0, limit);
    limits->total_bytes = lam_min(limits->total_bytes, limit);
    limits->free_bytes = lam_min(limits->free_bytes, limit - held);
}

static int allowed_processors(void)
{
    cpu_set_t sets[8]; /* the kernel refuses a mask smaller than its own, which may have 8192 bits */
    if (sched_getaffinity(0, sizeof sets, sets) == 0)
        return CPU_COUNT_S(sizeof sets, sets);
    return (int)lam_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

lam_host_limits lam_host_read_limits(const char *root)
{
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t total_kib = read_number(root, "proc/meminfo", "MemTotal:", 0);
    const int64_t free_kib = read_number(root, "proc/meminfo", "MemAvailable:", 0);
    lam_host_limits limits = {
        .threads = allowed_processors(),
        .total_bytes = total_kib >= 0 ? total_kib * 1024 : sysconf(_SC_PHYS_PAGES) * page,
        .free_bytes = free_kib >= 0 ? free_kib * 1024 : sysconf(_SC_AVPHYS_PAGES) * page,
    };

    struct cgroup group;
    for (bool more = find_cgroup(root, "cpu", &group); more; more = go_to_parent(&group))
        apply_quota(&group, &limits);
    for (bool more = find_cgroup(root, "memory", &group); more; more = go_to_parent(&group)) {
        apply_memory_limit(&group, group.is_v1 ? "memory.limit_in_bytes" : "memory.max", &limits);
        apply_memory_limit(&group, "memory.high", &limits);
    }
    return limits;
}

int lam_host_threads(void)
{
    return lam_host_read_limits("").threads;
}

int64_t lam_host_total_bytes(void)
{
    return lam_host_read_limits("").total_bytes;
}

int64_t lam_host_free_bytes(void)
{
    return lam_host_read_limits("").free_bytes;
}
