/* The self-contained page: the viewer, with a report's data in place of a mark. viewer/data.js describes the data. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/analysis/completeness.h"
#include "report/analysis/losses.h"
#include "report/analysis/quality.h"
#include "report/output/cause_output.h"
#include "report/output/change_output.h"
#include "report/output/finding_output.h"
#include "report/output/finding_words.h"
#include "report/output/gap_words.h"
#include "report/output/memory_output.h"
#include "report/output/time_output.h"
#include "report/report.h"

#define DATA_MARK "@DATA@"

__asm__(".pushsection .rodata\n"
        ".hidden viewer_page\n"
        "viewer_page: .incbin \"" VIEWER_PAGE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char viewer_page[] __attribute__((visibility("hidden")));

struct page {
    struct report *report;
    const struct catalog *catalog;
    FILE *stream;
    bool needs_comma;
    uint32_t *stack_numbers; /* in the page, by number in the catalog */
    int64_t origin_ns;       /* times are relative, since JavaScript's numbers cannot hold one since 1970 exactly */
};

static void separate(struct page *page)
{
    if (page->needs_comma)
        putc_unlocked(',', page->stream);
    page->needs_comma = true;
}

/* `key` is NULL inside an array. */
static void open_array(struct page *page, const char *key)
{
    separate(page);
    if (key)
        fprintf(page->stream, "\n\"%s\":", key);
    putc_unlocked('[', page->stream);
    page->needs_comma = false;
}

static void close_array(struct page *page)
{
    putc_unlocked(']', page->stream);
    page->needs_comma = true;
}

static void put_numbers(struct page *page, const int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        separate(page);
        fprintf(page->stream, "%" PRId64, numbers[i]);
    }
}

#define PUT(page, ...) put_numbers(page, (int64_t[]){__VA_ARGS__}, ARRAY_LENGTH(((int64_t[]){__VA_ARGS__})))
#define PUT_ROW(page, ...) (open_array(page, NULL), PUT(page, __VA_ARGS__), close_array(page))

/* The texts are the only strings in the data, and are free of control characters. */
static void put_texts(struct page *page)
{
    open_array(page, "texts");
    for (uint32_t number = 0; number < intern_table_count(&page->catalog->texts); number++) {
        separate(page);
        putc_unlocked('"', page->stream);
        for (const char *at = catalog_text(page->catalog, number); *at; at++) {
            if (strchr("<>&\"\\", *at))
                fprintf(page->stream, "\\u%04x", *at);
            else
                putc_unlocked(*at, page->stream);
        }
        putc_unlocked('"', page->stream);
    }
    close_array(page);
}

static void put_types(struct page *page)
{
    const struct recording *recording = &page->report->recording, *base = &page->report->base;
    open_array(page, "types");
    for (uint32_t number = 0; number < page->catalog->type_count; number++) {
        const struct report_type *type = &page->catalog->types[number];
        struct quality quality = quality_of(recording, number);
        PUT_ROW(page, type->name, type->unit, type->is_gauge, recording->types[number].window_count,
                base->types[number].window_count, base->types[number].duration_ns, (int64_t)(quality.lost * 1e6),
                (int64_t)(quality.unnamed * 1e6), quality.without_symbols > 0, type->is_page_faults,
                completeness_profiles_of(page->catalog, number), completeness_of(recording, number),
                completeness_of(base, number));
    }
    close_array(page);
}

static void put_frames(struct page *page)
{
    open_array(page, "frames");
    for (uint32_t number = 0; number < page->catalog->frames.count; number++) {
        const struct report_frame *frame = catalog_frame(page->catalog, number);
        PUT(page, frame->key.name, frame->key.file, frame->key.line, frame->key.module, frame->traits.origin,
            frame->traits.plumbing, frame->key.is_inlined);
    }
    close_array(page);
}

/* How many frames from the root two stacks share. */
static size_t shared_depth(const struct catalog *catalog, uint32_t first, uint32_t second)
{
    size_t depth_a = catalog_stack_depth(catalog, first), depth_b = catalog_stack_depth(catalog, second), shared = 0;
    const uint32_t *a = catalog_stack_frames(catalog, first), *b = catalog_stack_frames(catalog, second);
    while (shared < MIN(depth_a, depth_b) && a[depth_a - 1 - shared] == b[depth_b - 1 - shared])
        shared++;
    return shared;
}

