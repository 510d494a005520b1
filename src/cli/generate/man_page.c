#include <stdio.h>

#include "cli/commands.h"
#include "cli/generate/generate.h"

/* So that an example can be pasted into a shell, and no line is taken for a request. */
static void print_escaped(const char *text)
{
    static const char *const escapes[128] = {
        ['-'] = "\\-", ['\\'] = "\\e", ['\''] = "\\(aq", ['`'] = "\\(ga", ['\n'] = "\n\\&"};
    fputs("\\&", stdout);
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < 128 && escapes[byte])
            fputs(escapes[byte], stdout);
        else
            putchar(byte);
    }
}

static void print_option(const struct option_row *row, enum option_user user)
{
    fputs(".TP\n\\fB", stdout);
    if (row->letter)
        printf("\\-%c, ", row->letter);
    fputs("\\-\\-", stdout);
    print_escaped(row->name);
    if (row->value_name) {
        fputs(" \\fI", stdout);
        print_escaped(row->value_name);
    }
    puts("\\fR");
    print_escaped(row->help);
    puts(row->type == OPTION_LIST ? ". Repeatable." : ".");
    const char *fallback = option_default(row, user);
    if (fallback) {
        fputs("Default: ", stdout);
        print_escaped(fallback);
        puts(".");
    }
}

static void print_command(const struct command *command)
{
    printf(".SS quartet %s\n", command->name);
    print_escaped(command->summary);
    puts(".");
    puts(".PP\n.nf");
    print_escaped(command->examples);
    puts("\n.fi");
    for (const struct option_row *row = option_table; row->name; row++)
        if (row->users & command->user)
            print_option(row, command->user);
    if (command->details) {
        puts(".PP\n.nf");
        print_escaped(command->details);
        puts("\n.fi");
    }
}

void generate_man_page(void)
{
    puts(".TH QUARTET 1 \"\" \"Quartet " QUARTET_VERSION "\" \"User Commands\"\n"
         ".nh\n.ad l\n"
         ".SH NAME\nquartet \\- a continuous profiler for Linux\n"
         ".SH SYNOPSIS\n.nf");
    for (const struct command *command = command_table; command->name; command++) {
        printf("\\fBquartet %s\\fR [options] ", command->name);
        print_escaped(command->operands);
        putchar('\n');
    }
    puts("\\fBquartet \\-\\-generate\\fR man|bash|zsh|fish\n\\fBquartet \\-\\-version\\fR\n.fi\n"
         ".SH DESCRIPTION\n"
         "Quartet records CPU, allocation, lock and off-CPU profiles over one shared window.\n"
         "Each window becomes one batch of pprof profiles, which is written to a folder or uploaded.\n"
         ".PP\nTimes read as 10, 10s, 1.5s, 500ms or 1m30s, and sizes as 512k, 512KiB or 1M.\n"
         ".SH COMMANDS");
    for (const struct command *command = command_table; command->name; command++)
        print_command(command);
    puts(".SH ENVIRONMENT\n"
         "Every option is also a variable: \\fB\\-\\-some\\-name\\fR is \\fBQUARTET_SOME_NAME\\fR. Flags win.\n"
         ".SH EXIT STATUS\n"
         "0 when done, 1 after a failure, 2 for bad usage, and 3 when a comparison is above its limit.\n"
         "\\fBquartet record \\-\\-\\fR \\fICOMMAND\\fR passes on the command's own status.\n"
         ".SH SEE ALSO\n\\fBperf\\fR(1), and the pages in share/doc/quartet of the installation.");
}
