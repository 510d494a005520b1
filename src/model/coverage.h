/* What was not measured, and why. Each path that gives up on a process, a runtime or a profile ends here, so that
 * "none" and 0 in a profile always mean measured and zero. Not thread-safe. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "model/process_identity.h"
#include "model/profile_kind.h"

#define COVERAGE_MAX_ENTRIES 128
#define COVERAGE_MAX_PIDS 64
/* In a remedy. A batch has the entry's own PIDs here, if they are few. */
#define COVERAGE_PID_OPTION "-p PID"

enum coverage_state {
    COVERAGE_PARTIAL,
    COVERAGE_NONE,
};

const char *coverage_state_name(enum coverage_state state);

/* The texts name no PID and no changing number, so that the gaps of like processes and windows merge. */
struct coverage_gap {
    unsigned profiles; /* PROFILE_BIT of each that it affects */
    enum coverage_state state;
    const char *reason; /* completes "not measured: " */
    const char *remedy; /* what the user can do, or NULL */
};

bool coverage_gap_equals(const struct coverage_gap *left, const struct coverage_gap *right);

/* Stands for the gaps that a bounded list could not take. */
extern const struct coverage_gap coverage_no_room;

/* One gap, for all processes of one name. */
struct coverage_entry {
    struct coverage_gap gap; /* owns its texts, and neither is NULL */
    char *comm;              /* "" and no PIDs for a gap of the whole recording */
    ARRAY_OF(uint32_t) pids;
    bool has_more_pids; /* than COVERAGE_MAX_PIDS */
};

/* All zeros is empty. */
struct coverage {
    ARRAY_OF(struct coverage_entry) entries;
    unsigned omitted_profiles; /* of the gaps that found no room */
};

/* Copies the texts. Adding a gap again changes nothing. `process` is NULL if the gap is not one process's. */
void coverage_add(struct coverage *coverage, const struct process_identity *process, const struct coverage_gap *gap);
/* Takes out a gap of the whole recording, and says whether it was there. */
bool coverage_remove(struct coverage *coverage, const struct coverage_gap *gap);
void coverage_merge(struct coverage *coverage, const struct coverage *other);
void coverage_clear(struct coverage *coverage);
