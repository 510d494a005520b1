/* Everything that the summary knows, with exact numbers. docs/report.md lists the fields. */
#include <jansson.h>
#include <math.h>

#include "report/analysis/completeness.h"
#include "report/analysis/locks.h"
#include "report/analysis/losses.h"
#include "report/analysis/peers.h"
#include "report/analysis/quality.h"
#include "report/analysis/ranking.h"
#include "report/analysis/time_budget.h"
#include "report/output/bottleneck_output.h"
#include "report/output/cause_output.h"
#include "report/output/change_output.h"
#include "report/output/finding_output.h"
#include "report/output/memory_output.h"
#include "report/output/time_output.h"
#include "report/report.h"

#define MAX_LOCKS 100
#define MAX_PEERS 100

struct function_values {
    int64_t flat;
    int64_t cumulative;
    int64_t own;
};

struct function_totals {
    uint32_t name;
    size_t last_series; /* so that recursion counts once */
    struct function_values sides[2];
};

static void append(struct catalog *catalog, json_t *array, json_t *value)
{
    catalog->failed |= json_array_append_new(array, value) != 0;
}

static void set(struct catalog *catalog, json_t *object, const char *key, json_t *value)
{
    catalog->failed |= json_object_set_new(object, key, value) != 0;
}

static json_t *text_or_null(const struct catalog *catalog, uint32_t text)
{
    return text ? json_string(catalog_text(catalog, text)) : json_null();
}

static json_t *rounded(double value)
{
    return json_integer(llround(fmax(fmin(value, 0x1p62), -0x1p62)));
}

static void count_series(struct function_totals *by_name, const struct recording *recording, size_t index,
                         size_t serial)
{
    const struct catalog *catalog = recording->catalog;
    const struct series *series = recording_series(recording, index);
    int64_t value = recording_value(recording, series);
    const uint32_t *frames = catalog_stack_frames(catalog, series->key.stack);
    for (size_t i = 0; value && i < catalog_stack_depth(catalog, series->key.stack); i++) {
        uint32_t name = catalog_frame(catalog, frames[i])->key.name;
        struct function_values *values = &by_name[name].sides[recording->is_base];
        values->flat += i == 0 ? value : 0;
        values->own += i == catalog->stacks.items[series->key.stack].owner ? value : 0;
        values->cumulative += by_name[name].last_series == serial ? 0 : value;
        by_name[name].name = name;
        by_name[name].last_series = serial;
    }
}

static void count_folded_calls(struct function_totals *by_name, const struct recording *recording, uint32_t type)
{
    for (size_t i = 0; i < recording->folded_calls.functions.count; i++) {
        const struct folded_calls *calls = hash_table_at(&recording->folded_calls.functions, i);
        if (calls->key.type != type ||
            (recording->catalog->types[type].is_gauge && calls->window != recording->types[type].last_window))
            continue;
        struct function_totals *totals = &by_name[calls->key.name];
        totals->name = calls->key.name;
        totals->sides[recording->is_base].flat += calls->flat;
        totals->sides[recording->is_base].cumulative += calls->cumulative;
        /* The frame that stands for the callers is left with nothing, and is not listed. */
        totals->last_series = totals->sides[0].cumulative || totals->sides[1].cumulative;
    }
}

