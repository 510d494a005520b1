/* A trace with a track for each thread: a slice for each state, its function beneath it, and a flow from each waker. */
#include <math.h>
#include <string.h>

#include "report/output/draft.h"
#include "report/output/perfetto_stream.h"
#include "report/output/words.h"
#include "report/report.h"

enum event_type {
    SLICE_BEGIN = 1,
    SLICE_END,
    INSTANT,
};

/* One thread, whatever program it runs. */
struct track {
    struct track_key {
        int64_t tid;
        int64_t host;
    } key;
    uint32_t thread; /* its latest entry in the catalog */
    int64_t latest_ns;
};

struct trace {
    struct perfetto_stream stream;
    struct catalog *catalog;
    struct recording *recording;
    struct hash_table tracks;
    uint32_t *stack_texts;
    uint64_t flow_count;
    double trackless_ns;
};

struct state {
    uint64_t track;
    int64_t start_ns;
    int64_t end_ns;
    struct series_key key;
    enum slice_timing timing;
    uint32_t waker_tid;
};

static const struct series_key *key_of(const struct trace *trace, const struct slice *slice)
{
    return &recording_series(trace->recording, slice->owner)->key;
}

static uint32_t thread_of(const struct trace *trace, const struct slice *slice)
{
    return catalog_context(trace->catalog, key_of(trace, slice)->context)->thread;
}

static struct track_key track_key_of(const struct trace *trace, uint32_t number)
{
    const struct report_thread *thread = catalog_thread(trace->catalog, number);
    return (struct track_key){thread->key.tid, catalog_process(trace->catalog, thread->key.process)->key.host};
}

/* Odd, since those of processes are even; 0 for none. */
static uint64_t track_uuid(const struct trace *trace, struct track_key key)
{
    const struct track *track = hash_table_find(&trace->tracks, &key);
    return track ? 2 * (uint64_t)hash_table_index(&trace->tracks, track) + 1 : 0;
}

static void find_tracks(struct trace *trace)
{
    slice_list *slices = &trace->recording->slices.all;
    size_t kept = 0;
    for (const struct slice *slice = slices->items; slice < slices->items + slices->count; slice++) {
        struct track_key key = track_key_of(trace, thread_of(trace, slice));
        trace->trackless_ns += key.tid == FOLDED_ID ? slice->amount : 0;
        if (key.tid < 0 || !slice->length_ns || trace->catalog->types[key_of(trace, slice)->type].is_task_wait)
            continue;
        struct track *track = hash_table_insert(&trace->tracks, &key, NULL);
        trace->catalog->failed |= !track;
        if (track && slice->start_ns >= track->latest_ns)
            *track = (struct track){key, thread_of(trace, slice), slice->start_ns};
        slices->items[kept++] = *slice;
    }
    slices->count = kept;
}

/* Perfetto tells processes apart by their ids alone, so those of several hosts get tracks with only a name. */
static void write_tracks(struct trace *trace, const struct track *entry)
{
    const struct report_thread *thread = catalog_thread(trace->catalog, entry->thread);
    const struct report_process *process = catalog_process(trace->catalog, thread->key.process);
    Perfetto__Process of_process = PERFETTO__PROCESS__INIT;
    Perfetto__Thread of_thread = PERFETTO__THREAD__INIT;
    of_process.pid = of_thread.pid = (int32_t)process->key.pid;
    of_process.name = (char *)catalog_text(trace->catalog, process->title ?: process->key.comm);
    of_thread.tid = (int32_t)thread->key.tid;
    of_thread.name = (char *)catalog_text(trace->catalog, thread->name ?: process->key.comm);
    struct words process_name = words_process(trace->recording, thread->key.process);
    struct words thread_name = words_thread(trace->catalog, entry->thread);

    Perfetto__Track parent = PERFETTO__TRACK__INIT, track = PERFETTO__TRACK__INIT;
    parent.uuid = track.parent_uuid = 2 * (uint64_t)thread->key.process + 2;
    track.uuid = track_uuid(trace, entry->key);
    if (trace->recording->has_many_hosts) {
        parent.name = process_name.text;
        track.name = thread_name.text;
        track.has_parent_uuid = true;
    } else {
        parent.process = &of_process;
        track.thread = &of_thread;
    }
    perfetto_write_track(&trace->stream, &parent);
    perfetto_write_track(&trace->stream, &track);
}

static uint64_t send_text(struct trace *trace, enum perfetto_table table, const char *text)
{
    return perfetto_text(&trace->stream, table, catalog_add_text(trace->catalog, text));
}

