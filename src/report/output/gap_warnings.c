/* What was not measured, on standard error. */
#include "report/analysis/completeness.h"
#include "report/output/gap_words.h"
#include "report/output/time_output.h"
#include "report/report.h"

void report_warn_of_gaps(struct report *report, uint32_t type)
{
    const struct recording *recording = &report->recording;
    unsigned profiles = completeness_profiles_of(&report->catalog, type);
    uint32_t untimed = time_output_untimed_text(recording, type);
    if (untimed)
        log_warning(report->config.log, "%s", catalog_text(&report->catalog, untimed));
    for (size_t i = 0; i < recording->gaps.entries.count; i++) {
        const struct gap *gap = gaps_at(&recording->gaps, i);
        if (!(gap->told_profiles & profiles))
            continue;
        uint32_t sentence = gap_words_text(recording, gap, profiles);
        log_warning(report->config.log, "%s", catalog_text(&report->catalog, sentence));
    }
}
