#include "report/output/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

#define SHOWN_CALLERS 4

struct scale {
    const char *unit;
    double size;
};

/* Cuts at a character's edge. */
static PRINTF_LIKE(1, 2) struct words say(const char *format, ...)
{
    char whole[2 * sizeof(struct words)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(whole, sizeof(whole), format, arguments);
    va_end(arguments);
    struct words words;
    text_clean(words.text, sizeof(words.text), whole, sizeof(whole));
    return words;
}

static struct words say_scaled(double value, const struct scale *scale)
{
    bool is_smallest = true;
    for (; scale[1].unit && fabs(value) >= scale[1].size * 0.9995; scale++)
        is_smallest = false;
    value /= scale->size;
    int decimals = is_smallest || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    return say("%.*f%s", decimals, value, scale->unit);
}

struct words words_duration(double ns)
{
    static const struct scale scales[] = {{" ns", 1}, {" us", 1e3}, {" ms", 1e6}, {" s", 1e9}, {" h", 3600e9}, {0}};
    return ns == 0 ? say("0 s") : say_scaled(ns, scales);
}

struct words words_amount(double value, const char *unit)
{
    static const struct scale times[] = {
        {"nanoseconds", 1}, {"microseconds", 1e3}, {"milliseconds", 1e6}, {"seconds", 1e9}};
    static const struct scale sizes[] = {{" B", 1},        {" KiB", 0x1p10}, {" MiB", 0x1p20},
                                         {" GiB", 0x1p30}, {" TiB", 0x1p40}, {0}};
    for (size_t i = 0; i < ARRAY_LENGTH(times); i++)
        if (strcmp(unit, times[i].unit) == 0)
            return words_duration(value * times[i].size);
    if (strcmp(unit, "bytes") == 0)
        return say_scaled(value, sizes);
    return !unit[0] || strcmp(unit, "count") == 0 ? say("%.0f", value) : say("%.0f %s", value, unit);
}

struct words words_share(double part, double whole)
{
    double percent = whole != 0 ? 100 * part / whole : 0;
    if (percent == 0 || percent == 100)
        return say("%.0f%%", fabs(percent));
    if (percent > 0 && percent < 0.05)
        return say("<0.1%%");
    return say("%.1f%%", percent > 99.9 && percent < 100 ? 99.9 : percent);
}

struct words words_change(const struct change *change)
{
    if (change->base_total <= 0)
        return say("%s", "");
    const char *sign = fabs(change->amount) < 0.0005 * change->base_total ? "" : change->amount < 0 ? "-" : "+";
    return say("%s%s%s%s", sign, words_share(fabs(change->amount), change->base_total).text,
               change->noise > 0 ? " ±" : "",
               change->noise > 0 ? words_share(change->noise, change->base_total).text : "");
}

static struct words say_time(int64_t ns, bool with_date)
{
    struct words words = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){ns / (int64_t)NS_PER_S}, &parts))
        strftime(words.text, sizeof(words.text), with_date ? "%F %T UTC" : "%T", &parts);
    return words;
}

struct words words_exact_date_and_clock(int64_t ns)
{
    return say("%.19s.%03d UTC", say_time(ns, true).text, (int)(ns / (int64_t)NS_PER_MS % 1000));
}

struct words words_exact_clock(int64_t ns)
{
    return say("%.8s.%03d", say_time(ns, false).text, (int)(ns / (int64_t)NS_PER_MS % 1000));
}

struct words words_clock(int64_t ns)
{
    return say_time(ns, false);
}

struct words words_date_and_clock(int64_t ns)
{
    return say_time(ns, true);
}

struct words words_thread(const struct catalog *catalog, uint32_t number)
{
    const struct report_thread *thread = catalog_thread(catalog, number);
    const char *name =
        catalog_text(catalog, thread->name ? thread->name : catalog_process(catalog, thread->key.process)->key.comm);
    if (thread->key.tid == FOLDED_ID)
        return say("%s (folded)", name);
    if (thread->key.tid == NO_ID)
        return say("%s", thread->name ? name : "all threads");
    return say("%s (%" PRId64 ")", name, thread->key.tid);
}

struct words words_process(const struct recording *recording, uint32_t number)
{
    const struct catalog *catalog = recording->catalog;
    const struct report_process *process = catalog_process(catalog, number);
    return say("%s (%s%s%s)", catalog_text(catalog, process->key.comm),
               process->key.pid == FOLDED_ID ? "folded" : say("%" PRId64, process->key.pid).text,
               recording->has_many_hosts ? " on " : "",
               recording->has_many_hosts ? catalog_text(catalog, process->key.host) : "");
}

/* The columns of the character that starts here; 0 inside one. From U+3000 on, most take two. */
static size_t width_at(const char *text)
{
    unsigned char byte = (unsigned char)*text;
    return (byte & 0xc0) == 0x80 ? 0 : byte < 0xe3 || strncmp(text, "\ufffd", 3) == 0 ? 1 : 2;
}

size_t words_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += width_at(text);
    return width;
}

static size_t bytes_that_fit(const char *text, size_t width)
{
    size_t length = 0;
    for (size_t used = 0; text[length] && (used += width_at(text + length)) <= width;)
        length++;
    return length;
}

void words_print_column(FILE *stream, const char *text, size_t width)
{
    size_t full = words_width(text);
    if (full <= width)
        fprintf(stream, "%s%*s", text, (int)(width - full), "");
    else
        fprintf(stream, "%.*s...", (int)bytes_that_fit(text, width - 3), text);
}

void words_print_wrapped(FILE *stream, const char *lead, const char *text, size_t columns, size_t max_lines)
{
    size_t used = words_width(lead), indent = MIN(used, 6);
    fputs(lead, stream);
    for (size_t line = 1; words_width(text) + used > columns; line++, used = indent) {
        if (line == max_lines) {
            words_print_column(stream, text, columns - used);
            text = "";
            break;
        }
        size_t length = bytes_that_fit(text, columns - used);
        const char *space = memrchr(text, ' ', length + 1);
        /* A number stays with its unit. */
        if (space && space > text && space[-1] >= '0' && space[-1] <= '9')
            space = memrchr(text, ' ', (size_t)(space - text)) ?: space;
        length = space && space > text ? (size_t)(space - text) : length;
        fprintf(stream, "%.*s\n%*s", (int)length, text, (int)indent, "");
        text += length + (text[length] == ' ');
    }
    fprintf(stream, "%s\n", text);
}

void words_print_quoted(FILE *stream, const char *text)
{
    bool is_plain = text[0];
    for (const char *at = text; *at; at++)
        is_plain &= text_is_letter_or_digit(*at) || strchr("_-./:=,+@", *at);
    fputs(is_plain ? "" : "'", stream);
    for (; *text; text++)
        fprintf(stream, *text == '\'' ? "'\\'%c" : "%c", *text);
    fputs(is_plain ? "" : "'", stream);
}

void words_print_callers(FILE *stream, const struct catalog *catalog, uint32_t stack)
{
    const uint32_t *frames = catalog_stack_frames(catalog, stack);
    size_t owner = catalog->stacks.items[stack].owner;
    fputs(catalog_frame_name(catalog, frames[owner]), stream);
    for (size_t at = owner, shown = 0; shown < SHOWN_CALLERS && (at = catalog_stack_caller(catalog, stack, at));
         shown++)
        fprintf(stream, " < %s", catalog_frame_name(catalog, frames[at]));
}
