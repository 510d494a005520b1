#include "runtime/jit/erlang_symbol.h"

#include <string.h>

#include "base/text.h"

static void cut(char *text, size_t count)
{
    memmove(text, text + count, strlen(text + count) + 1);
}

void erlang_symbol_rewrite(char *text)
{
    static const char prologue[] = "-CodeInfoPrologue", elixir[] = "'Elixir.";
    if (text[0] != '$' || !strchr(text, ':'))
        return;
    cut(text, 1);
    if (text_ends_with(text, prologue))
        text[strlen(text) - strlen(prologue)] = '\0';
    char *module_end = text_starts_with(text, elixir) ? strstr(text, "':") : NULL;
    if (!module_end || module_end[2] == ':')
        return;
    *module_end = '.';
    cut(module_end + 1, 1);
    /* Elixir's names can end in ? or !, which Erlang has to quote. */
    char *quote = strrchr(module_end, '\'');
    if (module_end[1] == '\'' && quote > module_end + 1) {
        cut(quote, 1);
        cut(module_end + 1, 1);
    }
    cut(text, strlen(elixir));
}
