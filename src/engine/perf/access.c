#include "engine/perf/access.h"

#include <linux/hw_breakpoint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/arch/perf_registers.h"
#include "base/file.h"
#include "perf_event/perf_ring.h"
#include "process/memory_access.h"
#include "process/proc_threads.h"

#define ANY_CPU (~0U)
/* PERF_SAMPLE_BRANCH_PRIV_SAVE, which older headers lack. */
#define BRANCH_PRIVILEGE (1U << 18)
#define TASK_IS_EXITING 0x4
#define DUMMY_EVENT .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY

/* Returns 0 or an errno value. */
static int try_event(struct perf_event_attr attributes, pid_t pid, unsigned cpu)
{
    attributes.disabled = 1;
    int fd = perf_open(&attributes, pid, cpu);
    int code = fd < 0 ? errno : 0;
    file_close(&fd);
    return code;
}

static long read_setting(const char *path)
{
    char text[16];
    return file_read_text(AT_FDCWD, path, text, sizeof(text)) > 0 ? strtol(text, NULL, 10) : 0;
}

static int refuse(struct error *error)
{
    if (error)
        error->code = EPERM;
    return -1;
}

int perf_access_explain(const struct perf_refusal *refusal, struct error *error)
{
    int code = refusal->code;
    if (code != EACCES && code != EPERM && code != ENOSYS)
        return error_set_errno(error, code, "cannot open a perf event");
    /* Levels above 2 come from a patch in Debian's and Ubuntu's kernels. It is older than CAP_PERFMON, and asks for
     * CAP_SYS_ADMIN. It answers EACCES, and a container's filter one of the other two. */
    bool needs_admin = refusal->paranoia > 2;
    const char *capability = needs_admin ? "SYS_ADMIN" : "PERFMON";
    if (code == EACCES && needs_admin)
        error_set(error,
                  "perf events are forbidden by kernel.perf_event_paranoid=%ld, at which they take CAP_SYS_ADMIN, and "
                  "CAP_PERFMON is not enough. Run Quartet with sudo or that capability, or run: "
                  "sudo sysctl kernel.perf_event_paranoid=2",
                  refusal->paranoia);
    else if (refusal->has_seccomp)
        error_set(error,
                  "perf events are forbidden by a seccomp filter. Start the container with: docker run "
                  "--cap-add %s (Kubernetes: securityContext.capabilities.add: [%s]; systemd: "
                  "SystemCallFilter=perf_event_open)",
                  capability, capability);
    else if (code == ENOSYS)
        error_set(error, "this kernel has no perf events; it needs CONFIG_PERF_EVENTS=y");
    else
        error_set(error, "perf events are forbidden by a security module such as SELinux; run Quartet with sudo");
    return refuse(error);
}

/* Nothing shows how a kernel keeps its breakpoints, but this flag came in the same release as their hash table. No
 * software event has branches, so what differs is the reason for the refusal. */
static bool knows_branch_privilege(void)
{
    struct perf_event_attr attributes = {DUMMY_EVENT, .exclude_kernel = 1, .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                         .branch_sample_type =
                                             PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY | BRANCH_PRIVILEGE};
    return try_event(attributes, 0, ANY_CPU) != EINVAL;
}

int perf_access_probe(struct perf_access *access, struct error *error)
{
    int code = try_event((struct perf_event_attr){DUMMY_EVENT, .exclude_kernel = 1}, 0, ANY_CPU);
    if (code)
        return perf_access_explain(&(struct perf_refusal){code, read_setting("/proc/sys/kernel/perf_event_paranoid"),
                                                          prctl(PR_GET_SECCOMP) > 0},
                                   error);
    int node_code = try_event((struct perf_event_attr){DUMMY_EVENT}, -1, 0);
    struct perf_event_attr breakpoint = {.type = PERF_TYPE_BREAKPOINT,
                                         .bp_type = HW_BREAKPOINT_X,
                                         .bp_addr = (uintptr_t)refuse,
                                         .bp_len = ARCH_BREAKPOINT_BYTES,
                                         .exclude_kernel = 1};
    *access = (struct perf_access){
        .kernel = !try_event((struct perf_event_attr){DUMMY_EVENT}, 0, ANY_CPU),
        .node = !node_code || node_code == ENODEV,
        .breakpoints = !try_event(breakpoint, 0, ANY_CPU),
        .removal_on_exec =
            !try_event((struct perf_event_attr){DUMMY_EVENT, .exclude_kernel = 1, .remove_on_exec = 1}, 0, ANY_CPU),
        .hashed_breakpoints = knows_branch_privilege(),
    };
    return 0;
}

int perf_access_check_node(const struct perf_access *access, struct error *error)
{
    if (access->node)
        return 0;
    error_set(error, "not allowed to profile the whole node: run Quartet with sudo, or name processes of your own "
                     "with --pid");
    return refuse(error);
}

int perf_access_check_process(uint32_t pid, struct error *error)
{
    int code = try_event((struct perf_event_attr){DUMMY_EVENT, .exclude_kernel = 1}, (pid_t)pid, ANY_CPU);
    if (code != EACCES && code != EPERM)
        return 0;
    error_set(error,
              "not allowed to profile PID %u, which belongs to another user or has changed its privileges: run "
              "Quartet with sudo",
              pid);
    return refuse(error);
}

bool perf_access_thread_lives(uint32_t pid, uint32_t tid)
{
    enum {
        FLAGS_AFTER_NAME = 7
    };
    char text[256];
    const char *field = proc_read_thread_file(pid, tid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FLAGS_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & TASK_IS_EXITING);
}

void perf_access_explain_ptrace(uint32_t pid, struct error *error)
{
    error_set(error, "%s forbids reading the memory of PID %u, so its waits have totals but no stacks or kinds; %s",
              memory_access_is_yama(pid) ? "Yama" : "the kernel", pid, memory_access_remedy(pid));
    refuse(error);
}
