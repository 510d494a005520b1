#include "model/attribute_lists.h"

_Static_assert(sizeof(struct attribute_node) == 16, "a hash key has no padding");

void attribute_lists_clear(struct attribute_lists *lists)
{
    hash_table_clear(&lists->nodes);
    intern_table_clear(&lists->texts);
}

bool attribute_lists_copy(struct attribute_lists *copy, const struct attribute_lists *lists)
{
    for (uint32_t i = 0; i < intern_table_count(&lists->texts); i++) {
        if (intern_table_add(&copy->texts, intern_table_at(&lists->texts, i), intern_table_size(&lists->texts, i)) != i)
            return false;
    }
    return hash_table_copy(&copy->nodes, &lists->nodes);
}

size_t attribute_lists_bytes(const struct attribute_lists *lists)
{
    return hash_table_bytes(&lists->nodes) + intern_table_bytes(&lists->texts);
}

static uint32_t prepend(struct attribute_lists *lists, struct attribute_node node, uint32_t rest, bool may_grow)
{
    if (rest == ATTRIBUTE_LIST_NO_ROOM)
        return rest;
    node.rest = rest;
    void *entry = may_grow ? hash_table_insert(&lists->nodes, &node, NULL) : hash_table_find(&lists->nodes, &node);
    return entry ? hash_table_index(&lists->nodes, entry) + 1 : ATTRIBUTE_LIST_NO_ROOM;
}

/* It recurses as deep as one sample has attributes. */
uint32_t attribute_lists_put(struct attribute_lists *lists, uint32_t list, struct attribute_node node, bool may_grow)
{
    if (list == ATTRIBUTE_LIST_EMPTY)
        return prepend(lists, node, list, may_grow);
    struct attribute_node head = attribute_lists_head(lists, list);
    if (head.name > node.name)
        return prepend(lists, head, attribute_lists_put(lists, head.rest, node, may_grow), may_grow);
    return prepend(lists, node, head.name == node.name ? head.rest : list, may_grow);
}
