#include "symbol/dwarf/function_set.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "model/function_name.h"

/* Real chains have three links: the code, the abstract instance, the declaration. */
#define MAX_HOPS 8
#define MAX_NESTING 32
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
        *function = (struct function){.key = key, .next = key, .parent = NO_FUNCTION};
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
        if (function->linkage_name)
            function->named_at = 0;
        else if (unit->is_cxx && entry_field(&entry, FIELD_NAME).kind != VALUE_NONE)
            function->named_at = function->next;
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

/* An entry on the way from a unit's root to the one that is being read. */
struct ancestor {
    uint64_t offset;
    uint32_t tag;
    uint32_t ordinal;
    uint32_t nameless_classes;
};

static bool is_class(uint32_t tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static struct function *function_at(struct function_set *set, uint32_t number)
{
    return hash_table_at(&set->functions, number);
}

/* Adds the scopes from the innermost, up to a function: that may be declared elsewhere, so it finds its own. */
static void add_scopes(struct function_set *set, uint32_t number, struct unit *unit, const struct ancestor *ancestors,
                       size_t depth)
{
    struct entry entry;
    while (depth--) {
        const struct ancestor *ancestor = &ancestors[depth];
        bool is_function = ancestor->tag == DW_TAG_subprogram;
        if (!is_function && !is_class(ancestor->tag) && ancestor->tag != DW_TAG_namespace)
            continue;
        if (!unit_read_entry(unit, ancestor->offset, &entry))
            return;
        entry.present &= is_function ? UINT32_MAX : 1U << FIELD_NAME;
        uint32_t parent = function_set_add(set, unit, ancestor->offset, &entry);
        function_at(set, number)->parent = parent;
        if (parent == NO_FUNCTION)
            return;
        struct function *scope = function_at(set, parent);
        if (is_function) {
            follow(set, scope, unit);
            return;
        }
        *scope = (struct function){.key = scope->key,
                                   .parent = NO_FUNCTION,
                                   .tag = ancestor->tag,
                                   .ordinal = ancestor->ordinal,
                                   .name = string_set_want(set->strings, unit, entry_field(&entry, FIELD_NAME))};
        number = parent;
    }
}

struct wanted {
    uint64_t offset;
    uint32_t number;
};

static int compare_offsets(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Entries do not know their parents, so it takes a walk from the root. */
static void walk_to_each(struct function_set *set, struct unit *unit, const struct wanted *wanted, size_t count)
{
    struct ancestor ancestors[MAX_NESTING];
    size_t depth = 0;
    struct entry entry;
    for (uint64_t offset = unit->root_offset; count && unit_read_entry(unit, offset, &entry);
         offset = entry.next_offset) {
        bool is_nameless = is_class(entry.tag) && entry_field(&entry, FIELD_NAME).kind == VALUE_NONE;
        for (; count && wanted->offset <= offset; wanted++, count--) {
            if (wanted->offset == offset && depth <= MAX_NESTING)
                add_scopes(set, wanted->number, unit, ancestors, depth);
        }
        size_t owner = MIN(depth, MAX_NESTING);
        while (is_nameless && owner > 1 && ancestors[owner - 1].tag == DW_TAG_lexical_block)
            owner--;
        uint32_t ordinal = is_nameless && owner ? ++ancestors[owner - 1].nameless_classes : 0;
        if (entry.has_children && depth < MAX_NESTING)
            ancestors[depth] = (struct ancestor){offset, entry.tag, ordinal, 0};
        depth = entry.tag ? depth + entry.has_children : depth - (depth > 0);
    }
}

/* GCC gives no linker's name to a function that other units cannot call, so a lambda would be just "operator()". */
static void find_scopes(struct function_set *set, struct unit *unit)
{
    ARRAY_OF(struct wanted) wanted = {0};
    for (int round = 0; unit->is_cxx && round < MAX_HOPS && (!round || wanted.count); round++) {
        wanted.count = 0;
        for (uint32_t number = 0; number < set->functions.count; number++) {
            struct function *function = function_at(set, number);
            if (is_within(unit, function->named_at) &&
                array_push(&wanted, (struct wanted){function->named_at & ~IN_SUPPLEMENT, number}))
                function->named_at = 0;
        }
        if (wanted.count) {
            qsort(wanted.items, wanted.count, sizeof(*wanted.items), compare_offsets);
            walk_to_each(set, unit, wanted.items, wanted.count);
        }
    }
    array_clear(&wanted);
}

void function_set_follow_within(struct function_set *set, struct unit *unit)
{
    struct function **list = list_unfinished(set, set->first_new);
    for (size_t i = 0; list && list[i]; i++)
        follow(set, list[i], unit);
    free(list);
    find_scopes(set, unit);
    set->first_new = set->functions.count;
}

/* With link-time optimisation, names lie in other units than the code. */
static void find_other_scopes(struct function_set *set, struct unit *unit, struct unit_index *index)
{
    for (uint32_t number = 0; number < set->functions.count; number++) {
        uint64_t named_at = function_at(set, number)->named_at, unit_offset;
        struct entry root;
        if (named_at && !(named_at & IN_SUPPLEMENT) && unit_index_find_offset(index, named_at, &unit_offset) &&
            unit_load(unit, index->sections, unit_offset, &root))
            find_scopes(set, unit);
    }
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
    find_other_scopes(set, &unit, main);
    unit_clear(&unit);
}

/* Returns whether that is all of the name from the root. */
static bool name_scope(const struct function_set *set, const struct function *scope, bool has_call_operator,
                       char name[READABLE_NAME_BYTES])
{
    const char *text = string_set_get(set->strings, scope->linkage_name ? scope->linkage_name : scope->name);
    if (text && scope->linkage_name)
        readable_name(text, name);
    else if (text)
        function_name_shorten(name, READABLE_NAME_BYTES, text);
    else if (scope->tag == DW_TAG_namespace)
        snprintf(name, READABLE_NAME_BYTES, "(anonymous namespace)");
    else
        snprintf(name, READABLE_NAME_BYTES, "{%s#%u}", has_call_operator ? "lambda" : "unnamed type", scope->ordinal);
    return scope->linkage_name;
}

bool function_set_qualify(const struct function_set *set, uint32_t number, char name[READABLE_NAME_BYTES])
{
    const struct function *function = function_set_at(set, number);
    if (function->linkage_name || function->parent == NO_FUNCTION)
        return false;
    char whole[8 * READABLE_NAME_BYTES], *start = whole + sizeof(whole) - 1;
    *start = '\0';
    for (bool is_done = false; !is_done && start - whole > READABLE_NAME_BYTES + 1;) {
        is_done =
            name_scope(set, function, text_starts_with(start, "::operator()"), name) || function->parent == NO_FUNCTION;
        size_t length = strlen(name);
        start = memcpy(start - length, name, length);
        if (!is_done) {
            *--start = ':';
            *--start = ':';
            function = function_set_at(set, function->parent);
        }
    }
    function_name_shorten(name, READABLE_NAME_BYTES, start);
    return true;
}