static int64_t frame_from_root(const struct catalog *catalog, uint32_t stack, size_t level)
{
    size_t depth = catalog_stack_depth(catalog, stack);
    return level < depth ? (int64_t)catalog_stack_frames(catalog, stack)[depth - 1 - level] : -1;
}

static int compare_stacks(const void *first, const void *second, void *catalog)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    size_t level = shared_depth(catalog, a, b);
    int64_t difference = frame_from_root(catalog, a, level) - frame_from_root(catalog, b, level);
    return (difference > 0) - (difference < 0);
}

static void mark_used_stacks(const struct recording *recording, uint32_t *marks)
{
    for (size_t i = 0; i < recording->series.count; i++)
        marks[recording_series(recording, i)->key.stack] = 1;
    for (size_t i = 0; i < recording->longest_waits.count; i++)
        marks[recording->longest_waits.items[i].stack] = 1;
    for (size_t i = 0; i < recording->longest_runs.count; i++)
        marks[recording->longest_runs.items[i].stack] = 1;
    for (size_t i = 0; i < recording->deadlocks.count; i++)
        for (size_t t = 0; t < recording->deadlocks.items[i].threads.count; t++)
            marks[recording->deadlocks.items[i].threads.items[t].stack] = 1;
}

/* Sorted, so that each needs only the frames in which it differs from the one before. */
static void put_stacks(struct page *page, uint32_t *order)
{
    const struct catalog *catalog = page->catalog;
    mark_used_stacks(&page->report->recording, page->stack_numbers);
    mark_used_stacks(&page->report->base, page->stack_numbers);
    uint32_t count = 0;
    for (uint32_t stack = 0; stack < catalog->stacks.count; stack++)
        if (page->stack_numbers[stack])
            order[count++] = stack;
    qsort_r(order, count, sizeof(*order), compare_stacks, (void *)catalog);
    open_array(page, "stacks");
    for (uint32_t i = 0; i < count; i++) {
        size_t depth = catalog_stack_depth(catalog, order[i]);
        size_t shared = i ? shared_depth(catalog, order[i - 1], order[i]) : 0;
        page->stack_numbers[order[i]] = i;
        uint32_t owner = catalog->stacks.items[order[i]].owner;
        PUT(page, (int64_t)depth, (int64_t)shared, owner, (int64_t)catalog_stack_caller(catalog, order[i], owner));
        for (size_t level = shared; level < depth; level++)
            PUT(page, frame_from_root(catalog, order[i], level));
    }
    close_array(page);
}

static void put_threads(struct page *page)
{
    open_array(page, "processes");
    for (uint32_t number = 0; number < page->catalog->processes.count; number++) {
        const struct report_process *process = catalog_process(page->catalog, number);
        PUT_ROW(page, process->key.pid, process->key.comm, process->title,
                page->report->recording.has_many_hosts ? process->key.host : 0);
    }
    close_array(page);
    open_array(page, "threads");
    for (uint32_t number = 0; number < page->catalog->threads.count; number++) {
        const struct report_thread *thread = catalog_thread(page->catalog, number);
        PUT_ROW(page, thread->key.tid, thread->name, thread->key.process, thread->key.in_base);
    }
    close_array(page);
}

static bool is_kept(enum attribute attribute)
{
    return attribute_formats[attribute].flags & KEPT_BY_REPORT;
}

