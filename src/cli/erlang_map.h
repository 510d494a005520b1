/* Has an Erlang VM that `record` launches list its code, without which its functions have no names. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether the command starts a VM that takes the flag, and that the user has not given it. */
bool erlang_map_is_wanted(char *const *command);
/* In the process that is to run the command. */
void erlang_map_ask(void);
/* Removes what that process wrote. */
void erlang_map_remove(pid_t pid);
