/* Collects the strings that a lookup needs, then reads them in the order of the file: in a compressed section, a jump
 * backwards costs as much as thousands of strings. Not thread-safe. */
#pragma once

#include "base/hash_table.h"
#include "symbol/dwarf/unit.h"
#include "symbol/string_pool.h"

/* Stands for a string until string_set_fetch has read it. */
typedef uint32_t string_ticket;
#define NO_TICKET 0

struct string_set {
    struct sections *main;
    struct sections *supplement;
    struct hash_table wanted;
    struct string_pool pool;
};

struct string_set string_set_empty(struct sections *main, struct sections *supplement);
void string_set_clear(struct string_set *strings);

/* NO_TICKET if the value is no string. */
string_ticket string_set_want(struct string_set *strings, const struct unit *unit, struct value value);
void string_set_fetch(struct string_set *strings);
/* NULL for NO_TICKET, and for a string that could not be read. */
const char *string_set_get(const struct string_set *strings, string_ticket ticket);
