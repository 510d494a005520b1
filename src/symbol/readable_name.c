#include "symbol/readable_name.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"
#include "elf/symbol_table.h"
#include "model/function_name.h"
#include "symbol/demangle_guard.h"

#define MAX_EXPANDED_BYTES (32 * KIB)

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

static bool starts_copy_suffix(const char *text)
{
    static const char *const numbered[] = {".isra.", ".part.",   ".constprop.",  ".lto_priv.",
                                           ".llvm.", ".__uniq.", ".specialized."};
    static const char *const plain[] = {".cold", ".localalias"};
    for (size_t i = 0; i < ARRAY_LENGTH(numbered); i++)
        if (text_starts_with(text, numbered[i]) && isdigit((unsigned char)text[strlen(numbered[i])]))
            return true;
    for (size_t i = 0; i < ARRAY_LENGTH(plain); i++)
        if (text_starts_with(text, plain[i]) && strchr(".", text[strlen(plain[i])]))
            return true;
    return false;
}

static size_t length_without_suffix(const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (dot != name && starts_copy_suffix(dot))
            return (size_t)(dot - name);
    return strlen(name);
}

/* Back references let a short name expand without limit, and a jump is the only way to stop the demangler. */
static void append(const char *text, size_t length, void *context)
{
    struct output *output = context;
    if (!length) /* the text may then be NULL */
        return;
    size_t copied = MIN(length, MAX_EXPANDED_BYTES - 1 - output->length);
    memcpy(output->text + output->length, text, copied);
    output->length += copied;
    output->text[output->length] = '\0';
    if (copied < length)
        longjmp(output->full, 1);
}

static void write_name(char *name, int options, struct output *output)
{
    /* Rust goes first: its older names are valid C++ names too. */
    bool is_safe = !text_starts_with(name, "_R") || demangle_guard_hide_binders(name);
    if (is_safe && rust_demangle_callback(name, DMGL_NO_OPTS, append, output) && output->length)
        return;
    output->length = 0;
    if (text_starts_with(name, "_Z") && demangle_guard_allows_cxx(name) &&
        cplus_demangle_v3_callback(name, options, append, output) && output->length)
        return;
    output->length = 0;
    append(name, strlen(name), output);
}

static void demangle(const char *system_name, size_t length, int options, char name[READABLE_NAME_BYTES])
{
    char folded[SYMBOL_NAME_MAX_BYTES], expanded[MAX_EXPANDED_BYTES];
    *(char *)mempcpy(folded, system_name, MIN(length, sizeof(folded) - 1)) = '\0';
    expanded[0] = '\0';
    struct output output = {.text = expanded};
    if (setjmp(output.full) == 0)
        write_name(folded, options, &output);
    else
        memcpy(expanded + sizeof(expanded) - sizeof("..."), "...", sizeof("..."));
    if (text_starts_with(folded, "_R"))
        demangle_guard_restore_binders(system_name, expanded);
    function_name_shorten(name, READABLE_NAME_BYTES, expanded);
}

void readable_name(const char *system_name, char name[READABLE_NAME_BYTES])
{
    demangle(system_name, length_without_suffix(system_name), DMGL_ANSI, name);
}

void readable_name_with_parameters(const char *system_name, char name[READABLE_NAME_BYTES])
{
    demangle(system_name, strcspn(system_name, "."), DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP, name);
    if (text_starts_with(name, "_Z"))
        readable_name(system_name, name);
}
