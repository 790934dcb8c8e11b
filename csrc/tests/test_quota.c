/* The CPU quota, read from folders laid out as Linux lays out /proc and /sys/fs/cgroup. */
#define _GNU_SOURCE
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os.h"
#include "support.h"

#define ROOT "quota.root"
#define NONE UINT32_MAX
#define MOUNT_2 "35 24 0:30 / /cg rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, ROOT "/%s", name);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void clear(void) { nftw(ROOT, remove_one, 8, FTW_DEPTH | FTW_PHYS); }

static void start(const char *groups, const char *mounts) {
    clear();
    put("proc/self/cgroup", groups);
    put("proc/self/mountinfo", mounts);
}

static void version_2_rounds_up(void) {
    start("0::/\n", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" MOUNT_2);
    CHECK(ix_cpu_quota(ROOT) == NONE);
    put("cg/cpu.max", "max 100000\n");
    CHECK(ix_cpu_quota(ROOT) == NONE);
    put("cg/cpu.max", "200000 100000\n");
    CHECK(ix_cpu_quota(ROOT) == 2);
    put("cg/cpu.max", "250000 100000\n");
    CHECK(ix_cpu_quota(ROOT) == 3);
    put("cg/cpu.max", "1000 100000\n");
    CHECK(ix_cpu_quota(ROOT) == 1);
}

static void the_tightest_of_nested_groups_stands(void) {
    start("0::/pods/a b/app\n", MOUNT_2);
    put("cg/pods/other/cpu.max", "100000 100000\n");
    put("cg/pods/a b/app/cpu.max", "800000 100000\n");
    CHECK(ix_cpu_quota(ROOT) == 8);
    put("cg/pods/a b/cpu.max", "max 100000\n");
    put("cg/pods/cpu.max", "200000 50000\n");
    CHECK(ix_cpu_quota(ROOT) == 4);
    put("cpu.max", "100000 100000\n"); /* above the mount, so no group's */
    CHECK(ix_cpu_quota(ROOT) == 4);
}

static void version_1_with_only_the_containers_part_mounted(void) {
    start("5:cpuset:/\n4:cpu,cpuacct:/docker/a\\x2db/job\n0::/\n",
          MOUNT_2 "36 24 0:31 / /set rw - cgroup cgroup rw,cpuset\n"
                  "37 24 0:32 /docker/a /other rw - cgroup cgroup rw,cpu,cpuacct\n"
                  "38 24 0:32 /docker/a\\134x2db /my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("other/cpu.cfs_quota_us", "100000\n");
    put("other/cpu.cfs_period_us", "100000\n");
    put("my cpu/job/cpu.cfs_quota_us", "-1\n");
    put("my cpu/job/cpu.cfs_period_us", "100000\n");
    CHECK(ix_cpu_quota(ROOT) == NONE);
    put("my cpu/cpu.cfs_quota_us", "300000\n");
    put("my cpu/cpu.cfs_period_us", "100000\n");
    CHECK(ix_cpu_quota(ROOT) == 3);
}

static void what_cannot_be_read_sets_no_quota(void) {
    start("junk\n:\n0::/\n", " - cgroup\n1 2 - cgroup2 x\n" MOUNT_2);
    put("cg/cpu.max", "100000 0\n");
    CHECK(ix_cpu_quota(ROOT) == NONE);
    clear();
    CHECK(ix_cpu_quota(ROOT) == NONE);
    CHECK(irisdex_cores() >= 1 && irisdex_cores() <= ix_cpu_quota(""));
}

int main(void) {
    RUN(version_2_rounds_up);
    RUN(the_tightest_of_nested_groups_stands);
    RUN(version_1_with_only_the_containers_part_mounted);
    RUN(what_cannot_be_read_sets_no_quota);
    return 0;
}
