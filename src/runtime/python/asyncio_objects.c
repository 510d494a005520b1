#include "runtime/python/asyncio_objects.h"

#include <string.h>

#include "base/macros.h"

#define MAX_TYPES 1024
#define MAX_BASES 8
#define MAX_SLOTS 128
#define MAX_KEYS 32768
#define MAX_SET_SLOTS 4096
#define MAX_NAME_BYTES 64

#define FLAG_INLINE_VALUES (1U << 2)
#define FLAG_MANAGED_DICT (1U << 4)

static bool is_overdue(const struct asyncio_reader *reader)
{
    return reader->pages->is_overdue || reader->lasting->is_overdue;
}

static bool may_remember(const struct asyncio_reader *reader, size_t swapped_count)
{
    return asyncio_swapped_count(reader) == swapped_count && !is_overdue(reader);
}

static enum object_kind kind_by_name(struct asyncio_reader *reader, uint64_t type)
{
    static const struct {
        const char *name;
        enum object_kind kind;
    } kinds[] = {
        {"NoneType", OBJECT_NONE},
        {"int", OBJECT_INTEGER},
        {"str", OBJECT_STRING},
        {"tuple", OBJECT_TUPLE},
        {"list", OBJECT_LIST},
        {"set", OBJECT_SET},
        {"dict", OBJECT_DICT},
        {"function", OBJECT_FUNCTION},
        {"builtin_function_or_method", OBJECT_BUILT_IN},
        {"method", OBJECT_METHOD},
        {"functools.partial", OBJECT_PARTIAL},
        {"weakref.ReferenceType", OBJECT_WEAK_REFERENCE},
        {"coroutine", OBJECT_COROUTINE},
        {"async_generator", OBJECT_COROUTINE},
        {"generator", OBJECT_GENERATOR},
        {"coroutine_wrapper", OBJECT_AWAITABLE},
        {"async_generator_asend", OBJECT_AWAITABLE},
        {"async_generator_athrow", OBJECT_AWAITABLE},
        {"anext_awaitable", OBJECT_AWAITABLE},
        {"_asyncio.FutureIter", OBJECT_FUTURE_ITERATOR},
        {"_asyncio.Future", OBJECT_FUTURE},
        {"_asyncio.Task", OBJECT_TASK},
        {"uvloop.loop.TCPTransport", OBJECT_UVLOOP_TRANSPORT},
        {"uvloop.loop.UnixTransport", OBJECT_UVLOOP_TRANSPORT},
        {"uvloop.loop.Server", OBJECT_UVLOOP_SERVER},
    };
    uint64_t address = asyncio_lasting_member(reader, type, PYTHON_TYPE_NAME);
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        char name[MAX_NAME_BYTES];
        size_t bytes = strlen(kinds[i].name) + 1;
        if (memory_cache_read_constant(reader->pages, address, name, bytes) && memcmp(name, kinds[i].name, bytes) == 0)
            return kinds[i].kind;
    }
    return OBJECT_OTHER;
}

static enum object_kind kind_of_type(struct asyncio_reader *reader, uint64_t type)
{
    for (size_t i = 0; type && i < MAX_BASES; i++, type = asyncio_lasting_member(reader, type, PYTHON_TYPE_BASE)) {
        enum object_kind kind = kind_by_name(reader, type);
        if (kind == OBJECT_TASK || kind == OBJECT_FUTURE) {
            uint64_t bytes = kind == OBJECT_TASK ? reader->layout->task_bytes : reader->layout->future_bytes;
            return asyncio_lasting_member(reader, type, PYTHON_TYPE_BYTES) == bytes ? kind : OBJECT_UNUSUAL_FUTURE;
        }
        if (kind != OBJECT_OTHER)
            return kind;
    }
    return OBJECT_OTHER;
}

enum object_kind asyncio_kind(struct asyncio_reader *reader, uint64_t object)
{
    uint64_t type = asyncio_member(reader, object, PYTHON_OBJECT_TYPE);
    struct known_type *known = hash_table_find(reader->types, &type);
    if (known)
        return known->kind;
    if (!asyncio_lasting_member(reader, type, PYTHON_TYPE_NAME))
        return OBJECT_OTHER;
    size_t swapped_count = asyncio_swapped_count(reader);
    enum object_kind kind = kind_of_type(reader, type);
    if (!may_remember(reader, swapped_count))
        return OBJECT_OTHER;
    reader->met_unusual_future |= kind == OBJECT_UNUSUAL_FUTURE;
    if (reader->types->count < MAX_TYPES && (known = hash_table_insert(reader->types, &type, NULL)))
        known->kind = kind;
    return kind;
}

bool asyncio_string_is(struct asyncio_reader *reader, uint64_t object, const char *text)
{
    char found[MAX_NAME_BYTES];
    size_t length = strlen(text);
    return length <= sizeof(found) && asyncio_lasting_member(reader, object, PYTHON_OBJECT_SIZE) == length &&
           memory_cache_read(reader->lasting, object + reader->settings->layout.ascii_text, found, length) &&
           memcmp(found, text, length) == 0;
}

