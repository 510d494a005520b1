#include "report/reading/folded_input.h"

#include <iconv.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define SNIFFED_BYTES 256

struct span {
    const char *start;
    const char *end;
};

struct parser {
    struct pprof *profile;
    ARRAY_OF(uint32_t) stack;
    size_t stack_lines; /* those with more than a count */
    size_t two_count_lines;
};

static bool begins_with(struct span span, const char *prefix)
{
    return (size_t)(span.end - span.start) >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

/* PowerShell saves redirected output this way. */
static bool is_utf16(struct span text)
{
    return begins_with(text, "\xff\xfe") || begins_with(text, "\xfe\xff");
}

bool folded_is_text(const void *bytes, size_t size)
{
    /* Protobuf's tags and short lengths fall below the tab. */
    for (size_t i = 0; i < MIN(size, SNIFFED_BYTES); i++)
        if (((const uint8_t *)bytes)[i] < '\t')
            return is_utf16((struct span){bytes, (const char *)bytes + size});
    return size > 0;
}

/* Spaces, tabs, no-break spaces, and the byte order mark that each of several joined files brings. */
static size_t blank_length(struct span text, bool at_end)
{
    static const char *const blanks[] = {" ", "\t", "\xc2\xa0", UTF8_MARK, "\x1a"};
    for (size_t i = 0; i < ARRAY_LENGTH(blanks); i++) {
        size_t length = strlen(blanks[i]);
        if ((size_t)(text.end - text.start) >= length &&
            memcmp(at_end ? text.end - length : text.start, blanks[i], length) == 0)
            return length;
    }
    return 0;
}

static struct span trim(struct span text)
{
    for (size_t length; (length = blank_length(text, false));)
        text.start += length;
    for (size_t length; (length = blank_length(text, true));)
        text.end -= length;
    return text;
}

static bool skip(struct span *text, char character)
{
    bool is_there = text->start < text->end && *text->start == character;
    text->start += is_there;
    return is_there;
}

static struct span take_digits(struct span *text)
{
    const char *start = text->start;
    while (text->start < text->end && *text->start >= '0' && *text->start <= '9')
        text->start++;
    return (struct span){start, text->start};
}

static ptrdiff_t length_of(struct span text)
{
    return text.end - text.start;
}

/* Adds digits to `number` while there are places left before the point; the digits after it must be zeros. */
static bool append_digits(struct span digits, int64_t *places, int64_t *number)
{
    for (const char *at = digits.start; at < digits.end; at++) {
        if ((*places)-- <= 0
                ? *at != '0'
                : __builtin_mul_overflow(*number, 10, number) || __builtin_add_overflow(*number, *at - '0', number))
            return false;
    }
    return true;
}

/* Takes a whole number however printf wrote it: "12", "12.00", "1.5e+06". It works in integers, since a double cannot
 * hold every sum of nanoseconds. "1.000" is refused, because it may mean a thousand. */
static bool parse_count(struct span text, int64_t *count)
{
    struct span whole = take_digits(&text), fraction = {text.start, text.start};
    if (skip(&text, '.'))
        fraction = take_digits(&text);
    int64_t places = length_of(whole);
    if (!places)
        return false;
    if (skip(&text, 'e') || skip(&text, 'E')) {
        bool is_negative = !skip(&text, '+') && skip(&text, '-');
        struct span digits = take_digits(&text);
        int64_t exponent = 0;
        if (!length_of(digits) || !append_digits(digits, &(int64_t){3}, &exponent) || length_of(digits) > 3)
            return false;
        places += is_negative ? -exponent : exponent;
    } else if (places <= 3 && length_of(fraction) == 3 && *whole.start != '0') {
        return false;
    }
    *count = 0;
    if (length_of(text) || !append_digits(whole, &places, count) || !append_digits(fraction, &places, count))
        return false;
    for (; places > 0; places--)
        if (__builtin_mul_overflow(*count, 10, count))
            return false;
    return true;
}

/* Takes the last word off the text. */
static struct span take_last_word(struct span *text)
{
    struct span word = {text->end, text->end};
    while (word.start > text->start && !blank_length((struct span){text->start, word.start}, true))
        word.start--;
    *text = trim((struct span){text->start, word.start});
    return word;
}

/* A base that was scaled to the other side's total need not be whole. */
static bool ends_in_count(struct span text)
{
    struct span word = take_last_word(&text);
    int64_t count;
    return parse_count(word, &count) ||
           (length_of(take_digits(&word)) && skip(&word, '.') && length_of(take_digits(&word)) && !length_of(word));
}

/* A count alone is a sample without frames, as py-spy writes it. */
static int add_line(struct parser *parser, struct span frames, struct error *error)
{
    struct pprof *profile = parser->profile;
    struct span word = take_last_word(&frames);
    int64_t count;
    if (!parse_count(word, &count)) {
        char shown[40];
        text_clean(shown, sizeof(shown), word.start, (size_t)length_of(word));
        return error_set(error, "expected a stack and a whole number, as in \"main;work 12\", but it ends in \"%s\"",
                         shown);
    }
    parser->stack_lines += length_of(frames) > 0;
    parser->two_count_lines += ends_in_count(frames);
    parser->stack.count = 0;
    while (frames.end > frames.start) {
        const char *separator = memrchr(frames.start, ';', (size_t)(frames.end - frames.start));
        const char *name = separator ? separator + 1 : frames.start;
        if (name < frames.end) {
            struct pprof_function function = {.name = pprof_add_text(profile, name, (size_t)(frames.end - name))};
            struct pprof_line call = {.function_id = pprof_add_function(profile, &function)};
            if (!array_push(&parser->stack, pprof_add_location(profile, 0, 0, &call, 1)))
                return error_no_memory(error);
        }
        frames.end = separator ? separator : frames.start;
    }
    pprof_add_sample(profile, &(struct pprof_sample){
                                  .location_ids = parser->stack.items, .depth = parser->stack.count, .values = &count});
    return 0;
}

static int add_lines(struct pprof *profile, struct span text, struct error *error)
{
    struct parser parser = {.profile = profile};
    int result = 0;
    for (size_t number = 1; !result && text.start < text.end; number++) {
        struct span line = {text.start, text.start};
        while (line.end < text.end && *line.end != '\n' && *line.end != '\r')
            line.end++;
        text.start = line.end;
        text.start += begins_with(text, "\r\n") ? 2 : text.start < text.end;
        line = trim(line);
        bool is_comment = begins_with(line, "# ") || (begins_with(line, "#") && line.end == line.start + 1);
        if (line.start < line.end && !is_comment && add_line(&parser, line, error))
            result = error_prefix(error, "neither pprof nor folded stacks: line %zu", number);
    }
    array_clear(&parser.stack);
    if (result)
        return -1;
    if (pprof_has_failed(profile))
        return error_no_memory(error);
    if (!parser.stack_lines)
        return error_set(error, "holds no stacks");
    /* A name may end in a number too, as "worker 2" does, so only the whole file tells. */
    if (parser.two_count_lines == parser.stack_lines)
        return error_set(error, "has two counts on each line, so it is a comparison; give its two sides instead, as in "
                                "\"quartet report --diff BEFORE AFTER\". If the first number is part of a name, put "
                                "\";\" after it");
    return 0;
}

static int add_utf16_lines(struct pprof *profile, struct span text, struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return error_set(error, "is UTF-16, which this system cannot convert; save it as UTF-8");
    size_t input_left = (size_t)(text.end - text.start), output_left = 2 * input_left;
    char *converted = malloc(output_left), *input = (char *)text.start, *output = converted;
    int result = !converted ? error_no_memory(error)
                 : iconv(converter, &input, &input_left, &output, &output_left) == (size_t)-1
                     ? error_set(error, "truncated or corrupt UTF-16 text")
                     : add_lines(profile, (struct span){converted, output}, error);
    iconv_close(converter);
    free(converted);
    return result;
}

struct pprof *folded_parse(const void *bytes, size_t size, struct error *error)
{
    struct span text = {bytes, (const char *)bytes + size};
    static const struct value_type type = {"samples", "count"};
    struct pprof *profile = pprof_new(&(struct pprof_header){.sample_types = &type, .sample_type_count = 1});
    if (!profile ? error_no_memory(error) : (is_utf16(text) ? add_utf16_lines : add_lines)(profile, text, error)) {
        pprof_free(profile);
        return NULL;
    }
    return profile;
}
