/* Fills the options from a subcommand's arguments, and then from the environment for those that no flag gave. */
#pragma once

#include "cli/commands.h"

enum arguments_result {
    ARGUMENTS_GOOD,
    ARGUMENTS_BAD,
    ARGUMENTS_ASK_FOR_HELP,
};

/* `arguments` ends with NULL. Afterwards it holds only the operands. */
enum arguments_result arguments_parse(const struct command *command, char **arguments, struct options *options,
                                      struct error *error);
