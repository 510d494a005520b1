/* Not getopt_long: it accepts abbreviations, which a later release's new option would break. */
#include "cli/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

struct parser {
    const struct command *command;
    struct options *options;
    struct error *error;
    char **next;
    ARRAY_OF(const struct option_row *) given;
    bool has_targets;
    bool asks_for_help;
};

/* `value` is NULL when the flag had none attached. */
static int take_option(struct parser *parser, const struct option_row *row, const char *value)
{
    if (!value && row->type == OPTION_FLAG)
        value = "true";
    if (!value && (!*parser->next || strcmp(*parser->next, "--") == 0))
        return error_set(parser->error, "--%s needs a value: %s", row->name, row->value_name);
    if (!array_push(&parser->given, row))
        return error_no_memory(parser->error);
    parser->has_targets |= row->names_targets;
    return options_set(parser->options, row, value ? value : *parser->next++, parser->error);
}

static int refuse_option(struct parser *parser, const char *dashes, const char *name)
{
    return error_set(parser->error, "unknown option %s%s; see quartet %s --help", dashes, name, parser->command->name);
}

static int take_long_option(struct parser *parser, const char *text)
{
    char name[64];
    size_t length = strcspn(text, "=");
    snprintf(name, sizeof(name), "%.*s", (int)length, text);
    const struct option_row *row = option_find(parser->command->user, name);
    return row ? take_option(parser, row, text[length] ? text + length + 1 : NULL) : refuse_option(parser, "--", name);
}

static int take_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        const struct option_row *row = option_table;
        while (row->name && !(row->letter == *letters && row->users & parser->command->user))
            row++;
        if (!row->name)
            return refuse_option(parser, "-", (char[]){*letters, '\0'});
        if (row->type != OPTION_FLAG)
            return take_option(parser, row, letters[1] ? letters + 1 + (letters[1] == '=') : NULL);
        if (take_option(parser, row, NULL))
            return -1;
    }
    return 0;
}

static int read_arguments(struct parser *parser)
{
    const struct command *command = parser->command;
    char **operand = parser->next;
    bool options_have_ended = false;
    while (*parser->next && !parser->asks_for_help) {
        char *argument = *parser->next++;
        if (options_have_ended || argument[0] != '-' || !argument[1]) {
            if (command->operand_rule == OPERANDS_NONE)
                return error_set(parser->error, "unexpected argument %s; see quartet %s --help", argument,
                                 command->name);
            *operand++ = argument;
            options_have_ended |= command->operand_rule == OPERANDS_LAST;
            parser->has_targets = true;
        } else if (strcmp(argument, "--") == 0) {
            options_have_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            parser->asks_for_help = true;
        } else if (argument[1] == '-' ? take_long_option(parser, argument + 2) : take_letters(parser, argument + 1)) {
            return -1;
        }
    }
    *operand = NULL;
    return 0;
}

static bool is_overridden(const struct parser *parser, const struct option_row *row)
{
    for (size_t i = 0; i < parser->given.count; i++)
        if (parser->given.items[i] == row)
            return true;
    return row->names_targets && parser->has_targets;
}

/* Values are separated by commas; a backslash before one makes it part of the value. */
static int set_each(struct parser *parser, const struct option_row *row, const char *values)
{
    char *value = malloc(strlen(values) + 1);
    if (!value)
        return error_no_memory(parser->error);
    int status = 0;
    while (status == 0 && *(values += strspn(values, ", \n"))) {
        size_t length = 0;
        for (; *values && *values != ','; values++) {
            values += text_starts_with(values, "\\,");
            value[length++] = *values;
        }
        value[length] = '\0';
        status = options_set(parser->options, row, value, parser->error);
    }
    free(value);
    return status;
}

static int read_environment(struct parser *parser)
{
    for (const struct option_row *row = option_table; row->name; row++) {
        if (!(row->users & parser->command->user) || is_overridden(parser, row))
            continue;
        char variable[80];
        snprintf(variable, sizeof(variable), "QUARTET_%s", row->name);
        for (char *character = variable; *character; character++)
            *character = *character == '-' ? '_' : (char)toupper((unsigned char)*character);
        const char *value = getenv(variable);
        if (!value || !*value)
            continue;
        if (row->type == OPTION_LIST ? set_each(parser, row, value)
                                     : options_set(parser->options, row, value, parser->error))
            return error_prefix(parser->error, "%s", variable);
    }
    return 0;
}

enum arguments_result arguments_parse(const struct command *command, char **arguments, struct options *options,
                                      struct error *error)
{
    struct parser parser = {.command = command, .options = options, .error = error, .next = arguments};
    bool is_bad = read_arguments(&parser) || (!parser.asks_for_help && read_environment(&parser));
    array_clear(&parser.given);
    return is_bad ? ARGUMENTS_BAD : parser.asks_for_help ? ARGUMENTS_ASK_FOR_HELP : ARGUMENTS_GOOD;
}
