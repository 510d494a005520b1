/* The summary's account of what was not measured. */
#include "report/analysis/completeness.h"
#include "report/output/gap_words.h"
#include "report/output/summary_parts.h"

#define SHOWN_GAPS 6

static bool is_among(const uint32_t *texts, size_t count, uint32_t text)
{
    for (size_t i = 0; i < count; i++)
        if (texts[i] == text)
            return true;
    return false;
}

static void print_remedy(const struct report *report, const char *remedy, FILE *stream)
{
    const struct report_config *config = &report->config;
    bool is_known = config->has_advised && config->has_advised(config->advice_context, remedy);
    fprintf(stream, "    Remedy: %s\n", is_known ? "see the warning above" : remedy);
}

static void print_gaps(const struct report *report, const struct recording *recording, FILE *stream)
{
    unsigned profiles = completeness_profiles_of(&report->catalog, report->chosen_type);
    uint32_t remedies[SHOWN_GAPS];
    size_t count = 0;
    /* What is missing altogether comes first. */
    for (int state = COVERAGE_NONE; state >= COVERAGE_PARTIAL; state--) {
        for (size_t i = 0; i < recording->gaps.entries.count; i++) {
            const struct gap *gap = gaps_at(&recording->gaps, i);
            if (gap->key.state != (uint32_t)state || !(gap->told_profiles & profiles) || count++ >= SHOWN_GAPS)
                continue;
            if (count == 1)
                fputs(recording->is_base ? "\nGaps in the base\n" : "\nGaps\n", stream);
            fputs("  ", stream);
            gap_words_print(stream, recording, gap, profiles);
            fputc('\n', stream);
            remedies[count - 1] = gap->key.remedy;
            if (gap->key.remedy && !recording->is_base && !is_among(remedies, count - 1, gap->key.remedy))
                print_remedy(report, catalog_text(&report->catalog, gap->key.remedy), stream);
        }
    }
    if (count > SHOWN_GAPS)
        fprintf(stream, "  %zu more: see --format json\n", count - SHOWN_GAPS);
}

static void print_main_gap(struct report *report, const struct gap *gap, unsigned profiles, bool with_remedy,
                           size_t columns, FILE *stream)
{
    const struct report_config *config = &report->config;
    uint32_t sentence = gap_words_text(&report->recording, gap, profiles);
    words_print_wrapped(stream, "  ", catalog_text(&report->catalog, sentence), columns, 2);
    const char *remedy = catalog_text(&report->catalog, gap->key.remedy);
    if (with_remedy && remedy[0] && !(config->has_advised && config->has_advised(config->advice_context, remedy)))
        words_print_wrapped(stream, "    Remedy: ", remedy, columns, 2);
}

void summary_print_main_gaps(struct report *report, size_t rows, size_t columns, FILE *stream)
{
    const struct gaps *gaps = &report->recording.gaps;
    unsigned profiles = completeness_profiles_of(&report->catalog, report->chosen_type);
    uint32_t remedies[SHOWN_GAPS];
    size_t count = 0;
    rows = MIN(rows, SHOWN_GAPS);
    for (int state = COVERAGE_NONE; state >= COVERAGE_PARTIAL; state--) {
        for (size_t i = 0; i < gaps->entries.count; i++) {
            const struct gap *gap = gaps_at(gaps, i);
            if (gap->key.state != (uint32_t)state || !(gap->told_profiles & profiles) || count++ >= rows)
                continue;
            fputs(count == 1 ? "\nGaps\n" : "", stream);
            remedies[count - 1] = gap->key.remedy;
            print_main_gap(report, gap, profiles, !is_among(remedies, count - 1, gap->key.remedy), columns, stream);
        }
    }
    if (count > rows)
        fprintf(stream, "  %zu more not measured: see --long\n", count - rows);
}

void summary_print_gaps(struct report *report, FILE *stream)
{
    print_gaps(report, &report->recording, stream);
    print_gaps(report, &report->base, stream);
}
