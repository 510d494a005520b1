#include "runtime/dotnet/source_name.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static void add_part(struct source_name *name, const char *part, size_t length)
{
    size_t used = strlen(name->text);
    if (length)
        snprintf(name->text + used, name->text_bytes - used, "%s%.*s", used ? "." : "", (int)length, part);
}

/* A made name is the one that it came from in angle brackets, then a letter for its kind. That nests, so the kinds
 * follow from the innermost. Gives the last, or 0 if the name is not made. */
static char add_made(struct source_name *name, const char *made)
{
    size_t depth = strspn(made, "<");
    const char *origin = made + depth, *end = origin;
    /* A method that implements a generic interface has that in its name. */
    for (int open = 0; *end && (*end != '>' || open); end++)
        open += (*end == '<') - (*end == '>');
    if (!depth || !*end)
        return 0;
    add_part(name, origin, (size_t)(end - origin));
    char kind = 0;
    for (; depth-- && *end; end += 1 + strcspn(end + 1, ">")) {
        kind = end[1];
        if (kind == 'b')
            add_part(name, "<lambda>", strlen("<lambda>"));
        else if (text_starts_with(end, ">g__"))
            add_part(name, end + 4, strcspn(end + 4, "|"));
    }
    return kind ?: '>';
}

void source_name_begin(struct source_name *name, const char *namespace)
{
    snprintf(name->text, name->text_bytes, "%s", namespace);
}

void source_name_add_type(struct source_name *name, const char *type)
{
    /* Other made types, such as those of regular expressions, have their own name after the brackets. */
    const char *bracket = type[0] == '<' ? strrchr(type, '>') : NULL;
    name->is_state_machine = bracket && bracket[1] == 'd';
    if (name->is_state_machine)
        add_made(name, type);
    else if (!text_starts_with(type, "<>c"))
        add_part(name, type, strcspn(type, "`"));
}

void source_name_add_method(struct source_name *name, const char *method)
{
    if (!(name->is_state_machine && strcmp(method, "MoveNext") == 0) && !add_made(name, method))
        add_part(name, method, strlen(method));
}