static int compare_functions(const void *first, const void *second)
{
    const struct function_totals *a = first, *b = second;
    if (a->sides[0].flat != b->sides[0].flat)
        return a->sides[0].flat > b->sides[0].flat ? -1 : 1;
    if (a->sides[0].cumulative != b->sides[0].cumulative)
        return a->sides[0].cumulative > b->sides[0].cumulative ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

static json_t *describe_values(const struct function_values *values, double scale)
{
    return json_pack("{sIsIsI}", "flat", (json_int_t)recording_scale_value(values->flat, scale), "cum",
                     (json_int_t)recording_scale_value(values->cumulative, scale), "own",
                     (json_int_t)recording_scale_value(values->own, scale));
}

static json_t *describe_functions(struct report *report, uint32_t type, double scale)
{
    struct catalog *catalog = &report->catalog;
    uint32_t name_count = intern_table_count(&catalog->texts);
    struct function_totals *totals = calloc(name_count, sizeof(*totals));
    if (!totals)
        return NULL;
    const struct recording *sides[] = {&report->recording, &report->base};
    for (size_t side = 0, serial = 0; side < ARRAY_LENGTH(sides); side++)
        for (size_t i = 0; i < sides[side]->series.count; i++)
            if (recording_series(sides[side], i)->key.type == type)
                count_series(totals, sides[side], i, ++serial);
    for (size_t side = 0; side < ARRAY_LENGTH(sides); side++)
        count_folded_calls(totals, sides[side], type);
    qsort(totals, name_count, sizeof(*totals), compare_functions);

    json_t *functions = json_array();
    for (uint32_t i = 0; i < name_count; i++) {
        if (!totals[i].last_series)
            continue;
        json_t *function = json_pack("{ss}", "name", catalog_text(catalog, totals[i].name));
        catalog->failed |= json_object_update_new(function, describe_values(&totals[i].sides[0], 1)) != 0;
        if (report_has_base(report))
            set(catalog, function, "base", describe_values(&totals[i].sides[1], scale));
        append(catalog, functions, function);
    }
    free(totals);
    return functions;
}

static int64_t sum_by_class(const struct recording *recording, uint32_t type, int64_t *by_class)
{
    int64_t total = 0;
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        int64_t value = series->key.type == type ? recording_value(recording, series) : 0;
        total += value;
        if (by_class && value)
            by_class[recording_class(recording, series)] += value;
    }
    return total;
}

static json_t *describe_completeness(const struct recording *recording, uint32_t type)
{
    static const char *const names[] = {
        [MEASURED_FULLY] = "full", [MEASURED_PARTLY] = "partial", [MEASURED_NOT_AT_ALL] = "none"};
    return json_string(
        names[recording->types[type].window_count ? completeness_of(recording, type) : MEASURED_NOT_AT_ALL]);
}

static json_t *describe_type(struct report *report, uint32_t type)
{
    struct catalog *catalog = &report->catalog;
    int64_t by_class[CLASS_COUNT] = {0};
    json_int_t total = sum_by_class(&report->recording, type, by_class);
    struct quality quality = quality_of(&report->recording, type);
    double scale = recording_base_scale(&report->recording, &report->base, type);
    json_t *object = json_pack("{sssssIsIsIsIsfsf}", "type", catalog_text(catalog, catalog->types[type].name), "unit",
                               catalog_text(catalog, catalog->types[type].unit), "total", total, "page_faults",
                               catalog->types[type].is_page_faults ? total : 0, "waits_for_work",
                               (json_int_t)by_class[CLASS_WAIT_FOR_WORK], "idle", (json_int_t)by_class[CLASS_IDLE],
                               "lost_share", quality.lost, "unnamed_share", quality.unnamed);
    set(catalog, object, "untimed_share", json_real(time_output_untimed_share(&report->recording, type)));
    set(catalog, object, "coverage", describe_completeness(&report->recording, type));
    if (report_has_base(report)) {
        set(catalog, object, "base_coverage", describe_completeness(&report->base, type));
        set(catalog, object, "changes", change_output_describe(report, type));
        set(catalog, object, "base_scale", json_real(scale));
        set(catalog, object, "base_total",
            json_integer(recording_scale_value(sum_by_class(&report->base, type, NULL), scale)));
    }
    set(catalog, object, "functions", describe_functions(report, type, scale));
    return object;
}

static json_t *describe_thread(const struct catalog *catalog, uint32_t number)
{
    const struct report_thread *thread = catalog_thread(catalog, number);
    const struct report_process *process = catalog_process(catalog, thread->key.process);
    return json_pack("{sosIsIsososo}", "hostname", text_or_null(catalog, process->key.host), "pid",
                     (json_int_t)process->key.pid, "tid", (json_int_t)thread->key.tid, "comm",
                     text_or_null(catalog, process->key.comm), "thread_name", text_or_null(catalog, thread->name),
                     "title", text_or_null(catalog, process->title));
}

static json_t *describe_profiles(struct catalog *catalog, unsigned profiles)
{
    json_t *names = json_array();
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (profiles & PROFILE_BIT(kind))
            append(catalog, names, json_string(profile_formats[kind].name));
    return names;
}

