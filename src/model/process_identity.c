#include "model/process_identity.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static size_t clean_bytes(const char *text)
{
    size_t length = strlen(text);
    return (text_is_clean(text, length) ? length : 3 * length) + 1;
}

static const char *append_clean(char **cursor, const char *text)
{
    char *copy = *cursor;
    *cursor += text_clean(copy, clean_bytes(text), text, strlen(text)) + 1;
    return copy;
}

struct process_identity *process_identity_new(uint32_t pid, const struct label *labels, size_t count)
{
    size_t bytes = sizeof(struct process_identity) + count * sizeof(*labels);
    for (size_t i = 0; i < count; i++)
        bytes += labels[i].value ? clean_bytes(labels[i].key) + clean_bytes(labels[i].value) : 0;
    struct process_identity *identity = calloc(1, bytes);
    if (!identity)
        return NULL;
    atomic_init(&identity->references, 1);
    identity->pid = pid;
    char *cursor = (char *)&identity->labels[count];
    for (size_t i = 0; i < count; i++) {
        if (!labels[i].value || !labels[i].value[0])
            continue;
        struct label *label = &identity->labels[identity->label_count++];
        label->key = append_clean(&cursor, labels[i].key);
        label->value = append_clean(&cursor, labels[i].value);
    }
    return identity;
}

struct process_identity *process_identity_hold(struct process_identity *identity)
{
    atomic_fetch_add_explicit(&identity->references, 1, memory_order_relaxed);
    return identity;
}

void process_identity_release(struct process_identity *identity)
{
    if (identity && atomic_fetch_sub_explicit(&identity->references, 1, memory_order_acq_rel) == 1) {
        placement_release(identity->placement);
        if (identity->thread_names)
            identity->thread_names->destroy(identity->thread_names);
        if (identity->resource)
            identity->resource->destroy(identity->resource);
        free(identity->title);
        free(identity);
    }
}

void process_identity_set_title(struct process_identity *identity, char *title)
{
    char *unset = NULL;
    if (!atomic_compare_exchange_strong(&identity->title, &unset, title))
        free(title);
}

const char *process_identity_label(const struct process_identity *identity, const char *key)
{
    const char *value = labels_find(identity->labels, identity->label_count, key);
    return value ? value : placement_label(identity->placement, key);
}
