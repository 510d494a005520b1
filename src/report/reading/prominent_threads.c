#include "report/reading/prominent_threads.h"

#include <string.h>

#include "report/reading/filter.h"

#define LASTING_SHARE 0.9 /* of the window */
#define BUSY_SHARE 0.1

struct candidate {
    int64_t pid;
    int64_t tid;
    const char *comm;
    const char *name;
};

struct thread_weight {
    int64_t tid;
    struct candidate thread;
    double cpu_ns;
    double all_ns;
};

static struct candidate identify(const struct pprof *profile, const struct pprof_sample *sample)
{
    struct candidate thread = {.pid = NO_ID, .tid = NO_ID};
    for (const struct pprof_label *label = sample->labels; label < sample->labels + sample->label_count; label++) {
        const char *key = pprof_string(profile, label->key);
        if (strcmp(key, "pid") == 0 && !label->text)
            thread.pid = label->number;
        else if (strcmp(key, "tid") == 0 && !label->text)
            thread.tid = label->number;
        else if (strcmp(key, "comm") == 0)
            thread.comm = pprof_string(profile, label->text);
        else if (strcmp(key, "thread_name") == 0)
            thread.name = pprof_string(profile, label->text);
    }
    return thread;
}

static void add_thread(struct recording *recording, uint32_t host, const struct candidate *thread, size_t room)
{
    struct catalog *catalog = recording->catalog;
    size_t usual_room = catalog->room;
    if (catalog->processes.count + catalog->threads.count >= room)
        return;
    catalog->room = SIZE_MAX;
    struct report_process_key process = {thread->pid, host, catalog_add_text(catalog, thread->comm)};
    struct report_thread_key key = {thread->tid, catalog_add_process(catalog, &process), recording->is_base, 0};
    catalog_add_thread(catalog, key, thread->name);
    catalog->room = usual_room;
}

static void weigh_threads(struct recording *recording, const struct pprof *profile, uint32_t host,
                          const struct report_query *query, struct hash_table *weights)
{
    int cpu = pprof_find_sample_type(profile, "cpu"), off_cpu = pprof_find_sample_type(profile, "off_cpu");
    for (size_t i = 0; i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        struct candidate thread = identify(profile, &sample);
        if (filter_singles_out(query, thread.pid, NULL, thread.tid, thread.name))
            add_thread(recording, host, &thread, SIZE_MAX);
        struct thread_weight *weight = hash_table_insert(weights, &thread.tid, NULL);
        recording->catalog->failed |= !weight;
        if (weight && (cpu >= 0 || off_cpu >= 0)) {
            weight->thread = thread;
            weight->cpu_ns += cpu >= 0 ? (double)sample.values[cpu] : 0;
            weight->all_ns += (double)sample.values[MAX(cpu, off_cpu)];
        }
    }
}

static void add_titled(struct recording *recording, const json_t *manifest, uint32_t host,
                       const struct report_query *query)
{
    const json_t *processes = json_object_get(manifest, "processes");
    for (size_t i = 0; query->process && i < json_array_size(processes); i++) {
        const json_t *entry = json_array_get(processes, i);
        int64_t pid = json_integer_value(json_object_get(entry, "pid"));
        struct candidate thread = {pid, pid, json_string_value(json_object_get(entry, "comm")), NULL};
        if (filter_singles_out(query, pid, json_string_value(json_object_get(entry, "title")), pid, NULL))
            add_thread(recording, host, &thread, SIZE_MAX);
    }
}

static int compare_weights(const void *first, const void *second)
{
    const struct thread_weight *a = first, *b = second;
    double weight_a = a->cpu_ns + a->all_ns, weight_b = b->cpu_ns + b->all_ns;
    return weight_a != weight_b ? (weight_a > weight_b ? -1 : 1) : (a->tid > b->tid) - (a->tid < b->tid);
}

void prominent_threads_add(struct recording *recording, const struct input_contents *contents,
                           const struct report_query *query)
{
    struct catalog *catalog = recording->catalog;
    size_t most = catalog->processes.count + catalog->threads.count;
    for (size_t i = 0; i < contents->profile_count; i++)
        most += 2 * pprof_label_set_count(contents->profiles[i]);
    if (most < catalog->room)
        return;
    uint32_t host = catalog_add_text(catalog, json_string_value(json_object_get(contents->manifest, "hostname")));
    struct hash_table weights = HASH_TABLE_OF(struct thread_weight, tid);
    add_titled(recording, contents->manifest, host, query);
    for (size_t i = 0; i < contents->profile_count; i++)
        weigh_threads(recording, contents->profiles[i], host, query, &weights);
    if (weights.count)
        qsort(weights.entries, weights.count, sizeof(struct thread_weight), compare_weights);
    const struct window_span *span = &recording->windows.items[recording_window(recording)];
    double window_ns = (double)(span->end_ns - span->start_ns);
    for (size_t i = 0; i < weights.count; i++) {
        const struct thread_weight *weight = hash_table_at(&weights, i);
        if (weight->tid >= 0 && (weight->all_ns > LASTING_SHARE * window_ns || weight->cpu_ns > BUSY_SHARE * window_ns))
            add_thread(recording, host, &weight->thread, recording->detail.prominent_room);
    }
    hash_table_clear(&weights);
}
