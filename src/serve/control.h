/* The control channel: one thread that takes commands from a socket's clients or from a pipe, one at a time. */
#pragma once

#include "profiler/profiler.h"

struct control;

/* Checks the place, and opens pipes. A NULL `spec` is the agent's default socket, and failing to get that one is only
 * a warning. The profiler need not have started, and outlives the channel. */
struct control *control_new(const char *spec, struct profiler *profiler, struct log *log, struct error *error);
/* Accepts NULL. Waits for the command that is running, and for its reply. */
void control_free(struct control *control);

/* Once the profiler has started: the socket appears, and commands are taken. */
int control_start(struct control *control, struct error *error);
