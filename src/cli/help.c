#include "cli/help.h"

#include <string.h>

#define HELP_COLUMN 30
#define LINE_COLUMNS 100

static int finish(FILE *stream)
{
    return fflush(stream) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int help_print_overview(FILE *stream)
{
    fputs("Quartet records CPU, allocation, lock and off-CPU profiles over one shared window.\n\n"
          "Usage: quartet COMMAND [options]\n\n"
          "Examples:\n"
          "  $ quartet record -p 4121 -d 5s              say what is wrong with a running service\n"
          "  $ quartet report --serve quartet-profiles   look at that recording in a browser\n"
          "  $ quartet report --diff before after        say what changed\n\n"
          "Commands:\n",
          stream);
    for (const struct command *command = command_table; command->name; command++)
        fprintf(stream, "  %-8s %s\n", command->name, command->summary);
    fputs("\nquartet COMMAND --help lists a command's options, and quartet --version gives the release.\n", stream);
    return finish(stream);
}

static void print_wrapped(const char *text, int column)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > LINE_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s %.*s", MAX(HELP_COLUMN - 1 - column, 0), "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_option(const struct option_row *row, enum option_user user)
{
    int column = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
    column += printf("--%s%s%s", row->name, row->value_name ? " " : "", row->value_name ? row->value_name : "");

    const char *fallback = option_default(row, user);
    char text[512];
    snprintf(text, sizeof(text), "%s%s%s%s%s", row->help, row->type == OPTION_LIST ? " (repeatable)" : "",
             fallback ? " [" : "", fallback ? fallback : "", fallback ? "]" : "");
    print_wrapped(text, column < HELP_COLUMN - 1 ? column : LINE_COLUMNS);
}

int help_print_command(const struct command *command)
{
    printf("Usage: quartet %s [options]%s%s\n\n%s.\n\nExamples:\n%s", command->name, *command->operands ? " " : "",
           command->operands, command->summary, command->examples);
    const char *heading = NULL;
    for (const struct option_row *row = option_table; row->name; row++) {
        heading = row->heading ?: heading;
        if (!(row->users & command->user))
            continue;
        if (heading)
            printf("\n%s:\n", heading);
        heading = NULL;
        print_option(row, command->user);
    }
    putchar('\n');
    print_option(&(struct option_row){.name = "help", .letter = 'h', .help = "Show this text"}, command->user);
    puts("\nEvery option is also a variable: --some-name is QUARTET_SOME_NAME. Flags win.");
    if (command->details)
        printf("\n%s", command->details);
    return finish(stdout);
}
