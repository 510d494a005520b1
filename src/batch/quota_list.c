#include "batch/quota_list.h"

#include <string.h>

#include "base/hash_table.h"
#include "batch/json_fields.h"
#include "model/sample_set.h"
#include "model/wait.h"
#include "process/cpu_quota.h"

#define MAX_PROCESSES 256
/* A process that was runnable for less than one part in this many of the window has no throttling to miss. */
#define NEGLIGIBLE_PARTS 100

static const struct coverage_gap unlabelled = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "how much of its wait for a CPU is throttling by its cgroup's quota: the perf engine cannot tell",
    "use the BPF engine, or watch the throttled time in the cgroup's cpu.stat"};

struct held_process {
    const struct process_identity *process;
    uint64_t held_ns;
};

struct known_place {
    const struct placement *placement;
    struct cpu_quotas quotas;
};

static int compare_held(const void *first, const void *second)
{
    uint64_t a = ((const struct held_process *)first)->held_ns, b = ((const struct held_process *)second)->held_ns;
    return (a < b) - (a > b);
}

/* The most held first, and no longer good for look-ups. */
static struct hash_table sum_processes(const struct sample_set *set, bool sees_throttling, bool *failed)
{
    struct hash_table processes = HASH_TABLE_OF(struct held_process, process);
    for (size_t i = 0; i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        const struct process_identity *process = sample_set_thread(set, row->key.thread)->process;
        int64_t held_ns = !sees_throttling               ? row->values[WAIT_VALUE_RUNNABLE]
                          : row->key.variant == WAIT_CPU ? row->values[WAIT_VALUE_BLOCKED]
                                                         : 0;
        if (held_ns <= 0 || !process || !process->placement)
            continue;
        struct held_process *held = hash_table_insert(&processes, &process, NULL);
        *failed |= !held;
        if (held)
            held->held_ns += (uint64_t)held_ns;
    }
    if (processes.count)
        qsort(processes.entries, processes.count, sizeof(struct held_process), compare_held);
    return processes;
}

static const struct cpu_quotas *quotas_of(struct hash_table *places, const struct process_identity *process,
                                          FILE *mounts)
{
    bool is_new;
    struct known_place *place = hash_table_insert(places, &process->placement, &is_new);
    if (place && is_new)
        cpu_quotas_read(&place->quotas, process->pid, process->placement->cgroups, mounts);
    return place ? &place->quotas : NULL;
}

static json_t *quota_json(const struct held_process *held, const struct cpu_quota *quota, bool sees_throttling,
                          bool *failed)
{
    json_t *object = json_object();
    json_number_field(object, "pid", held->process->pid, failed);
    json_text_field(object, "comm", process_identity_label(held->process, "comm"), failed);
    json_text_field(object, "cgroup", quota->cgroup, failed);
    json_number_field(object, "quota_ns", quota->quota_ns, failed);
    json_number_field(object, "period_ns", quota->period_ns, failed);
    if (sees_throttling)
        json_number_field(object, "throttled_ns", held->held_ns, failed);
    return object;
}

json_t *quota_list_json(const struct closed_window *closed, const struct batch_settings *settings, bool *failed)
{
    json_t *list = json_array();
    struct sample_set *set = closed->sets[PROFILE_OFFCPU];
    if (!set)
        return list;
    bool sees_throttling = !settings->engine_name || strcmp(settings->engine_name, "perf") != 0;
    uint64_t least_ns = sees_throttling ? 0 : (closed->window.end_ns - closed->window.start_ns) / NEGLIGIBLE_PARTS;
    struct hash_table processes = sum_processes(set, sees_throttling, failed);
    struct hash_table places = HASH_TABLE_OF(struct known_place, placement);
    FILE *mounts = processes.count ? fopen("/proc/self/mountinfo", "re") : NULL;
    for (size_t i = 0; mounts && i < MIN(processes.count, MAX_PROCESSES); i++) {
        const struct held_process *held = hash_table_at(&processes, i);
        if (held->held_ns < least_ns)
            break;
        const struct cpu_quotas *quotas = quotas_of(&places, held->process, mounts);
        *failed |= !quotas;
        for (size_t q = 0; quotas && q < quotas->count; q++)
            json_append(list, quota_json(held, &quotas->items[q], sees_throttling, failed), failed);
        if (quotas && quotas->count && !sees_throttling)
            coverage_add(sample_set_coverage(set), held->process, &unlabelled);
    }
    if (mounts)
        fclose(mounts);
    hash_table_clear(&places);
    hash_table_clear(&processes);
    return list;
}
