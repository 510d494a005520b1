/* What `quartet report` shows: a recording, and perhaps a base to compare it with. Not thread-safe. */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "report/reading/merge.h"
#include "report/reading/plan.h"
#include "report/reading/query.h"
#include "report/recording/recording.h"

/* What the pointers lead to outlives the report. */
struct report_config {
    struct report_query query;
    bool ranks_idle; /* idle threads and waits for work rank with the rest */
    bool for_page;   /* keeps each window's values, and every sample type */
    bool for_json;
    bool for_pprof;
    bool for_trace;
    bool needs_all_stacks; /* however long the recording is */
    size_t columns;        /* that the summary may fill; 0 for the usual */
    const char *arguments; /* that give `quartet report` this input, quoted for a shell; or NULL */
    struct log *log;
    bool (*has_advised)(void *context, const char *remedy); /* in a warning; or NULL */
    void *advice_context;
    bool (*progress)(void *context, size_t done, size_t total); /* or NULL; false gives up */
    void *progress_context;
};

struct report {
    struct report_config config;
    struct catalog catalog;
    struct recording recording;
    struct recording base; /* has no windows without a comparison */
    struct merge *merge;
    uint32_t chosen_type; /* or NO_TYPE */
};

/* Reads one window at a time. `base` may be NULL; it loses the windows that the query's time range selects. Filters
 * that match nothing are an error. */
struct report *report_load(const struct report_config *config, struct plan *plan, struct plan *base,
                           struct error *error);
void report_free(struct report *report); /* accepts NULL */

static inline bool report_has_base(const struct report *report)
{
    return report->base.windows.count > 0;
}

/* For the formats that have no place to say what was not measured. NO_TYPE stands for all. */
void report_warn_of_gaps(struct report *report, uint32_t type);

/* The caller checks the stream for write errors. */
typedef int report_writer(struct report *report, FILE *stream, struct error *error);

report_writer report_write_summary;
report_writer report_write_long_summary;
report_writer report_write_folded;
report_writer report_write_json;     /* needs for_json */
report_writer report_write_pprof;    /* needs for_pprof */
report_writer report_write_perfetto; /* needs for_trace */
report_writer report_write_page;     /* needs for_page */
