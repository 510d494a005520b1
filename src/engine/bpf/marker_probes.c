#include "engine/bpf/marker_probes.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "engine/perf_ring.h"
#include "model/alloc_marker.h"

struct probe {
    struct file_key file;
    int file_fd;
    int event_fd; /* negative while lifted */
    uint64_t marker_offset;
    bool permanent;
    bool mapped;
};

struct marker_probes {
    int program_fd;
    struct log *log;
    bool enabled;
    struct hash_table probes;
    atomic_bool failed;
};

struct marker_probes *marker_probes_new(int program_fd, struct log *log)
{
    struct marker_probes *probes = malloc(sizeof(*probes));
    if (probes)
        *probes = (struct marker_probes){program_fd, log, false, HASH_TABLE_OF(struct probe, file), false};
    return probes;
}

static void drop(struct marker_probes *probes, struct probe *probe)
{
    file_close(&probe->event_fd);
    file_close(&probe->file_fd);
    hash_table_remove(&probes->probes, probe);
}

void marker_probes_free(struct marker_probes *probes)
{
    if (!probes)
        return;
    while (probes->probes.count)
        drop(probes, hash_table_at(&probes->probes, 0));
    hash_table_clear(&probes->probes);
    free(probes);
}

/* Through the perf source, which needs no tracefs and ends with its descriptor however Quartet ends. */
static void set_probe(struct marker_probes *probes, struct probe *probe)
{
    char type[16];
    char path[48];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", probe->file_fd);
    if (file_read_text(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", type, sizeof(type)) > 0) {
        struct perf_event_attr attributes = {.type = (uint32_t)strtoul(type, NULL, 10),
                                             .uprobe_path = (uintptr_t)path,
                                             .probe_offset = probe->marker_offset};
        probe->event_fd = perf_open(&attributes, -1, 0);
    }
    if (probe->event_fd >= 0 && ioctl(probe->event_fd, PERF_EVENT_IOC_SET_BPF, probes->program_fd) == 0)
        return;
    struct error error;
    probes->failed = true;
    error_set_errno(&error, errno, "cannot probe the allocation sampler, which takes uprobes and CAP_SYS_ADMIN");
    log_warning(probes->log, "%s; showing page faults instead", error.text);
    file_close(&probe->event_fd);
}

/* Takes the descriptor. */
static void add(struct marker_probes *probes, struct probe wanted, const struct elf_file *file, uint64_t marker)
{
    struct probe *probe = elf_file_offset_of(file, marker, &wanted.marker_offset)
                              ? hash_table_insert(&probes->probes, &wanted.file, NULL)
                              : NULL;
    if (!probe) {
        file_close(&wanted.file_fd);
        return;
    }
    *probe = wanted;
    probe->event_fd = -1;
    if (probes->enabled)
        set_probe(probes, probe);
}

void marker_probes_add_own(struct marker_probes *probes, const char *path)
{
    struct stat status;
    struct elf_range marker;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd, NULL);
    if (file && fstat(fd, &status) == 0 && elf_file_find_export(file, ALLOC_MARKER_FUNCTION, &marker)) {
        add(probes,
            (struct probe){
                .file = {status.st_dev, status.st_ino}, .file_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .permanent = true},
            file, marker.address);
    }
    elf_file_release(file);
}

void marker_probes_add(struct marker_probes *probes, struct file_viewer viewer, const struct mapping_report *report,
                       const struct module *module)
{
    int fd = hash_table_find(&probes->probes, &report->file) ? -1 : mapped_file_open(viewer, report, NULL);
    if (fd >= 0)
        add(probes, (struct probe){.file = report->file, .file_fd = fd}, module->file, module->alloc_marker);
}

void marker_probes_enable(struct marker_probes *probes, bool enabled)
{
    for (size_t i = 0; probes->enabled != enabled && i < probes->probes.count; i++) {
        struct probe *probe = hash_table_at(&probes->probes, i);
        if (enabled)
            set_probe(probes, probe);
        else
            file_close(&probe->event_fd);
    }
    probes->enabled = enabled;
}

bool marker_probes_failed(const struct marker_probes *probes)
{
    return probes->failed;
}

void marker_probes_sweep(struct marker_probes *probes, const program_list *programs)
{
    for (size_t i = 0; probes->probes.count && i < programs->count; i++) {
        struct probe *probe = programs->items[i]->alloc_state
                                  ? hash_table_find(&probes->probes, &programs->items[i]->sampler_file)
                                  : NULL;
        if (probe)
            probe->mapped = true;
    }
    for (size_t i = probes->probes.count; i--;) {
        struct probe *probe = hash_table_at(&probes->probes, i);
        if (probe->mapped || probe->permanent)
            probe->mapped = false;
        else
            drop(probes, probe);
    }
}
