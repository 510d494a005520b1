#include "process/resource_attributes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "elf/cursor.h"
#include "model/attribute.h"

#define KEY_BYTES 128
#define VALUE_BYTES 256
#define MAX_THREAD_KEYS 256

/* The lower, the sooner an attribute gets one of the few places among a series' labels. */
enum rank {
    RANK_OF_SERVICE,
    RANK_OF_OTHERS,
    RANK_NONE,
};

static enum rank rank_of(const char *key)
{
    /* A command line can hold secrets. The others are new with each start, say nothing of a service, or say what
     * Quartet's own labels do. */
    static const char *const unwanted[] = {
        "process.", "service.instance.id", "telemetry.", "datadog.",       "os.",
        "host.",    "container.",          "k8s.pod.",   "k8s.namespace.", "k8s.container."};
    for (size_t i = 0; i < ARRAY_LENGTH(unwanted); i++) {
        if (text_starts_with(key, unwanted[i]))
            return RANK_NONE;
    }
    if (label_key_is_reserved(key))
        return RANK_NONE;
    return text_starts_with(key, "service.") || text_starts_with(key, "deployment.") ? RANK_OF_SERVICE : RANK_OF_OTHERS;
}

struct resource_attributes *resource_attributes_hold(struct resource_attributes *attributes)
{
    if (attributes)
        attributes->references++;
    return attributes;
}

void resource_attributes_release(struct resource_attributes *attributes)
{
    if (!attributes || --attributes->references)
        return;
    free(attributes->service_name);
    label_list_clear(&attributes->labels);
    for (size_t i = 0; i < attributes->thread_keys.count; i++)
        free(attributes->thread_keys.items[i]);
    array_clear(&attributes->thread_keys);
    free(attributes);
}

static struct resource_attributes *new_attributes(void)
{
    struct resource_attributes *attributes = calloc(1, sizeof(*attributes));
    if (attributes)
        atomic_init(&attributes->references, 1);
    return attributes;
}

static bool set_service_name(struct resource_attributes *attributes, const char *name)
{
    /* What an SDK says when nobody has named the service. */
    if (!name[0] || text_starts_with(name, "unknown_service") || text_starts_with(name, "unnamed-"))
        return true;
    free(attributes->service_name);
    return (attributes->service_name = text_clean_copy(name, VALUE_BYTES - 1));
}

static void remove_label(label_list *labels, size_t index)
{
    free((char *)labels->items[index].key);
    free((char *)labels->items[index].value);
    labels->count--;
    memmove(&labels->items[index], &labels->items[index + 1], (labels->count - index) * sizeof(*labels->items));
}

/* The last value of a key wins. False without memory. */
static bool add(struct resource_attributes *attributes, const char *key, const char *value)
{
    if (strcmp(key, "service.name") == 0)
        return set_service_name(attributes, value);
    enum rank rank = rank_of(key);
    if (rank == RANK_NONE || !key[0] || !value[0] || !text_is_clean(key, strlen(key)))
        return true;
    label_list *labels = &attributes->labels;
    for (size_t i = labels->count; i--;) {
        if (strcmp(labels->items[i].key, key) == 0)
            remove_label(labels, i);
    }
    if (!label_list_add(labels, key, value))
        return false;
    size_t place = labels->count - 1;
    struct label added = labels->items[place];
    for (; place && rank_of(labels->items[place - 1].key) > rank; place--)
        labels->items[place] = labels->items[place - 1];
    labels->items[place] = added;
    if (labels->count > MAX_RESOURCE_LABELS)
        remove_label(labels, MAX_RESOURCE_LABELS);
    return true;
}

