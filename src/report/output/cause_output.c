#include "report/output/cause_output.h"

#include <string.h>

#include "base/text.h"
#include "report/analysis/causes.h"

#define MAX_PROCESSES 100
#define SHOWN_PROCESSES 3
#define SHOWN_FUNCTIONS 3
#define SMALLEST_SHOWN_SHARE 0.005

struct words cause_words_quota(const struct catalog *catalog, const struct recorded_quota *quota)
{
    enum {
        PATH_BYTES = 110
    };
    double cpus = (double)quota->quota_ns / (double)quota->period_ns;
    /* A container's path says most at its end. */
    const char *cgroup = catalog_text(catalog, quota->key.cgroup), *shown = cgroup;
    while (shown && strlen(shown) > PATH_BYTES)
        shown = strchr(shown + 1, '/');
    struct words words;
    snprintf(words.text, sizeof(words.text), "%.4g%s (%.16s in each %.16s)%s%s%.*s", cpus > 1 ? cpus : 100 * cpus,
             cpus > 1 ? " CPUs" : "% of a CPU", words_duration((double)quota->quota_ns).text,
             words_duration((double)quota->period_ns).text, shown ? " on " : "", shown && shown != cgroup ? "..." : "",
             PATH_BYTES, shown ?: "");
    return words;
}

static const struct recorded_quota *quota_at(const struct recording *recording, size_t index)
{
    return hash_table_at(&recording->quotas, index);
}

static bool has_cause(const struct recording *recording, const struct held_process *held, const char *cause)
{
    return strcmp(catalog_text(recording->catalog, held->cause), cause) == 0;
}

static void print_quotas(const struct recording *recording, uint32_t process, FILE *stream)
{
    size_t count = 0;
    for (size_t i = 0; i < recording->quotas.count; i++) {
        if (quota_at(recording, i)->key.process == process)
            fprintf(stream, "    %s %s\n", count++ ? "and one of" : "a quota of",
                    cause_words_quota(recording->catalog, quota_at(recording, i)).text);
    }
    if (!count)
        fputs("    the quota is not known\n", stream);
}

static void print_longest_pause(const struct recording *recording, const struct held_process *held, FILE *stream)
{
    for (size_t i = 0; i < recording->longest_waits.count; i++) {
        const struct stall *stall = &recording->longest_waits.items[i];
        if (stall->cause == held->cause &&
            catalog_thread(recording->catalog, stall->thread)->key.process == held->process) {
            fprintf(stream, "    the longest listed pause took %s\n", words_duration((double)stall->duration_ns).text);
            return;
        }
    }
}

static void print_held(const struct recording *recording, const struct held_process *held, double duration_ns,
                       FILE *stream)
{
    fprintf(stream, "  %s: %s in %zu thread%s", words_process(recording, held->process).text,
            words_duration((double)held->held_ns).text, held->thread_count, held->thread_count == 1 ? "" : "s");
    if (duration_ns > 0)
        fprintf(stream, ", %s%s of the time", held->thread_count == 1 ? "" : "the worst of them ",
                words_share((double)held->worst_thread_ns, duration_ns).text);
    fputc('\n', stream);
    if (has_cause(recording, held, CAUSE_THROTTLED))
        print_quotas(recording, held->process, stream);
    else
        print_longest_pause(recording, held, stream);
    for (size_t i = 0; i < MIN(held->functions.rows.count, SHOWN_FUNCTIONS); i++) {
        const struct tally_row *function = tally_at(&held->functions, i);
        const char *name = catalog_text(recording->catalog, (uint32_t)function->key);
        /* Go stops a thread in its scheduler, which says nothing of the program. */
        if ((double)function->value >= SMALLEST_SHOWN_SHARE * (double)held->held_ns &&
            !catalog_traits_of_name(recording->catalog, name, strlen(name)).plumbing)
            fprintf(stream, "    %6s  %s\n", words_share((double)function->value, (double)held->held_ns).text, name);
    }
}

