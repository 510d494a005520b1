#include "engine/bpf/marker_probes.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "elf/safe_file.h"
#include "engine/bpf/uprobe.h"
#include "model/alloc_marker.h"

/* Lifting each one takes the kernel tens of milliseconds. */
#define MAX_PROBES 256
#define MAX_LIFTS_IN_A_SWEEP 2
/* For an instruction that cannot be probed. The C library has no name for it. */
#define KERNEL_ENOTSUPP 524

struct probe {
    struct file_key file;
    int file_fd;
    int event_fd; /* negative while lifted */
    int failure;  /* the error code of the last try to set it, or 0 */
    uint64_t marker_offset;
    bool permanent;
    bool mapped;
    bool is_spare; /* the last sweep had no time to lift it */
};

struct marker_probes {
    int program_fd;
    struct log *log;
    bool enabled;
    struct hash_table probes;
    atomic_bool failed;
    bool told_of_refusal;
    int told_failure;
};

struct marker_probes *marker_probes_new(int program_fd, struct log *log)
{
    struct marker_probes *probes = malloc(sizeof(*probes));
    if (probes)
        *probes =
            (struct marker_probes){.program_fd = program_fd, .log = log, .probes = HASH_TABLE_OF(struct probe, file)};
    return probes;
}

static void drop(struct marker_probes *probes, struct probe *probe)
{
    file_close(&probe->event_fd);
    safe_file_close(&probe->file_fd);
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

static void explain_failure(struct marker_probes *probes, const struct probe *probe, bool concerns_all)
{
    struct error error;
    if (concerns_all && !atomic_exchange(&probes->failed, true)) {
        error_set_errno(&error, probe->failure,
                        "cannot probe the allocation sampler, which takes uprobes and CAP_SYS_ADMIN");
        log_warning(probes->log, "%s; showing page faults instead", error.text);
    } else if (!concerns_all && probe->failure != probes->told_failure) {
        probes->told_failure = probe->failure;
        char name[32];
        char path[PATH_MAX] = "a file";
        snprintf(name, sizeof(name), "fd/%d", probe->file_fd);
        proc_read_link((uint32_t)getpid(), name, path, sizeof(path));
        error_set_errno(&error, probe->failure == KERNEL_ENOTSUPP ? EOPNOTSUPP : probe->failure,
                        "cannot probe the allocation sampler in %s", path);
        log_warning(probes->log, "%s; showing page faults for the processes that use this copy", error.text);
    }
}

static void set_probe(struct marker_probes *probes, struct probe *probe)
{
    probe->event_fd = uprobe_set(probe->file_fd, probe->marker_offset, UPROBE_EVERY_PROCESS, probes->program_fd, 0);
    probe->failure = probe->event_fd < 0 ? errno : 0;
    if (probe->failure)
        explain_failure(probes, probe, probe->failure == EPERM || probe->failure == EACCES || probe->failure == ENOSYS);
}

/* Takes the file. The marker is looked up in this very file: another could pass for it, and name the middle of an
 * instruction. */
static void add(struct marker_probes *probes, struct probe wanted, struct elf_file *file)
{
    struct elf_range marker;
    bool has_marker = file && elf_file_find_export(file, ALLOC_MARKER_FUNCTION, &marker) &&
                      elf_file_offset_of(file, marker.address, &wanted.marker_offset);
    wanted.file_fd = has_marker ? fcntl(elf_file_fd(file), F_DUPFD_CLOEXEC, 0) : -1;
    elf_file_release(file);
    struct probe *probe = wanted.file_fd >= 0 ? hash_table_insert(&probes->probes, &wanted.file, NULL) : NULL;
    if (!probe) {
        safe_file_close(&wanted.file_fd);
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
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0)
        add(probes, (struct probe){.file = {status.st_dev, status.st_ino}, .permanent = true}, elf_file_open(fd, NULL));
    else
        file_close(&fd);
}

/* NULL if there is nothing against a probe in this file. */
static const char *objection(const struct marker_probes *probes, int fd)
{
    return probes->probes.count >= MAX_PROBES ? "too many copies of it are in use" : uprobe_objection(fd);
}

static void make_room(struct marker_probes *probes)
{
    for (size_t i = probes->probes.count; i-- && probes->probes.count >= MAX_PROBES;) {
        struct probe *probe = hash_table_at(&probes->probes, i);
        if (probe->is_spare)
            drop(probes, probe);
    }
}

void marker_probes_add(struct marker_probes *probes, struct file_viewer viewer, const struct mapping_report *report)
{
    struct probe *known = hash_table_find(&probes->probes, &report->file);
    if (known) {
        known->is_spare = false;
        return;
    }
    int fd = mapped_file_open(viewer, report, NULL);
    if (fd < 0 && proc_has_ended(viewer.tid))
        return;
    make_room(probes);
    const char *reason = fd < 0 ? NULL : objection(probes, fd);
    if (fd >= 0 && !reason) {
        add(probes, (struct probe){.file = report->file}, elf_file_open(fd, NULL));
        fd = -1;
        if (hash_table_find(&probes->probes, &report->file))
            return;
    }
    reason = reason ? reason : "it cannot be read";
    if (!probes->told_of_refusal)
        log_warning(probes->log,
                    "process %u shows page faults instead of allocations: its sampler is not probed, because %s",
                    viewer.tid, reason);
    probes->told_of_refusal = true;
    safe_file_close(&fd);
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

/* NULL if the program's sampler has none. */
static struct probe *review(const struct marker_probes *probes, struct program *program)
{
    if (!program->alloc_state)
        return NULL;
    struct probe *probe = hash_table_find(&probes->probes, &program->sampler_file);
    program->sampler_is_unprobed = !probe || probe->failure;
    return probe;
}

void marker_probes_review(const struct marker_probes *probes, struct program *program)
{
    review(probes, program);
}

void marker_probes_sweep(struct marker_probes *probes, const program_list *programs)
{
    for (size_t i = 0; i < programs->count; i++) {
        struct probe *probe = review(probes, programs->items[i]);
        if (probe)
            probe->mapped = true;
    }
    size_t lifts = 0;
    bool may_retry = probes->enabled;
    for (size_t i = probes->probes.count; i--;) {
        struct probe *probe = hash_table_at(&probes->probes, i);
        bool is_needed = probe->mapped || probe->permanent;
        probe->mapped = false;
        probe->is_spare = !is_needed;
        if (is_needed && may_retry &&
            (probe->failure == EMFILE || probe->failure == ENFILE || probe->failure == ENOMEM)) {
            set_probe(probes, probe);
            may_retry = !probe->failure;
        } else if (!is_needed && (probe->event_fd < 0 || lifts++ < MAX_LIFTS_IN_A_SWEEP)) {
            drop(probes, probe);
        }
    }
}
