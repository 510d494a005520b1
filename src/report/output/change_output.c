#include "report/output/change_output.h"

#include "base/text.h"
#include "report/analysis/comparison.h"
#include "report/analysis/completeness.h"
#include "report/output/words.h"

#define LOGGED_REGRESSIONS 5

static struct ranking rank(struct report *report, uint32_t type)
{
    return ranking_make(&report->recording, &report->base, type,
                        report->config.ranks_idle ? ~0U : CLASS_BIT(CLASS_PLAIN));
}

static struct change change_at(struct report *report, uint32_t type, const struct ranking *ranking, size_t index)
{
    return comparison_change(&report->recording, &report->base, type, ranking, ranking_at(ranking, index));
}

/* For the verdict and the gate, which must agree. */
static struct change fair_change_at(struct report *report, uint32_t type, const struct ranking *ranking, size_t index,
                                    enum same_work same_work)
{
    return same_work ? comparison_unscaled_change(&report->recording, &report->base, type, ranking,
                                                  ranking_at(ranking, index))
                     : change_at(report, type, ranking, index);
}

static bool is_comparable(const struct report *report, uint32_t type)
{
    return report->base.types[type].window_count && completeness_of(&report->base, type) != MEASURED_NOT_AT_ALL &&
           completeness_of(&report->recording, type) != MEASURED_NOT_AT_ALL;
}

static const char *type_name(const struct report *report, uint32_t type)
{
    return catalog_text(&report->catalog, report->catalog.types[type].name);
}

/* NULL without memory. */
static char *describe(const struct report *report, uint32_t type, const struct change *change, enum same_work same_work)
{
    static const char *const reasons[] = {
        [NOT_SAME_WORK] = "",
        [SAME_WORK_BY_COSTS] = ", unscaled, since the other functions cost the same in both runs",
        [SAME_WORK_BY_COMMAND] = ", unscaled, since both sides are whole runs of a command",
    };
    const char *unit = catalog_text(&report->catalog, report->catalog.types[type].unit);
    bool has_share = change->base_total > 0;
    return text_format("%s %s by %s of %s%s%s%s%s", catalog_text(&report->catalog, change->name),
                       change->amount > 0 ? "grew" : "shrank", words_amount(fabs(change->amount), unit).text,
                       type_name(report, type), has_share ? ": " : "", words_change(change).text,
                       has_share ? " of the base's total" : "", reasons[same_work]);
}

uint32_t change_output_verdict(struct report *report)
{
    uint32_t type = report->recording.default_type;
    if (!is_comparable(report, type))
        return 0;
    struct ranking ranking = rank(report, type);
    enum same_work same_work = comparison_same_work(&report->recording, &report->base, type, &ranking);
    struct change grown = {0}, shrunk = {0};
    for (size_t i = 0; i < ranking.functions.count; i++) {
        struct change change = fair_change_at(report, type, &ranking, i, same_work);
        grown = change_is_real(&change) && change.amount > grown.amount ? change : grown;
        shrunk = change_is_real(&change) && change.amount < shrunk.amount ? change : shrunk;
    }
    /* Where one function takes time from the others, the one that grew is the news. */
    struct change told = grown.amount >= -shrunk.amount / 2 ? grown : shrunk;
    char *sentence =
        told.name ? describe(report, type, &told, same_work)
                  : text_format("No function's %s changed by more than its sampling noise", type_name(report, type));
    report->catalog.failed |= !sentence;
    uint32_t text = catalog_add_text(&report->catalog, sentence);
    free(sentence);
    ranking_clear(&ranking);
    return text;
}

json_t *change_output_describe(struct report *report, uint32_t type)
{
    struct ranking ranking = rank(report, type);
    json_t *changes = json_array();
    for (size_t i = 0; i < ranking.functions.count && is_comparable(report, type); i++) {
        struct change change = change_at(report, type, &ranking, i);
        if (change_is_real(&change))
            report->catalog.failed |=
                json_array_append_new(
                    changes,
                    json_pack("{sssfsfso}", "name", catalog_text(&report->catalog, change.name), "change",
                              change.amount, "noise", change.noise, "share",
                              change.base_total > 0 ? json_real(change.amount / change.base_total) : json_null())) != 0;
    }
    ranking_clear(&ranking);
    return changes;
}

int change_output_gate(struct report *report, double limit, struct error *error)
{
    uint32_t type = report->recording.default_type;
    if (!is_comparable(report, type))
        return error_set(error, "--fail-above: %s was not measured on both sides", type_name(report, type));
    struct ranking ranking = rank(report, type);
    enum same_work same_work = comparison_same_work(&report->recording, &report->base, type, &ranking);
    int count = 0;
    struct change noisiest = {0};
    for (size_t i = 0; i < ranking.functions.count; i++) {
        struct change change = fair_change_at(report, type, &ranking, i, same_work);
        noisiest = change.noise > noisiest.noise ? change : noisiest;
        if (!change_is_real(&change) || change.amount <= limit * change.base_total || count++ >= LOGGED_REGRESSIONS)
            continue;
        char *sentence = describe(report, type, &change, same_work);
        log_error(report->config.log, "above the limit: %s", sentence ?: "a function");
        free(sentence);
    }
    if (!count && limit > 0 && noisiest.noise > limit * noisiest.base_total && noisiest.base_total > 0)
        log_warning(report->config.log,
                    "sampling noise could hide a growth of up to %s; record for longer, or with a higher --frequency",
                    words_share(noisiest.noise, noisiest.base_total).text);
    ranking_clear(&ranking);
    return report->catalog.failed ? error_no_memory(error) : count;
}
