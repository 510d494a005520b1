#include "perf_event/event_set.h"

#include <sys/ioctl.h>

#include "base/file.h"
#include "process/proc_threads.h"

/* A target that starts threads without rest would otherwise keep the listing going. */
#define MAX_PASSES 4

/* Returns 0 or an errno value. */
static int open_on_each_cpu(struct event_set *set, pid_t tid)
{
    struct perf_event_attr attributes = set->attributes;
    attributes.inherit = tid >= 0;
    for (unsigned cpu = 0; cpu < set->rings->count; cpu++) {
        if (!set->rings->cpus[cpu].ready)
            continue;
        int fd = perf_open(&attributes, tid, cpu);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->rings->cpus[cpu].fd) < 0 ||
            !array_push(&set->fds, fd)) {
            file_close(&fd);
            return errno;
        }
    }
    return 0;
}

int event_set_add_node(struct event_set *set, struct error *error)
{
    int code = open_on_each_cpu(set, -1);
    return code ? error_set_errno(error, code, "cannot open perf events for the whole node") : 0;
}

static int add_new_threads(struct event_set *set, uint32_t pid, struct hash_table *added)
{
    id_list tids = {0};
    int code = proc_list_threads(pid, &tids) ? 0 : errno;
    for (size_t i = 0; !code && i < tids.count; i++) {
        bool is_new = false;
        if (!hash_table_insert(added, &tids.items[i], &is_new))
            code = ENOMEM;
        if (is_new)
            code = open_on_each_cpu(set, (pid_t)tids.items[i]);
        code = code == ESRCH ? 0 : code;
    }
    array_clear(&tids);
    return code;
}

int event_set_add_process(struct event_set *set, uint32_t pid, struct error *error)
{
    struct hash_table added = HASH_SET_OF(uint32_t);
    size_t known = SIZE_MAX;
    int code = 0;
    for (int pass = 0; !code && known != added.count && pass < MAX_PASSES; pass++) {
        known = added.count;
        code = add_new_threads(set, pid, &added);
    }
    hash_table_clear(&added);
    if (code == EMFILE)
        return error_set_errno(error, code,
                               "cannot open perf events for each thread of PID %u on each CPU (raise ulimit -n)", pid);
    return code ? error_set_errno(error, code, "cannot open perf events for PID %u", pid) : 0;
}

int event_set_add_family(struct event_set *set, struct hash_table *pids, struct error *error)
{
    size_t added = 0;
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        if (pids->count && !proc_add_descendants(pids))
            return error_set_errno(error, errno, "cannot list the processes");
        if (added == pids->count)
            break;
        for (; added < pids->count; added++) {
            struct error failure;
            uint32_t pid = *(uint32_t *)hash_table_at(pids, added);
            if (event_set_add_process(set, pid, &failure) == 0)
                continue;
            if (failure.code != EACCES && failure.code != EPERM) {
                if (error)
                    *error = failure;
                return -1;
            }
            if (set->on_refusal)
                set->on_refusal(set->context, pid);
        }
    }
    return 0;
}

void event_set_close(struct event_set *set)
{
    for (size_t i = 0; i < set->fds.count; i++)
        file_close(&set->fds.items[i]);
    array_clear(&set->fds);
}
