/* The four profiles, in the order that every batch keeps. */
#pragma once

enum profile_kind {
    PROFILE_CPU,
    PROFILE_ALLOC,
    PROFILE_LOCK,
    PROFILE_OFFCPU,
    PROFILE_COUNT,
};

#define PROFILE_BIT(kind) (1U << (kind))
#define PROFILES_ALL (PROFILE_BIT(PROFILE_COUNT) - 1)
#define PROFILES_OF_WAITS (PROFILE_BIT(PROFILE_LOCK) | PROFILE_BIT(PROFILE_OFFCPU))

#define PROFILE_MAX_VALUES 6

/* The sample types of PROFILE_ALLOC. */
enum {
    ALLOC_VALUE_OBJECTS,
    ALLOC_VALUE_BYTES,
    ALLOC_VALUE_LIVE_OBJECTS,
    ALLOC_VALUE_LIVE_BYTES,
    ALLOC_VALUE_TOUCHED_PAGES,
    ALLOC_VALUE_TOUCHED_BYTES,
};

/* The last sample type of PROFILE_OFFCPU, which older batches lack. */
#define OFFCPU_VALUE_TASK_WAIT 2

struct value_type {
    const char *type;
    const char *unit;
};

struct profile_format {
    const char *name;
    const char *file_name;
    unsigned value_count;
    struct value_type values[PROFILE_MAX_VALUES];
    unsigned default_value;
    struct value_type period;
};

extern const struct profile_format profile_formats[PROFILE_COUNT];
