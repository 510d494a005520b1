#include "engine/perf/sample_stream.h"

#include "engine/perf/sample_record.h"
#include "engine/perf/thread_poller.h"
#include "engine/stack_builder.h"

#define FORGET_EVENTS_NS (2 * NS_PER_S)
#define KEPT_OF_STRANGERS 0.95
#define EVERY_CPU UINT32_MAX

/* What tells a sample from its twin, when a thread has an event twice: the id of the event that is heeded on that
 * CPU, or the sequence number of the last call of the marker. */
struct heeded {
    struct {
        uint32_t tid, cpu;
    } key;
    uint64_t value;
};

struct count_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t count;
    uint64_t writer, time_ns, event_id;
};

/* A copy, so that the visitor runs without the table's mutex. */
struct listed_thread {
    struct thread_label label;
    struct cpu_account cpu;
};

struct sample_stream {
    struct stream stream;
    const struct sample_source *source;
    enum profile_kind kind;
    struct stack_builder *builder;
    const struct stream_visitor *visitor; /* during a drain */
    uint64_t enabled_since_ns;
    uint64_t *last_record_ns; /* for each CPU */
    struct hash_table heeded;
    uint64_t heeded_since_ns;
    bool knows_of_counts; /* whether the kernel gives a thread's count at its exit */

    double strangers_share; /* of the latest samples, and so of lost ones */
    struct stream_loss loss;
    struct stream_loss seen; /* all allocation records, which tell what a lost one stood for */
    union {
        struct perf_event_header header;
        uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
    } record;
};

static struct sample_stream *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct sample_stream, stream);
}

static bool is_heeded_event(struct sample_stream *stream, uint32_t tid, unsigned cpu, uint64_t event_id)
{
    struct heeded *heeded = hash_table_insert(&stream->heeded, &(struct heeded){.key = {tid, cpu}}, NULL);
    /* Ids only grow, so after the events were opened again it is the new one that counts. */
    if (heeded)
        heeded->value = MAX(heeded->value, event_id);
    return !heeded || heeded->value == event_id;
}

static bool is_new_block_event(struct sample_stream *stream, uint32_t tid, const struct alloc_marker_event *event)
{
    struct heeded *heeded = hash_table_insert(&stream->heeded, &(struct heeded){.key = {tid, EVERY_CPU}}, NULL);
    uint64_t value = event->sequence ^ event->block.id;
    bool is_new = !heeded || heeded->value != value;
    if (heeded)
        heeded->value = value;
    return is_new;
}

/* On an older kernel a breakpoint outlives an exec, after which its address can be any code. */
static bool is_marker(const struct sample *sample, uint64_t address)
{
    struct mapping mapping;
    if (!sample->origin.program || !program_find_code(sample->origin.program, address, sample->time_ns, &mapping))
        return false;
    bool matches = mapping.module->alloc_marker && address == mapping.bias + mapping.module->alloc_marker;
    module_release(mapping.module);
    return matches;
}

static bool read_block(struct sample_stream *stream, struct perf_sample *record, struct sample *sample)
{
    sample->type = SAMPLE_BLOCK;
    if (!is_marker(sample, record->address))
        return false;
    if (!stack_copy_read(&record->stack, record->first_argument, &sample->block, sizeof(sample->block))) {
        stream->loss.samples++;
        return false;
    }
    const struct alloc_marker_block *block = &sample->block.block;
    if (sample->block.action != ALLOC_MARKER_RELEASED) {
        stream->seen.values[0] += alloc_marker_objects(block);
        stream->seen.values[1] += block->weight_bytes;
    }
    return is_new_block_event(stream, record->tid, &sample->block);
}

/* In a rest the events are the whole node's. */
static bool is_of_stranger(struct sample_stream *stream, const struct perf_sample *record, uint64_t time_ns)
{
    struct thread_table *table = stream->source->table;
    pthread_mutex_lock(&table->mutex);
    bool is_stranger = thread_table_is_stranger(table, record->pid, record->tid, time_ns);
    double kept = time_ns < table->strangers_until_ns ? KEPT_OF_STRANGERS : 0;
    pthread_mutex_unlock(&table->mutex);
    stream->strangers_share = stream->strangers_share * kept + (1 - kept) * is_stranger;
    return is_stranger;
}

