/* Tells old tasks from young ones in a runtime that numbers them as they start. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros before the first reading. */
struct task_ages {
    uint64_t first_ns;
    uint64_t newest; /* of the numbers that have been seen */
    uint64_t newest_old;
    size_t mark_count;
    struct task_mark {
        uint64_t time_ns;
        uint64_t newest;
    } marks[32]; /* the oldest first */
};

/* After each reading. */
void task_ages_advance(struct task_ages *ages, uint64_t now_ns);
/* Whether it has been there for a minute, or for three quarters of the time since the first reading. 0 is no number. */
bool task_ages_see(struct task_ages *ages, uint64_t number);
