#include "engine/perf/wait_stream.h"

#include "engine/perf/thread_poller.h"
#include "engine/stack_builder.h"

struct wait_stream {
    struct stream stream;
    const struct sampler_context *context;
    struct thread_table *table;
    struct thread_watcher *watcher;
    enum profile_kind kind;
    struct wait_queue *queue;
    struct stack_builder *builder;
    struct snapshot_reader *reader;
    bool is_polled; /* as of the last drain */
};

/* A copy, so that visitors run without the table's mutex. */
struct listed_thread {
    struct thread_label label;
    uint64_t time_ns;
    struct cpu_account cpu;
    struct wait_account account;
    bool is_waiting;
    struct wait wait;
    struct thread_snapshot *snapshot;
};

static struct wait_stream *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct wait_stream, stream);
}

static bool begin(struct wait_stream *stream, const struct thread_label *label, uint64_t time_ns,
                  struct sample_origin *origin)
{
    bool recorded = stack_builder_begin(stream->builder, label->pid, label->tid, label->name, time_ns, origin);
    origin->thread_serial = label->serial;
    return recorded;
}

static void visit_wait(struct wait_stream *stream, const struct wait_entry *entry, const struct stream_visitor *visitor)
{
    const struct thread_snapshot *snapshot = entry->snapshot;
    struct sample sample = {.type = SAMPLE_WAIT,
                            .time_ns = entry->time_ns,
                            .stack = {snapshot->frames, snapshot->depth},
                            .status = snapshot->status,
                            .finished_on_host = true,
                            .hooks_rest = stream->is_polled,
                            .wait = entry->wait,
                            .weight = entry->weight,
                            .lock = snapshot->lock,
                            .pause = snapshot->pause,
                            .peer = snapshot->peer.family ? &snapshot->peer : NULL};
    if (visitor->sample && begin(stream, &entry->thread, entry->time_ns, &sample.origin))
        visitor->sample(visitor->context, &sample);
}

static int drain(struct stream *base, uint64_t horizon_ns, const struct stream_visitor *visitor,
                 struct error *error UNUSED)
{
    struct wait_stream *stream = from_stream(base);
    pthread_mutex_lock(&stream->table->mutex);
    thread_table_catch_up(stream->table);
    struct wait_entry *entries = wait_queue_take(stream->queue, horizon_ns);
    stream->is_polled = stream->table->is_polled;
    pthread_mutex_unlock(&stream->table->mutex);
    if (entries || exit_log_has_new(stream->table->exits, stream->kind))
        tracker_catch_up(stream->context->tracker);
    for (const struct wait_entry *entry = entries; entry; entry = entry->next)
        visit_wait(stream, entry, visitor);
    wait_entries_free(entries);
    exit_log_drain(stream->table->exits, stream->kind, horizon_ns, stream->builder, visitor);
    read_progress_note(sampler_progress(stream->context), stream->kind, horizon_ns);
    stack_builder_rest(stream->builder);
    return 0;
}

static struct stream_loss take_loss(struct stream *base)
{
    struct wait_stream *stream = from_stream(base);
    pthread_mutex_lock(&stream->table->mutex);
    struct stream_loss loss = {.samples = stream->queue->lost};
    stream->queue->lost = 0;
    pthread_mutex_unlock(&stream->table->mutex);
    exit_log_take_loss(stream->table->exits, stream->kind, &loss);
    return loss;
}

static int list_ids(struct wait_stream *stream, id_list *tids, struct error *error)
{
    struct thread_table *table = stream->table;
    tracker_catch_up(stream->context->tracker);
    pthread_mutex_lock(&table->mutex);
    thread_table_catch_up(table);
    bool reserved = array_reserve(tids, table->threads.count);
    for (size_t i = 0; reserved && i < table->threads.count; i++)
        tids->items[tids->count++] = thread_table_at(table, i)->tid;
    pthread_mutex_unlock(&table->mutex);
    return reserved ? 0 : error_no_memory(error);
}

