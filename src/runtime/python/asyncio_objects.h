/* Reads the objects that tasks are made of, from a process that goes on changing them. All give 0 for what is missing,
 * unreadable or of another kind. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "process/memory_cache.h"
#include "runtime/python/asyncio_layout.h"

enum object_kind {
    OBJECT_OTHER,
    OBJECT_NONE,
    OBJECT_INTEGER,
    OBJECT_STRING,
    OBJECT_TUPLE,
    OBJECT_LIST,
    OBJECT_SET,
    OBJECT_DICT,
    OBJECT_FUNCTION,
    OBJECT_BUILT_IN,
    OBJECT_METHOD,
    OBJECT_PARTIAL,
    OBJECT_WEAK_REFERENCE,
    OBJECT_COROUTINE, /* or an asynchronous generator */
    OBJECT_GENERATOR,
    OBJECT_AWAITABLE, /* stands for the coroutine in its first member */
    OBJECT_FUTURE_ITERATOR,
    OBJECT_FUTURE,
    OBJECT_TASK,
    OBJECT_UVLOOP_TRANSPORT,
    OBJECT_UVLOOP_SERVER,
    OBJECT_UNUSUAL_FUTURE, /* or task, of a build with another layout */
};

struct known_type {
    uint64_t address;
    enum object_kind kind;
};

struct known_slot {
    struct known_slot_key {
        uint64_t type;
        const char *name;
    } key;
    uint64_t offset; /* 0 if the class has no such slot */
};

struct asyncio_reader {
    struct memory_cache *pages;
    struct memory_cache *lasting; /* for classes and names, which need not expire during a reading */
    const struct python_settings *settings;
    const struct asyncio_layout *layout;
    struct hash_table *types; /* of struct known_type */
    struct hash_table *slots; /* of struct known_slot */
    uint16_t key_hints[64];   /* where a name was last found among some keys */
    bool met_unusual_future;
};

static inline uint64_t asyncio_word(struct asyncio_reader *reader, uint64_t address)
{
    return memory_cache_number(reader->pages, address, sizeof(uint64_t));
}

/* See python_member. */
static inline uint64_t asyncio_member(struct asyncio_reader *reader, uint64_t object, uint64_t offset)
{
    return asyncio_word(reader, python_member(&reader->settings->layout, object, offset));
}

/* Of a class or a name. */
static inline uint64_t asyncio_lasting_member(struct asyncio_reader *reader, uint64_t object, uint64_t offset)
{
    return memory_cache_number(reader->lasting, python_member(&reader->settings->layout, object, offset), 8);
}

/* What was read while this changed is incomplete. */
static inline size_t asyncio_swapped_count(const struct asyncio_reader *reader)
{
    return reader->pages->swapped_count + reader->lasting->swapped_count;
}

enum object_kind asyncio_kind(struct asyncio_reader *reader, uint64_t object);
/* For a string that lasts, such as a name. `text` is ASCII. */
bool asyncio_string_is(struct asyncio_reader *reader, uint64_t object, const char *text);
/* False unless it is ASCII and fits. */
bool asyncio_text(struct asyncio_reader *reader, uint64_t object, char *text, size_t text_bytes);
/* The low 60 bits of one that is not negative. */
uint64_t asyncio_integer(struct asyncio_reader *reader, uint64_t object);
uint64_t asyncio_dict_get(struct asyncio_reader *reader, uint64_t dict, const char *key);
/* Copies the first values of one that is no instance's, and returns how many. */
size_t asyncio_dict_values(struct asyncio_reader *reader, uint64_t dict, uint64_t *values, size_t max_count);
/* Of the instance itself, and not of its class. `name` is a constant. */
uint64_t asyncio_attribute(struct asyncio_reader *reader, uint64_t object, const char *name);
/* Copies the first items of a tuple or a set, or the last of a list, and returns how many. */
size_t asyncio_items(struct asyncio_reader *reader, uint64_t object, uint64_t *items, size_t max_count);
