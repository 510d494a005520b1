/* The attributes of a sample: the labels that differ between the samples of one process. Sample keys, pprof labels,
 * the keys that users may not take, backends and reports all go by this table. To add a row, see
 * docs/extending.md. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/profile_kind.h"

enum attribute_type {
    ATTRIBUTE_IS_NUMBER, /* 0 is no value, as in pprof */
    ATTRIBUTE_IS_TEXT,
    ATTRIBUTE_IS_STACK, /* a label has its functions from the root, joined by ";" */
};

enum {
    KEPT_BY_SERIES = 1 << 0,   /* it has few values, so a backend may keep a series for each */
    KEPT_BY_REPORT = 1 << 1,   /* a report sums each value apart, and gives it to the page; --label needs no flag */
    LEFT_OUT_OF_SUMS = 1 << 2, /* new values keep coming, so it would outgrow a scraper's running total */
    NAMES_REQUEST = 1 << 3,    /* an id of a trace or a span, which must never make a series */
};

/* X(id, name, type, the profiles that show it, flags), in the order of a sample's labels. The thread gives the first
 * three, and a key's variant the next two. The last four are a struct sample_context, and must stay the last. */
/* clang-format off */
#define ATTRIBUTES(X) \
    X(PID,          "pid",          NUMBER, PROFILES_ALL,                0) \
    X(TID,          "tid",          NUMBER, PROFILES_ALL,                0) \
    X(THREAD_NAME,  "thread_name",  TEXT,   PROFILES_ALL,                0) \
    X(SOURCE,       "source",       TEXT,   PROFILE_BIT(PROFILE_ALLOC),  KEPT_BY_SERIES) \
    X(WAIT,         "wait",         TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_SERIES) \
    X(CLASS,        "class",        TEXT,   PROFILE_BIT(PROFILE_ALLOC),  KEPT_BY_REPORT) \
    X(WAIT_REASON,  "wait_reason",  TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_REPORT) \
    X(IDLE,         "idle",         TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_SERIES | KEPT_BY_REPORT) \
    X(CAUSE,        "cause",        TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_SERIES | KEPT_BY_REPORT) \
    X(PEER,         "peer",         TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_REPORT) \
    X(AWAITS,       "(awaits)",     NUMBER, 0,                           0) /* an enum awaited */ \
    X(LOCK,         "lock",         TEXT,   PROFILE_BIT(PROFILE_LOCK),   KEPT_BY_SERIES | KEPT_BY_REPORT) \
    X(HOLDER,       "holder",       TEXT,   PROFILE_BIT(PROFILE_LOCK),   KEPT_BY_REPORT) \
    X(HOLDER_STATE, "holder_state", TEXT,   PROFILE_BIT(PROFILE_LOCK),   KEPT_BY_REPORT) \
    X(WAKER,        "waker",        TEXT,   PROFILES_OF_WAITS,           LEFT_OUT_OF_SUMS) \
    X(WAKER_PID,    "waker_pid",    NUMBER, PROFILES_OF_WAITS,           LEFT_OUT_OF_SUMS) \
    X(WAKER_THREAD, "waker_thread", TEXT,   PROFILES_OF_WAITS,           LEFT_OUT_OF_SUMS) \
    X(WAKER_STACK,  "waker_stack",  STACK,  PROFILES_OF_WAITS,           LEFT_OUT_OF_SUMS) \
    X(WAIT_CHAIN,   "wait_chain",   TEXT,   PROFILE_BIT(PROFILE_OFFCPU), KEPT_BY_REPORT | LEFT_OUT_OF_SUMS) \
    X(HOLDER_PID,   "holder_pid",   NUMBER, PROFILE_BIT(PROFILE_LOCK),   KEPT_BY_REPORT) \
    X(HOLDER_STACK, "holder_stack", STACK,  PROFILE_BIT(PROFILE_LOCK),   KEPT_BY_REPORT) \
    X(LABELS,       "(labels)",     TEXT,   0,                           0) /* the program's own, in one text */ \
    X(TRACE_ID,     "trace_id",     TEXT,   PROFILES_ALL,                NAMES_REQUEST | LEFT_OUT_OF_SUMS) \
    X(ROOT_SPAN_ID, "local_root_span_id", TEXT, PROFILES_ALL,            NAMES_REQUEST | LEFT_OUT_OF_SUMS) \
    X(SPAN_ID,      "span_id",      TEXT,   PROFILES_ALL,                NAMES_REQUEST | LEFT_OUT_OF_SUMS)

#define ATTRIBUTE_ID(id, ...) ATTRIBUTE_##id,
enum attribute {
    ATTRIBUTES(ATTRIBUTE_ID)
    ATTRIBUTE_COUNT
};
/* clang-format on */

#define FIRST_CONTEXT_ATTRIBUTE ATTRIBUTE_LABELS

struct attribute_format {
    const char *name;
    enum attribute_type type;
    unsigned profiles;
    unsigned flags;
};

extern const struct attribute_format attribute_formats[ATTRIBUTE_COUNT];

/* ATTRIBUTE_COUNT for a name that no attribute has. */
enum attribute attribute_named(const char *name, size_t length);

/* Whether Quartet has a meaning of its own for a label's key, which a target must then not be able to set. */
bool label_key_is_reserved(const char *key);