static void print_cause(const struct recording *recording, const held_list *list, const char *cause, const char *title,
                        FILE *stream)
{
    uint32_t off_cpu = catalog_find_type(recording->catalog, "off_cpu");
    double duration_ns = off_cpu == NO_TYPE ? 0 : (double)recording->types[off_cpu].duration_ns;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct held_process *held = &list->items[i];
        if (!has_cause(recording, held, cause) || (double)held->held_ns < SMALLEST_SHOWN_SHARE * duration_ns)
            continue;
        if (!count++)
            fprintf(stream, "\n%s\n", title);
        if (count <= SHOWN_PROCESSES)
            print_held(recording, held, duration_ns, stream);
    }
    if (count > SHOWN_PROCESSES)
        fputs("  and more processes: see --format json\n", stream);
}

static void print_unmeasured_quotas(const struct recording *recording, FILE *stream)
{
    for (size_t i = 0, count = 0; i < recording->quotas.count && count < SHOWN_PROCESSES; i++) {
        const struct recorded_quota *quota = quota_at(recording, i);
        if (!quota->is_unmeasured)
            continue;
        if (!count++)
            fputs("\nUnder a CPU quota that has throttled; for how long was not measured\n", stream);
        fprintf(stream, "  %s: %s\n", words_process(recording, quota->key.process).text,
                cause_words_quota(recording->catalog, quota).text);
    }
}

void cause_print_summary(const struct recording *recording, FILE *stream)
{
    held_list list = causes_make(recording, MAX_PROCESSES);
    print_cause(recording, &list, CAUSE_THROTTLED, "Throttled by a CPU quota", stream);
    print_unmeasured_quotas(recording, stream);
    print_cause(recording, &list, CAUSE_GC, "Stopped for garbage collection", stream);
    causes_clear(&list);
}

static json_t *describe_held(struct catalog *catalog, const struct held_process *held)
{
    json_t *functions = json_array();
    for (size_t i = 0; i < held->functions.rows.count; i++) {
        const struct tally_row *function = tally_at(&held->functions, i);
        catalog->failed |=
            json_array_append_new(functions, json_pack("{sssI}", "name", catalog_text(catalog, (uint32_t)function->key),
                                                       "off_cpu_ns", (json_int_t)function->value)) != 0;
    }
    const struct report_process_key *process = &catalog_process(catalog, held->process)->key;
    return json_pack("{sssIsssIsIsIso}", "cause", catalog_text(catalog, held->cause), "pid", (json_int_t)process->pid,
                     "comm", catalog_text(catalog, process->comm), "off_cpu_ns", (json_int_t)held->held_ns, "threads",
                     (json_int_t)held->thread_count, "worst_thread_ns", (json_int_t)held->worst_thread_ns, "functions",
                     functions);
}

static json_t *describe_quota(const struct catalog *catalog, const struct recorded_quota *quota)
{
    const struct report_process_key *process = &catalog_process(catalog, quota->key.process)->key;
    return json_pack("{sIsssssIsI}", "pid", (json_int_t)process->pid, "comm", catalog_text(catalog, process->comm),
                     "cgroup", catalog_text(catalog, quota->key.cgroup), "quota_ns", (json_int_t)quota->quota_ns,
                     "period_ns", (json_int_t)quota->period_ns);
}

void cause_add_json(const struct recording *recording, json_t *root)
{
    struct catalog *catalog = recording->catalog;
    held_list list = causes_make(recording, MAX_PROCESSES);
    json_t *causes = json_array(), *quotas = json_array();
    for (size_t i = 0; i < list.count; i++)
        catalog->failed |= json_array_append_new(causes, describe_held(catalog, &list.items[i])) != 0;
    for (size_t i = 0; i < recording->quotas.count; i++)
        catalog->failed |= json_array_append_new(quotas, describe_quota(catalog, quota_at(recording, i))) != 0;
    catalog->failed |= json_object_set_new(root, "causes", causes) != 0;
    catalog->failed |= json_object_set_new(root, "cpu_quotas", quotas) != 0;
    causes_clear(&list);
}
