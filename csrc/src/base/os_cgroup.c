/* A container's CPU quota, which Linux enforces through control groups (cgroups).
 *
 * 1. /proc/self/cgroup gives this process's group, as a path within a hierarchy. In version 1 the
 *    hierarchy with the "cpu" controller counts; version 2 has only one.
 * 2. /proc/self/mountinfo gives the folder where that hierarchy, or a part of it, is mounted.
 * 3. The group and each one above it may allow a `quota` of CPU time in every `period`.
 *    The tightest stands: cores = ceil(quota / period). */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "base/os.h"

#ifdef __linux__
#include <stdio.h>
#include <string.h>

#define LONGEST 4096 /* of a line or a path */

static FILE *open_in(const char *folder, const char *name) {
    char path[LONGEST];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Reads up to two numbers from a file. Those that it lacks, as with "max", stay as they are. */
static void read_numbers(const char *folder, const char *name, long long *first,
                         long long *second) {
    FILE *file = open_in(folder, name);
    if (!file) return;
    long long numbers[2];
    int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    if (count >= 1) *first = numbers[0];
    if (count == 2 && second) *second = numbers[1];
    fclose(file);
}

static uint32_t quota_of(const char *folder, int version) {
    long long quota = 0, period = 0;
    if (version == 2) {
        read_numbers(folder, "cpu.max", &quota, &period);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    }
    if (quota <= 0 || period <= 0) return UINT32_MAX;
    return (uint32_t)IX_MIN((quota - 1) / period + 1, (long long)UINT32_MAX);
}

static bool lists_cpu(const char *commas) {
    for (const char *at = commas; (at = strstr(at, "cpu")); at += 3) {
        if ((at == commas || at[-1] == ',') && (at[3] == ',' || !at[3])) return true;
    }
    return false;
}

/* Step 1. Lines read "ID:CONTROLLERS:PATH", without controllers in version 2. */
static bool find_group(const char *root, int version, char group[LONGEST]) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file) return false;
    char line[LONGEST];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        found = path && (version == 2 ? !*controllers : lists_cpu(controllers));
        if (found) strcpy(group, path);
    }
    fclose(file);
    return found;
}

/* mountinfo writes a space or a backslash in a path as three octal digits, such as \040. */
static void unescape(char *path) {
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
}

/* Step 3, for a mount that shows the group `shown` and those below it in the folder `mount`. */
static uint32_t quota_in_mount(const char *root, const char *mount, const char *shown,
                               const char *group, int version) {
    size_t skipped = strcmp(shown, "/") ? strlen(shown) : 0;
    if (strncmp(group, shown, skipped) || (group[skipped] && group[skipped] != '/')) {
        return UINT32_MAX; /* it shows another part of the hierarchy */
    }
    char folder[LONGEST];
    int length = snprintf(folder, sizeof folder, "%s%s%s", root, mount, group + skipped);
    if (length >= (int)sizeof folder) return UINT32_MAX;
    char *below_mount = folder + strlen(root) + strlen(mount);
    uint32_t cores = quota_of(folder, version);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        uint32_t above = quota_of(folder, version);
        cores = IX_MIN(cores, above);
    }
    return cores;
}

/* Step 2. Lines read "ID PARENT DEVICE SHOWN MOUNT ... - TYPE SOURCE OPTIONS". */
uint32_t ix_cpu_quota(const char *root) {
    FILE *file = open_in(root, "proc/self/mountinfo");
    if (!file) return UINT32_MAX;
    uint32_t cores = UINT32_MAX;
    char line[LONGEST], group[LONGEST];
    while (fgets(line, sizeof line, file)) {
        char *head = line, *tail = strstr(line, " - cgroup");
        if (!tail) continue;
        *tail = '\0';
        tail += strlen(" - ");
        for (int field = 0; field < 3; field++) strsep(&head, " ");
        char *shown = strsep(&head, " "), *mount = strsep(&head, " ");
        int version = strcmp(strsep(&tail, " "), "cgroup2") ? 1 : 2;
        strsep(&tail, " ");
        const char *options = strsep(&tail, "\n");
        if (!mount || !options || (version == 1 && !lists_cpu(options))) continue;
        if (!find_group(root, version, group)) continue;
        unescape(shown);
        unescape(mount);
        uint32_t allowed = quota_in_mount(root, mount, shown, group, version);
        cores = IX_MIN(cores, allowed);
    }
    fclose(file);
    return cores;
}
#endif
