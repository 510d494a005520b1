#include "report/analysis/time_budget.h"

#define IDLE_SHARE 0.95

void time_split_add(struct time_split *sum, const struct time_split *part)
{
    sum->cpu_ns += part->cpu_ns;
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        sum->wait_ns[kind] += part->wait_ns[kind];
        sum->active_wait_ns[kind] += part->active_wait_ns[kind];
    }
    sum->idle_ns += part->idle_ns;
    sum->active_ns += part->active_ns;
    sum->allocated_bytes += part->allocated_bytes;
    sum->unmeasured_profiles |= part->unmeasured_profiles;
}

double time_split_total_ns(const struct time_split *split)
{
    double total_ns = split->cpu_ns;
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        total_ns += split->wait_ns[kind];
    return total_ns;
}

bool time_split_is_idle(const struct time_split *split)
{
    return split->idle_ns > 0 && split->idle_ns >= IDLE_SHARE * time_split_total_ns(split);
}

static void add_series(const struct recording *recording, struct thread_time *threads)
{
    const struct catalog *catalog = recording->catalog;
    uint32_t cpu = catalog_find_type(catalog, "cpu"), off_cpu = catalog_find_type(catalog, "off_cpu");
    uint32_t allocated = catalog_find_type(catalog, "alloc_space");
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        const struct report_context *context = catalog_context(catalog, series->key.context);
        struct time_split *split = &threads[context->thread].split;
        double value = (double)series->value;
        if (series->key.type == cpu) {
            split->cpu_ns += value;
            split->active_ns += value;
        } else if (series->key.type == off_cpu) {
            enum sample_class class = recording_class(recording, series);
            split->wait_ns[MIN(context->wait, WAIT_OTHER)] += value;
            split->idle_ns += class == CLASS_IDLE ? value : 0;
            split->active_wait_ns[MIN(context->wait, WAIT_OTHER)] += class == CLASS_PLAIN ? value : 0;
            split->active_ns += class == CLASS_PLAIN ? value : 0;
        } else if (series->key.type == allocated) {
            split->allocated_bytes += value;
        }
    }
}

static int compare_threads(const void *first, const void *second)
{
    const struct thread_time *a = first, *b = second;
    if (a->process_active_ns != b->process_active_ns)
        return a->process_active_ns > b->process_active_ns ? -1 : 1;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->split.active_ns != b->split.active_ns)
        return a->split.active_ns > b->split.active_ns ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

time_budget time_budget_make(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    time_budget budget = {.items = calloc(catalog->threads.count, sizeof(*budget.items))};
    double *process_active_ns = calloc(catalog->processes.count, sizeof(double));
    if (budget.items && process_active_ns) {
        add_series(recording, budget.items);
        for (uint32_t number = 0; number < catalog->threads.count; number++) {
            uint32_t process = catalog_thread(catalog, number)->key.process;
            struct time_split split = budget.items[number].split;
            if (catalog_process(catalog, process)->key.pid == NO_ID || time_split_total_ns(&split) <= 0)
                continue;
            split.unmeasured_profiles = gaps_unmeasured_profiles(&recording->gaps, process);
            budget.items[budget.count++] = (struct thread_time){.thread = number, .process = process, .split = split};
            process_active_ns[process] += split.active_ns;
        }
        for (size_t i = 0; i < budget.count; i++)
            budget.items[i].process_active_ns = process_active_ns[budget.items[i].process];
        qsort(budget.items, budget.count, sizeof(*budget.items), compare_threads);
    } else {
        catalog->failed = true;
    }
    free(process_active_ns);
    return budget;
}
