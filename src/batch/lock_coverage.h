/* Accounts for the waits that may have been for a lock, though nothing of their own shows it.
 *
 * A row without a stack is lock time if the stacks of like waits leave no doubt: those of the same engine's kind, in
 * the process's threads of the same name. What stays in doubt is off-CPU only, and a gap in the lock profile's
 * coverage. */
#pragma once

#include "base/error.h"
#include "batch/wait_classifier.h"

/* Call it before the sorter is asked for a kind. */
int lock_coverage_settle(struct wait_classifier *classifier, const struct closed_window *closed, struct error *error);