static struct thread_label note_thread(struct sample_stream *stream, const struct perf_sample *record,
                                       struct sample *sample)
{
    uint64_t time_ns = sample->time_ns;
    struct thread_table *table = stream->source->table;
    struct thread_label label = {.pid = record->pid, .tid = record->tid};
    pthread_mutex_lock(&table->mutex);
    struct thread_state *thread = thread_table_find(table, record->tid);
    if (thread) {
        label.serial = thread->serial;
        memcpy(label.name, thread_state_name_at(thread, time_ns), sizeof(label.name));
        thread->unexplained_faults -= (int64_t)sample->page_faults;
        thread->has_breakpoint |= stream->kind == PROFILE_ALLOC && !sample->page_faults;
        if (stream->kind == PROFILE_CPU) {
            thread_table_note_running(table, thread, time_ns);
            struct ended_run run = thread_table_run_at(table, thread, time_ns);
            sample->run_start_ns = run.start_ns;
            sample->run_cpu_ns = run.cpu_ns;
        }
        if (thread->phase == THREAD_EXITED && thread->since_ns < time_ns)
            label.serial = 0;
    }
    pthread_mutex_unlock(&table->mutex);
    if (!thread)
        proc_read_comm(record->tid, label.name);
    return label;
}

static enum unwind_status walk(struct sample_stream *stream, struct perf_sample *record)
{
    stack_builder_add_kernel(stream->builder, record->kernel_frames, record->kernel_depth);
    if (!record->has_user_part)
        return UNWIND_COMPLETE;
    if (!record->is_native)
        return UNWIND_UNSUPPORTED_RULE;
    enum unwind_status status = stack_builder_walk(stream->builder, record->cursor, &record->stack.memory);
    return status == UNWIND_UNREADABLE_STACK && record->stack.overrun && record->stack_is_cut ? UNWIND_TRUNCATED
                                                                                              : status;
}

static void take_sample(struct sample_stream *stream, struct perf_sample *record, unsigned cpu, uint64_t time_ns)
{
    bool is_breakpoint = stream->kind == PROFILE_ALLOC && record->has_user_part && record->address == record->cursor.pc;
    stream->seen.samples++;
    /* The idle task and threads outside our PID namespace have the id 0, and those that are all but gone -1. */
    if (is_of_stranger(stream, record, time_ns) || (int32_t)record->pid <= 0 || (int32_t)record->tid <= 0 ||
        (!is_breakpoint && !is_heeded_event(stream, record->tid, cpu, record->event_id)))
        return;
    struct sample sample = {.time_ns = time_ns, .status = UNWIND_COMPLETE, .finished_on_host = true};
    if (stream->kind == PROFILE_ALLOC && !is_breakpoint)
        sample.page_faults = stream->source->period;
    struct thread_label label = note_thread(stream, record, &sample);
    if (!stack_builder_begin(stream->builder, label.pid, label.tid, label.name, time_ns, &sample.origin) ||
        (is_breakpoint && !read_block(stream, record, &sample)))
        return;
    sample.origin.thread_serial = label.serial;
    if (stream->kind == PROFILE_CPU) {
        sample.type = SAMPLE_CPU;
        sample.cpu_ns = record->period;
    } else if (!is_breakpoint) {
        sample.type = SAMPLE_PAGE_FAULT;
    }
    bool is_release = is_breakpoint && sample.block.action == ALLOC_MARKER_RELEASED;
    if (!is_release && !(sample.origin.program && sample.origin.program->detail == DETAIL_TOTALS))
        sample.status = walk(stream, record);
    stack_builder_finish(stream->builder, &sample);
    stream->visitor->sample(stream->visitor->context, &sample);
}

/* Each thread counts afresh on each CPU, so many short ones would have no samples at all. */
static void take_last_faults(struct sample_stream *stream, const struct count_record *record, unsigned cpu)
{
    static const struct frame marker = {NULL, MARKER_UNSAMPLED};
    if (!record->count || !is_heeded_event(stream, record->tid, cpu, record->event_id))
        return;
    struct sample sample = {.type = SAMPLE_PAGE_FAULT,
                            .time_ns = record->time_ns,
                            .stack = {&marker, 1},
                            .status = UNWIND_COMPLETE,
                            .finished_on_host = true};
    struct thread_table *table = stream->source->table;
    struct thread_label label = {0};
    pthread_mutex_lock(&table->mutex);
    struct thread_state *thread = thread_table_find(table, record->tid);
    if (thread) {
        label = thread_label_of(thread);
        sample.page_faults = thread_state_take_faults(thread, record->count, stream->source->period);
    }
    pthread_mutex_unlock(&table->mutex);
    if (!sample.page_faults ||
        !stack_builder_begin(stream->builder, label.pid, label.tid, label.name, sample.time_ns, &sample.origin))
        return;
    sample.origin.thread_serial = label.serial;
    stream->visitor->sample(stream->visitor->context, &sample);
}

