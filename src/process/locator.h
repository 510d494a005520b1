/* Finds out where processes run. One thread at a time. */
#pragma once

#include <stdint.h>

#include "model/placement.h"

struct pod_watch;

/* What the pointers lead to outlives the locator. Any may be NULL. */
struct locator_config {
    const char *log_folder;
    const char *node;
    struct pod_watch *pods;
    const char *const *pod_label_keys; /* those to put on samples */
    size_t pod_label_key_count;
};

struct locator;

struct locator *locator_new(const struct locator_config *config);
void locator_free(struct locator *locator); /* accepts NULL */

/* A new reference; NULL if the process is gone. */
struct placement *locator_find(struct locator *locator, uint32_t pid);

/* Forgets the placements that nothing uses, and looks for new names and labels. Returns whether it found any. */
bool locator_refresh(struct locator *locator, bool awaited_only, uint64_t now_ns);
/* Whether a refresh is worth while at short intervals. */
bool locator_awaits_names(const struct locator *locator);
/* A new reference to the same place, as it is known now. Accepts NULL. */
struct placement *locator_latest(struct locator *locator, struct placement *placement);