static json_t *describe_budget(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    time_budget budget = time_budget_make(recording);
    json_t *threads = json_array();
    for (size_t i = 0; i < budget.count; i++) {
        const struct time_split *split = &budget.items[i].split;
        json_t *thread = describe_thread(catalog, budget.items[i].thread), *waits = json_object();
        for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
            set(catalog, waits, wait_kind_name(kind), rounded(split->wait_ns[kind]));
        set(catalog, thread, "idle", json_boolean(time_split_is_idle(split)));
        set(catalog, thread, "cpu_ns", rounded(split->cpu_ns));
        set(catalog, thread, "wait_ns", waits);
        set(catalog, thread, "allocated_bytes", rounded(split->allocated_bytes));
        set(catalog, thread, "not_measured", describe_profiles(catalog, split->unmeasured_profiles));
        append(catalog, threads, thread);
    }
    array_clear(&budget);
    return threads;
}

static json_t *describe_growth(const struct recording *recording)
{
    growth_list growth = ranking_heap_growth(recording);
    json_t *sites = json_array();
    for (size_t i = 0; i < growth.count; i++)
        append(recording->catalog, sites,
               json_pack("{sssIsI}", "name", catalog_text(recording->catalog, growth.items[i].name), "bytes",
                         (json_int_t)growth.items[i].bytes, "rises", (json_int_t)growth.items[i].rises));
    array_clear(&growth);
    return sites;
}

static json_t *describe_lock(struct catalog *catalog, const struct contended_lock *lock)
{
    json_t *waiters = json_array(), *holders = json_array();
    for (size_t i = 0; i < lock->waiters.rows.count; i++) {
        const struct tally_row *waiter = tally_at(&lock->waiters, i);
        append(catalog, waiters,
               json_pack("{sssI}", "name", catalog_text(catalog, (uint32_t)waiter->key), "delay_ns",
                         (json_int_t)waiter->value));
    }
    for (size_t i = 0; i < lock->holders.count; i++) {
        const struct lock_holder *holder = hash_table_at(&lock->holders, i);
        append(catalog, holders,
               json_pack("{sosososIso}", "name", text_or_null(catalog, holder->key.name), "pid",
                         holder->key.pid ? json_integer(strtoll(catalog_text(catalog, holder->key.pid), NULL, 10))
                                         : json_null(),
                         "state", text_or_null(catalog, holder->key.state), "delay_ns", (json_int_t)holder->delay_ns,
                         "stack", text_or_null(catalog, holder->stack)));
    }
    return json_pack("{sosIsIsoso}", "lock", text_or_null(catalog, lock->key.name), "pid",
                     (json_int_t)catalog_process(catalog, lock->key.process)->key.pid, "delay_ns",
                     (json_int_t)lock->delay_ns, "waiters", waiters, "holders", holders);
}

static json_t *describe_locks(const struct recording *recording)
{
    lock_list locks = locks_make(recording, MAX_LOCKS);
    json_t *array = json_array();
    for (size_t i = 0; i < locks.count; i++)
        append(recording->catalog, array, describe_lock(recording->catalog, &locks.items[i]));
    locks_clear(&locks);
    return array;
}

static json_t *describe_peers(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    peer_list peers = peers_make(recording, MAX_PEERS);
    json_t *array = json_array();
    for (size_t i = 0; i < peers.count; i++) {
        const struct awaited_peer *peer = &peers.items[i];
        json_t *waiters = json_array();
        for (size_t w = 0; w < peer->waiters.rows.count; w++) {
            const struct tally_row *waiter = tally_at(&peer->waiters, w);
            append(catalog, waiters,
                   json_pack("{sssIsI}", "name", catalog_text(catalog, peer_waiter_name(waiter)), "pid",
                             (json_int_t)catalog_process(catalog, peer_waiter_process(waiter))->key.pid, "wait_ns",
                             (json_int_t)waiter->value));
        }
        append(catalog, array,
               json_pack("{sssIso}", "peer", catalog_text(catalog, peer->address), "wait_ns", (json_int_t)peer->wait_ns,
                         "waiters", waiters));
    }
    peers_clear(&peers);
    return array;
}

