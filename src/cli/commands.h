/* The subcommands. A new one is a file, a function here and a row in main.c. */
#pragma once

#include "options/options.h"

#define EXIT_USAGE 2
#define EXIT_REGRESSION 3

/* `operands` ends with NULL. Each returns the exit status. */
typedef int command_function(struct options *options, char **operands);

command_function command_record;
command_function command_agent;
command_function command_ctl;
command_function command_report;
command_function command_upload;
command_function command_doctor;

enum operand_rule {
    OPERANDS_NONE,
    OPERANDS_ANYWHERE,
    OPERANDS_LAST, /* the first one ends the options, since it has options of its own */
};

struct command {
    const char *name;
    enum option_user user;
    command_function *run;
    enum operand_rule operand_rule;
    const char *operands;
    const char *summary;
    const char *examples; /* lines for the start of its --help */
    const char *details;  /* lines for the end of its --help, or NULL */
};

/* Ends with a row without a name. */
extern const struct command command_table[];
