/* --help, from the tables of commands and options. Each function returns the exit status. */
#pragma once

#include <stdio.h>

#include "cli/commands.h"

int help_print_overview(FILE *stream);
int help_print_command(const struct command *command);
