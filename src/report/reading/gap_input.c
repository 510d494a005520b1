#include "report/reading/gap_input.h"

#include <string.h>

#include "report/reading/filter.h"

struct reader {
    struct recording *recording;
    struct catalog *catalog;
    const struct report_query *query;
    uint32_t host;
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* Gaps have no threads, stacks or labels, so a filter on those keeps the gaps of the processes that it found. */
static bool is_selected(const struct reader *reader, uint32_t process)
{
    const struct recording *recording = reader->recording;
    if (gaps_is_whole_host(reader->catalog, process))
        return !filter_all(reader->query) || recording->selected_in == reader->catalog->input_number;
    if (filter_all(reader->query) & ~FILTERS_ON_PROCESSES)
        return catalog_process(reader->catalog, process)->selected_in == reader->catalog->input_number;
    return !filter_process_misses(reader->query, reader->catalog, process);
}

static struct gap *add_process(const struct reader *reader, const struct gap_key *key, uint32_t process)
{
    struct recording *recording = reader->recording;
    if (!is_selected(reader, process))
        return NULL;
    recording->has_match = true;
    return gaps_add(&recording->gaps, key, process, recording_window(recording));
}

static void add_pid(const struct reader *reader, const struct gap_key *key, int64_t pid, uint32_t comm)
{
    struct report_process_key process = {pid > 0 ? pid : NO_ID, reader->host, comm};
    add_process(reader, key, catalog_add_process(reader->catalog, &process));
}

/* For a list of PIDs that was cut: any process of the name may be one of the rest. */
static void add_namesakes(const struct reader *reader, const struct gap_key *key, uint32_t comm)
{
    for (uint32_t number = 0; number < reader->catalog->processes.count; number++) {
        const struct report_process *process = catalog_process(reader->catalog, number);
        if (process->key.comm != comm || process->selected_in != reader->catalog->input_number)
            continue;
        struct gap *gap = add_process(reader, key, number);
        if (gap)
            gap->has_more_processes |= !reader->query->pid_count;
    }
}

static void add_entry(const struct reader *reader, const json_t *entry)
{
    struct gap_key key = {
        .state =
            strcmp(text_of(entry, "state"), coverage_state_name(COVERAGE_NONE)) == 0 ? COVERAGE_NONE : COVERAGE_PARTIAL,
        .reason = catalog_add_text(reader->catalog, text_of(entry, "reason")),
        .remedy = catalog_add_text(reader->catalog, text_of(entry, "remedy")),
    };
    while (key.profile < PROFILE_COUNT && strcmp(profile_formats[key.profile].name, text_of(entry, "profile")) != 0)
        key.profile++;
    if (key.profile == PROFILE_COUNT)
        return;
    uint32_t comm = catalog_add_text(reader->catalog, text_of(entry, "comm"));
    add_pid(reader, &key, json_integer_value(json_object_get(entry, "pid")), comm);
    const json_t *pids = json_object_get(entry, "pids");
    for (size_t i = 0; i < json_array_size(pids); i++)
        add_pid(reader, &key, json_integer_value(json_array_get(pids, i)), comm);
    if (json_is_true(json_object_get(entry, "more_pids")))
        add_namesakes(reader, &key, comm);
}

static struct gap_key key_of(const struct reader *reader, enum profile_kind kind, const char *reason,
                             const char *remedy)
{
    return (struct gap_key){kind, COVERAGE_NONE, catalog_add_text(reader->catalog, reason),
                            catalog_add_text(reader->catalog, remedy)};
}

static void add_unrecorded(const struct reader *reader, const json_t *files)
{
    for (enum profile_kind kind = 0; kind < PROFILE_COUNT; kind++) {
        bool is_recorded = false;
        for (size_t i = 0; i < json_array_size(files); i++)
            is_recorded |= strcmp(json_string_value(json_array_get(files, i)), profile_formats[kind].file_name) == 0;
        if (is_recorded)
            continue;
        struct gap_key key = key_of(reader, kind, "left out of the recording", "see --profiles");
        add_pid(reader, &key, NO_ID, 0);
    }
}

/* Page faults are recorded only for a process whose allocations are out of sight. */
static void add_faulting_processes(const struct reader *reader)
{
    struct gap_key key = key_of(reader, PROFILE_ALLOC, "only page faults were recorded",
                                "start it with quartet record -- COMMAND, or with LD_PRELOAD=libquartet_alloc.so");
    for (size_t i = 0; i < reader->recording->faulting_processes.count; i++)
        gaps_add(&reader->recording->gaps, &key, reader->recording->faulting_processes.items[i],
                 recording_window(reader->recording));
}

void gap_input_add(struct recording *recording, const struct input_contents *contents, const struct report_query *query)
{
    struct catalog *catalog = recording->catalog;
    struct reader reader = {recording, catalog, query,
                            catalog_add_text(catalog, text_of(contents->manifest, "hostname"))};
    const json_t *entries = json_object_get(contents->manifest, "coverage");
    for (size_t i = 0; i < json_array_size(entries); i++)
        add_entry(&reader, json_array_get(entries, i));
    if (contents->manifest)
        add_unrecorded(&reader, json_object_get(contents->manifest, "profiles"));
    if (!entries && recording->faulting_processes.count)
        add_faulting_processes(&reader);
    recording->faulting_processes.count = 0;
    recording->has_unlisted_gaps |= contents->manifest && !entries;
}
