#include "runtime/jit/v8_symbol.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

/* Cuts ":NUMBER" off the end. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* Both a name ("get size") and a path can hold spaces, but paths begin in few ways. */
static char *find_file(char *name)
{
    static const char *const starts[] = {" /", " file://", " node:"};
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++) {
        char *file = strstr(name, starts[i]);
        if (file)
            return file;
    }
    return strrchr(name, ' ');
}

struct code_line v8_symbol_parse(char *text)
{
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    size_t kind = 0;
    while (kind < ARRAY_LENGTH(kinds) && !text_starts_with(text, kinds[kind]))
        kind++;
    if (kind == ARRAY_LENGTH(kinds))
        return (struct code_line){.function = text};

    /* One function is one name, whichever tier compiled it. */
    char *name = text + strlen(kinds[kind]);
    name += strspn(name, "~^+*'");
    struct code_line line = {0};
    char *file = find_file(name);
    if (file) {
        *file++ = '\0';
        uint32_t last = cut_number(file), before = last ? cut_number(file) : 0;
        line = (struct code_line){.file = file, .line = before ? before : last, .start_line = before ? before : last};
    }
    line.function = name;
    return line;
}
