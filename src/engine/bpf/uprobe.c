#include "engine/bpf/uprobe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "elf/safe_file.h"
#include "perf_event/perf_ring.h"

/* Through the perf source, which needs no tracefs. */
int uprobe_set(int file_fd, uint64_t offset, pid_t pid, int program_fd, uint64_t cookie)
{
    char type[16];
    if (file_read_text(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", type, sizeof(type)) <= 0) {
        errno = errno == ENOENT ? ENOSYS : errno;
        return -1;
    }
    char path[48];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
    struct perf_event_attr attributes = {
        .type = (uint32_t)strtoul(type, NULL, 10), .uprobe_path = (uintptr_t)path, .probe_offset = offset};
    int event_fd = perf_open(&attributes, pid, pid == UPROBE_EVERY_PROCESS ? 0 : (unsigned)-1);
    /* Only a cookie needs a link. */
    if (event_fd >= 0 && !cookie && ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
        file_close(&event_fd);
    if (event_fd < 0 || !cookie)
        return event_fd;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int link_fd = bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
    file_close(&event_fd);
    return link_fd < 0 ? -1 : link_fd;
}

const char *uprobe_objection(int file_fd)
{
    /* The kernel reads the file while it holds a lock that every tracer on the machine needs. */
    long system = safe_file_may_stall(file_fd) ? safe_file_system(file_fd) : 0;
    return system == FUSE_SUPER_MAGIC || system == -1 ? "it is on a FUSE file system" : NULL;
}
