#include "runtime/go/stacks.h"

#include "base/array.h"

#define MAX_PLACES 8192

/* A stack is its last node's index plus one. */
struct node {
    uint32_t caller;
    uint32_t offset; /* from the start of Go's code, whose table has no wider ones */
};

void go_stacks_init(struct go_stacks *stacks)
{
    *stacks = (struct go_stacks){HASH_SET_OF(struct node), HASH_TABLE_OF(struct go_place, address)};
}

void go_stacks_clear(struct go_stacks *stacks)
{
    hash_table_clear(&stacks->nodes);
    hash_table_clear(&stacks->places);
}

void go_stacks_end_reading(struct go_stacks *stacks)
{
    hash_table_clear(&stacks->places);
}

static uint64_t call_of(const struct go_program *program, uint64_t return_address)
{
    return return_address - 1 - program->bias;
}

static int compare_places(const void *left, const void *right)
{
    const struct go_place *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Together, since each question to the parser is a round trip. */
static void learn_places(struct go_stacks *stacks, const struct go_program *program, const uint64_t *returns,
                         size_t depth)
{
    if (stacks->places.count + depth > MAX_PLACES)
        hash_table_clear(&stacks->places);
    ARRAY_OF(struct go_place) wanted = {0};
    for (size_t i = 0; i < depth; i++) {
        uint64_t call = call_of(program, returns[i]);
        bool is_new = false;
        if (hash_table_insert(&stacks->places, &call, &is_new) && is_new)
            (void)array_push(&wanted, (struct go_place){.address = call});
    }
    if (!wanted.items)
        return;
    qsort(wanted.items, wanted.count, sizeof(*wanted.items), compare_places);
    go_file_describe(program->table, wanted.items, wanted.count);
    for (size_t i = 0; i < wanted.count; i++)
        *(struct go_place *)hash_table_find(&stacks->places, &wanted.items[i].address) = wanted.items[i];
    array_clear(&wanted);
}

struct go_place go_stacks_place(struct go_stacks *stacks, const struct go_program *program, uint64_t return_address)
{
    uint64_t call = call_of(program, return_address);
    if (!hash_table_find(&stacks->places, &call))
        learn_places(stacks, program, &return_address, 1);
    const struct go_place *known = hash_table_find(&stacks->places, &call);
    return known ? *known : (struct go_place){.address = call};
}

uint32_t go_stacks_add(struct go_stacks *stacks, const struct go_program *program, const uint64_t *returns,
                       size_t depth)
{
    uint32_t offsets[GO_MAX_DEPTH];
    size_t count = 0;
    struct go_place callee = {0};
    learn_places(stacks, program, returns, depth);
    for (size_t i = 0; i < depth; i++) {
        struct go_place place = go_stacks_place(stacks, program, returns[i]);
        /* A record has an address for each inlined function too, and naming the first of them brings back the others.
         * Going two further allows for an elided wrapper. */
        if (place.digests[0] && place.digests[0] != callee.digests[1] && place.digests[0] != callee.digests[2])
            offsets[count++] = (uint32_t)(place.address - program->code_start);
        callee = place;
    }
    uint32_t stack = GO_NO_STACK;
    while (count--) {
        const struct node *node = hash_table_insert(&stacks->nodes, &(struct node){stack, offsets[count]}, NULL);
        if (!node)
            return GO_NO_STACK;
        stack = hash_table_index(&stacks->nodes, node) + 1;
    }
    return stack;
}

uint32_t go_stacks_export(const struct go_stacks *stacks, const struct go_program *program, uint32_t stack,
                          struct sample_set *set)
{
    if (stack == GO_NO_STACK)
        return sample_set_add_marker(set, MARKER_UNKNOWN);
    struct frame frames[GO_MAX_DEPTH];
    size_t depth = 0;
    while (stack != GO_NO_STACK) {
        const struct node *node = hash_table_at(&stacks->nodes, stack - 1);
        frames[depth++] = (struct frame){program->source, program->code_start + node->offset};
        stack = node->caller;
    }
    return sample_set_add_stack_of(set, program->tid, (struct stack){frames, depth});
}
