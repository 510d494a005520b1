/* One run of the parser's child, from the parent's side. Thread-safe. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "elf/parser.h"

struct parser_process;

/* Runs this program again, under a name and with two arguments. Has one reference. The child has yet to greet. */
struct parser_process *parser_process_spawn(char *const words[static 3], struct error *error);
struct parser_process *parser_process_hold(struct parser_process *process);
void parser_process_release(struct parser_process *process); /* accepts NULL */

pid_t parser_process_pid(const struct parser_process *process);
int parser_process_lane_fd(const struct parser_process *process, enum parser_lane lane);

/* Waits a moment at most for it to be gone. Whoever waits on a lane wakes. */
void parser_process_kill(struct parser_process *process);
