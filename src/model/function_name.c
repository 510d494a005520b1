#include "model/function_name.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/macros.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdefABCDEF"
#define LETTERS HEX "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ"
#define MIN_ADDRESS_DIGITS 8

/* Where the parameters begin, or else 0. Only qualifiers can follow them. */
static size_t find_parameters(const char *name)
{
    const char *end = strrchr(name, ')');
    if (!end || end[1 + strspn(end + 1, " &constvlaie")])
        return 0;
    size_t at = (size_t)(end - name);
    for (size_t depth = 1; depth && at;) {
        at--;
        depth += (size_t)(name[at] == ')') - (name[at] == '(');
    }
    return at;
}

bool function_name_matches(const char *glob, const char *name)
{
    if (fnmatch(glob, name, 0) == 0)
        return true;
    char bare[KIB];
    size_t length = find_parameters(name);
    if (!length || length >= sizeof(bare))
        return false;
    *(char *)mempcpy(bare, name, length) = '\0';
    return !text_ends_with(bare, "operator") && (strcmp(glob, bare) == 0 || fnmatch(glob, bare, 0) == 0);
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

void function_name_shorten(char *output, size_t output_bytes, const char *name)
{
    size_t length = strlen(name);
    if (length < output_bytes) {
        memcpy(output, name, length + 1);
        return;
    }
    size_t head = (output_bytes - sizeof("...01234567...")) / 2, tail = length - head;
    while (head && continues_character(name[head]))
        head--;
    while (continues_character(name[tail]))
        tail++;
    snprintf(output, output_bytes, "%.*s...%08x...%s", (int)head, name, (unsigned)XXH3_64bits(name, length),
             name + tail);
}

static void remove_part(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

static void remove_addresses(char *name)
{
    for (char *at = strstr(name, "0x"); at; at = strstr(at, "0x")) {
        size_t digits = strspn(at + 2, HEX);
        if (digits < MIN_ADDRESS_DIGITS || (at > name && text_is_letter_or_digit(at[-1]))) {
            at += 2;
            continue;
        }
        bool has_separator = at > name && strchr("/+._@:", at[-1]);
        at -= has_separator;
        remove_part(at, has_separator + 2 + digits);
    }
}

void function_name_make_stable(char *name)
{
    /* After each mark, the characters of a counter or a random word. */
    static const struct {
        const char *mark;
        const char *characters;
        bool only_at_start;
    } counters[] = {
        /* The JDK */
        {"$$Lambda", "$" DIGITS, false},
        {"jdk.proxy", DIGITS, true},
        {".$Proxy", DIGITS, false},
        {".GeneratedMethodAccessor", DIGITS, false},
        {".GeneratedConstructorAccessor", DIGITS, false},
        {".GeneratedSerializationConstructorAccessor", DIGITS, false},
        /* Java's generators of classes */
        {"CGLIB$$", HEX, false},
        {"ByGuice$$", HEX, false},
        {"$HibernateProxy$", LETTERS, false},
        {"$ByteBuddy$", LETTERS, false},
        {"$auxiliary$", LETTERS, false},
        {"$$_javassist", "_" DIGITS, false},
        {"$$_jvst", "_" HEX, false},
        /* LuaJIT, PostgreSQL and .NET */
        {"TRACE_", DIGITS, true},
        {"evalexpr", "_" DIGITS, true},
        {"deform", "_" DIGITS, true},
        {"stub<", DIGITS, true},
        {"::lambda_method", DIGITS, false},
    };
    remove_addresses(name);
    for (size_t i = 0; strpbrk(name, DIGITS "$") && i < ARRAY_LENGTH(counters); i++) {
        for (char *at = strstr(name, counters[i].mark); at && (at == name || !counters[i].only_at_start);
             at = strstr(at, counters[i].mark)) {
            at += strlen(counters[i].mark);
            size_t length = strspn(at, counters[i].characters);
            if (!text_is_letter_or_digit(at[length]))
                remove_part(at, length);
        }
    }
}
