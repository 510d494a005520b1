/* Tells the kernel which runtimes each program has, and loads a runtime's code when the first program needs it. That
 * takes the verifier a while, so it is done by a thread that lives only as long. Thread-safe; its lock is a leaf. */
#pragma once

#include "engine/bpf/object.h"
#include "process/program.h"

struct kernel_runtimes;

struct kernel_runtimes *kernel_runtimes_new(const struct loaded_object *loaded, const struct engine_config *config);
void kernel_runtimes_free(struct kernel_runtimes *runtimes); /* accepts NULL */

/* After the program has got one more. Does not wait for the loading. */
void kernel_runtimes_update(struct kernel_runtimes *runtimes, struct program *program);
void kernel_runtimes_forget(struct kernel_runtimes *runtimes, struct program *program);

/* Starts to load what a command that is about to be launched is likely to need, so that it lacks no first frames. */
void kernel_runtimes_expect(struct kernel_runtimes *runtimes, char *const *command);
/* Until all that has been asked for is loaded or refused. */
void kernel_runtimes_wait(struct kernel_runtimes *runtimes);

size_t kernel_runtimes_map_bytes(const struct kernel_runtimes *runtimes);
