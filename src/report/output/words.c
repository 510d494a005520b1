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

static struct words say_time(int64_t ns, bool with_date)
{
    struct words words = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){ns / (int64_t)NS_PER_S}, &parts))
        strftime(words.text, sizeof(words.text), with_date ? "%F %T UTC" : "%T", &parts);
    return words;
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
    if (thread->key.tid == NO_ID)
        return say("%s", thread->name ? name : "all threads");
    return say("%s (%" PRId64 ")", name, thread->key.tid);
}

struct words words_process(const struct recording *recording, uint32_t number)
{
    const struct catalog *catalog = recording->catalog;
    const struct report_process *process = catalog_process(catalog, number);
    return say("%s (%" PRId64 "%s%s)", catalog_text(catalog, process->key.comm), process->key.pid,
               recording->has_many_hosts ? " on " : "",
               recording->has_many_hosts ? catalog_text(catalog, process->key.host) : "");
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

size_t words_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += starts_character(*text);
    return width;
}

void words_print_column(FILE *stream, const char *text, size_t width)
{
    size_t full = words_width(text);
    if (full <= width) {
        fprintf(stream, "%s%*s", text, (int)(width - full), "");
        return;
    }
    for (size_t shown = 0; (shown += starts_character(*text)) + 3 <= width; text++)
        fputc(*text, stream);
    fputs("...", stream);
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
