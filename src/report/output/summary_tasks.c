/* What the summary says of suspended tasks, beyond their ranking. */
#include <string.h>

#include "report/analysis/ranking.h"
#include "report/output/summary_parts.h"

#define SHOWN_GROWTHS 5

static struct words count_words(const struct recording *recording, uint32_t type, int64_t wait_ns)
{
    struct words words;
    double count = (double)wait_ns / (double)MAX(recording->types[type].duration_ns, 1);
    if (count < 0.05)
        snprintf(words.text, sizeof(words.text), "<0.1 tasks");
    else if (count >= 0.95 && count < 1.05)
        snprintf(words.text, sizeof(words.text), "1 task");
    else
        snprintf(words.text, sizeof(words.text), "%.*f tasks", count < 9.95, count);
    return words;
}

/* The attribute's value for most of the function's time, or 0. */
static uint32_t find_usual(const struct report *report, enum attribute attribute, uint32_t type, uint32_t function,
                           int64_t total)
{
    const struct recording *recording = &report->recording;
    const struct catalog *catalog = recording->catalog;
    struct tally values = TALLY(&recording->catalog->failed);
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (series->key.type == type && catalog_stack_owner(catalog, series->key.stack)->key.name == function &&
            (report->config.ranks_idle || recording_class(recording, series) == CLASS_PLAIN))
            tally_add(&values, catalog_context(catalog, series->key.context)->attributes[attribute], series->value);
    }
    tally_sort(&values);
    bool has_one = values.rows.count && tally_at(&values, 0)->value > total / 2;
    uint32_t usual = has_one ? (uint32_t)tally_at(&values, 0)->key : 0;
    tally_clear(&values);
    return usual;
}

struct words summary_task_note(const struct report *report, uint32_t type, uint32_t function, int64_t wait_ns,
                               const char *kinds)
{
    struct words note;
    const char *reason =
        catalog_text(&report->catalog, find_usual(report, ATTRIBUTE_PEER, type, function, wait_ns)
                                           ?: find_usual(report, ATTRIBUTE_WAIT_REASON, type, function, wait_ns));
    bool has_reason = reason[0] && !strstr(kinds, reason);
    snprintf(note.text, sizeof(note.text), "%.30s%s%.80s%s%.60s%s", count_words(&report->recording, type, wait_ns).text,
             kinds[0] ? ": " : "", kinds, has_reason ? " (" : "", has_reason ? reason : "", has_reason ? ")" : "");
    return note;
}

static void print_idle(struct report *report, uint32_t type, FILE *stream)
{
    struct ranking idle = ranking_make(&report->recording, &report->base, type, CLASS_BIT(CLASS_IDLE));
    if (idle.total)
        fprintf(stream, "  Idle: %s, %s in %s; --idle ranks them with the rest\n",
                count_words(&report->recording, type, idle.total).text, idle.functions.count > 1 ? "the most" : "all",
                catalog_text(&report->catalog, ranking_at(&idle, 0)->name));
    ranking_clear(&idle);
}

static void print_growth(struct report *report, FILE *stream)
{
    steady_rise_list growths = trends_steady_rises(&report->recording.task_trends, &report->catalog.failed);
    if (growths.count)
        fputs("\nTasks that pile up\n", stream);
    for (size_t i = 0; i < MIN(growths.count, SHOWN_GROWTHS); i++) {
        const struct steady_rise *growth = &growths.items[i];
        fprintf(stream, "  %+8.0f  ", growth->last - growth->first);
        words_print_callers(stream, &report->catalog, growth->stack);
        fprintf(stream, "\n            from %.0f to %.0f in %s; rose in %u of %u windows\n", growth->first,
                growth->last, words_process(&report->recording, growth->process).text, growth->rises, growth->steps);
    }
    array_clear(&growths);
}

void summary_print_task_asides(struct report *report, uint32_t type, FILE *stream)
{
    if (!report->config.ranks_idle)
        print_idle(report, type, stream);
    if (!report_has_base(report))
        print_growth(report, stream);
}