bool asyncio_text(struct asyncio_reader *reader, uint64_t object, char *text, size_t text_bytes)
{
    const uint64_t plain = PYTHON_STRING_COMPACT | PYTHON_STRING_ASCII;
    uint64_t length = asyncio_member(reader, object, PYTHON_OBJECT_SIZE);
    bool is_read = asyncio_kind(reader, object) == OBJECT_STRING && length < text_bytes &&
                   (asyncio_member(reader, object, PYTHON_STRING_STATE) >> reader->settings->layout.string_state_shift &
                    plain) == plain &&
                   memory_cache_read(reader->pages, object + reader->settings->layout.ascii_text, text, length);
    text[is_read ? length : 0] = '\0';
    return is_read;
}

uint64_t asyncio_integer(struct asyncio_reader *reader, uint64_t object)
{
    enum {
        DIGIT_BITS = 30,
        FLAG_BITS = 3 /* below the count of digits, from 3.12 */
    };
    uint32_t digits[2] = {0};
    uint64_t count =
        asyncio_member(reader, object, PYTHON_OBJECT_SIZE) >> (reader->settings->minor > 11 ? FLAG_BITS : 0);
    if (asyncio_kind(reader, object) != OBJECT_INTEGER ||
        !memory_cache_read(reader->pages, python_member(&reader->settings->layout, object, PYTHON_INTEGER_DIGITS),
                           digits, MIN(count, 2) * sizeof(*digits)))
        return 0;
    return (uint64_t)digits[1] << DIGIT_BITS | digits[0];
}

/* Of a dictionary. An entry is a key and its value, after a hash unless all keys are strings. */
struct entries {
    uint64_t first_key;
    uint64_t bytes;
    uint64_t count;
};

static struct entries find_entries(const struct asyncio_reader *reader, struct memory_cache *cache, uint64_t keys)
{
    if (reader->settings->minor < PYTHON_LIGHT_FRAMES_MINOR) {
        struct {
            uint64_t references, slots, lookup, usable, count;
        } old;
        if (!memory_cache_read(cache, keys, &old, sizeof(old)))
            return (struct entries){0};
        uint64_t slot_bytes = old.slots <= UINT8_MAX ? 1 : old.slots <= UINT16_MAX ? 2 : 4;
        return (struct entries){keys + sizeof(old) + old.slots * slot_bytes + 8, 24, MIN(old.count, MAX_KEYS)};
    }
    struct {
        uint64_t references;
        uint8_t slots_log2, index_bytes_log2, has_only_strings;
        uint64_t usable, count;
    } head;
    if (!memory_cache_read(cache, keys, &head, sizeof(head)) || head.index_bytes_log2 > 32)
        return (struct entries){0};
    uint64_t bytes = head.has_only_strings ? 16 : 24;
    return (struct entries){keys + sizeof(head) + (UINT64_C(1) << head.index_bytes_log2) + bytes - 16, bytes,
                            MIN(head.count, MAX_KEYS)};
}

size_t asyncio_dict_values(struct asyncio_reader *reader, uint64_t dict, uint64_t *values, size_t max_count)
{
    if (asyncio_kind(reader, dict) != OBJECT_DICT)
        return 0;
    struct entries entries = find_entries(reader, reader->pages, asyncio_member(reader, dict, PYTHON_DICT_KEYS));
    size_t count = 0;
    for (uint64_t i = 0; i < entries.count && count < max_count; i++) {
        values[count] = asyncio_word(reader, entries.first_key + i * entries.bytes + 8);
        count += values[count] != 0;
    }
    return count;
}

/* `values` is 0 unless they are kept apart from the keys, as an instance's are. */
static uint64_t find_value(struct asyncio_reader *reader, uint64_t keys, uint64_t values, const char *key)
{
    struct memory_cache *cache = values ? reader->lasting : reader->pages;
    struct entries entries = find_entries(reader, cache, keys);
    uint16_t *hint = &reader->key_hints[(uintptr_t)key % ARRAY_LENGTH(reader->key_hints)];
    size_t swapped_counts[] = {reader->pages->swapped_count, reader->lasting->swapped_count};
    for (uint64_t i = 0; i < entries.count && !is_overdue(reader); i++) {
        uint64_t index = (*hint + i) % entries.count, entry = entries.first_key + index * entries.bytes;
        if (asyncio_string_is(reader, memory_cache_number(cache, entry, sizeof(uint64_t)), key)) {
            *hint = (uint16_t)index;
            /* The other keys do not matter. */
            reader->pages->swapped_count = swapped_counts[0];
            reader->lasting->swapped_count = swapped_counts[1];
            return asyncio_word(reader, values ? values + reader->layout->values_start + index * 8 : entry + 8);
        }
    }
    return 0;
}

uint64_t asyncio_dict_get(struct asyncio_reader *reader, uint64_t dict, const char *key)
{
    if (asyncio_kind(reader, dict) != OBJECT_DICT)
        return 0;
    return find_value(reader, asyncio_member(reader, dict, PYTHON_DICT_KEYS),
                      asyncio_member(reader, dict, PYTHON_DICT_VALUES), key);
}

