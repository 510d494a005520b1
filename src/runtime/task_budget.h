/* What reading tasks may cost, for all programs together, and how one program's share is spent. It follows
 * --frequency. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is a budget that has not begun. */
struct task_budget {
    uint32_t frequency_hz;
    uint64_t updated_ns;
    double credit_ns; /* of CPU time */
    double lent_ns;
    double census_ns; /* a credit of its own */
};

void task_budget_earn(struct task_budget *budget, uint32_t frequency_hz, uint64_t now_ns);
/* Returns how long the program that was read, one of so many, must wait for having cost too much. Mostly 0. */
uint64_t task_budget_spend(struct task_budget *budget, uint64_t cpu_ns, size_t program_count);
/* How long nothing at all may be read; 0 unless the budget is in debt. */
uint64_t task_budget_debt_ns(const struct task_budget *budget);

/* What a census may take now, which is 0 until enough has been saved for one. */
uint64_t task_budget_census_ns(const struct task_budget *budget);
void task_budget_spend_on_census(struct task_budget *budget, uint64_t cpu_ns);

/* How one program is read. All zeros before its first reading. */
struct task_pace {
    uint64_t cost_ns; /* what a reading is expected to take */
    size_t quota;
};

size_t task_pace_quota(const struct task_pace *pace);

/* Takes in a reading's cost, and returns the time that the next one is to stand for. `share` is the program's part of
 * the budget. */
uint64_t task_pace_next_ns(struct task_pace *pace, const struct task_budget *budget, uint64_t cpu_ns, double share,
                           uint64_t window_ns);
