/* The labels that all samples of one process have, which name its series. */
#pragma once

#include "batch/batch_settings.h"

/* A key can come twice, and its first value holds. The process may be NULL. The first call for a program may read its
 * environment. */
void process_labels_visit(const struct process_identity *process, const struct batch_settings *settings,
                          void (*visit)(void *context, const char *key, const char *value), void *context);