static void note_loss(struct sample_stream *stream, uint64_t count)
{
    uint64_t own_count = (uint64_t)((double)count * (1 - stream->strangers_share) + 0.5);
    stream->loss.samples += own_count;
    if (stream->kind == PROFILE_ALLOC) {
        double share = (double)count / (double)MAX(stream->seen.samples, 1);
        for (size_t i = 0; i < ARRAY_LENGTH(stream->loss.values); i++)
            stream->loss.values[i] += (uint64_t)(share * (double)stream->seen.values[i]);
    } else {
        stream->loss.values[0] += own_count;
        stream->loss.values[1] += own_count * stream->source->period;
    }
}

static void visit_ended_runs(struct sample_stream *stream, uint64_t horizon_ns)
{
    struct thread_table *table = stream->source->table;
    while (stream->kind == PROFILE_CPU && stream->visitor->sample) {
        struct ended_run run;
        pthread_mutex_lock(&table->mutex);
        bool has_run = run_log_take(&table->runs, horizon_ns, &run);
        pthread_mutex_unlock(&table->mutex);
        if (!has_run)
            return;
        struct sample sample = {
            .type = SAMPLE_RUN, .time_ns = run.end_ns, .run_start_ns = run.start_ns, .run_cpu_ns = run.cpu_ns};
        if (!stack_builder_begin(stream->builder, run.thread.pid, run.thread.tid, run.thread.name, run.end_ns,
                                 &sample.origin))
            continue;
        sample.origin.thread_serial = run.thread.serial;
        stream->visitor->sample(stream->visitor->context, &sample);
    }
}

static void take_record(void *context, unsigned cpu, uint64_t time_ns)
{
    struct sample_stream *stream = context;
    visit_ended_runs(stream, time_ns);
    const struct perf_event_header *header = &stream->record.header;
    struct perf_sample record;
    /* During a pause nobody reads, and what overflows then is not missed. */
    if (header->type == PERF_RECORD_LOST && stream->last_record_ns[cpu] >= stream->enabled_since_ns)
        note_loss(stream, ((const struct lost_record *)header)->count);
    if (header->type == PERF_RECORD_SAMPLE && stream->visitor->sample &&
        perf_sample_parse(header, stream->kind == PROFILE_CPU, &record))
        take_sample(stream, &record, cpu, time_ns);
    stream->knows_of_counts |= header->type == PERF_RECORD_READ;
    if (header->type == PERF_RECORD_READ && stream->visitor->sample && header->size == sizeof(struct count_record))
        take_last_faults(stream, (const struct count_record *)header, cpu);
    stream->last_record_ns[cpu] = time_ns;
}

static int visit_threads(struct stream *base, bool locks_only UNUSED, const struct stream_visitor *visitor,
                         struct error *error)
{
    struct sample_stream *stream = from_stream(base);
    struct thread_table *table = stream->source->table;
    /* The table notes the threads' CPU time itself when a window opens. */
    if (!visitor->thread_totals)
        return 0;
    tracker_catch_up(stream->source->context->tracker);
    thread_poller_complete(table);
    ARRAY_OF(struct listed_thread) threads = {0};
    pthread_mutex_lock(&table->mutex);
    uint64_t now_ns = thread_table_catch_up(table);
    bool reserved = array_reserve(&threads, table->threads.count);
    for (size_t i = 0; reserved && i < table->threads.count; i++) {
        struct thread_state *thread = thread_table_at(table, i);
        if (thread->phase != THREAD_EXITED)
            threads.items[threads.count++] = (struct listed_thread){
                thread_label_of(thread), thread_state_cpu_account(thread, thread_table_windows(table, now_ns), now_ns)};
    }
    pthread_mutex_unlock(&table->mutex);
    for (size_t i = 0; i < threads.count; i++) {
        const struct thread_label *label = &threads.items[i].label;
        struct thread_totals totals = {.cpu = &threads.items[i].cpu};
        if (!stack_builder_begin(stream->builder, label->pid, label->tid, label->name, now_ns, &totals.origin))
            continue;
        totals.origin.thread_serial = label->serial;
        visitor->thread_totals(visitor->context, &totals);
    }
    array_clear(&threads);
    exit_log_visit(table->exits, stream->kind, stream->builder, visitor);
    stack_builder_rest(stream->builder);
    return reserved ? 0 : error_no_memory(error);
}

