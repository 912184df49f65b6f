/* The host's limits, read from made-up proc and sys folders. */
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/box.h"
#include "core/host.h"
#include "support/check.h"

#define MIB (INT64_C(1) << 20)

static char root[64];

static void put(const char *name, const char *text)
{
    char path[512];
    lam_format(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int make_root(void **state)
{
    (void)state;
    lam_format(root, sizeof root, "/tmp/lamella-host-XXXXXX");
    assert_non_null(mkdtemp(root));
    put("proc/meminfo", "MemTotal:     1048576 kB\nMemFree:     1024 kB\nMemAvailable:   524288 kB\n");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void assert_limits(int most_threads, int64_t total_mib, int64_t free_mib)
{
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    const lam_host_limits limits = lam_host_read_limits(root);
    assert_int_equal(limits.threads, lam_min(most_threads, CPU_COUNT(&allowed)));
    assert_int_equal(limits.total_bytes, total_mib * MIB);
    assert_int_equal(limits.free_bytes, free_mib * MIB);
}

static void without_groups_the_machine_counts(void **state)
{
    (void)state;
    assert_limits(CPU_SETSIZE, 1024, 512);
}

static void version_2_takes_the_tightest_ancestor(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/slurm/job 7/step\n");
    put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "2 1 0:9 / /sys/my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n");
    put("sys/my groups/slurm/job 7/step/cpu.max", "max 100000\n");
    put("sys/my groups/slurm/job 7/step/memory.max", "max\n");
    assert_limits(CPU_SETSIZE, 1024, 512);

    put("sys/my groups/slurm/job 7/cpu.max", "150000 100000\n");
    put("sys/my groups/slurm/job 7/memory.max", "104857600\n");
    put("sys/my groups/slurm/job 7/memory.current", "94371840\n");
    put("sys/my groups/slurm/job 7/memory.stat", "anon 1\ninactive_file 41943040\nactive_file 20971520\n");
    assert_limits(2, 100, 70);

    put("sys/my groups/slurm/cpu.max", "5000 100000\n");
    put("sys/my groups/slurm/memory.high", "209715200\n");
    put("sys/my groups/slurm/memory.current", "199229440\n");
    assert_limits(1, 100, 10);
}

static void version_1_is_found_in_a_container(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/\n5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc/inner\n");
    put("proc/self/mountinfo", "1 0 0:1 / /sys/unified rw - cgroup2 none rw\n"
                               "2 0 0:2 /x /sys/cpuset rw - cgroup none rw,cpuset\n"
                               "3 0 0:3 /docker/abc /sys/cpu rw - cgroup none rw,cpu,cpuacct\n"
                               "4 0 0:4 /docker/abc /sys/memory rw - cgroup none rw,memory\n");
    put("sys/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/cpu/cpu.cfs_quota_us", "-1\n");
    put("sys/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_limits(CPU_SETSIZE, 1024, 512);

    put("sys/cpu/cpu.cfs_quota_us", "100000\n");
    put("sys/memory/inner/memory.limit_in_bytes", "67108864\n");
    put("sys/memory/inner/memory.usage_in_bytes", "33554432\n");
    put("sys/memory/inner/memory.stat", "inactive_file 1\ntotal_inactive_file 16777216\n");
    assert_limits(1, 64, 48);
}

static void affinity_counts(void **state)
{
    (void)state;
    cpu_set_t before, one;
    sched_getaffinity(0, sizeof before, &before);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    const int threads = lam_host_threads();
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(threads, 1);
    assert_in_range(lam_host_free_bytes(), 1, lam_host_total_bytes());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(without_groups_the_machine_counts, make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_2_takes_the_tightest_ancestor, make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_1_is_found_in_a_container, make_root, remove_root),
        cmocka_unit_test(affinity_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
