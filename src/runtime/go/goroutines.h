/* Reads one program's suspended goroutines, for runtime_ops.read_tasks. One thread at a time. */
#pragma once

#include "runtime/go/variables.h"
#include "runtime/runtime.h"

struct goroutines;

/* `source` has the names of Go's code, which is mapped at `bias`. Reads nothing yet. NULL without memory. */
struct goroutines *goroutines_new(struct runtime_context *context, const struct go_variables *variables,
                                  struct code_source *source, uint64_t bias);
void goroutines_free(struct goroutines *goroutines); /* accepts NULL */

enum task_verdict goroutines_read(struct goroutines *goroutines, struct task_reading *reading);