/* Trims it, undoes its percent-encoding, and cuts it to fit. False for a bad escape. */
static bool decode(char *text, size_t text_bytes, const char *start, const char *end)
{
    while (start < end && (*start == ' ' || *start == '\t'))
        start++;
    while (start < end && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    size_t length = 0;
    for (; start < end; start++) {
        char next = *start;
        if (next == '%') {
            if (end - start < 3 || !isxdigit((unsigned char)start[1]) || !isxdigit((unsigned char)start[2]))
                return false;
            next = (char)strtoul((char[]){start[1], start[2], '\0'}, NULL, 16);
            start += 2;
        }
        if (length + 1 < text_bytes)
            text[length++] = next;
    }
    text[length] = '\0';
    return true;
}

static bool add_pairs(struct resource_attributes *attributes, const char *pairs)
{
    while (*(pairs += strspn(pairs, ", \t"))) {
        const char *end = pairs + strcspn(pairs, ","), *equals = memchr(pairs, '=', (size_t)(end - pairs));
        char key[KEY_BYTES], value[VALUE_BYTES];
        if (!equals || !decode(key, sizeof(key), pairs, equals) || !decode(value, sizeof(value), equals + 1, end) ||
            !add(attributes, key, value))
            return false;
        pairs = end;
    }
    return true;
}

/* As getenv, or "". */
static const char *find_variable(const char *environment, size_t bytes, const char *start)
{
    for (const char *at = environment; at < environment + bytes; at += strlen(at) + 1) {
        if (text_starts_with(at, start))
            return at + strlen(start);
    }
    return "";
}

struct resource_attributes *resource_attributes_from_environment(const char *environment, size_t bytes)
{
    const char *name = find_variable(environment, bytes, "OTEL_SERVICE_NAME=");
    const char *pairs = find_variable(environment, bytes, "OTEL_RESOURCE_ATTRIBUTES=");
    struct resource_attributes *attributes = name[0] || pairs[0] ? new_attributes() : NULL;
    /* As in an SDK, one mistake voids the whole list. */
    if (attributes && !add_pairs(attributes, pairs)) {
        resource_attributes_release(attributes);
        attributes = new_attributes();
    }
    if (!attributes || set_service_name(attributes, name))
        return attributes;
    resource_attributes_release(attributes);
    return NULL;
}

enum {
    CONTEXT_RESOURCE = 1,
    CONTEXT_EXTRA = 2,
    RESOURCE_ATTRIBUTE = 1,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_ARRAY = 5,
    ARRAY_ITEM = 1,
};

/* Moves past the next field of that number which is a string or a message, and gives its bytes. */
static bool next_field(struct cursor *message, uint64_t number, struct cursor *body)
{
    while (cursor_left(message)) {
        uint64_t tag = cursor_uleb(message), type = tag % 8;
        if (type == 0)
            cursor_uleb(message);
        else if (type == 1 || type == 5)
            cursor_skip(message, type == 1 ? 8 : 4);
        else if (type == 2)
            *body = cursor_take(message, cursor_uleb(message));
        else
            cursor_fail(message);
        if (type == 2 && tag / 8 == number && !message->failed)
            return true;
    }
    return false;
}

static struct cursor field_of(struct cursor message, uint64_t number)
{
    struct cursor body;
    return next_field(&message, number, &body) ? body : cursor_over("", 0);
}

static void copy_string(char *text, size_t text_bytes, struct cursor string)
{
    size_t length = MIN(cursor_left(&string), text_bytes - 1);
    memcpy(text, string.at, length);
    text[length] = '\0';
}

static bool add_resource(struct resource_attributes *attributes, struct cursor resource)
{
    for (struct cursor pair; next_field(&resource, RESOURCE_ATTRIBUTE, &pair);) {
        char key[KEY_BYTES], value[VALUE_BYTES];
        copy_string(key, sizeof(key), field_of(pair, PAIR_KEY));
        copy_string(value, sizeof(value), field_of(field_of(pair, PAIR_VALUE), VALUE_STRING));
        if (!add(attributes, key, value))
            return false;
    }
    return !resource.failed;
}

static bool add_thread_keys(struct resource_attributes *attributes, struct cursor pair)
{
    char key[KEY_BYTES];
    copy_string(key, sizeof(key), field_of(pair, PAIR_KEY));
    if (strcmp(key, "threadlocal.attribute_key_map") != 0)
        return true;
    struct cursor keys = field_of(field_of(pair, PAIR_VALUE), VALUE_ARRAY), item;
    while (attributes->thread_keys.count < MAX_THREAD_KEYS && next_field(&keys, ARRAY_ITEM, &item)) {
        copy_string(key, sizeof(key), field_of(item, VALUE_STRING));
        char *copy = strdup(key);
        if (!copy || !array_push(&attributes->thread_keys, copy)) {
            free(copy);
            return false;
        }
    }
    return !keys.failed;
}

struct resource_attributes *resource_attributes_from_message(const void *message, size_t bytes)
{
    struct resource_attributes *attributes = new_attributes();
    struct cursor fields = cursor_over(message, bytes);
    bool is_sound = attributes && add_resource(attributes, field_of(fields, CONTEXT_RESOURCE));
    for (struct cursor pair; is_sound && next_field(&fields, CONTEXT_EXTRA, &pair);)
        is_sound = add_thread_keys(attributes, pair);
    if (is_sound && !fields.failed)
        return attributes;
    resource_attributes_release(attributes);
    return NULL;
}
