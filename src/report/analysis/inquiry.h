/* What the rules of findings work on, and the findings that they have proposed. */
#pragma once

#include "report/analysis/finding.h"
#include "report/analysis/working_time.h"

struct inquiry {
    struct catalog *catalog;
    const struct recording *recording;
    struct working_time work;
    finding_list found;
};

/* A finding on the time that passes the filter, which names its heaviest process and function. */
struct finding finding_begin(const struct inquiry *inquiry, enum finding_kind kind, struct work_filter filter);
/* Names the heaviest function that passes the filter, if any does. It prefers the user's own. */
bool finding_name_function(const struct inquiry *inquiry, struct finding *finding, struct work_filter filter);
/* A finding on one stack of one process. */
struct finding finding_at_stack(const struct inquiry *inquiry, enum finding_kind kind, uint32_t process,
                                uint32_t stack);
void finding_add(struct inquiry *inquiry, const struct finding *finding);

/* The mean number of threads or tasks that this time stands for. */
static inline double load_of(const struct inquiry *inquiry, double ns)
{
    return inquiry->work.duration_ns > 0 ? ns / inquiry->work.duration_ns : 0;
}
