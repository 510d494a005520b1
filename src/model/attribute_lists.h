/* Where a sample set stores its keys' attributes. Each distinct list has one number, so a key holds any list in four
 * bytes, and keys compare as bytes. Like stacks, lists share their tails. Nothing is allocated before the first
 * attribute. Not thread-safe. */
#pragma once

#include "base/hash_table.h"
#include "base/intern_table.h"

#define ATTRIBUTE_LIST_EMPTY 0
#define ATTRIBUTE_LIST_NO_ROOM UINT32_MAX

/* Lists fall by `name`, so the order in which they were put together does not matter. */
struct attribute_node {
    int64_t value;
    uint32_t rest;      /* a list */
    uint32_t name : 29; /* wide enough for keys beyond the table's, which can be numbered by their texts */
    uint32_t form : 3;  /* what the value means, which is the set's business */
};

struct attribute_lists {
    struct hash_table nodes;
    struct intern_table texts;
};

#define ATTRIBUTE_LISTS_EMPTY ((struct attribute_lists){.nodes = HASH_SET_OF(struct attribute_node)})

void attribute_lists_clear(struct attribute_lists *lists);
/* Into zeros. Clear the copy after a failure too. */
bool attribute_lists_copy(struct attribute_lists *copy, const struct attribute_lists *lists);
size_t attribute_lists_bytes(const struct attribute_lists *lists);

/* The list that is `list` with this node's value under its name. */
uint32_t attribute_lists_put(struct attribute_lists *lists, uint32_t list, struct attribute_node node, bool may_grow);

/* The first node of a list that is not empty. */
static inline struct attribute_node attribute_lists_head(const struct attribute_lists *lists, uint32_t list)
{
    return *(struct attribute_node *)hash_table_at(&lists->nodes, list - 1);
}