/* Older releases of Perfetto do not read an event's call stack. */
static uint32_t stack_text(struct trace *trace, uint32_t stack)
{
    struct draft draft;
    if (trace->stack_texts[stack])
        return trace->stack_texts[stack];
    if (draft_open(&draft, trace->catalog))
        for (size_t i = 0; i < catalog_stack_depth(trace->catalog, stack); i++)
            fprintf(draft.stream, "%s%s", i ? " < " : "",
                    catalog_frame_name(trace->catalog, catalog_stack_frames(trace->catalog, stack)[i]));
    return trace->stack_texts[stack] = draft_to_text(&draft);
}

struct event {
    Perfetto__Event message;
    uint64_t category;
    Perfetto__Annotation annotations[ATTRIBUTE_COUNT + 2];
    Perfetto__Annotation *pointers[ATTRIBUTE_COUNT + 2];
};

static void begin_event(struct trace *trace, struct event *event, enum event_type type, uint64_t track,
                        const char *category, uint32_t name)
{
    event->message = (Perfetto__Event)PERFETTO__EVENT__INIT;
    event->category = send_text(trace, PERFETTO_CATEGORY, category);
    event->message.type = type;
    event->message.track_uuid = track;
    event->message.n_category_iids = event->message.has_name_iid = 1;
    event->message.category_iids = &event->category;
    event->message.name_iid = perfetto_text(&trace->stream, PERFETTO_EVENT_NAME, name);
    event->message.annotations = event->pointers;
}

static void annotate(struct trace *trace, struct event *event, const char *name, uint32_t text)
{
    Perfetto__Annotation *annotation = &event->annotations[event->message.n_annotations];
    *annotation = (Perfetto__Annotation)PERFETTO__ANNOTATION__INIT;
    annotation->name_iid = send_text(trace, PERFETTO_ANNOTATION_NAME, name);
    annotation->value_iid = perfetto_text(&trace->stream, PERFETTO_ANNOTATION_VALUE, text);
    event->pointers[event->message.n_annotations++] = annotation;
}

static void write_wake(struct trace *trace, const struct state *state, uint64_t waker_track)
{
    struct event event;
    uint64_t flow = ++trace->flow_count;
    begin_event(trace, &event, INSTANT, waker_track, "wake", catalog_add_text(trace->catalog, "wakes"));
    event.message.n_flow_ids = 1;
    event.message.flow_ids = &flow;
    perfetto_write_event(&trace->stream, state->end_ns, &event.message);
    begin_event(trace, &event, INSTANT, state->track, "wake", catalog_add_text(trace->catalog, "woken"));
    event.message.n_terminating_flow_ids = 1;
    event.message.terminating_flow_ids = &flow;
    perfetto_write_event(&trace->stream, state->end_ns, &event.message);
}

static const char *state_name(uint32_t wait)
{
    return wait == NO_WAIT ? "running" : wait == WAIT_CPU ? "runnable" : wait_kind_name(wait);
}

static void write_state(struct trace *trace, const struct state *state)
{
    static const char *const timings[] = {
        [TIMING_MEASURED] = "measured", [TIMING_SAMPLED] = "sampled", [TIMING_UNKNOWN] = "unknown"};
    struct catalog *catalog = trace->catalog;
    const struct report_context *context = catalog_context(catalog, state->key.context);
    struct event event;
    begin_event(trace, &event, SLICE_BEGIN, state->track, "state",
                catalog_add_text(catalog, state_name(context->wait)));
    annotate(trace, &event, "timing", catalog_add_text(catalog, timings[state->timing]));
    for (enum attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        if (context->attributes[attribute] && attribute != ATTRIBUTE_WAIT_CHAIN)
            annotate(trace, &event, attribute_formats[attribute].name, context->attributes[attribute]);
    perfetto_write_event(&trace->stream, state->start_ns, &event.message);

    begin_event(trace, &event, SLICE_BEGIN, state->track, "function",
                catalog_stack_owner(catalog, state->key.stack)->key.name);
    annotate(trace, &event, "stack", stack_text(trace, state->key.stack));
    event.message.has_callstack_iid = event.message.has_callstack_weight = true;
    event.message.callstack_iid = perfetto_callstack(&trace->stream, state->key.stack);
    event.message.callstack_weight = (double)(state->end_ns - state->start_ns);
    perfetto_write_event(&trace->stream, state->start_ns, &event.message);

    uint64_t waker_track =
        track_uuid(trace, (struct track_key){state->waker_tid, track_key_of(trace, context->thread).host});
    if (state->waker_tid && waker_track)
        write_wake(trace, state, waker_track);
    Perfetto__Event end = PERFETTO__EVENT__INIT;
    end.type = SLICE_END;
    end.track_uuid = state->track;
    perfetto_write_event(&trace->stream, state->end_ns, &end);
    perfetto_write_event(&trace->stream, state->end_ns, &end);
}

static int compare_slices(const void *first, const void *second, void *trace)
{
    const struct slice *a = first, *b = second;
    struct track_key of_a = track_key_of(trace, thread_of(trace, a)), of_b = track_key_of(trace, thread_of(trace, b));
    if (of_a.tid != of_b.tid || of_a.host != of_b.host)
        return memcmp(&of_a, &of_b, sizeof(of_a));
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->owner > b->owner) - (a->owner < b->owner);
}