static json_t *describe_stack(struct catalog *catalog, uint32_t stack)
{
    json_t *names = json_array();
    for (size_t i = 0; i < catalog_stack_depth(catalog, stack); i++)
        append(catalog, names, json_string(catalog_frame_name(catalog, catalog_stack_frames(catalog, stack)[i])));
    return names;
}

static json_t *describe_task_growth(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    steady_rise_list growths = trends_steady_rises(&recording->task_trends, &catalog->failed);
    json_t *array = json_array();
    for (size_t i = 0; i < growths.count; i++) {
        const struct steady_rise *growth = &growths.items[i];
        append(catalog, array,
               json_pack("{sssIsososIsIso}", "name",
                         catalog_text(catalog, catalog_stack_owner(catalog, growth->stack)->key.name), "pid",
                         (json_int_t)catalog_process(catalog, growth->process)->key.pid, "first",
                         rounded(growth->first), "last", rounded(growth->last), "rises", (json_int_t)growth->rises,
                         "steps", (json_int_t)growth->steps, "stack", describe_stack(catalog, growth->stack)));
    }
    array_clear(&growths);
    return array;
}

static json_t *describe_stalls(struct catalog *catalog, const stall_list *stalls)
{
    json_t *array = json_array();
    for (size_t i = 0; i < stalls->count; i++) {
        const struct stall *stall = &stalls->items[i];
        json_t *object = describe_thread(catalog, stall->thread);
        set(catalog, object, "title", text_or_null(catalog, stall->title));
        set(catalog, object, "start_ns", json_integer(stall->start_ns));
        set(catalog, object, "duration_ns", json_integer(stall->duration_ns));
        if (stall->wait)
            set(catalog, object, "wait", text_or_null(catalog, stall->wait));
        if (stall->cause)
            set(catalog, object, "cause", text_or_null(catalog, stall->cause));
        if (stall->cpu_ns)
            set(catalog, object, "cpu_ns", json_integer(stall->cpu_ns));
        if (stall->peer)
            set(catalog, object, "peer", text_or_null(catalog, stall->peer));
        if (stall->trace_id)
            set(catalog, object, "trace_id", text_or_null(catalog, stall->trace_id));
        set(catalog, object, "stack", describe_stack(catalog, stall->stack));
        append(catalog, array, object);
    }
    return array;
}

static json_t *describe_deadlocks(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    json_t *array = json_array();
    for (size_t i = 0; i < recording->deadlocks.count; i++) {
        const struct deadlock *deadlock = &recording->deadlocks.items[i];
        json_t *threads = json_array();
        for (size_t t = 0; t < deadlock->threads.count; t++) {
            const struct deadlocked_thread *thread = &deadlock->threads.items[t];
            json_t *object = describe_thread(catalog, thread->thread);
            set(catalog, object, "lock", text_or_null(catalog, thread->lock));
            set(catalog, object, "holder_tid", json_integer(thread->holder_tid));
            set(catalog, object, "stack", describe_stack(catalog, thread->stack));
            append(catalog, threads, object);
        }
        append(catalog, array,
               json_pack("{sIsIso}", "first_seen_ns",
                         (json_int_t)recording->windows.items[deadlock->first_window].end_ns, "last_seen_ns",
                         (json_int_t)recording->windows.items[deadlock->last_window].end_ns, "threads", threads));
    }
    return array;
}

/* The processes from `first` to `end` have one name and one host. */
static json_t *describe_gap(struct catalog *catalog, const struct gap *gap, size_t first, size_t end)
{
    const struct report_process_key *process = &catalog_process(catalog, gap->processes.items[first])->key;
    json_t *pids = json_array();
    for (size_t i = first; i < MIN(end, first + COVERAGE_MAX_PIDS); i++)
        if (catalog_process(catalog, gap->processes.items[i])->key.pid >= 0)
            append(catalog, pids, json_integer(catalog_process(catalog, gap->processes.items[i])->key.pid));
    return json_pack("{sIsssssssssssosbsosI}", "pid", (json_int_t)MAX(process->pid, 0), "comm",
                     catalog_text(catalog, process->comm), "profile", profile_formats[gap->key.profile].name, "state",
                     coverage_state_name(gap->key.state), "reason", catalog_text(catalog, gap->key.reason), "remedy",
                     catalog_text(catalog, gap->key.remedy), "pids", pids, "more_pids",
                     end - first > COVERAGE_MAX_PIDS || process->pid == FOLDED_ID ||
                         (gap->has_more_processes && end - first == COVERAGE_MAX_PIDS),
                     "hostname", text_or_null(catalog, process->host), "windows", (json_int_t)gap->window_count);
}

