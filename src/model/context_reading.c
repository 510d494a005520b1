#include "model/context_reading.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void context_reading_reset(struct context_reading *reading)
{
    memset(reading, 0, offsetof(struct context_reading, labels));
}

static void write_id(char *id, const uint8_t *bytes, size_t digits)
{
    for (size_t i = 0; i < digits; i++)
        id[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    id[digits] = '\0';
    if (strspn(id, "0") == digits)
        id[0] = '\0';
}

void context_reading_add_ids(struct context_reading *reading, const uint8_t trace_id[TRACE_ID_DIGITS / 2],
                             const uint8_t span_id[SPAN_ID_DIGITS / 2])
{
    write_id(reading->trace_id, trace_id, TRACE_ID_DIGITS);
    write_id(reading->span_id, span_id, SPAN_ID_DIGITS);
}

static bool take_hexadecimal(char *id, size_t digits, const char *value)
{
    if (strspn(value, "0123456789abcdefABCDEF") != digits || value[digits])
        return false;
    if (strspn(value, "0") == digits)
        return true;
    for (size_t i = 0; i <= digits; i++)
        id[i] = (char)(value[i] >= 'A' ? value[i] | ('a' - 'A') : value[i]);
    return true;
}

static bool take_decimal(char id[SPAN_ID_DIGITS + 1], const char *value)
{
    errno = 0;
    uint64_t number = strtoull(value, NULL, 10);
    if (errno || value[strspn(value, "0123456789")])
        return false;
    if (number)
        snprintf(id, SPAN_ID_DIGITS + 1, "%016" PRIx64, number);
    return true;
}

/* Programs that set their own labels write trace_id, trace.id, traceID and so on. */
static bool is_spelling_of(const char *key, const char *letters)
{
    for (; *key; key++) {
        if (!strchr("_.- ", *key) && (*key | ('a' - 'A')) != *letters++)
            return false;
    }
    return !*letters;
}

static bool take_id(struct context_reading *reading, const struct program_label *label)
{
    /* Datadog's tracer for Go. */
    if (strcmp(label->key, "span id") == 0)
        return take_decimal(reading->span_id, label->value);
    if (strcmp(label->key, "local root span id") == 0)
        return take_decimal(reading->root_span_id, label->value);

    if (is_spelling_of(label->key, "traceid"))
        return take_hexadecimal(reading->trace_id, TRACE_ID_DIGITS, label->value);
    /* The second is the older name in Pyroscope's SDKs. */
    if (is_spelling_of(label->key, "spanid") || strcmp(label->key, "profile_id") == 0)
        return take_hexadecimal(reading->span_id, SPAN_ID_DIGITS, label->value);
    if (is_spelling_of(label->key, "localrootspanid") || strcmp(label->key, "datadog.local_root_span_id") == 0)
        return take_hexadecimal(reading->root_span_id, SPAN_ID_DIGITS, label->value);
    return false;
}

void context_reading_add_label(struct context_reading *reading, const char *prefix, const char *key, size_t key_bytes,
                               const char *value, size_t value_bytes)
{
    struct program_label label;
    if (!text_clean(label.key, sizeof(label.key), key, key_bytes) ||
        !text_clean(label.value, sizeof(label.value), value, value_bytes) || take_id(reading, &label))
        return;
    reading->prefix = reading->prefix ?: prefix;
    size_t place = 0;
    while (place < reading->count && strcmp(reading->labels[place].key, label.key) < 0)
        place++;
    if (place == reading->count || strcmp(reading->labels[place].key, label.key) != 0) {
        reading->is_cut |= reading->count == MAX_PROGRAM_LABELS;
        if (place == MAX_PROGRAM_LABELS)
            return;
        reading->count = MIN(reading->count + 1, MAX_PROGRAM_LABELS);
        memmove(&reading->labels[place + 1], &reading->labels[place], (reading->count - place - 1) * sizeof(label));
    }
    reading->labels[place] = label;
}

struct sample_context context_reading_finish(struct context_reading *reading)
{
    char *end = stpcpy(reading->text, reading->count ? reading->prefix : "");
    for (size_t i = 0; i < reading->count; i++)
        end = stpcpy(stpcpy(stpcpy(stpcpy(end, "\n"), reading->labels[i].key), "\t"), reading->labels[i].value);
    return (struct sample_context){reading->text, reading->trace_id, reading->root_span_id, reading->span_id};
}