static void put_attribute_names(struct page *page)
{
    open_array(page, "attributes");
    for (enum attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        if (is_kept(attribute))
            PUT(page, catalog_add_text(&page->report->catalog, attribute_formats[attribute].name));
    close_array(page);
}

static void put_contexts(struct page *page)
{
    open_array(page, "contexts");
    for (uint32_t number = 0; number < page->catalog->contexts.count; number++) {
        const struct report_context *context = catalog_context(page->catalog, number);
        open_array(page, NULL);
        PUT(page, context->thread, context->wait);
        for (enum attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
            if (is_kept(attribute))
                PUT(page, context->attributes[attribute]);
        close_array(page);
    }
    close_array(page);
}

static void put_series(struct page *page, const struct recording *recording)
{
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        PUT(page, series->key.type, page->stack_numbers[series->key.stack], series->key.context,
            recording_class(recording, series));
    }
}

static void put_values(struct page *page)
{
    const struct recording *recording = &page->report->recording, *base = &page->report->base;
    open_array(page, "series");
    put_series(page, recording);
    put_series(page, base);
    close_array(page);
    open_array(page, "cells");
    for (size_t i = 0; i < recording->cells.count; i++)
        PUT(page, recording->cells.items[i].series, recording->cells.items[i].value);
    for (size_t i = 0; i < base->series.count; i++)
        PUT(page, (int64_t)(recording->series.count + i), recording_value(base, recording_series(base, i)));
    close_array(page);

    open_array(page, "columns");
    for (size_t i = 0; i < recording->columns.count; i++) {
        const struct column *column = &recording->columns.items[i];
        const struct window_span *windows = &recording->windows.items[column->first_window];
        int64_t duration_ns = 0;
        for (uint32_t w = 0; w < column->window_count; w++)
            duration_ns += windows[w].end_ns - MAX(windows[w].start_ns, w ? windows[w - 1].end_ns : 0);
        PUT_ROW(page, windows[0].start_ns - page->origin_ns, windows[column->window_count - 1].end_ns - page->origin_ns,
                duration_ns, column->window_count, (int64_t)column->end_cell);
    }
    close_array(page);
    open_array(page, "columnTypes");
    for (size_t i = 0; i < recording->column_types.count; i++) {
        const struct column_type *recorded = &recording->column_types.items[i];
        PUT_ROW(page, recorded->column, recorded->type, recorded->duration_ns);
    }
    close_array(page);
}

static void put_stalls(struct page *page, const char *key, const stall_list *stalls)
{
    open_array(page, key);
    for (size_t i = 0; i < stalls->count; i++) {
        const struct stall *stall = &stalls->items[i];
        PUT_ROW(page, stall->thread, page->stack_numbers[stall->stack], stall->wait, stall->start_ns - page->origin_ns,
                stall->duration_ns, stall->title, stall->cause, stall->cpu_ns, stall->peer);
    }
    close_array(page);
}

static void put_deadlocks(struct page *page)
{
    const struct recording *recording = &page->report->recording;
    open_array(page, "deadlocks");
    for (size_t i = 0; i < recording->deadlocks.count; i++) {
        const struct deadlock *deadlock = &recording->deadlocks.items[i];
        open_array(page, NULL);
        PUT_ROW(page, recording->windows.items[deadlock->first_window].end_ns - page->origin_ns,
                recording->windows.items[deadlock->last_window].end_ns - page->origin_ns);
        for (size_t t = 0; t < deadlock->threads.count; t++) {
            const struct deadlocked_thread *thread = &deadlock->threads.items[t];
            PUT_ROW(page, thread->thread, page->stack_numbers[thread->stack], thread->lock, thread->holder_tid);
        }
        close_array(page);
    }
    close_array(page);
}

static void put_task_growth(struct page *page)
{
    steady_rise_list growths = trends_steady_rises(&page->report->recording.task_trends, &page->report->catalog.failed);
    open_array(page, "taskGrowth");
    for (size_t i = 0; i < growths.count; i++) {
        const struct steady_rise *growth = &growths.items[i];
        PUT_ROW(page, growth->process, page->stack_numbers[growth->stack], llround(growth->first),
                llround(growth->last));
    }
    close_array(page);
    array_clear(&growths);
}

static void put_gaps(struct page *page)
{
    const struct recording *recording = &page->report->recording;
    open_array(page, "gaps");
    for (size_t i = 0; i < recording->gaps.entries.count; i++) {
        const struct gap *gap = gaps_at(&recording->gaps, i);
        if (!gap->told_profiles)
            continue;
        uint32_t sentence = gap_words_text(recording, gap, PROFILES_ALL);
        open_array(page, NULL);
        PUT(page, gap->told_profiles, sentence, gap->key.remedy);
        /* No process stands for all. */
        for (size_t p = 0; p < gap->processes.count && !gaps_is_whole_host(page->catalog, gap->processes.items[0]); p++)
            PUT(page, gap->processes.items[p]);
        close_array(page);
    }
    close_array(page);
}

static void put_quotas(struct page *page)
{
    struct catalog *catalog = &page->report->catalog;
    open_array(page, "quotas");
    for (size_t i = 0; i < page->report->recording.quotas.count; i++) {
        const struct recorded_quota *quota = hash_table_at(&page->report->recording.quotas, i);
        uint32_t text = catalog_add_text(catalog, cause_words_quota(catalog, quota).text);
        PUT_ROW(page, quota->key.process, text, quota->is_unmeasured);
    }
    close_array(page);
}

static void put_memory(struct page *page)
{
    enum {
        MAX_PROCESSES = 200
    };
    struct catalog *catalog = &page->report->catalog;
    memory_growth_list list = memory_growth_make(&page->report->recording, MAX_PROCESSES);
    open_array(page, "memory");
    for (size_t i = 0; i < list.count; i++) {
        const struct memory_growth *growth = &list.items[i];
        open_array(page, NULL);
        PUT(page, growth->history->process, catalog_add_text(catalog, memory_words_size(growth).text),
            catalog_add_text(catalog, memory_words_explained(growth).text),
            catalog_add_text(catalog, memory_words_java(growth).text), memory_trend_is_notable(&growth->private));
        for (size_t k = 0; k < growth->history->points.count; k++)
            PUT(page, memory_point_private_bytes(&growth->history->points.items[k]));
        close_array(page);
    }
    close_array(page);
    array_clear(&list);
}

static void put_findings(struct page *page)
{
    struct catalog *catalog = &page->report->catalog;
    finding_list findings = findings_make(&page->report->recording);
    open_array(page, "findings");
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = &findings.items[i];
        struct evidence evidence = finding_evidence(catalog, finding);
        uint32_t text = finding_words(&page->report->recording, finding);
        uint32_t kind = catalog_add_text(catalog, finding_kind_name(finding->kind));
        PUT_ROW(page, kind, text, finding->function, finding->process_count == 1 ? (int64_t)finding->process : -1,
                evidence.type, evidence.function, evidence.label, evidence.needs_idle, evidence.wait);
    }
    close_array(page);
    array_clear(&findings);
}

