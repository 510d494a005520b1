/* A thread that reads the suspended tasks of all programs at random moments, and sums their time for each window.
 * Thread-safe. */
#pragma once

#include "runtime/runtime.h"

struct task_sampler;

/* `max_bytes` is for one window's stacks. The thread starts with the first program. */
struct task_sampler *task_sampler_new(size_t max_bytes);
/* Accepts NULL. Waits for a reading that is under way. */
void task_sampler_free(struct task_sampler *sampler);

/* For a runtime with `read_tasks`. Holds the program until it ends. */
void task_sampler_add(struct task_sampler *sampler, struct program *program, struct runtime *runtime);

/* Tasks are read only from this call to the window's end. It may be repeated. `now_ns` is on the window's scale. */
void task_sampler_open(struct task_sampler *sampler, const struct window *window, uint64_t now_ns);
/* Gives the window's off-CPU set its tasks (sample_set_tasks) and their gaps. It never waits for a target. After a
 * `peek` the window goes on. False without memory. */
bool task_sampler_close(struct task_sampler *sampler, const struct window *window, bool peek, struct sample_set *set);
