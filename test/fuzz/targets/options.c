/* What users type: options, counts, times, sizes, and any text that is cleaned. */
#include <jansson.h>
#include <stdio.h>

#include "base/text.h"
#include "fuzz.h"
#include "options/options.h"
#include "options/time_bound.h"
#include "options/units.h"
#include "options/user_labels.h"

/* NAME=VALUE on each line. Nothing is started with them. */
static bool set_options(char *text, enum option_user user)
{
    struct options options;
    require(options_init(&options, user, NULL) == 0);
    bool found = false;
    for (char *value; (value = strsep(&text, "\n"));) {
        const struct option_row *row = option_find(user, strsep(&value, "="));
        struct error error = {0};
        found |= row && value && fuzz_succeeded(options_set(&options, row, value, &error) == 0, &error);
    }
    struct user_labels labels;
    if (user != FOR_REPORT) {
        if (user_labels_init(&labels, &options, NULL) == 0)
            for (size_t i = 0; i < labels.labels.count; i++)
                fuzz_require_clean(labels.labels.items[i].value);
        user_labels_clear(&labels);
    }
    options_clear(&options);
    return found;
}

static bool run_options(const uint8_t *bytes, size_t size)
{
    static const enum option_user users[] = {FOR_RECORD, FOR_AGENT, FOR_REPORT};
    bool found = false;
    for (size_t i = 0; i < ARRAY_LENGTH(users); i++) {
        char *text = fuzz_text(bytes, size);
        found |= set_options(text, users[i]);
        free(text);
    }
    return found;
}

static void seed_options(seed_taker *take)
{
    for (const struct option_row *row = option_table; row->name; row++) {
        char text[256];
        take(text, snprintf(text, sizeof(text), "period=5\n%s=%s", row->name, row->fallback ?: "1"));
    }
}

FUZZ_TARGET(options, run_options, seed_options,
            TEXTS("pid=1,2\npid=3\nprofiles=cpu,offcpu\nlabel=env=a\nlabel=service_name=b\ndelay=-1",
                  "control=fifo:a,b\ncontrol=fd:3,4\ncontrol=unix:/a\nlisten=[::1]:80\nupload=parca=http://a/b",
                  "from=-5m\nto=2026-03-01T14:05:00.5+01:00\nlabel=a=*"));

static bool reads_back(const char *text, typeof(units_parse_time) *parse, typeof(units_format_time) *format)
{
    uint64_t value, again;
    struct error error = {0};
    if (!fuzz_succeeded(parse(text, &value, &error) == 0, &error))
        return false;
    require(parse(format(value).text, &again, NULL) == 0 && again == value);
    return true;
}

static bool run_units(const uint8_t *bytes, size_t size)
{
    char *text = fuzz_text(bytes, size);
    bool found = reads_back(text, units_parse_count, units_format_count);
    found |= reads_back(text, units_parse_time, units_format_time);
    found |= reads_back(text, units_parse_size, units_format_size);
    struct time_bound bound;
    if (time_bound_parse(text, &bound, NULL) == 0) {
        require(bound.kind != BOUND_NONE && bound.ns >= 0);
        found = true;
    }
    free(text);
    return found;
}

FUZZ_TARGET(units, run_units,
            .texts = TEXTS("4096", "1h1m30.5s", "500ms", "1.5MiB", "8760h", "-5m", "2026-03-01T14:05:00.25Z",
                           "2026-03-01 14:05-08:00"));

static bool run_text(const uint8_t *bytes, size_t size)
{
    char *clean = text_clean_copy((const char *)bytes, size), cut[16];
    fuzz_require_clean(clean);
    size_t length = text_clean(cut, sizeof(cut), (const char *)bytes, size);
    require(strlen(cut) == length && strncmp(cut, clean, length) == 0);
    /* Jansson is the judge of what is UTF-8. */
    json_t *string = json_string(clean);
    require(string);
    json_decref(string);
    free(clean);
    return length;
}

FUZZ_TARGET(text, run_text, .texts = TEXTS("a\x1b[0m\xc3\xa9\xe2\x80\xae\xf0\x9f\x98\x80\xed\xa0\x80\xc0\x80"));
