/* Collects the functions that a lookup meets, and finds their names. The entry for a piece of code only refers to the
 * one with the name, which may be in another unit or in the supplement. Not thread-safe. */
#pragma once

#include "symbol/dwarf/string_set.h"
#include "symbol/dwarf/unit_index.h"
#include "symbol/readable_name.h"

#define NO_FUNCTION UINT32_MAX

struct function {
    uint64_t key;
    uint64_t next;     /* the entry to read next, or 0 */
    uint64_t named_at; /* the entry with its name, while that lacks its scopes; or 0 */
    uint32_t parent;   /* the namespace, class or function around that entry, or NO_FUNCTION */
    uint32_t tag;      /* of a namespace or class, which is kept like a function; or 0 */
    uint32_t ordinal;  /* of a class without a name, among those of its parent */
    uint32_t hops;
    uint32_t declared_line;
    string_ticket name;
    string_ticket linkage_name;
};

struct function_set {
    struct hash_table functions;
    size_t first_new; /* since the last function_set_follow_within */
    struct string_set *strings;
};

struct function_set function_set_empty(struct string_set *strings);
void function_set_clear(struct function_set *set);

/* The number of the function whose code the entry at `offset` describes, or NO_FUNCTION. */
uint32_t function_set_add(struct function_set *set, const struct unit *unit, uint64_t offset,
                          const struct entry *entry);

/* Makes a name as the demangler would, for a C++ function that has no linker's name. False if it needs no scopes. */
bool function_set_qualify(const struct function_set *set, uint32_t number, char name[READABLE_NAME_BYTES]);

/* Follows references within the unit, while its bytes are at hand. */
void function_set_follow_within(struct function_set *set, struct unit *unit);
/* Follows the remaining ones, in the order of the files. */
void function_set_follow_rest(struct function_set *set, struct unit_index *main, struct unit_index *supplement);

static inline const struct function *function_set_at(const struct function_set *set, uint32_t number)
{
    return hash_table_at(&set->functions, number);
}
