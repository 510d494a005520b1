/* How an amount moves from window to window in each process: the suspended tasks under a stack, or the live heap of a
 * function. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"

struct trends {
    /* The bytes that one sample stands for; or 0 for tasks, whose count is their wait over the window's length. */
    double sample_bytes;
    struct hash_table entries;
    struct hash_table processes;
    ARRAY_OF(uint32_t) open_entries; /* those with a value in the open window */
    uint32_t window_count;
};

/* In tasks or bytes. */
struct steady_rise {
    uint32_t process;
    uint32_t stack; /* the one with the largest value */
    double first;   /* in the first window that had any */
    double last;
    double total; /* of its process, beside `last` */
    double duration_ns;
    uint32_t rises;
    uint32_t steps; /* from one window to the next */
};

typedef ARRAY_OF(struct steady_rise) steady_rise_list;

void trends_init(struct trends *trends, double sample_bytes);
void trends_clear(struct trends *trends);

/* Values with one subject add up. False without memory. */
bool trends_add(struct trends *trends, uint32_t process, uint32_t subject, uint32_t stack, int64_t value);
void trends_close_window(struct trends *trends, int64_t duration_ns);

/* What only rises, the most first. Sets `failed` without memory. */
steady_rise_list trends_steady_rises(const struct trends *trends, bool *failed);
