#include "model/placement.h"

#include <stdint.h>
#include <string.h>

#include "base/text.h"

bool label_list_add(label_list *list, const char *key, const char *value)
{
    if (!value || !value[0])
        return true;
    char *key_copy = text_clean_copy(key, SIZE_MAX);
    char *value_copy = text_clean_copy(value, SIZE_MAX);
    if (key_copy && value_copy && array_push(list, (struct label){key_copy, value_copy}))
        return true;
    free(key_copy);
    free(value_copy);
    return false;
}

void label_list_clear(label_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->items[i].key);
        free((char *)list->items[i].value);
    }
    array_clear(list);
}

const char *labels_find(const struct label *labels, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(labels[i].key, key) == 0)
            return labels[i].value;
    }
    return NULL;
}

struct placement *placement_hold(struct placement *placement)
{
    if (placement)
        atomic_fetch_add_explicit(&placement->references, 1, memory_order_relaxed);
    return placement;
}

void placement_release(struct placement *placement)
{
    while (placement && atomic_fetch_sub_explicit(&placement->references, 1, memory_order_acq_rel) == 1) {
        struct placement *successor = placement->successor;
        label_list_clear(&placement->labels);
        label_list_clear(&placement->pod_labels);
        free(placement->service_name);
        free(placement->group);
        free(placement->cgroups);
        free(placement);
        placement = successor;
    }
}

const struct placement *placement_named(const struct placement *placement)
{
    while (placement && placement->successor)
        placement = placement->successor;
    return placement;
}

const char *placement_label(const struct placement *placement, const char *key)
{
    return placement ? labels_find(placement->labels.items, placement->labels.count, key) : NULL;
}
