#include "batch/idle_history.h"

#include <stdlib.h>

#include "base/hash_table.h"
#include "model/wait.h"

struct thread_past {
    struct thread_id id;
    uint64_t until_ns;
    uint64_t recorded_ns;
    uint64_t quiet_ns;
};

struct idle_history {
    struct hash_table threads;
};

struct idle_history *idle_history_new(void)
{
    struct idle_history *history = malloc(sizeof(*history));
    if (history)
        history->threads = HASH_TABLE_OF(struct thread_past, id);
    return history;
}

void idle_history_free(struct idle_history *history)
{
    if (history)
        hash_table_clear(&history->threads);
    free(history);
}

double idle_history_add(struct idle_history *history, struct thread_id thread, const struct window *window,
                        bool is_quiet)
{
    struct thread_past *past = hash_table_insert(&history->threads, &thread, NULL);
    if (!past)
        return 0;
    /* A window that was peeked at comes again, and only its new part counts. */
    uint64_t new_ns = wait_overlap(past->until_ns, WAIT_ONGOING, window->start_ns, window->end_ns);
    past->until_ns = MAX(past->until_ns, window->end_ns);
    past->recorded_ns += new_ns;
    past->quiet_ns += is_quiet ? new_ns : 0;
    return (double)past->quiet_ns / (double)MAX(past->recorded_ns, 1);
}

void idle_history_sweep(struct idle_history *history, const struct window *window)
{
    for (size_t i = history->threads.count; i--;) {
        struct thread_past *past = hash_table_at(&history->threads, i);
        if (past->until_ns <= window->start_ns)
            hash_table_remove(&history->threads, past);
    }
}
