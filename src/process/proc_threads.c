#include "process/proc_threads.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

static bool list_numbers(const char *path, id_list *ids)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno != ENOMEM && errno != EMFILE && errno != ENFILE;
    bool listed = true;
    for (struct dirent *entry; listed && (entry = readdir(folder));) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        listed = !id || array_push(ids, id);
    }
    closedir(folder);
    return listed;
}

bool proc_list_processes(id_list *pids)
{
    return list_numbers("/proc", pids);
}

bool proc_list_threads(uint32_t pid, id_list *tids)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    return list_numbers(path, tids);
}

bool proc_add_descendants(struct hash_table *pids)
{
    id_list all = {0};
    uint32_t *parents = proc_list_processes(&all) ? calloc(all.count + 1, sizeof(*parents)) : NULL;
    bool complete = parents;
    for (size_t i = 0; complete && i < all.count; i++) {
        struct thread_status status;
        if (proc_read_thread_status(all.items[i], all.items[i], &status))
            parents[i] = status.parent_pid;
    }
    /* Once PIDs have wrapped, a child can come before its parent. */
    for (size_t known = 0; complete && known != pids->count;) {
        known = pids->count;
        for (size_t i = 0; complete && i < all.count; i++)
            complete = !hash_table_find(pids, &parents[i]) || hash_table_insert(pids, &all.items[i], NULL);
    }
    free(parents);
    array_clear(&all);
    return complete;
}

bool proc_read_thread_file(uint32_t pid, uint32_t tid, const char *name, char *text, size_t text_bytes)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", pid, tid, name);
    errno = ENODATA;
    return file_read_text(AT_FDCWD, path, text, text_bytes) > 0;
}

bool proc_read_thread_status(uint32_t pid, uint32_t tid, struct thread_status *status)
{
    char text[160];
    if (!proc_read_thread_file(pid, tid, "stat", text, sizeof(text)))
        return false;
    /* The name may hold anything, but only numbers follow it. */
    const char *before_name = strchr(text, '(');
    const char *after_name = strrchr(text, ')');
    if (!before_name || after_name < before_name || strlen(after_name) < strlen(") S 1"))
        return false;
    *status = (struct thread_status){.state = after_name[2], .parent_pid = (uint32_t)strtoul(after_name + 4, NULL, 10)};
    memcpy(status->name, before_name + 1, MIN((size_t)(after_name - before_name - 1), TASK_NAME_BYTES - 1));
    return true;
}

struct thread_clocks proc_read_thread_clocks(uint32_t pid, uint32_t tid)
{
    char text[80];
    struct thread_clocks clocks = {0};
    if (!proc_read_thread_file(pid, tid, "schedstat", text, sizeof(text)))
        return clocks;
    char *rest;
    clocks.cpu_ns = strtoull(text, &rest, 10);
    clocks.run_delay_ns = strtoull(rest, &rest, 10);
    clocks.arrivals = strtoull(rest, NULL, 10);
    return clocks;
}

static const char *field_of(const char *text, const char *key)
{
    const char *field = strstr(text, key);
    return field ? field + strlen(key) : NULL;
}

struct thread_switches proc_read_thread_switches(uint32_t pid, uint32_t tid)
{
    char text[8192];
    if (!proc_read_thread_file(pid, tid, "status", text, sizeof(text)))
        return (struct thread_switches){0};
    const char *state = field_of(text, "\nState:\t"), *voluntary = field_of(text, "\nvoluntary_ctxt_switches:"),
               *involuntary = field_of(text, "\nnonvoluntary_ctxt_switches:");
    struct thread_switches switches = {.is_known = voluntary && involuntary, .is_blocked = state && *state != 'R'};
    if (switches.is_known) {
        switches.voluntary = strtoull(voluntary, NULL, 10);
        switches.involuntary = strtoull(involuntary, NULL, 10);
    }
    return switches;
}

uint32_t proc_read_own_tid(uint32_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, &status) ? status.own_pid : 0;
}