/* The samples of one wait differ in their chains alone. */
static bool continues(const struct trace *trace, const struct state *last, const struct state *next, bool is_shared)
{
    struct report_context a = *catalog_context(trace->catalog, last->key.context);
    struct report_context b = *catalog_context(trace->catalog, next->key.context);
    a.attributes[ATTRIBUTE_WAIT_CHAIN] = b.attributes[ATTRIBUTE_WAIT_CHAIN];
    return last->track == next->track && last->end_ns == next->start_ns && last->timing == next->timing &&
           (is_shared || !last->waker_tid) && last->key.stack == next->key.stack && memcmp(&a, &b, sizeof(a)) == 0;
}

/* Slices that share one stretch follow each other in it. */
static void write_states(struct trace *trace)
{
    slice_list *slices = &trace->recording->slices.all;
    qsort_r(slices->items, slices->count, sizeof(struct slice), compare_slices, trace);
    struct state last = {0};
    double filled_ns = 0;
    for (const struct slice *slice = slices->items; slice < slices->items + slices->count; slice++) {
        struct state next = {.track = track_uuid(trace, track_key_of(trace, thread_of(trace, slice))),
                             .key = *key_of(trace, slice),
                             .timing = slice->timing,
                             .waker_tid = slice->waker_tid};
        bool is_shared = next.track == last.track && slice[-1].start_ns == slice->start_ns;
        filled_ns = fmin((is_shared ? filled_ns : 0) + slice->amount, (double)slice->length_ns);
        next.start_ns = next.track == last.track ? MAX(slice->start_ns, last.end_ns) : slice->start_ns;
        next.end_ns = slice->start_ns + llround(filled_ns);
        if (next.end_ns <= next.start_ns)
            continue;
        if (last.track && continues(trace, &last, &next, is_shared))
            next.start_ns = last.start_ns;
        else if (last.track)
            write_state(trace, &last);
        last = next;
    }
    if (last.track)
        write_state(trace, &last);
}

static void write_trace(struct trace *trace, FILE *stream)
{
    trace->stream = perfetto_open(stream, trace->catalog, trace->recording->windows.items[0].start_ns);
    for (size_t i = 0; i < trace->tracks.count; i++)
        write_tracks(trace, hash_table_at(&trace->tracks, i));
    write_states(trace);
    perfetto_close(&trace->stream);
}

int report_write_perfetto(struct report *report, FILE *stream, struct error *error)
{
    struct trace trace = {.catalog = &report->catalog,
                          .recording = &report->recording,
                          .tracks = HASH_TABLE_OF(struct track, key),
                          .stack_texts = calloc(report->catalog.stacks.count, sizeof(uint32_t))};
    size_t untimed = report->recording.slices.untimed_inputs;
    report->catalog.failed |= !trace.stack_texts;
    if (report->recording.slices.all.count)
        find_tracks(&trace);
    bool has_tracks = trace.tracks.count;
    if (has_tracks && !report->catalog.failed)
        write_trace(&trace, stream);
    hash_table_clear(&trace.tracks);
    free(trace.stack_texts);
    if (report->catalog.failed)
        return error_no_memory(error);
    if (!has_tracks)
        return error_set(error, untimed ? "a trace needs batches with times (" BATCH_TIMES_NAME
                                          "), and the input has none"
                                        : "the input has no thread's running or waiting to make a trace of");
    if (untimed)
        log_warning(report->config.log, "the trace leaves out %zu input%s without times", untimed,
                    untimed > 1 ? "s" : "");
    if (trace.trackless_ns > 0)
        log_warning(report->config.log, "the trace leaves out %s of small threads; --pid or --thread gets them back",
                    words_duration(trace.trackless_ns).text);
    return 0;
}
