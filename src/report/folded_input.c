#include "report/folded_input.h"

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

typedef ARRAY_OF(uint32_t) location_list;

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

/* Takes "12" and "12.0", but neither a fraction nor "1.000", which may mean a thousand. */
static bool parse_count(struct span text, int64_t *count)
{
    if (text.end - text.start > 2 && memcmp(text.end - 2, ".0", 2) == 0)
        text.end -= 2;
    *count = 0;
    for (const char *at = text.start; at < text.end; at++)
        if (*at < '0' || *at > '9' || __builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *at - '0', count))
            return false;
    return true;
}

static int add_line(struct pprof *profile, struct span line, location_list *stack, struct error *error)
{
    struct span frames = line;
    while (frames.end > frames.start && !blank_length(frames, true))
        frames.end--;
    int64_t count;
    if (!parse_count((struct span){frames.end, line.end}, &count) || frames.end == frames.start) {
        char shown[40];
        text_clean(shown, sizeof(shown), frames.end, (size_t)(line.end - frames.end));
        return error_set(error, "expected a stack and a whole number, as in \"main;work 12\", but it ends in \"%s\"",
                         shown);
    }
    frames = trim(frames);
    stack->count = 0;
    while (frames.end > frames.start) {
        const char *separator = memrchr(frames.start, ';', (size_t)(frames.end - frames.start));
        const char *name = separator ? separator + 1 : frames.start;
        if (name < frames.end) {
            struct pprof_function function = {.name = pprof_add_text(profile, name, (size_t)(frames.end - name))};
            struct pprof_line call = {.function_id = pprof_add_function(profile, &function)};
            if (!array_push(stack, pprof_add_location(profile, 0, 0, &call, 1)))
                return error_no_memory(error);
        }
        frames.end = separator ? separator : frames.start;
    }
    pprof_add_sample(profile,
                     &(struct pprof_sample){.location_ids = stack->items, .depth = stack->count, .values = &count});
    return 0;
}

static int add_lines(struct pprof *profile, struct span text, struct error *error)
{
    location_list stack = {0};
    int result = 0;
    for (size_t number = 1; !result && text.start < text.end; number++) {
        struct span line = {text.start, text.start};
        while (line.end < text.end && *line.end != '\n' && *line.end != '\r')
            line.end++;
        text.start = line.end;
        text.start += begins_with(text, "\r\n") ? 2 : text.start < text.end;
        line = trim(line);
        bool is_comment = begins_with(line, "# ") || (begins_with(line, "#") && line.end == line.start + 1);
        if (line.start < line.end && !is_comment && add_line(profile, line, &stack, error))
            result = error_prefix(error, "neither pprof nor folded stacks: line %zu", number);
    }
    array_clear(&stack);
    if (!result && pprof_has_failed(profile))
        return error_no_memory(error);
    return result || pprof_sample_count(profile) ? result : error_set(error, "holds no stacks");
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
    if (begins_with(text, "heap_v2/") || begins_with(text, "heap profile:")) {
        error_set(error, "is a heap dump without names; convert it with \"pprof -proto PROGRAM FILE\"");
        return NULL;
    }
    static const struct value_type type = {"samples", "count"};
    struct pprof *profile = pprof_new(&(struct pprof_header){.sample_types = &type, .sample_type_count = 1});
    if (!profile ? error_no_memory(error) : (is_utf16(text) ? add_utf16_lines : add_lines)(profile, text, error)) {
        pprof_free(profile);
        return NULL;
    }
    return profile;
}
