/* The summary's culprits: deadlocks, the holders of locks, and single long waits and runs. */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/locks.h"
#include "report/output/summary_parts.h"
#include "report/output/words.h"

#define SHOWN_DEADLOCKS 5
#define SHOWN_LOCKS 3
#define SHOWN_PARTIES 3
#define SHOWN_STALLS 3
#define SHOWN_HOLDER_FRAMES 3

void summary_print_deadlocks(struct report *report, FILE *stream)
{
    const struct recording *recording = &report->recording;
    const struct catalog *catalog = &report->catalog;
    for (size_t i = 0; i < MIN(recording->deadlocks.count, SHOWN_DEADLOCKS); i++) {
        const struct deadlock *deadlock = &recording->deadlocks.items[i];
        uint32_t process = catalog_thread(catalog, deadlock->threads.items[0].thread)->key.process;
        fprintf(stream, "\nDeadlock of %zu thread%s in %s, seen from %s to %s\n", deadlock->threads.count,
                deadlock->threads.count == 1 ? "" : "s", words_process(recording, process).text,
                words_clock(recording->windows.items[deadlock->first_window].end_ns).text,
                words_clock(recording->windows.items[deadlock->last_window].end_ns).text);
        for (size_t t = 0; t < deadlock->threads.count; t++) {
            const struct deadlocked_thread *thread = &deadlock->threads.items[t];
            fprintf(stream, "  %s waits for %s, held by thread %" PRId64 ", in ",
                    words_thread(catalog, thread->thread).text,
                    thread->lock ? catalog_text(catalog, thread->lock) : "a lock", thread->holder_tid);
            words_print_callers(stream, catalog, thread->stack);
            fputc('\n', stream);
        }
    }
    if (recording->deadlocks.count > SHOWN_DEADLOCKS)
        fprintf(stream, "\n%zu more deadlocks: see --format json\n", recording->deadlocks.count - SHOWN_DEADLOCKS);
}

/* The stack runs from the root; this prints the holder's callers, the nearest first. */
static void print_holder_callers(const struct catalog *catalog, const char *stack, const char *holder, FILE *stream)
{
    bool is_interpreted = catalog_traits_of_name(catalog, holder, strlen(holder)).origin == ORIGIN_RUNTIME;
    bool is_past_holder = false;
    size_t shown = 0;
    for (const char *end = stack + strlen(stack); end > stack && shown < SHOWN_HOLDER_FRAMES;) {
        const char *separator = memrchr(stack, ';', (size_t)(end - stack));
        const char *start = separator ? separator + 1 : stack;
        size_t length = (size_t)(end - start);
        struct frame_traits traits = catalog_traits_of_name(catalog, start, length);
        if (is_past_holder && !traits.plumbing && !(is_interpreted && traits.interpreter)) {
            fprintf(stream, " < %.*s", (int)length, start);
            shown++;
        }
        is_past_holder |= length == strlen(holder) && memcmp(start, holder, length) == 0;
        end = separator ? separator : stack;
    }
}

static void print_holder(const struct catalog *catalog, const struct lock_holder *holder, FILE *stream)
{
    if (!holder->key.name) {
        fputs("held by: not known\n", stream);
        return;
    }
    const char *name = catalog_text(catalog, holder->key.name), *state = catalog_text(catalog, holder->key.state);
    fprintf(stream, "held by: %s", name);
    print_holder_callers(catalog, catalog_text(catalog, holder->stack), name, stream);
    if (holder->key.pid)
        fprintf(stream, ", in process %s", catalog_text(catalog, holder->key.pid));
    fputs(strcmp(state, "running") == 0   ? ", while running\n"
          : strcmp(state, "waiting") == 0 ? ", while itself waiting\n"
                                          : ", in an unknown state\n",
          stream);
}

void summary_print_locks(struct report *report, FILE *stream)
{
    const struct catalog *catalog = &report->catalog;
    lock_list locks = locks_make(&report->recording, SHOWN_LOCKS);
    if (locks.count)
        fputs("\nContended locks\n", stream);
    for (size_t i = 0; i < locks.count; i++) {
        const struct contended_lock *lock = &locks.items[i];
        double delay_ns = (double)lock->delay_ns;
        fprintf(stream, "  %s in %s: %s\n",
                lock->key.name ? catalog_text(catalog, lock->key.name) : "locks without a name",
                words_process(&report->recording, lock->key.process).text, words_duration(delay_ns).text);
        for (size_t w = 0; w < MIN(lock->waiters.rows.count, SHOWN_PARTIES); w++) {
            const struct tally_row *waiter = tally_at(&lock->waiters, w);
            fprintf(stream, "    %6s  waiter:  %s\n", words_share((double)waiter->value, delay_ns).text,
                    catalog_text(catalog, (uint32_t)waiter->key));
        }
        for (size_t h = 0; h < MIN(lock->holders.count, SHOWN_PARTIES); h++) {
            const struct lock_holder *holder = hash_table_at(&lock->holders, h);
            fprintf(stream, "    %6s  ", words_share((double)holder->delay_ns, delay_ns).text);
            print_holder(catalog, holder, stream);
        }
    }
    locks_clear(&locks);
}

void summary_print_longest(struct report *report, bool waits, FILE *stream)
{
    const struct catalog *catalog = &report->catalog;
    const stall_list *stalls = waits ? &report->recording.longest_waits : &report->recording.longest_runs;
    if (stalls->count)
        fputs(waits ? "\nLongest waits\n" : "\nLongest runs without blocking\n", stream);
    for (size_t i = 0; i < MIN(stalls->count, report->chosen_type == NO_TYPE ? SHOWN_STALLS : 10); i++) {
        const struct stall *stall = &stalls->items[i];
        const char *wait = catalog_text(catalog, stall->cause ?: stall->wait);
        fprintf(stream, "  %8s at %s.%03d  %s%s%s%s%s in ", words_duration((double)stall->duration_ns).text,
                words_clock(stall->start_ns).text, (int)(stall->start_ns / (int64_t)NS_PER_MS % 1000),
                words_thread(catalog, stall->thread).text, wait[0] ? ", " : "",
                strcmp(wait, wait_kind_name(WAIT_CPU)) == 0 ? "runnable" : wait, stall->peer ? " to " : "",
                catalog_text(catalog, stall->peer));
        words_print_callers(stream, catalog, stall->stack);
        if (stall->cpu_ns)
            fprintf(stream, "  (%s on a CPU)", words_duration((double)stall->cpu_ns).text);
        if (stall->trace_id)
            fprintf(stream, "  trace_id=%s", catalog_text(catalog, stall->trace_id));
        if (stall->title && catalog_has_namesake(catalog, catalog_thread(catalog, stall->thread)->key.process))
            fprintf(stream, "  \"%s\"", catalog_text(catalog, stall->title));
        fputc('\n', stream);
    }
}
