/* The short summary's time budget: one row for each pool of like threads, over all the processes of a program. */
#include <string.h>

#include "report/analysis/time_budget.h"
#include "report/output/summary_parts.h"

#define NAME_WIDTH 38
#define SHOWN_STATES 3

enum {
    STATE_RUNNING = WAIT_KIND_COUNT,
    STATE_IDLE,
    STATE_COUNT,
};

struct pool {
    struct {
        uint32_t host;
        uint32_t comm;
        uint32_t name;
    } key;
    uint32_t first_thread;
    uint32_t last_process;
    size_t thread_count;
    size_t process_count;
    bool has_folded;
    double ns[STATE_COUNT];
    double active_ns;
    double total_ns;
};

/* A process's threads come together. */
static void add_thread(struct pool *pool, const struct thread_time *thread, const struct catalog *catalog)
{
    const struct time_split *split = &thread->split;
    int64_t tid = catalog_thread(catalog, thread->thread)->key.tid;
    pool->first_thread = pool->first_thread ?: thread->thread;
    pool->thread_count += tid >= 0;
    pool->has_folded |= tid == FOLDED_ID;
    pool->process_count += pool->last_process != thread->process;
    pool->last_process = thread->process;
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        pool->ns[kind] += split->active_wait_ns[kind];
    pool->ns[STATE_RUNNING] += split->cpu_ns;
    pool->ns[STATE_IDLE] += time_split_total_ns(split) - split->active_ns;
    pool->active_ns += split->active_ns;
    pool->total_ns += time_split_total_ns(split);
}

static int compare_pools(const void *first, const void *second)
{
    const struct pool *a = first, *b = second;
    return a->active_ns != b->active_ns ? (a->active_ns > b->active_ns ? -1 : 1)
                                        : memcmp(&a->key, &b->key, sizeof(a->key));
}

static struct hash_table sum_pools(const struct recording *recording)
{
    struct catalog *catalog = recording->catalog;
    struct hash_table pools = HASH_TABLE_OF(struct pool, key);
    time_budget budget = time_budget_make(recording);
    for (size_t i = 0; i < budget.count; i++) {
        const struct report_process_key *process = &catalog_process(catalog, budget.items[i].process)->key;
        uint32_t name = catalog_thread(catalog, budget.items[i].thread)->name;
        name = name == process->comm ? 0 : catalog_add_pool_name(catalog, catalog_text(catalog, name));
        struct pool *pool = hash_table_insert(&pools, (uint32_t[]){process->host, process->comm, name}, NULL);
        catalog->failed |= !pool;
        if (pool)
            add_thread(pool, &budget.items[i], catalog);
    }
    array_clear(&budget);
    if (pools.count)
        qsort(pools.entries, pools.count, sizeof(struct pool), compare_pools);
    return pools;
}

static void print_row(const char *name, struct pool pool, FILE *stream)
{
    char threads[32];
    snprintf(threads, sizeof(threads), pool.has_folded ? "many" : "%zu", pool.thread_count);
    fputs("  ", stream);
    words_print_column(stream, name, NAME_WIDTH);
    fprintf(stream, " %5s %8s ", threads, words_duration(pool.total_ns).text);
    for (int shown = 0; shown < SHOWN_STATES; shown++) {
        int most = 0;
        for (int state = 0; state < STATE_COUNT; state++)
            most = pool.ns[state] > pool.ns[most] ? state : most;
        if (pool.ns[most] < 0.005 * pool.total_ns)
            break;
        fprintf(stream, "%s %s %.0f%%", shown ? "," : "",
                most == STATE_RUNNING ? "running"
                : most == STATE_IDLE  ? "idle"
                : most == WAIT_CPU    ? "runnable"
                                      : wait_kind_name(most),
                100 * pool.ns[most] / pool.total_ns);
        pool.ns[most] = 0;
    }
    fputc('\n', stream);
}

static void print_pool(const struct recording *recording, const struct pool *pool, FILE *stream)
{
    const struct catalog *catalog = recording->catalog;
    uint32_t thread = pool->thread_count == 1 && !pool->has_folded ? catalog_thread(catalog, pool->first_thread)->name
                                                                   : pool->key.name;
    struct words program = words_process(recording, pool->last_process);
    if (pool->process_count > 1)
        snprintf(program.text, sizeof(program.text),
                 pool->has_folded ? "%.100s (many processes)" : "%.100s (%zu processes)",
                 catalog_text(catalog, pool->key.comm), pool->process_count);
    char name[2 * sizeof(program)];
    snprintf(name, sizeof(name), "%.100s%s%s", pool->key.name ? catalog_text(catalog, thread) : "",
             pool->key.name ? " in " : "", program.text);
    print_row(name, *pool, stream);
}

void summary_print_pools(struct report *report, size_t rows, FILE *stream)
{
    struct hash_table pools = sum_pools(&report->recording);
    if (pools.count)
        fprintf(stream, "\n%-*s threads     time\n", NAME_WIDTH, "Time budget");
    struct pool rest = {0};
    for (size_t i = 0; i < pools.count; i++) {
        const struct pool *pool = hash_table_at(&pools, i);
        if (i + 1 < rows || pools.count <= rows || !i) {
            print_pool(&report->recording, pool, stream);
            continue;
        }
        for (int state = 0; state < STATE_COUNT; state++)
            rest.ns[state] += pool->ns[state];
        rest.total_ns += pool->total_ns;
        rest.thread_count += pool->thread_count;
        rest.has_folded |= pool->has_folded;
    }
    if (rest.total_ns > 0)
        print_row("the other threads", rest, stream);
    hash_table_clear(&pools);
}
