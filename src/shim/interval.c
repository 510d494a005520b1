#include "shim/interval.h"

#include "shim/poisson.h"
#include "shim/shim.h"

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\t' || *text == '\r' || *text == '\n')
        text++;
    return text;
}

static bool skip_letter(const char **text, char lower_case)
{
    if ((**text | 0x20) != lower_case)
        return false;
    ++*text;
    return true;
}

/* Nothing, "b", or one of k, m and g with an optional "i", "b" or "ib". 0 for anything else. */
static uint64_t unit_bytes(const char *text)
{
    uint64_t bytes = 1;
    for (int power = 0; power < 3 && bytes == 1; power++)
        if (skip_letter(&text, "kmg"[power]))
            bytes <<= 10 * (power + 1);
    if (bytes > 1)
        skip_letter(&text, 'i');
    skip_letter(&text, 'b');
    return *skip_spaces(text) ? 0 : bytes;
}

static uint64_t parse_size(const char *text)
{
    text = skip_spaces(text);
    uint64_t whole = 0, fraction = 0, denominator = 1;
    for (; is_digit(*text); text++)
        if (whole <= POISSON_MAX_MEAN)
            whole = whole * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; is_digit(*text); text++) {
            if (denominator < 1000000) {
                fraction = fraction * 10 + (*text - '0');
                denominator *= 10;
            }
        }
    }
    uint64_t unit = unit_bytes(skip_spaces(text));
    if (unit && whole > POISSON_MAX_MEAN / unit)
        return POISSON_MAX_MEAN;
    uint64_t bytes = whole * unit + (fraction * unit + denominator / 2) / denominator;
    return bytes < POISSON_MAX_MEAN ? bytes : POISSON_MAX_MEAN;
}

uint64_t interval_from_environment(char *const *environment)
{
    for (; environment && *environment; environment++) {
        const char *value = after_prefix(*environment, "QUARTET_ALLOC_INTERVAL=");
        if (value) {
            uint64_t bytes = parse_size(value);
            return bytes ? bytes : INTERVAL_DEFAULT_BYTES;
        }
    }
    return INTERVAL_DEFAULT_BYTES;
}