static bool are_alike(const struct catalog *catalog, uint32_t first, uint32_t second)
{
    const struct report_process *a = catalog_process(catalog, first), *b = catalog_process(catalog, second);
    return a->key.comm == b->key.comm && a->key.host == b->key.host;
}

static json_t *describe_gaps(const struct recording *recording, uint32_t type)
{
    struct catalog *catalog = recording->catalog;
    json_t *array = json_array();
    for (size_t i = 0; i < recording->gaps.entries.count; i++) {
        const struct gap *gap = gaps_at(&recording->gaps, i);
        if (!(completeness_profiles_of(catalog, type) & PROFILE_BIT(gap->key.profile)))
            continue;
        for (size_t first = 0, end = 0; first < gap->processes.count; first = end) {
            while (end < gap->processes.count &&
                   are_alike(catalog, gap->processes.items[first], gap->processes.items[end]))
                end++;
            append(catalog, array, describe_gap(catalog, gap, first, end));
        }
    }
    return array;
}

static json_t *describe_losses(const struct recording *recording)
{
    struct losses losses = losses_of(recording);
    json_t *object = json_object();
    for (size_t i = 0; i < losses.count; i++)
        set(recording->catalog, object, losses.items[i].counter,
            json_integer((json_int_t)MIN(losses.items[i].count, (uint64_t)INT64_MAX)));
    return object;
}

int report_write_json(struct report *report, FILE *stream, struct error *error)
{
    struct catalog *catalog = &report->catalog;
    const struct recording *recording = &report->recording;
    json_t *types = json_array();
    for (uint32_t type = 0; type < catalog->type_count; type++)
        if (recording->types[type].window_count && (report->chosen_type == NO_TYPE || report->chosen_type == type))
            append(catalog, types, describe_type(report, type));
    json_t *root =
        json_pack("{sIsIsIsIsIso}", "windows", (json_int_t)recording->windows.count, "skipped",
                  (json_int_t)recording->skipped_count, "start_ns", (json_int_t)recording->windows.items[0].start_ns,
                  "end_ns", (json_int_t)recording->windows.items[recording_window(recording)].end_ns, "duration_ns",
                  (json_int_t)recording_duration_ns(recording), "types", types);
    if (report->chosen_type == NO_TYPE) {
        set(catalog, root, "findings", finding_output_describe(report));
        set(catalog, root, "threads", describe_budget(recording));
    }
    set(catalog, root, "folded", json_boolean(catalog->has_folded));
    set(catalog, root, "coverage", describe_gaps(recording, report->chosen_type));
    if (report_has_base(report))
        set(catalog, root, "base_coverage", describe_gaps(&report->base, report->chosen_type));
    set(catalog, root, "losses", describe_losses(recording));
    set(catalog, root, "heap_growth", describe_growth(recording));
    set(catalog, root, "task_growth", describe_task_growth(recording));
    set(catalog, root, "locks", describe_locks(recording));
    cause_add_json(recording, root);
    memory_add_json(recording, root);
    set(catalog, root, "peers", describe_peers(recording));
    set(catalog, root, "bottlenecks", bottleneck_output_describe(report));
    set(catalog, root, "deadlocks", describe_deadlocks(recording));
    set(catalog, root, "longest_waits", describe_stalls(catalog, &recording->longest_waits));
    set(catalog, root, "longest_runs", describe_stalls(catalog, &recording->longest_runs));
    if (!catalog->failed && json_dumpf(root, stream, JSON_INDENT(1) | JSON_REAL_PRECISION(9)) == 0)
        fputc('\n', stream);
    json_decref(root);
    return catalog->failed ? error_no_memory(error) : 0;
}
