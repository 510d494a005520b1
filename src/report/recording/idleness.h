/* Which waits of a recording rank apart. A batch's `idle` labels decide, and for input without them the stacks do. To
 * that a recording adds what no single window can know: whether a thread slept through the others too. */
#pragma once

#include "report/recording/catalog.h"

/* Why a value ranks apart from the others of its sample type. The page has the same numbers. */
enum sample_class {
    CLASS_PLAIN,
    CLASS_WAIT_FOR_WORK,
    CLASS_IDLE,
    CLASS_COUNT,
};

/* Once all windows are read, and before the calls below. */
void idleness_judge_thread(struct report_thread *thread);

enum sample_class idleness_classify(const struct catalog *catalog, const struct report_context *context,
                                    uint32_t stack);

/* Such a wait always ranks: a back end that hangs leaves its callers as still as an idle pool. */
bool idleness_awaits_peer(const struct report_context *context);