/* Until something asks for an instance's dictionary it has only values, whose keys are its class's. */
static uint64_t find_bare_values(struct asyncio_reader *reader, uint64_t object, uint64_t type, uint64_t dict)
{
    enum {
        VALUES_BEFORE_OBJECT = 32,
        VALUES_ARE_VALID = 3
    };
    if (reader->settings->minor == 11)
        return asyncio_word(reader, object - VALUES_BEFORE_OBJECT);
    if (reader->settings->minor == 12)
        return dict % 2 ? dict + 1 : 0;
    if (!(asyncio_lasting_member(reader, type, PYTHON_TYPE_FLAGS) & FLAG_INLINE_VALUES))
        return 0;
    uint64_t values = object + asyncio_lasting_member(reader, type, PYTHON_TYPE_BYTES);
    return memory_cache_number(reader->pages, values + VALUES_ARE_VALID, 1) ? values : 0;
}

static uint64_t search_slots(struct asyncio_reader *reader, uint64_t type, const char *name)
{
    struct {
        uint64_t name, type, offset, flags, documentation;
    } member;
    char found[MAX_NAME_BYTES];
    size_t bytes = MIN(strlen(name) + 1, sizeof(found));
    for (size_t i = 0; type && i < MAX_BASES; i++, type = asyncio_lasting_member(reader, type, PYTHON_TYPE_BASE)) {
        uint64_t members = asyncio_lasting_member(reader, type, PYTHON_TYPE_MEMBERS);
        for (size_t k = 0;
             members && k < MAX_SLOTS &&
             memory_cache_read_constant(reader->pages, members + k * sizeof(member), &member, sizeof(member)) &&
             member.name;
             k++) {
            if (memory_cache_read_constant(reader->pages, member.name, found, bytes) && memcmp(found, name, bytes) == 0)
                return member.offset;
        }
    }
    return 0;
}

/* For a class with __slots__. */
static uint64_t find_slot(struct asyncio_reader *reader, uint64_t type, const char *name)
{
    struct known_slot_key key = {type, name};
    struct known_slot *known = hash_table_find(reader->slots, &key);
    if (known || !type || reader->slots->count >= MAX_TYPES)
        return known ? known->offset : 0;
    size_t swapped_count = asyncio_swapped_count(reader);
    uint64_t offset = search_slots(reader, type, name);
    if (may_remember(reader, swapped_count) && (known = hash_table_insert(reader->slots, &key, NULL)))
        known->offset = offset;
    return offset;
}

uint64_t asyncio_attribute(struct asyncio_reader *reader, uint64_t object, const char *name)
{
    /* With the GIL, the collector's links lie in between. */
    uint64_t dict_before_object = reader->settings->layout.object_extra ? 8 : 24;
    uint64_t type = asyncio_member(reader, object, PYTHON_OBJECT_TYPE), slot = find_slot(reader, type, name);
    if (slot)
        return asyncio_word(reader, object + slot);
    if (!(asyncio_lasting_member(reader, type, PYTHON_TYPE_FLAGS) & FLAG_MANAGED_DICT)) {
        int64_t offset = (int64_t)asyncio_lasting_member(reader, type, PYTHON_TYPE_DICT_OFFSET);
        return offset > 0 ? asyncio_dict_get(reader, asyncio_word(reader, object + (uint64_t)offset), name) : 0;
    }
    uint64_t dict = asyncio_word(reader, object - dict_before_object);
    uint64_t values = find_bare_values(reader, object, type, dict);
    return values ? find_value(reader, memory_cache_number(reader->lasting, type + reader->layout->type_keys, 8),
                               values, name)
                  : asyncio_dict_get(reader, dict, name);
}

static size_t read_set(struct asyncio_reader *reader, uint64_t set, uint64_t *items, size_t max_count)
{
    uint64_t table = asyncio_member(reader, set, PYTHON_SET_TABLE), mask = asyncio_member(reader, set, PYTHON_SET_MASK);
    size_t count = 0;
    struct {
        uint64_t key;
        int64_t hash; /* -1 once it is removed */
    } slot;
    for (uint64_t i = 0; i <= MIN(mask, MAX_SET_SLOTS) && count < max_count; i++) {
        if (!memory_cache_read(reader->pages, table + i * sizeof(slot), &slot, sizeof(slot)))
            break;
        if (slot.key && slot.hash != -1)
            items[count++] = slot.key;
    }
    return count;
}

size_t asyncio_items(struct asyncio_reader *reader, uint64_t object, uint64_t *items, size_t max_count)
{
    enum object_kind kind = asyncio_kind(reader, object);
    if (kind == OBJECT_SET)
        return read_set(reader, object, items, max_count);
    if (kind != OBJECT_TUPLE && kind != OBJECT_LIST)
        return 0;
    uint64_t size = asyncio_member(reader, object, PYTHON_OBJECT_SIZE), count = MIN(size, max_count);
    uint64_t first = kind == OBJECT_LIST ? asyncio_member(reader, object, PYTHON_LIST_ITEMS) + (size - count) * 8
                                         : object + reader->layout->tuple_items;
    return memory_cache_read(reader->pages, first, items, count * sizeof(*items)) ? count : 0;
}
