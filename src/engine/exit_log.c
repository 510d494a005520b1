#include "engine/exit_log.h"

struct entry {
    atomic_uint references;
    struct thread_exit exit;
};

typedef ARRAY_OF(struct entry *) entry_list;

struct reader {
    entry_list added;
    struct stream_loss loss;
    size_t count;    /* in both lists */
    entry_list held; /* the collector's own, so that it visits them without the mutex */
};

struct exit_log {
    size_t max_threads;
    pthread_mutex_t mutex;
    struct reader readers[PROFILE_COUNT];
};

size_t exit_log_capacity(const struct budget *budget)
{
    /* A power of two, since a kernel map rounds its buckets up to one. */
    size_t threads = MAX(budget->thread_bytes / KIB, 1);
    return (size_t)1 << (63 - __builtin_clzll(threads));
}

struct exit_log *exit_log_new(const struct budget *budget)
{
    struct exit_log *log = malloc(sizeof(*log));
    if (log)
        *log = (struct exit_log){.max_threads = exit_log_capacity(budget), .mutex = PTHREAD_MUTEX_INITIALIZER};
    return log;
}

static void release(struct entry *entry)
{
    if (entry && atomic_fetch_sub(&entry->references, 1) == 1)
        free(entry);
}

static void clear_list(entry_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        release(list->items[i]);
    array_clear(list);
}

void exit_log_free(struct exit_log *log)
{
    if (!log)
        return;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        clear_list(&log->readers[kind].added);
        clear_list(&log->readers[kind].held);
    }
    pthread_mutex_destroy(&log->mutex);
    free(log);
}

void exit_log_add(struct exit_log *log, const struct thread_exit *exit)
{
    struct entry *entry = malloc(sizeof(*entry));
    if (entry)
        *entry = (struct entry){1, *exit};
    pthread_mutex_lock(&log->mutex);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        struct reader *reader = &log->readers[kind];
        if (!(exit->profiles & PROFILE_BIT(kind)))
            continue;
        if (entry && reader->count < log->max_threads && array_push(&reader->added, entry)) {
            atomic_fetch_add(&entry->references, 1);
            reader->count++;
        } else {
            struct wait_total lost = thread_exit_waits(exit, kind);
            reader->loss.samples++;
            reader->loss.values[0] += lost.count;
            reader->loss.values[1] += lost.blocked_ns + lost.runnable_ns;
        }
    }
    pthread_mutex_unlock(&log->mutex);
    release(entry);
}

/* Without memory, the new ones wait for the next call. */
static entry_list *hold_all(struct exit_log *log, enum profile_kind kind)
{
    struct reader *reader = &log->readers[kind];
    pthread_mutex_lock(&log->mutex);
    if (array_reserve(&reader->held, reader->count)) {
        for (size_t i = 0; i < reader->added.count; i++)
            reader->held.items[reader->held.count++] = reader->added.items[i];
        array_clear(&reader->added);
    }
    pthread_mutex_unlock(&log->mutex);
    return &reader->held;
}

static void visit(const struct thread_exit *exit, struct stack_builder *builder, const struct stream_visitor *visitor)
{
    struct thread_totals totals = {.cpu = &exit->cpu, .account = &exit->waits, .exit_ns = exit->time_ns};
    if (!visitor->thread_totals ||
        !stack_builder_begin(builder, exit->pid, exit->tid, exit->name, exit->time_ns, &totals.origin))
        return;
    totals.origin.thread_serial = exit->serial;
    visitor->thread_totals(visitor->context, &totals);
}

void exit_log_drain(struct exit_log *log, enum profile_kind kind, uint64_t horizon_ns, struct stack_builder *builder,
                    const struct stream_visitor *visitor)
{
    entry_list *held = hold_all(log, kind);
    size_t kept = 0;
    for (size_t i = 0; i < held->count; i++) {
        if (held->items[i]->exit.time_ns >= horizon_ns) {
            held->items[kept++] = held->items[i];
            continue;
        }
        visit(&held->items[i]->exit, builder, visitor);
        release(held->items[i]);
    }
    pthread_mutex_lock(&log->mutex);
    log->readers[kind].count -= held->count - kept;
    pthread_mutex_unlock(&log->mutex);
    held->count = kept;
    if (!kept)
        array_clear(held);
}

void exit_log_visit(struct exit_log *log, enum profile_kind kind, struct stack_builder *builder,
                    const struct stream_visitor *visitor)
{
    const entry_list *held = hold_all(log, kind);
    for (size_t i = 0; i < held->count; i++)
        visit(&held->items[i]->exit, builder, visitor);
}

bool exit_log_has_new(struct exit_log *log, enum profile_kind kind)
{
    pthread_mutex_lock(&log->mutex);
    bool has_new = log->readers[kind].added.count;
    pthread_mutex_unlock(&log->mutex);
    return has_new;
}

void exit_log_take_loss(struct exit_log *log, enum profile_kind kind, struct stream_loss *loss)
{
    pthread_mutex_lock(&log->mutex);
    struct stream_loss *own = &log->readers[kind].loss;
    loss->samples += own->samples;
    loss->values[0] += own->values[0];
    loss->values[1] += own->values[1];
    *own = (struct stream_loss){0};
    pthread_mutex_unlock(&log->mutex);
}
