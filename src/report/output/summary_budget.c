/* The summary's table of each thread's time. */
#include <string.h>

#include "report/analysis/completeness.h"
#include "report/analysis/time_budget.h"
#include "report/output/summary_parts.h"
#include "report/output/words.h"

#define SHOWN_PROCESSES 5
#define SHOWN_THREADS 8
#define NAME_WIDTH 28
#define SMALLEST_SHOWN_SHARE 0.005
#define NEGLIGIBLE_SHARE 0.001

struct table {
    const struct report *report;
    FILE *stream;
    bool shows_wait[WAIT_KIND_COUNT];
    bool shows_allocated;
    double longest_ns; /* of any thread */
};

static const char *column_title(enum wait_kind kind)
{
    return kind == WAIT_CPU ? "runnable" : wait_kind_name(kind);
}

static int column_width(enum wait_kind kind)
{
    return (int)MAX(strlen(column_title(kind)), 5) + 2;
}

static void print_head(const struct table *table)
{
    fprintf(table->stream, "\n%-*s %9s %8s", NAME_WIDTH + 2, "Time budget", "time", "running");
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        if (table->shows_wait[kind])
            fprintf(table->stream, "%*s", column_width(kind), column_title(kind));
    fputs(table->shows_allocated ? "  allocated\n" : "\n", table->stream);
}

/* A dash is measured and zero. */
static struct words nothing(const struct time_split *split, unsigned profiles)
{
    return split->unmeasured_profiles & profiles ? (struct words){"?"} : (struct words){"-"};
}

static struct words share_of(const struct time_split *split, double part_ns, unsigned profiles)
{
    return part_ns > 0 ? words_share(part_ns, time_split_total_ns(split)) : nothing(split, profiles);
}

static void print_row(const struct table *table, int indent, const char *name, const struct time_split *split)
{
    double total_ns = time_split_total_ns(split);
    fprintf(table->stream, "%*s", indent, "");
    words_print_column(table->stream, name, (size_t)(NAME_WIDTH + 2 - indent));
    fprintf(table->stream, " %9s %8s", words_duration(total_ns).text,
            share_of(split, split->cpu_ns, PROFILE_BIT(PROFILE_CPU)).text);
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        if (table->shows_wait[kind])
            fprintf(table->stream, "%*s", column_width(kind),
                    share_of(split, split->wait_ns[kind],
                             kind == WAIT_LOCK ? PROFILES_OF_WAITS : PROFILE_BIT(PROFILE_OFFCPU))
                        .text);
    if (table->shows_allocated)
        fprintf(table->stream, " %10s",
                split->allocated_bytes > 0 ? words_amount(split->allocated_bytes, "bytes").text
                                           : nothing(split, PROFILE_BIT(PROFILE_ALLOC)).text);
    fputc('\n', table->stream);
}

static bool is_collapsed(const struct table *table, const struct thread_time *thread)
{
    return !table->report->config.ranks_idle && time_split_is_idle(&thread->split);
}

/* Such as a launcher in the moment before its exec. */
static bool is_negligible(const struct table *table, const struct time_split *split)
{
    return time_split_total_ns(split) < NEGLIGIBLE_SHARE * table->longest_ns;
}

static void choose_columns(struct table *table, const struct thread_time *thread)
{
    const struct time_split *split = &thread->split;
    if (is_negligible(table, split))
        return;
    table->shows_allocated |= split->allocated_bytes > 0;
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        table->shows_wait[kind] |= split->wait_ns[kind] > SMALLEST_SHOWN_SHARE * time_split_total_ns(split);
}

static void print_rest(const struct table *table, int indent, size_t count, const char *one, const char *many,
                       const struct time_split *split)
{
    char name[64];
    snprintf(name, sizeof(name), "%zu %s", count, count == 1 ? one : many);
    if (count)
        print_row(table, indent, name, split);
}

static void print_process(const struct table *table, const struct thread_time *threads, size_t count,
                          const struct time_split *active)
{
    const struct catalog *catalog = &table->report->catalog;
    const struct report_process *process = catalog_process(catalog, threads[0].process);
    print_row(table, 2, words_process(&table->report->recording, threads[0].process).text, active);
    if (process->title && catalog_has_namesake(catalog, threads[0].process))
        fprintf(table->stream, "    \"%s\"\n", catalog_text(catalog, process->title));

    struct time_split rest = {0};
    size_t shown = 0, rest_count = 0;
    for (size_t i = 0; count > 1 && i < count; i++) {
        if (is_collapsed(table, &threads[i]))
            continue;
        if (shown++ < SHOWN_THREADS) {
            print_row(table, 4, words_thread(catalog, threads[i].thread).text, &threads[i].split);
        } else {
            time_split_add(&rest, &threads[i].split);
            rest_count++;
        }
    }
    print_rest(table, 4, rest_count, "more thread", "more threads", &rest);
}

/* Without one of the two, the other would look like all of a thread's time. */
static void print_missing_side(const struct recording *recording, FILE *stream)
{
    static const char *const sides[][2] = {{"cpu", "running"}, {"off_cpu", "waiting"}};
    for (size_t i = 0; i < ARRAY_LENGTH(sides); i++) {
        uint32_t type = catalog_find_type(recording->catalog, sides[i][0]);
        if (type == NO_TYPE || completeness_of(recording, type) == MEASURED_NOT_AT_ALL)
            fprintf(stream, "  Time spent %s was not measured, and is not in these totals and shares.\n", sides[i][1]);
    }
}

void summary_print_budget(struct report *report, FILE *stream)
{
    time_budget budget = time_budget_make(&report->recording);
    struct table table = {.report = report, .stream = stream};
    for (size_t i = 0; i < budget.count; i++)
        table.longest_ns = MAX(table.longest_ns, time_split_total_ns(&budget.items[i].split));
    for (size_t i = 0; i < budget.count; i++)
        choose_columns(&table, &budget.items[i]);
    if (budget.count)
        print_head(&table);

    struct time_split idle = {0}, rest = {0};
    size_t idle_count = 0, rest_count = 0, shown = 0;
    for (size_t first = 0, end = 0; first < budget.count; first = end) {
        struct time_split active = {0};
        for (; end < budget.count && budget.items[end].process == budget.items[first].process; end++) {
            bool is_idle = is_collapsed(&table, &budget.items[end]);
            time_split_add(is_idle ? &idle : &active, &budget.items[end].split);
            idle_count += is_idle;
        }
        if (time_split_total_ns(&active) <= 0)
            continue;
        if (!is_negligible(&table, &active) && shown++ < SHOWN_PROCESSES) {
            print_process(&table, &budget.items[first], end - first, &active);
        } else {
            time_split_add(&rest, &active);
            rest_count++;
        }
    }
    if (!is_negligible(&table, &rest))
        print_rest(&table, 2, rest_count, "more process", "more processes", &rest);
    print_rest(&table, 2, idle_count, "idle thread", "idle threads", &idle);
    if (budget.count)
        print_missing_side(&report->recording, stream);
    array_clear(&budget);
}
