#include "engine/process_events.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "engine/perf_ring.h"

/* Room for a few hundred program starts between two reads; less each on a machine with many CPUs. */
#define RING_BYTES_FEW_CPUS (128 * KIB)
#define RING_BYTES_MANY_CPUS (32 * KIB)
#define MANY_CPUS 16

/* Each record ends with its time. */
union report {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[PATH_MAX + 16];
    } map;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        char name[TASK_NAME_BYTES];
    } comm;
    struct {
        struct perf_event_header header;
        uint32_t pid, parent_pid, tid, parent_tid;
    } task;
    struct {
        struct perf_event_header header;
        uint64_t id, count;
    } lost;
};

struct cpu_events {
    int fd;
    struct perf_ring ring;
    uint64_t next_ns; /* of its oldest report, during a merge */
};

struct process_events {
    int epoll_fd;
    unsigned cpu_count;
    struct cpu_events cpus[];
};

static int open_cpu(struct process_events *events, unsigned index, struct error *error)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .watermark = 1,
        .wakeup_watermark = 1,
    };
    struct cpu_events *cpu = &events->cpus[index];
    cpu->fd = perf_open(&attributes, -1, index);
    if (cpu->fd < 0)
        return error_set_errno(error, errno, "cannot follow processes with perf events");
    int status = perf_ring_map(&cpu->ring, cpu->fd,
                               events->cpu_count > MANY_CPUS ? RING_BYTES_MANY_CPUS : RING_BYTES_FEW_CPUS, error);
    if (status == 0 &&
        epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, cpu->fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) < 0)
        status = error_set_errno(error, errno, "cannot watch a perf buffer");
    if (status < 0) {
        perf_ring_unmap(&cpu->ring);
        file_close(&cpu->fd);
    }
    return status;
}

struct process_events *process_events_new(struct error *error)
{
    unsigned cpu_count = perf_possible_cpus();
    struct process_events *events = malloc(sizeof(*events) + cpu_count * sizeof(*events->cpus));
    if (!events) {
        error_no_memory(error);
        return NULL;
    }
    events->cpu_count = cpu_count;
    for (unsigned i = 0; i < cpu_count; i++)
        events->cpus[i] = (struct cpu_events){.fd = -1};
    struct error failure;
    events->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int status = events->epoll_fd < 0 ? error_set_errno(&failure, errno, "cannot watch perf buffers") : 0;
    for (unsigned i = 0; status == 0 && i < cpu_count; i++)
        status = open_cpu(events, i, &failure) < 0 && failure.code != ENODEV ? -1 : 0;
    if (status == 0)
        return events;
    if (error)
        *error = failure;
    process_events_free(events);
    return NULL;
}

void process_events_free(struct process_events *events)
{
    if (!events)
        return;
    for (unsigned i = 0; i < events->cpu_count; i++) {
        perf_ring_unmap(&events->cpus[i].ring);
        file_close(&events->cpus[i].fd);
    }
    file_close(&events->epoll_fd);
    free(events);
}

int process_events_fd(const struct process_events *events)
{
    return events->epoll_fd;
}

bool process_events_add_cpus(struct process_events *events)
{
    bool added = false;
    for (unsigned i = 0; i < events->cpu_count; i++)
        added |= events->cpus[i].fd < 0 && open_cpu(events, i, NULL) == 0;
    return added;
}

static uint64_t peek(const struct cpu_events *cpu, union report *report)
{
    uint64_t time_ns = UINT64_MAX;
    if (perf_ring_peek(&cpu->ring, &report->header, sizeof(*report)))
        memcpy(&time_ns, (char *)report + MIN(report->header.size, sizeof(*report)) - sizeof(time_ns), sizeof(time_ns));
    return time_ns;
}

static void apply(struct process_table *table, const union report *report, bool follow_all, uint64_t time_ns)
{
    switch (report->header.type) {
    case PERF_RECORD_MMAP2: {
        /* For anonymous memory the offset is an address. */
        struct mapping_report mapping = {report->map.start,
                                         report->map.start + report->map.size,
                                         report->map.inode ? report->map.offset : 0,
                                         {makedev(report->map.major, report->map.minor), report->map.inode},
                                         report->map.path};
        process_table_map(table, report->map.pid, report->map.tid, &mapping, time_ns);
        break;
    }
    case PERF_RECORD_COMM:
        if (report->header.misc & PERF_RECORD_MISC_COMM_EXEC)
            process_table_exec(table, report->comm.pid, report->comm.name, time_ns);
        else if (report->comm.pid == report->comm.tid)
            process_table_rename(table, report->comm.pid, report->comm.name);
        break;
    case PERF_RECORD_FORK:
        /* A process outside our PID namespace has the id 0. */
        if (report->task.pid && report->task.pid == report->task.tid)
            process_table_fork(table, report->task.parent_pid, report->task.pid, follow_all, time_ns);
        break;
    case PERF_RECORD_EXIT:
        process_table_thread_exit(table, report->task.pid, report->task.tid, time_ns);
        break;
    default:
        break;
    }
}

uint64_t process_events_apply(struct process_events *events, struct process_table *table, bool follow_all,
                              uint64_t horizon_ns)
{
    struct epoll_event ready[64];
    while (epoll_wait(events->epoll_fd, ready, ARRAY_LENGTH(ready), 0) == ARRAY_LENGTH(ready))
        ;
    union report report;
    for (unsigned i = 0; i < events->cpu_count; i++)
        events->cpus[i].next_ns = peek(&events->cpus[i], &report);

    /* What led to a report from before the horizon was written before the buffers were looked at. */
    uint64_t lost = 0;
    for (;;) {
        struct cpu_events *oldest = &events->cpus[0];
        for (unsigned i = 1; i < events->cpu_count; i++)
            oldest = events->cpus[i].next_ns < oldest->next_ns ? &events->cpus[i] : oldest;
        if (oldest->next_ns >= horizon_ns || peek(oldest, &report) == UINT64_MAX)
            return lost;
        perf_ring_consume(&oldest->ring, &report.header);
        if (report.header.type == PERF_RECORD_LOST)
            lost += report.lost.count;
        apply(table, &report, follow_all, oldest->next_ns);
        oldest->next_ns = peek(oldest, &report);
    }
}

bool process_events_pending(const struct process_events *events)
{
    struct perf_event_header header;
    for (unsigned i = 0; i < events->cpu_count; i++) {
        if (perf_ring_peek(&events->cpus[i].ring, &header, sizeof(header)))
            return true;
    }
    return false;
}
