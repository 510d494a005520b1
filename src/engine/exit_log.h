/* The totals of threads that have exited, until each collector has taken them. Bounded and thread-safe.
 *
 * They do not share a buffer with samples. A lost sample costs a stack, a lost total costs time itself, and the
 * thousands of threads of one process end within milliseconds. */
#pragma once

#include "engine/stack_builder.h"
#include "model/thread_exit.h"

struct exit_log;

/* How many threads it holds. They take the memory that they had while they lived. */
size_t exit_log_capacity(const struct budget *budget);

struct exit_log *exit_log_new(const struct budget *budget);
void exit_log_free(struct exit_log *log); /* accepts NULL */

/* Copies it. What finds no room is counted as lost. */
void exit_log_add(struct exit_log *log, const struct thread_exit *exit);

/* Whether any were added since the collector's last visit. */
bool exit_log_has_new(struct exit_log *log, enum profile_kind kind);
/* Visits the threads that exited before the horizon, and takes them out. */
void exit_log_drain(struct exit_log *log, enum profile_kind kind, uint64_t horizon_ns, struct stack_builder *builder,
                    const struct stream_visitor *visitor);
/* Visits the rest, and leaves them in. */
void exit_log_visit(struct exit_log *log, enum profile_kind kind, struct stack_builder *builder,
                    const struct stream_visitor *visitor);

/* Adds what was lost since the last call. */
void exit_log_take_loss(struct exit_log *log, enum profile_kind kind, struct stream_loss *loss);
