/* Takes the samples: follows the chosen processes, and fills one bounded buffer for each collector.
 * Thread-safe. Collectors read the buffers through engine/stream.h. */
#pragma once

#include <sys/types.h>

#include "engine/config.h"

struct engine;
struct process_table;
struct stream;

/* Follows nothing and samples nothing yet. A lack of privilege gives the code EPERM. */
struct engine *engine_new(const struct engine_config *config, struct error *error);
/* Accepts NULL. Its collectors must have been freed; sample sets may live on. */
void engine_free(struct engine *engine);
const char *engine_name(const struct engine *engine);

/* Follows these processes and their descendants, present and future. One that is named twice counts once. A command
 * to launch is followed between its fork and its exec. */
int engine_follow(struct engine *engine, const pid_t *pids, size_t count, struct error *error);
/* Follows every process in the caller's PID namespace and those nested in it. */
int engine_follow_all(struct engine *engine, struct error *error);

/* Asks the policy about every process now. */
void engine_review(struct engine *engine);

/* Lists the named processes and descendants that are alive into a new array, and returns how many; -1 when out of
 * memory. */
ssize_t engine_list_processes(struct engine *engine, pid_t **pids);
/* Becomes readable once the last followed process has ended. */
int engine_targets_gone_fd(struct engine *engine);

/* Hooks a profile into the kernel, or takes it out so that it costs nothing. Each can take tens of milliseconds, and
 * does nothing when repeated. A profile is attached before a window that has it opens. */
int engine_attach(struct engine *engine, enum profile_kind kind, struct error *error);
void engine_detach(struct engine *engine, enum profile_kind kind);

/* Comes before the window that has this rate, since it can take long and can fail. The old rate then goes on. */
int engine_set_frequency(struct engine *engine, uint32_t frequency_hz, struct error *error);

/* Opens the window that starts where the previous one really ended: at that one's planned end_ns, or earlier and then
 * just now. Sampling never pauses for it, and it takes microseconds. The previous window's wait totals stay readable
 * only until this one ends, so every collector closes the previous window before this one may end. A pause is a
 * window without profiles, whose end_ns may be CLOCK_NEVER. */
void engine_open_window(struct engine *engine, const struct window *window);

/* False for an engine without looks, which also unwinds in Quartet's own threads. */
bool engine_read_cost(struct engine *engine, struct engine_cost *cost);
/* All but that of CPU samples, which is the frequency. It takes microseconds. */
void engine_set_rates(struct engine *engine, const struct rates *rates);

/* While both wait profiles are on, the lock stream has the waits that may be for a lock; see wait_profile. */
struct stream *engine_open_stream(struct engine *engine, enum profile_kind kind, struct error *error);

/* False if the allocation sampler's marker cannot be watched here. */
bool engine_sees_allocations(struct engine *engine);
struct window engine_current_window(struct engine *engine);
struct process_table *engine_processes(struct engine *engine);
struct detector *engine_detector(struct engine *engine);
struct standing_gaps *engine_gaps(struct engine *engine);
/* Adds the standing gaps of the engine and of its programs, for the open window or the one before it. */
void engine_copy_gaps(struct engine *engine, const struct window *window, struct coverage *coverage);

/* The highest frequency_hz that this kernel allows. */
uint32_t engine_max_frequency_hz(void);
