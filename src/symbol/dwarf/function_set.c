#include "symbol/dwarf/function_set.h"

/* Real chains have three links: the code, the abstract instance, the declaration. */
#define MAX_HOPS 8
#define IN_SUPPLEMENT (1ULL << 63)

struct function_set function_set_empty(struct string_set *strings)
{
    return (struct function_set){.functions = HASH_TABLE_OF(struct function, key), .strings = strings};
}

void function_set_clear(struct function_set *set)
{
    hash_table_clear(&set->functions);
}

static uint64_t reference_to(const struct unit *unit, uint64_t offset)
{
    return unit->sections->is_supplement ? offset | IN_SUPPLEMENT : offset;
}

static uint64_t origin_of(const struct unit *unit, const struct entry *entry)
{
    struct value origin = entry_field(entry, FIELD_ORIGIN);
    if (origin.kind == VALUE_UNIT_REFERENCE)
        return reference_to(unit, unit->offset + origin.number);
    if (origin.kind == VALUE_REFERENCE)
        return reference_to(unit, origin.number);
    return origin.kind == VALUE_SUPPLEMENT_REFERENCE ? origin.number | IN_SUPPLEMENT : 0;
}

uint32_t function_set_add(struct function_set *set, const struct unit *unit, uint64_t offset, const struct entry *entry)
{
    /* All inlined copies of a function share its origin. */
    bool says_more = entry->present & (1U << FIELD_NAME | 1U << FIELD_LINKAGE_NAME | 1U << FIELD_DECLARED_LINE);
    uint64_t key = says_more ? 0 : origin_of(unit, entry);
    if (!key)
        key = reference_to(unit, offset);
    if (!allowance_fits(unit->sections->allowance, hash_table_bytes(&set->functions), 4))
        return NO_FUNCTION;
    bool created;
    struct function *function = hash_table_insert(&set->functions, &key, &created);
    if (!function)
        return NO_FUNCTION;
    if (created)
        function->next = key;
    return hash_table_index(&set->functions, function);
}

static bool is_within(const struct unit *unit, uint64_t reference)
{
    return reference && unit->limit && reference >= reference_to(unit, unit->offset) &&
           reference < reference_to(unit, unit->limit);
}

static void follow(struct function_set *set, struct function *function, struct unit *unit)
{
    while (is_within(unit, function->next)) {
        struct entry entry;
        if (++function->hops > MAX_HOPS || !unit_read_entry(unit, function->next & ~IN_SUPPLEMENT, &entry)) {
            function->next = 0;
            return;
        }
        if (!function->linkage_name)
            function->linkage_name = string_set_want(set->strings, unit, entry_field(&entry, FIELD_LINKAGE_NAME));
        if (!function->name && !function->linkage_name)
            function->name = string_set_want(set->strings, unit, entry_field(&entry, FIELD_NAME));
        if (!function->declared_line)
            function->declared_line = (uint32_t)entry_number(&entry, FIELD_DECLARED_LINE);
        function->next = function->linkage_name && function->declared_line ? 0 : origin_of(unit, &entry);
    }
}

static int compare_next(const void *left, const void *right)
{
    const struct function *a = *(struct function *const *)left;
    const struct function *b = *(struct function *const *)right;
    return (a->next > b->next) - (a->next < b->next);
}

/* The functions from `first` on that have a reference to follow, in its order and ended by NULL. */
static struct function **list_unfinished(const struct function_set *set, size_t first)
{
    struct function **list = calloc(set->functions.count - first + 1, sizeof(*list));
    if (!list)
        return NULL;
    size_t count = 0;
    for (size_t i = first; i < set->functions.count; i++) {
        struct function *function = hash_table_at(&set->functions, i);
        if (function->next)
            list[count++] = function;
    }
    qsort(list, count, sizeof(*list), compare_next);
    return list;
}

void function_set_follow_within(struct function_set *set, struct unit *unit)
{
    struct function **list = list_unfinished(set, set->first_new);
    for (size_t i = 0; list && list[i]; i++)
        follow(set, list[i], unit);
    free(list);
    set->first_new = set->functions.count;
}

void function_set_follow_rest(struct function_set *set, struct unit_index *main, struct unit_index *supplement)
{
    struct unit unit = {0};
    for (int round = 0; round < MAX_HOPS; round++) {
        struct function **list = list_unfinished(set, 0);
        for (size_t i = 0; list && list[i]; i++) {
            uint64_t next = list[i]->next;
            struct unit_index *index = next & IN_SUPPLEMENT ? supplement : main;
            uint64_t unit_offset;
            struct entry root;
            if (is_within(&unit, next) || (unit_index_find_offset(index, next & ~IN_SUPPLEMENT, &unit_offset) &&
                                           unit_load(&unit, index->sections, unit_offset, &root)))
                follow(set, list[i], &unit);
            else
                list[i]->next = 0;
        }
        free(list);
    }
    unit_clear(&unit);
}
