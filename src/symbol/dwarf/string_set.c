#include "symbol/dwarf/string_set.h"

#include <xxhash.h>

#include "elf/symbol_table.h"

/* The top of a key, above an offset or, for text that needs no fetching, a hash. */
enum place {
    PLACE_STR,
    PLACE_LINE_STR,
    PLACE_SUPPLEMENT_STR,
    PLACE_TEXT,
};
#define PLACE_SHIFT 62
#define BELOW_PLACE ((1ULL << PLACE_SHIFT) - 1)

struct wanted_string {
    uint64_t key;
    uint32_t number;
};

struct string_set string_set_empty(struct sections *main, struct sections *supplement)
{
    return (struct string_set){
        .main = main, .supplement = supplement, .wanted = HASH_TABLE_OF(struct wanted_string, key)};
}

void string_set_clear(struct string_set *strings)
{
    hash_table_clear(&strings->wanted);
    string_pool_clear(&strings->pool);
}

static bool has_room(const struct string_set *strings)
{
    return allowance_fits(strings->main->allowance, hash_table_bytes(&strings->wanted) + strings->pool.text.count, 2);
}

static void keep(struct string_set *strings, struct wanted_string *wanted, const char *text)
{
    if (text && wanted->number == STRING_NONE && has_room(strings))
        wanted->number = string_pool_add(&strings->pool, text, strnlen(text, SYMBOL_NAME_MAX_BYTES));
}

string_ticket string_set_want(struct string_set *strings, const struct unit *unit, struct value value)
{
    uint64_t place = unit->sections->is_supplement ? PLACE_SUPPLEMENT_STR : PLACE_STR;
    uint64_t offset = value.number;
    if (value.kind == VALUE_TEXT) {
        place = PLACE_TEXT;
        offset = XXH3_64bits(value.text, strnlen(value.text, SYMBOL_NAME_MAX_BYTES));
    } else if (value.kind == VALUE_SUPPLEMENT_STRING) {
        place = PLACE_SUPPLEMENT_STR;
    } else if (value.kind == VALUE_LINE_STRING && !unit->sections->is_supplement) {
        place = PLACE_LINE_STR;
    } else if (value.kind != VALUE_STRING &&
               (value.kind != VALUE_STRING_INDEX || !unit_find_string(unit, value.number, &offset))) {
        return NO_TICKET;
    }
    uint64_t key = place << PLACE_SHIFT | (offset & BELOW_PLACE);
    struct wanted_string *wanted = has_room(strings) ? hash_table_insert(&strings->wanted, &key, NULL) : NULL;
    if (!wanted)
        return NO_TICKET;
    if (place == PLACE_TEXT)
        keep(strings, wanted, value.text);
    return hash_table_index(&strings->wanted, wanted) + 1;
}

static int compare_keys(const void *left, const void *right)
{
    const struct wanted_string *a = *(struct wanted_string *const *)left;
    const struct wanted_string *b = *(struct wanted_string *const *)right;
    return (a->key > b->key) - (a->key < b->key);
}

void string_set_fetch(struct string_set *strings)
{
    struct read_buffer *buffers[] = {
        [PLACE_STR] = &strings->main->all[SECTION_STR].buffer,
        [PLACE_LINE_STR] = &strings->main->all[SECTION_LINE_STR].buffer,
        [PLACE_SUPPLEMENT_STR] = &strings->supplement->all[SECTION_STR].buffer,
    };
    size_t count = strings->wanted.count;
    struct wanted_string **order = calloc(count + 1, sizeof(*order));
    if (!order)
        return;
    for (size_t i = 0; i < count; i++)
        order[i] = hash_table_at(&strings->wanted, i);
    qsort(order, count, sizeof(*order), compare_keys);
    for (size_t i = 0; i < count && order[i]->key >> PLACE_SHIFT != PLACE_TEXT; i++) {
        uint64_t key = order[i]->key;
        keep(strings, order[i],
             read_buffer_string(buffers[key >> PLACE_SHIFT], key & BELOW_PLACE, SYMBOL_NAME_MAX_BYTES));
    }
    free(order);
}

const char *string_set_get(const struct string_set *strings, string_ticket ticket)
{
    if (ticket == NO_TICKET)
        return NULL;
    const struct wanted_string *wanted = hash_table_at(&strings->wanted, ticket - 1);
    return string_pool_get(&strings->pool, wanted->number);
}