static void explain_missing_counts(struct sample_stream *stream, uint64_t horizon_ns)
{
    const struct sample_source *source = stream->source;
    if (stream->knows_of_counts || !source->many_exits_ns || horizon_ns <= source->many_exits_ns)
        return;
    stream->knows_of_counts = true;
    standing_gaps_add(source->context->config.gaps,
                      &(struct coverage_gap){PROFILE_BIT(PROFILE_ALLOC), COVERAGE_PARTIAL,
                                             "this kernel does not report a short-lived process's last page faults",
                                             "a lower --alloc-interval misses fewer"});
    log_warning(source->context->config.log,
                "page faults of short-lived processes are undercounted: this kernel does not report those after a "
                "thread's last sample, up to %llu on each CPU. A lower --alloc-interval misses fewer",
                (unsigned long long)source->period - 1);
}

static int drain(struct stream *base, uint64_t horizon_ns, const struct stream_visitor *visitor,
                 struct error *error UNUSED)
{
    struct sample_stream *stream = from_stream(base);
    const struct sample_source *source = stream->source;
    pthread_mutex_lock(&source->table->mutex);
    thread_table_read_until(source->table, horizon_ns);
    stream->enabled_since_ns = source->table->enabled_since_ns[stream->kind];
    pthread_mutex_unlock(&source->table->mutex);
    if (cpu_rings_pending(source->rings) || exit_log_has_new(source->table->exits, stream->kind))
        tracker_catch_up(source->context->tracker);
    if (horizon_ns > stream->heeded_since_ns + FORGET_EVENTS_NS) {
        hash_table_clear(&stream->heeded);
        stream->heeded_since_ns = horizon_ns;
    }

    stream->visitor = visitor;
    cpu_rings_read(source->rings, horizon_ns,
                   &(struct ring_reader){&stream->record.header, sizeof(stream->record), take_record, stream});
    visit_ended_runs(stream, horizon_ns);
    explain_missing_counts(stream, horizon_ns);
    exit_log_drain(source->table->exits, stream->kind, horizon_ns, stream->builder, visitor);
    stack_builder_rest(stream->builder);
    read_progress_note(sampler_progress(source->context), stream->kind, horizon_ns);
    return 0;
}

static struct stream_loss take_loss(struct stream *base)
{
    struct stream_loss loss = from_stream(base)->loss;
    from_stream(base)->loss = (struct stream_loss){0};
    exit_log_take_loss(from_stream(base)->source->table->exits, from_stream(base)->kind, &loss);
    return loss;
}

static void destroy(struct stream *base)
{
    struct sample_stream *stream = from_stream(base);
    hash_table_clear(&stream->heeded);
    stack_builder_free(stream->builder);
    free(stream->last_record_ns);
    free(stream);
}

struct stream *sample_stream_new(const struct sample_source *source, enum profile_kind kind, struct error *error)
{
    static const struct stream_ops ops = {
        .drain = drain, .take_loss = take_loss, .visit_threads = visit_threads, .destroy = destroy};
    struct sample_stream *stream = calloc(1, sizeof(*stream));
    if (stream) {
        stream->stream = (struct stream){&ops, source->rings->fd, source->misses_kernel};
        stream->source = source;
        stream->kind = kind;
        stream->heeded = HASH_TABLE_OF(struct heeded, key);
        stream->builder = stack_builder_new(source->context, NULL);
        stream->last_record_ns = calloc(source->rings->count, sizeof(*stream->last_record_ns));
        if (stream->builder && stream->last_record_ns)
            return &stream->stream;
        destroy(&stream->stream);
    }
    error_no_memory(error);
    return NULL;
}
