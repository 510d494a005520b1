#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/generate/generate.h"

/* What can be offered for an option's value, or for a command's operands. */
enum offer {
    OFFER_NOTHING,
    OFFER_WORDS,
    OFFER_FILES,
    OFFER_FOLDERS,
    OFFER_PIDS,
    OFFER_COMMAND_LINE,
    OFFER_COUNT,
};

/* Steps through a command's options, from NULL. */
static bool next_option(const struct command *command, const struct option_row **row)
{
    do
        *row = *row ? *row + 1 : option_table;
    while ((*row)->name && !((*row)->users & command->user));
    return (*row)->name != NULL;
}

static enum offer offer_for_value(const struct option_row *row)
{
    if (row->type == OPTION_CHOICE || row->type == OPTION_PROFILES)
        return OFFER_WORDS;
    if (row->type == OPTION_PIDS)
        return OFFER_PIDS;
    const char *name = row->value_name ? row->value_name : "";
    if (strcmp(name, "FILE") == 0 || strcmp(name, "BASE") == 0 || strcmp(name, "PATH") == 0)
        return OFFER_FILES;
    return strcmp(name, "DIR") == 0 ? OFFER_FOLDERS : OFFER_NOTHING;
}

static enum offer offer_for_operands(const struct command *command)
{
    if (command->details && text_starts_with(command->details, "Commands:\n"))
        return OFFER_WORDS;
    if (command->operand_rule == OPERANDS_LAST)
        return OFFER_COMMAND_LINE;
    return command->operand_rule == OPERANDS_ANYWHERE ? OFFER_FILES : OFFER_NOTHING;
}

/* The words are a row's choices or, without a row, the first word of each indented line in the command's help. */
static void print_words(const struct command *command, const struct option_row *row)
{
    if (row) {
        for (const char *next = row->type == OPTION_CHOICE ? row->value_name : row->fallback; *next; next++)
            putchar(*next == '|' || *next == ',' ? ' ' : *next);
        return;
    }
    for (const char *line = command->details; (line = strstr(line, "\n  "));) {
        line += strlen("\n  ");
        printf("%.*s ", (int)strcspn(line, " \n"), line);
    }
}

/* A shell's way to make each offer. The one for OFFER_WORDS goes before the words, and `after_words` behind them. */
struct shell_offers {
    const char *text[OFFER_COUNT];
    const char *after_words;
};

static void print_offer(const struct shell_offers *offers, const struct command *command, const struct option_row *row)
{
    enum offer offer = row ? offer_for_value(row) : offer_for_operands(command);
    fputs(offers->text[offer], stdout);
    if (offer == OFFER_WORDS) {
        print_words(command, row);
        fputs(offers->after_words, stdout);
    }
}

/* For use between single quotes. */
static void print_quoted(const char *text, const char *needs_backslash)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(needs_backslash, *text) ? "\\" : "", *text);
    }
}

void generate_bash_completion(void)
{
    static const struct shell_offers offers = {
        {"", "-W '", "-f", "-d", "-W \"$(cd /proc && echo [0-9]*)\"", "-c -f"},
        "'",
    };
    fputs("_quartet() {\n"
          "    local word=$2 previous=$3 offer=()\n"
          "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    ((COMP_CWORD == 1)) && previous=first\n"
          "    case ${COMP_WORDS[1]}:$previous:$word in\n"
          "    *:first:* | help:*) offer=(-W '--help --version",
          stdout);
    for (const struct command *command = command_table; command->name; command++) {
        printf(" %s", command->name);
    }
    puts("') ;;");
    for (const struct command *command = command_table; command->name; command++) {
        for (const struct option_row *row = NULL; next_option(command, &row);) {
            if (!row->value_name)
                continue;
            printf("    %s:--%s:*", command->name, row->name);
            if (row->letter)
                printf(" | %s:-%c:*", command->name, row->letter);
            fputs(") offer=(", stdout);
            print_offer(&offers, command, row);
            puts(") ;;");
        }
        printf("    %s:*:-*) offer=(-W '--help", command->name);
        for (const struct option_row *row = NULL; next_option(command, &row);) {
            printf(" --%s", row->name);
        }
        printf("') ;;\n    %s:*) offer=(", command->name);
        print_offer(&offers, command, NULL);
        puts(") ;;");
    }
    puts("    esac\n"
         "    [[ \" ${offer[*]} \" == *\" -\"[fd]\" \"* ]] && compopt -o filenames 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen \"${offer[@]}\" -- \"$word\")\n"
         "}\n"
         "complete -F _quartet quartet");
}

static void print_zsh_option(const struct shell_offers *offers, const struct command *command,
                             const struct option_row *row)
{
    fputs(row->type == OPTION_LIST || row->type == OPTION_PIDS ? "        '*'" : "        ", stdout);
    if (row->letter)
        printf("{-%c%s,", row->letter, row->value_name ? "+" : "");
    printf("--%s%s%s'[", row->name, row->value_name ? "=" : "", row->letter ? "}" : "");
    print_quoted(row->help, "[]:\\");
    putchar(']');
    if (row->value_name) {
        putchar(':');
        print_quoted(row->value_name, ":\\");
        putchar(':');
        print_offer(offers, command, row);
    }
    puts("' \\");
}

void generate_zsh_completion(void)
{
    static const struct shell_offers offers = {{" ", "(", "_files", "_files -/", "_pids", "_normal"}, ")"};
    puts("#compdef quartet\n\nif ((CURRENT == 2)); then\n    local -a subcommands=(");
    for (const struct command *command = command_table; command->name; command++) {
        printf("        '%s:", command->name);
        print_quoted(command->summary, "");
        puts("'");
    }
    puts("    )\n    _describe command subcommands\n    return\nfi\n\nshift words\n((CURRENT--))\ncase $words[1] in");
    for (const struct command *command = command_table; command->name; command++) {
        printf("%s)\n    _arguments -S \\\n", command->name);
        for (const struct option_row *row = NULL; next_option(command, &row);) {
            print_zsh_option(&offers, command, row);
        }
        printf("        {-h,--help}'[Show the options]' '*%s:operand:",
               offer_for_operands(command) == OFFER_COMMAND_LINE ? "::" : "");
        print_offer(&offers, command, NULL);
        puts("'\n    ;;");
    }
    puts("esac");
}

void generate_fish_completion(void)
{
    static const struct shell_offers offers = {
        {"-f", "-f -a '", "-F", "-f -a '(__fish_complete_directories)'", "-f -a '(__fish_complete_pids)'",
         "-f -a '(__fish_complete_command)'"},
        "'",
    };
    puts("complete -c quartet -s h -l help -d 'Show the commands or their options'\n"
         "complete -c quartet -n __fish_use_subcommand -l version -d 'Show the release'");
    for (const struct command *command = command_table; command->name; command++) {
        printf("complete -c quartet -n __fish_use_subcommand -f -a %s -d '", command->name);
        print_quoted(command->summary, "\\");
        printf("'\ncomplete -c quartet -n '__fish_seen_subcommand_from %s' ", command->name);
        print_offer(&offers, command, NULL);
        putchar('\n');
        for (const struct option_row *row = NULL; next_option(command, &row);) {
            printf("complete -c quartet -n '__fish_seen_subcommand_from %s' -l %s", command->name, row->name);
            if (row->letter)
                printf(" -s %c", row->letter);
            if (row->value_name) {
                fputs(" -r ", stdout);
                print_offer(&offers, command, row);
            }
            fputs(" -d '", stdout);
            print_quoted(row->help, "\\");
            puts("'");
        }
    }
}
