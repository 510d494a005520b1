#include "process/proc_files.h"

#include <dirent.h>
#include <elf.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define PROC_PATH_BYTES 96

static const char *proc_path(char path[PROC_PATH_BYTES], uint32_t pid, const char *name)
{
    snprintf(path, PROC_PATH_BYTES, "/proc/%u/%s", pid, name);
    return path;
}

int proc_check(struct error *error)
{
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return error_set(error,
                         "/proc does not show this PID namespace; mount one that does: mount -t proc proc /proc");
    return 0;
}

bool proc_parse_mapping(char *line, struct mapping_report *report)
{
    char *at;
    report->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    report->limit = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6 || at[3] != 'x')
        return false;
    report->offset = strtoull(at + 6, &at, 16);
    unsigned long major = strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    unsigned long minor = strtoul(at + 1, &at, 16);
    report->file.device = makedev(major, minor);
    report->file.inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    at[strcspn(at, "\n")] = '\0';
    report->path = at;
    return report->start < report->limit;
}

static bool is_published_context(const char *line)
{
    const char *name = strpbrk(line, "/[");
    return name && (text_starts_with(name, "/memfd:OTEL_CTX") || text_starts_with(name, "[anon_shmem:OTEL_CTX]") ||
                    text_starts_with(name, "[anon:OTEL_CTX]"));
}

static int read_maps(uint32_t pid, void (*visit)(void *context, const struct mapping_report *report), void *context,
                     uint64_t *published_context)
{
    char path[PROC_PATH_BYTES];
    FILE *maps = fopen(proc_path(path, pid, "maps"), "re");
    if (!maps)
        return -1;
    char *line = NULL;
    size_t line_bytes = 0;
    struct mapping_report report;
    while (getline(&line, &line_bytes, maps) > 0) {
        if (is_published_context(line))
            *published_context = strtoull(line, NULL, 16);
        if (visit && proc_parse_mapping(line, &report))
            visit(context, &report);
    }
    free(line);
    fclose(maps);
    return 0;
}

int proc_visit_mappings(uint32_t pid, void (*visit)(void *context, const struct mapping_report *report), void *context)
{
    return read_maps(pid, visit, context, &(uint64_t){0});
}

uint64_t proc_find_published_context(uint32_t pid, void (*visit)(void *context, const struct mapping_report *report),
                                     void *context)
{
    uint64_t address = 0;
    read_maps(pid, visit, context, &address);
    return address;
}

static bool has_memory(uint32_t tid)
{
    char target[8];
    return proc_read_link(tid, "exe", target, sizeof(target));
}

uint32_t proc_live_thread(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    DIR *threads = has_memory(pid) ? NULL : opendir(proc_path(path, pid, "task"));
    if (!threads)
        return pid;
    uint32_t live = pid;
    for (struct dirent *entry; live == pid && (entry = readdir(threads));) {
        uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (tid && has_memory(tid))
            live = tid;
    }
    closedir(threads);
    return live;
}

bool proc_has_ended(uint32_t pid)
{
    /* A pidfd is readable once every thread is gone, whether or not the parent has waited. */
    struct pollfd process = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    if (process.fd < 0)
        return errno == ESRCH || errno == EINVAL || errno == ENOENT;
    bool ended = poll(&process, 1, 0) > 0;
    file_close(&process.fd);
    return ended;
}

/* The last of the numbers on the line that begins with `name`. */
static uint32_t last_number(const char *text, const char *name)
{
    const char *at = strstr(text, name);
    uint32_t number = 0;
    for (at = at ? at + strlen(name) : ""; at[0] == '\t' && at[1] >= '0' && at[1] <= '9';)
        number = (uint32_t)strtoul(at, (char **)&at, 10);
    return number;
}

/* The process's groups come before its ids, and it may have 65,536 of them. */
static bool read_ids(uint32_t pid, struct proc_status *status)
{
    static const size_t sizes[] = {4 * KIB, MIB};
    char path[PROC_PATH_BYTES];
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        char *text = malloc(sizes[i]);
        ssize_t length = text ? file_read_text(AT_FDCWD, proc_path(path, pid, "status"), text, sizes[i]) : -1;
        if (length > 0)
            *status = (struct proc_status){last_number(text, "\nNSpid:"), last_number(text, "\nUid:"), 0};
        free(text);
        if (length < (ssize_t)sizes[i] - 1)
            return length > 0;
    }
    return false;
}

uint64_t proc_ticks_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return ((uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec) / (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool proc_read_stat(uint32_t pid, struct proc_stat *stat)
{
    enum {
        FIELDS_BEFORE_START = 20
    };
    char path[PROC_PATH_BYTES];
    char text[4096];
    const char *field =
        file_read_text(AT_FDCWD, proc_path(path, pid, "stat"), text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FIELDS_BEFORE_START; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    char *virtual_size;
    stat->start_ticks = strtoull(field, &virtual_size, 10);
    stat->has_memory = strtoull(virtual_size, NULL, 10) != 0;
    return true;
}

bool proc_read_status(uint32_t pid, struct proc_status *status)
{
    struct proc_stat stat;
    if (!read_ids(pid, status) || !proc_read_stat(pid, &stat))
        return false;
    uint64_t ticks_per_s = (uint64_t)sysconf(_SC_CLK_TCK);
    status->start_s =
        time(NULL) - (int64_t)(proc_ticks_since_boot() / ticks_per_s) - 1 + (int64_t)(stat.start_ticks / ticks_per_s);
    return status->own_pid;
}

bool proc_read_comm(uint32_t pid, char comm[TASK_NAME_BYTES])
{
    char path[PROC_PATH_BYTES];
    char text[80];
    ssize_t length = file_read_text(AT_FDCWD, proc_path(path, pid, "comm"), text, sizeof(text));
    if (length <= 0)
        return false;
    memset(comm, 0, TASK_NAME_BYTES);
    memcpy(comm, text, MIN((size_t)length - 1, TASK_NAME_BYTES - 1));
    return true;
}

uint64_t proc_read_entry(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    Elf64_auxv_t vector[64];
    ssize_t bytes = file_read_text(AT_FDCWD, proc_path(path, pid, "auxv"), (char *)vector, sizeof(vector));
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*vector); i++) {
        if (vector[i].a_type == AT_ENTRY)
            return vector[i].a_un.a_val;
    }
    return 0;
}

bool proc_read_link(uint32_t pid, const char *name, char *target, size_t target_bytes)
{
    char path[PROC_PATH_BYTES];
    ssize_t length = readlink(proc_path(path, pid, name), target, target_bytes - 1);
    target[MAX(length, 0)] = '\0';
    return length > 0;
}

int proc_open_root(uint32_t pid)
{
    char path[PROC_PATH_BYTES];
    return open(proc_path(path, pid, "root"), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void proc_trim_deleted(char *path)
{
    static const char mark[] = " (deleted)";
    if (text_ends_with(path, mark))
        path[strlen(path) - strlen(mark)] = '\0';
}