static void put_data(struct page *page, uint32_t *stack_order)
{
    const struct report *report = page->report;
    uint32_t losses = losses_text(&report->recording, PROFILES_ALL);
    uint32_t change = report_has_base(report) ? change_output_verdict(page->report) : 0;
    open_array(page, "facts");
    PUT(page, page->origin_ns / (int64_t)NS_PER_MS, report->recording.host, report->recording.default_type,
        report->chosen_type != NO_TYPE, report->config.ranks_idle, (int64_t)report->recording.skipped_count, losses,
        report->recording.has_unlisted_gaps, change, report->catalog.has_folded,
        report->recording.detail.has_folded_stacks || report->base.detail.has_folded_stacks);
    close_array(page);
    /* These add texts. */
    put_findings(page);
    put_quotas(page);
    put_memory(page);
    put_gaps(page);
    put_attribute_names(page);
    put_texts(page);
    put_types(page);
    put_frames(page);
    put_stacks(page, stack_order);
    put_threads(page);
    put_contexts(page);
    put_values(page);
    put_stalls(page, "waits", &report->recording.longest_waits);
    put_stalls(page, "runs", &report->recording.longest_runs);
    put_deadlocks(page);
    put_task_growth(page);
    time_output_put_slices(&report->recording, page->origin_ns, page->stream);
}

int report_write_page(struct report *report, FILE *stream, struct error *error)
{
    struct page page = {
        .report = report,
        .catalog = &report->catalog,
        .stream = stream,
        .stack_numbers = calloc(report->catalog.stacks.count, sizeof(uint32_t)),
        .origin_ns = report->recording.windows.items[0].start_ns / (int64_t)NS_PER_MS * (int64_t)NS_PER_MS,
    };
    uint32_t *stack_order = calloc(report->catalog.stacks.count, sizeof(uint32_t));
    if (page.stack_numbers && stack_order) {
        const char *mark = strstr(viewer_page, DATA_MARK);
        fprintf(stream, "%.*s{", (int)(mark - viewer_page), viewer_page);
        put_data(&page, stack_order);
        fprintf(stream, "}%s", mark + strlen(DATA_MARK));
    } else {
        report->catalog.failed = true;
    }
    free(stack_order);
    free(page.stack_numbers);
    return report->catalog.failed ? error_no_memory(error) : 0;
}
