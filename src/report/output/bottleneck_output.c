#include "report/output/bottleneck_output.h"

#include <string.h>

#include "report/analysis/bottlenecks.h"
#include "report/output/words.h"

#define SHOWN_ENDS 3
#define SHOWN_ENDS_OF_ONE_TYPE 10
#define SHOWN_CHAINS 3
#define LEAST_SHARE 0.01 /* of all waits that rank */
#define LEAST_CHAIN_SHARE 0.1
#define MAX_DESCRIBED 100

static void print_thread(const struct catalog *catalog, const struct chain_step *step, FILE *stream)
{
    fprintf(stream, step->pid ? "%s (pid %u)" : "%s (many processes)", catalog_text(catalog, step->thread), step->pid);
}

struct state_words {
    const char *state;
    const char *adjective; /* NULL for the state itself */
    const char *clause;    /* between "which" and the function */
};

static struct state_words words_of(const struct catalog *catalog, const struct chain_step *step)
{
    static const struct state_words known[] = {
        {WAIT_CHAIN_RUNNING, "running", "spent that time in"},
        {WAIT_CHAIN_IDLE, "idle", "was idle in"},
        {WAIT_CHAIN_UNKNOWN, "not sampled meanwhile", "ended the wait from"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
        if (strcmp(known[i].state, catalog_text(catalog, step->state)) == 0)
            return known[i];
    return (struct state_words){catalog_text(catalog, step->state), NULL, "waited in"};
}

static void print_chain(const struct catalog *catalog, const struct wait_chain *chain, FILE *stream)
{
    fprintf(stream, "      %s waits %s", catalog_text(catalog, chain->key.waiter),
            words_share((double)chain->wait_ns, (double)chain->waiter_ns).text);
    for (uint32_t i = 0; i < chain->key.step_count; i++) {
        const struct chain_step *step = &chain->key.steps[i];
        fputs(" for ", stream);
        print_thread(catalog, step, stream);
        fprintf(stream, ", which %s %s%s", i + 1 < chain->key.step_count ? "waited in" : words_of(catalog, step).clause,
                catalog_text(catalog, step->function), catalog_text(catalog, step->callers));
    }
    fputc('\n', stream);
}

static void print_end(const struct catalog *catalog, const struct bottlenecks *all, const struct bottleneck *end,
                      FILE *stream)
{
    struct state_words words = words_of(catalog, &end->step);
    fprintf(stream, "  %6s %10s  %s in ", words_share((double)end->wait_ns, (double)all->total_ns).text,
            words_duration((double)end->wait_ns).text, catalog_text(catalog, end->step.function));
    print_thread(catalog, &end->step, stream);
    fprintf(stream, words.adjective ? ", %s" : ", waiting (%s)", words.adjective ?: words.state);
    if ((double)end->runnable_ns >= LEAST_CHAIN_SHARE * (double)end->wait_ns)
        fprintf(stream, ", but %s of it runnable", words_share((double)end->runnable_ns, (double)end->wait_ns).text);
    fputc('\n', stream);
    for (size_t i = 0, shown = 0; i < all->chains.count && shown < SHOWN_CHAINS; i++) {
        const struct wait_chain *chain = hash_table_at(&all->chains, i);
        if (bottleneck_ends(end, chain) &&
            (!shown || (double)chain->wait_ns >= LEAST_CHAIN_SHARE * (double)end->wait_ns)) {
            print_chain(catalog, chain, stream);
            shown++;
        }
    }
}

void bottleneck_output_print(struct report *report, FILE *stream)
{
    struct bottlenecks all = bottlenecks_make(&report->recording, report->config.ranks_idle);
    for (size_t i = 0; i < MIN(all.ends.count, report->chosen_type == NO_TYPE ? SHOWN_ENDS : SHOWN_ENDS_OF_ONE_TYPE);
         i++) {
        const struct bottleneck *end = hash_table_at(&all.ends, i);
        if ((double)end->wait_ns < LEAST_SHARE * (double)all.all_waits_ns)
            break;
        if (!i)
            fprintf(stream, "\nWaits for other threads: %s, by where they lead\n",
                    words_duration((double)all.total_ns).text);
        print_end(&report->catalog, &all, end, stream);
    }
    bottlenecks_clear(&all);
}

static json_t *describe_callers(struct catalog *catalog, uint32_t text)
{
    json_t *callers = json_array();
    for (const char *at = catalog_text(catalog, text), *end; *at; at = end) {
        at += strlen(WAIT_CHAIN_CALLER);
        end = strstr(at, WAIT_CHAIN_CALLER) ?: at + strlen(at);
        catalog->failed |= json_array_append_new(callers, json_stringn(at, (size_t)(end - at))) != 0;
    }
    return callers;
}

static json_t *describe_step(struct catalog *catalog, const struct chain_step *step)
{
    return json_pack("{sssosssssI}", "function", catalog_text(catalog, step->function), "callers",
                     describe_callers(catalog, step->callers), "state", catalog_text(catalog, step->state),
                     "thread_name", catalog_text(catalog, step->thread), "pid", (json_int_t)step->pid);
}

static json_t *describe_chain(struct catalog *catalog, const struct wait_chain *chain)
{
    json_t *steps = json_array();
    for (uint32_t i = 0; i < chain->key.step_count; i++)
        catalog->failed |= json_array_append_new(steps, describe_step(catalog, &chain->key.steps[i])) != 0;
    return json_pack("{sssIsIsIso}", "waiter", catalog_text(catalog, chain->key.waiter), "wait_ns",
                     (json_int_t)chain->wait_ns, "runnable_ns", (json_int_t)chain->runnable_ns, "waiter_ns",
                     (json_int_t)chain->waiter_ns, "steps", steps);
}

static json_t *describe_end(struct catalog *catalog, const struct bottlenecks *all, const struct bottleneck *end)
{
    json_t *object = describe_step(catalog, &end->step), *chains = json_array();
    for (size_t i = 0; i < all->chains.count && json_array_size(chains) < MAX_DESCRIBED; i++)
        if (bottleneck_ends(end, hash_table_at(&all->chains, i)))
            catalog->failed |=
                json_array_append_new(chains, describe_chain(catalog, hash_table_at(&all->chains, i))) != 0;
    catalog->failed |= json_object_set_new(object, "wait_ns", json_integer(end->wait_ns)) != 0;
    catalog->failed |= json_object_set_new(object, "runnable_ns", json_integer(end->runnable_ns)) != 0;
    catalog->failed |= json_object_set_new(object, "chains", chains) != 0;
    return object;
}

json_t *bottleneck_output_describe(struct report *report)
{
    struct catalog *catalog = &report->catalog;
    struct bottlenecks all = bottlenecks_make(&report->recording, report->config.ranks_idle);
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(all.ends.count, MAX_DESCRIBED); i++)
        catalog->failed |= json_array_append_new(array, describe_end(catalog, &all, hash_table_at(&all.ends, i))) != 0;
    bottlenecks_clear(&all);
    return array;
}
