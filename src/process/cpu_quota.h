/* Reads the CPU quotas over a process, from cgroup v1 or v2. Thread-safe. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define MAX_CPU_QUOTAS 4
#define CPU_QUOTA_PATH_BYTES 512

struct cpu_quota {
    char cgroup[CPU_QUOTA_PATH_BYTES];
    uint64_t quota_ns; /* of CPU time in each period */
    uint64_t period_ns;
};

struct cpu_quotas {
    size_t count;
    struct cpu_quota items[MAX_CPU_QUOTAS]; /* the innermost first */
};

/* Those of its own cgroup and of the ancestors that have ever throttled anything. `cgroups` is the text of
 * /proc/PID/cgroup, and `mounts` is Quartet's mountinfo. Where that does not have the cgroup, as in a container, the
 * process's own /sys/fs/cgroup is tried, which shows no ancestors. */
void cpu_quotas_read(struct cpu_quotas *quotas, uint32_t pid, const char *cgroups, FILE *mounts);
