/* Injects the allocation sampler into the recorded programs that are chosen for it, as they come. A refusal becomes a
 * gap of that program. Thread-safe. */
#pragma once

#include <sys/types.h>

#include "engine/engine.h"
#include "inject/injection.h"

/* What the pointers lead to outlives the injector. */
struct injector_config {
    struct engine *engine;
    struct log *log;
    struct clock *clock;
    uint64_t interval_bytes;
    bool (*is_chosen)(void *context, const struct process_identity *identity); /* beside pods that ask for it */
    void *context;
};

struct injector;

/* Spends up to a second on the programs that are there, and leaves the rest to its thread. */
struct injector *injector_new(const struct injector_config *config, struct error *error);
void injector_free(struct injector *injector); /* accepts NULL */

/* For one recorded process, chosen or not. Returns when that is over. */
int injector_request(struct injector *injector, pid_t pid, struct injection_report *report, struct error *error);
