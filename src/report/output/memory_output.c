#include "report/output/memory_output.h"

#define MAX_PROCESSES 100
#define SHOWN_PROCESSES 3
#define AMOUNT "%.24s"

static struct words bytes_words(int64_t bytes)
{
    return words_amount((double)bytes, "bytes");
}

static struct words change_words(const struct memory_trend *trend)
{
    struct memory_trend magnitude = {trend->last_bytes, llabs(trend->growth_bytes), .span_ns = 0};
    struct words words = {"steady"};
    if (memory_trend_is_notable(&magnitude))
        snprintf(words.text, sizeof(words.text), "%s " AMOUNT " in " AMOUNT, trend->growth_bytes > 0 ? "up" : "down",
                 bytes_words(magnitude.growth_bytes).text, words_duration((double)trend->span_ns).text);
    return words;
}

struct words memory_words_size(const struct memory_growth *growth)
{
    const struct memory_point *last = memory_history_last(growth->history);
    struct words words;
    snprintf(words.text, sizeof(words.text), AMOUNT " resident, " AMOUNT " anonymous%s" AMOUNT "%s%s%.64s",
             bytes_words(last->resident_bytes).text, bytes_words(last->anonymous_bytes).text,
             last->swapped_bytes ? " and " : "", last->swapped_bytes ? bytes_words(last->swapped_bytes).text : "",
             last->swapped_bytes ? " in swap" : "", growth->private.steps ? "; " : "",
             growth->private.steps ? change_words(&growth->private).text : "");
    return words;
}

struct words memory_words_explained(const struct memory_growth *growth)
{
    struct words words = {""};
    double share = memory_growth_explained(growth);
    if (!memory_trend_is_notable(&growth->private))
        return words;
    if (share >= 0)
        snprintf(words.text, sizeof(words.text), "live blocks with stacks explain " AMOUNT " of the growth%s",
                 words_share(share, 1).text,
                 share < 0.5 ? "; the rest is mapped directly, freed but kept, or in a heap that is not measured" : "");
    else if (growth->inuse.last_bytes != MEMORY_UNKNOWN)
        snprintf(words.text, sizeof(words.text), "live blocks with stacks hold " AMOUNT,
                 bytes_words(growth->inuse.last_bytes).text);
    else if (growth->java.last_bytes == MEMORY_UNKNOWN)
        snprintf(words.text, sizeof(words.text), "no stack explains the growth: its live heap was not measured");
    return words;
}

struct words memory_words_java(const struct memory_growth *growth)
{
    struct words words = {""};
    const struct memory_trend *java = &growth->java;
    if (java->last_bytes != MEMORY_UNKNOWN)
        snprintf(words.text, sizeof(words.text), "Java heap after collection: " AMOUNT " of " AMOUNT "%s%.64s%s",
                 bytes_words(java->last_bytes).text, bytes_words(growth->history->java_max_bytes).text,
                 java->steps ? "; " : "", java->steps ? change_words(java).text : "",
                 memory_trend_is_notable(java) ? "; its live objects have no stacks" : "");
    return words;
}

static bool has_grown(const struct memory_growth *growth)
{
    return memory_trend_is_notable(&growth->private) || memory_trend_is_notable(&growth->java);
}

void memory_print_summary(const struct recording *recording, FILE *stream)
{
    memory_growth_list list = memory_growth_make(recording, SHOWN_PROCESSES + 1);
    if (list.count)
        fputs("\nMemory at the end\n", stream);
    for (size_t i = 0; i < list.count && (i == 0 || has_grown(&list.items[i])); i++) {
        const struct memory_growth *growth = &list.items[i];
        if (i == SHOWN_PROCESSES) {
            fputs("  and more processes that grew: see --format json\n", stream);
            break;
        }
        fprintf(stream, "  %s: %s\n", words_process(recording, growth->history->process).text,
                memory_words_size(growth).text);
        struct words lines[] = {memory_words_explained(growth), memory_words_java(growth)};
        for (size_t line = 0; line < ARRAY_LENGTH(lines); line++) {
            if (lines[line].text[0])
                fprintf(stream, "    %s\n", lines[line].text);
        }
    }
    array_clear(&list);
}

static json_t *describe_trend(const struct memory_trend *trend)
{
    if (trend->last_bytes == MEMORY_UNKNOWN)
        return json_null();
    return json_pack("{sIsIsIsIsI}", "bytes", (json_int_t)trend->last_bytes, "growth_bytes",
                     (json_int_t)trend->growth_bytes, "span_ns", (json_int_t)trend->span_ns, "steps",
                     (json_int_t)trend->steps, "rises", (json_int_t)trend->rises);
}

static json_t *describe(const struct catalog *catalog, const struct memory_growth *growth)
{
    const struct report_process_key *process = &catalog_process(catalog, growth->history->process)->key;
    const struct memory_point *last = memory_history_last(growth->history);
    double share = memory_growth_explained(growth);
    return json_pack("{sIsssIsIsIsosososo}", "pid", (json_int_t)process->pid, "comm",
                     catalog_text(catalog, process->comm), "resident_bytes", (json_int_t)last->resident_bytes,
                     "anonymous_bytes", (json_int_t)last->anonymous_bytes, "swapped_bytes",
                     (json_int_t)last->swapped_bytes, "private", describe_trend(&growth->private), "inuse",
                     describe_trend(&growth->inuse), "java_heap", describe_trend(&growth->java), "explained_share",
                     share < 0 ? json_null() : json_real(share));
}

void memory_add_json(const struct recording *recording, json_t *root)
{
    memory_growth_list list = memory_growth_make(recording, MAX_PROCESSES);
    json_t *processes = json_array();
    for (size_t i = 0; i < list.count; i++)
        recording->catalog->failed |=
            json_array_append_new(processes, describe(recording->catalog, &list.items[i])) != 0;
    recording->catalog->failed |= json_object_set_new(root, "memory", processes) != 0;
    array_clear(&list);
}
