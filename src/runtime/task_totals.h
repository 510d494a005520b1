/* The time of all programs' suspended tasks in the open window, summed from their readings. Not thread-safe. */
#pragma once

#include "base/hash_table.h"
#include "model/sample_set.h"

/* One program's part. All zeros at first. It must not move, or be freed while it `has_rows`. */
struct task_account {
    double read_ns; /* what the window's readings stand for */
    bool has_rows;
    bool has_last;
    ARRAY_OF(struct task_counts) last; /* what its latest reading found, perhaps in an earlier window */

    /* From task_totals_settle. */
    uint32_t thread;
    double scale;
};

struct task_totals {
    size_t max_bytes;
    struct sample_set *stacks; /* NULL until a task is found */
    struct hash_table rows;
    size_t last_bytes; /* of all accounts */
};

void task_totals_init(struct task_totals *totals, size_t max_bytes);

/* Takes in a reading whose tasks stand for `turn_ns`, and adds `read_ns` to the account. False without memory. */
bool task_totals_add(struct task_totals *totals, struct task_account *account, struct sample_set *found,
                     uint64_t turn_ns, uint64_t read_ns);
/* The latest reading no longer says anything of the program. It frees all that the account has. */
void task_totals_forget_last(struct task_totals *totals, struct task_account *account);

/* `tasks` is a copy of `stacks`. Each account is settled for the time that its program lived in the window, under a
 * thread of `tasks`; then all are written. */
void task_totals_settle(struct task_account *account, uint64_t life_ns, uint32_t thread, struct sample_set *tasks);
void task_totals_write(const struct task_totals *totals, struct sample_set *tasks);

/* Ends the window. Returns its stacks, or NULL, for the caller to free once it has carried each account over. */
struct sample_set *task_totals_restart(struct task_totals *totals);
void task_totals_carry_over(struct task_totals *totals, struct task_account *account, const struct sample_set *stacks);
