/* Moves the totals of exited threads from the kernel's map to an exit log. Thread-safe. */
#pragma once

#include "engine/bpf/object.h"
#include "engine/exit_log.h"

struct kernel_exits;

/* Both outlive it. */
struct kernel_exits *kernel_exits_new(const struct loaded_object *loaded, struct exit_log *log);
void kernel_exits_free(struct kernel_exits *exits); /* accepts NULL */

/* Afterwards the log has each thread that had exited before the call. */
void kernel_exits_fetch(struct kernel_exits *exits);