/* False if it has exited. The caller releases the snapshot. */
static bool copy_thread(struct thread_table *table, uint32_t tid, bool reported, struct listed_thread *copy)
{
    pthread_mutex_lock(&table->mutex);
    struct thread_state *thread = thread_table_find(table, tid);
    bool is_alive = thread && thread->phase != THREAD_EXITED;
    if (is_alive) {
        uint64_t now_ns = table->read_until_ns;
        *copy =
            (struct listed_thread){.label = thread_label_of(thread),
                                   .time_ns = now_ns,
                                   .cpu = thread_state_cpu_account(thread, thread_table_windows(table, now_ns), now_ns),
                                   .account = thread->account,
                                   .snapshot = thread->snapshot ? thread_snapshot_hold(thread->snapshot) : NULL};
        copy->is_waiting =
            thread_state_ongoing(thread, now_ns, thread_table_windows(table, now_ns), reported, &copy->wait);
    }
    pthread_mutex_unlock(&table->mutex);
    return is_alive;
}

static int visit_waiting(struct stream *base, bool locks_only UNUSED, uint64_t deadline_ns,
                         const struct stream_visitor *visitor, struct error *error)
{
    struct wait_stream *stream = from_stream(base);
    struct clock *clock = stream->context->config.clock;
    id_list tids = {0};
    uint64_t tracked_ns = clock->now_ns(clock);
    int status = list_ids(stream, &tids, error);
    /* Only a snapshot tells whose wait it is. The two collectors share the work by starting at opposite ends. */
    bool backwards = stream->kind == PROFILE_LOCK;
    for (size_t i = 0; i < tids.count && clock->now_ns(clock) < deadline_ns; i++)
        thread_watcher_take_snapshot(stream->watcher, stream->reader, tids.items[backwards ? tids.count - 1 - i : i],
                                     tracked_ns);
    thread_poller_complete(stream->table);

    pthread_mutex_lock(&stream->table->mutex);
    thread_table_catch_up(stream->table);
    pthread_mutex_unlock(&stream->table->mutex);
    for (size_t i = 0; i < tids.count; i++) {
        struct listed_thread thread;
        if (!copy_thread(stream->table, tids.items[i], false, &thread))
            continue;
        if (thread.snapshot && visitor->needs_stack(visitor->context, thread.label.serial, &thread.wait))
            visit_wait(stream,
                       &(struct wait_entry){NULL, thread.time_ns, thread.label, thread.snapshot, thread.wait, 1},
                       visitor);
        thread_snapshot_release(thread.snapshot);
    }
    array_clear(&tids);
    stack_builder_rest(stream->builder);
    return status;
}

static int visit_threads(struct stream *base, bool locks_only UNUSED, const struct stream_visitor *visitor,
                         struct error *error)
{
    struct wait_stream *stream = from_stream(base);
    id_list tids = {0};
    thread_poller_complete(stream->table);
    int status = list_ids(stream, &tids, error);
    for (size_t i = 0; visitor->thread_totals && i < tids.count; i++) {
        struct listed_thread thread;
        if (!copy_thread(stream->table, tids.items[i], true, &thread))
            continue;
        struct thread_totals totals = {
            .cpu = &thread.cpu, .account = &thread.account, .ongoing = thread.is_waiting ? &thread.wait : NULL};
        if (begin(stream, &thread.label, thread.time_ns, &totals.origin))
            visitor->thread_totals(visitor->context, &totals);
        thread_snapshot_release(thread.snapshot);
    }
    array_clear(&tids);
    exit_log_visit(stream->table->exits, stream->kind, stream->builder, visitor);
    stack_builder_rest(stream->builder);
    return status;
}

static void destroy(struct stream *base)
{
    struct wait_stream *stream = from_stream(base);
    snapshot_reader_free(stream->reader);
    stack_builder_free(stream->builder);
    free(stream);
}

struct stream *wait_stream_new(const struct sampler_context *context, struct thread_table *table,
                               struct thread_watcher *watcher, enum profile_kind kind, struct error *error)
{
    static const struct stream_ops ops = {.drain = drain,
                                          .take_loss = take_loss,
                                          .visit_waiting = visit_waiting,
                                          .visit_threads = visit_threads,
                                          .destroy = destroy};
    struct wait_stream *stream = malloc(sizeof(*stream));
    if (stream) {
        *stream = (struct wait_stream){.stream = {.ops = &ops, .fd = table->queues[kind].fd},
                                       .context = context,
                                       .table = table,
                                       .watcher = watcher,
                                       .kind = kind,
                                       .queue = &table->queues[kind],
                                       .builder = stack_builder_new(context, NULL),
                                       .reader = snapshot_reader_new(context)};
        if (stream->builder && stream->reader)
            return &stream->stream;
        destroy(&stream->stream);
    }
    error_no_memory(error);
    return NULL;
}
