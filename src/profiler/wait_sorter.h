/* Settles the kind of each wait by the names on its stack. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "model/sample_set.h"
#include "model/wait.h"
#include "profiler/batch_settings.h"
#include "profiler/frame_names.h"

struct wait_sorter {
    const struct frame_names *names;
    const struct batch_settings *settings;
    struct hash_table roles;
    struct hash_table variables;
};

void wait_sorter_init(struct wait_sorter *sorter, const struct frame_names *names,
                      const struct batch_settings *settings);
void wait_sorter_clear(struct wait_sorter *sorter);

enum wait_kind wait_sorter_kind(struct wait_sorter *sorter, const struct sample_set *set, struct sample_key key);

/* The name of the wait's lock where it is a global variable; otherwise NULL or "". Holds until the next call. */
const char *wait_sorter_lock_name(struct wait_sorter *sorter, const struct sample_set *set, struct sample_key key);

/* The stack without the scheduler's and the profiler's own frames at its leaf. */
uint32_t wait_sorter_trim(const struct wait_sorter *sorter, const struct sample_set *set, uint32_t stack);
