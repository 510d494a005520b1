#include "runtime/go/stacks.h"

#include <string.h>
#include <xxhash.h>

#include "base/text.h"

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

static bool is_in_sync(const char *function)
{
    return text_starts_with(function, "sync.") || text_starts_with(function, "internal/sync.");
}

static void describe_place(void *context, size_t index UNUSED, const struct go_frame *frames, size_t count)
{
    struct go_place *place = context;
    uint64_t digest = 0;
    while (count--) {
        const char *function = frames[count].function;
        digest = XXH3_64bits_withSeed(function, strlen(function), digest + frames[count].line);
        if (count < ARRAY_LENGTH(place->digests))
            place->digests[count] = digest;
        if (!is_in_sync(function))
            place->sync_caller = XXH3_64bits(function, strlen(function));
        place->is_in_mutex = is_in_sync(function) && strstr(function, "Mutex).");
        place->is_in_runtime = text_starts_with(function, "runtime.");
    }
}

struct go_place go_stacks_place(struct go_stacks *stacks, const struct go_program *program, uint64_t return_address)
{
    uint64_t call = return_address - 1 - program->bias;
    const struct go_place *known = hash_table_find(&stacks->places, &call);
    if (known)
        return *known;
    struct go_place place = {.address = call};
    go_table_describe(program->table, &call, 1, describe_place, &place);
    if (stacks->places.count == MAX_PLACES)
        hash_table_clear(&stacks->places);
    struct go_place *entry = hash_table_insert(&stacks->places, &call, NULL);
    if (entry)
        *entry = place;
    return place;
}

uint32_t go_stacks_add(struct go_stacks *stacks, const struct go_program *program, const uint64_t *returns,
                       size_t depth)
{
    uint32_t offsets[GO_MAX_DEPTH];
    size_t count = 0;
    struct go_place callee = {0};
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
