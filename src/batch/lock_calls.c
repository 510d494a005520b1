#include "batch/lock_calls.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/hash_table.h"
#include "base/macros.h"
#include "model/wait_names.h"

#define MAX_CALLS 512
#define MAX_WRAPPER_DEPTH 3
#define MAX_WRAPPER_CALLS 8
/* About 1 MiB together. */
#define MAX_FRAMES 4096
#define MAX_CALLEES 16384
/* Debug files may have brought better names by then. */
#define CACHE_LIFETIME_WINDOWS 64

enum effect {
    EFFECT_NONE,
    EFFECT_LOCKS,
    EFFECT_UNLOCKS
};

struct code_key {
    uint64_t owner;
    uint64_t address;
};

struct known_frame {
    struct code_key key;
    struct locking locking;
};

struct known_callee {
    struct code_key key;
    enum effect effect;
};

struct lock_calls {
    const char *const *lock_frames;
    size_t lock_frame_count;
    uint64_t window;
    struct hash_table frames;
    struct hash_table callees;
};

struct callee {
    enum effect effect;
    bool may_be_wrapper;
    size_t call_count;
    struct call_site calls[MAX_WRAPPER_CALLS + 1];
};

/* The functions that are this many wrappers below the one that was asked about. */
struct level {
    struct lock_calls *analysis;
    struct code_source *source;
    uint64_t owner;
    unsigned depth;
    ARRAY_OF(uint64_t) addresses;
    struct callee *callees;
};

struct lock_calls *lock_calls_new(const char *const *lock_frames, size_t lock_frame_count)
{
    struct lock_calls *analysis = malloc(sizeof(*analysis));
    if (analysis) {
        *analysis = (struct lock_calls){lock_frames, lock_frame_count, 0, HASH_TABLE_OF(struct known_frame, key),
                                        HASH_TABLE_OF(struct known_callee, key)};
    }
    return analysis;
}

static void forget(struct lock_calls *analysis)
{
    hash_table_clear(&analysis->frames);
    hash_table_clear(&analysis->callees);
}

void lock_calls_free(struct lock_calls *analysis)
{
    if (analysis)
        forget(analysis);
    free(analysis);
}

void lock_calls_begin_window(struct lock_calls *analysis)
{
    if (++analysis->window % CACHE_LIFETIME_WINDOWS == 0)
        forget(analysis);
}

bool lock_calls_sounds_like_locking(const char *function)
{
    return strcasestr(function, "lock") || strcasestr(function, "acquire");
}

/* Without a build id, nothing shows that a later window's source is the same code. */
static uint64_t owner_of(const struct lock_calls *analysis, const struct code_source *source)
{
    if (!source->build_id[0])
        return XXH3_64bits_withSeed(&(uintptr_t){(uintptr_t)source}, sizeof(uintptr_t), analysis->window);
    return XXH3_64bits_withSeed(source->path, strlen(source->path),
                                XXH3_64bits(source->build_id, strlen(source->build_id)));
}

static struct code_key key_at(const struct level *level, uint64_t address)
{
    return (struct code_key){level->owner + level->depth, address};
}

static void want_callees(struct level *level, const struct call_site *calls, size_t count)
{
    for (size_t i = 0; i < count && level->addresses.count < MAX_CALLEES / 4; i++) {
        struct code_key key = key_at(level, calls[i].target);
        if (!hash_table_find(&level->analysis->callees, &key))
            (void)array_push(&level->addresses, calls[i].target);
    }
}

static struct locking sum_up(const struct level *level, const struct call_site *calls, size_t count, uint64_t address)
{
    struct locking locking = {0};
    for (size_t i = 0; i < count; i++) {
        struct code_key key = key_at(level, calls[i].target);
        const struct known_callee *known = hash_table_find(&level->analysis->callees, &key);
        enum effect effect = known ? known->effect : EFFECT_NONE;
        if (calls[i].address == address)
            locking.callee = calls[i].target;
        if (calls[i].address < address)
            locking.held = MAX(0, locking.held + (effect == EFFECT_LOCKS) - (effect == EFFECT_UNLOCKS));
        locking.unlocks |= effect == EFFECT_UNLOCKS;
        locking.ends_by_unlocking |= effect == EFFECT_UNLOCKS && calls[i].is_last;
        if (effect == EFFECT_LOCKS && locking.lock_count < ARRAY_LENGTH(locking.lock_sites))
            locking.lock_sites[locking.lock_count++] = calls[i].address;
    }
    return locking;
}

/* Below the first level, only its name makes a function worth a look. */
static void judge_name(void *context, size_t index, const struct code_line *lines, size_t line_count)
{
    struct level *level = context;
    const char *outermost = lines[line_count - 1].function;
    char name[256];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(outermost, "@"), outermost);
    enum wait_role role = wait_role_of(name, level->analysis->lock_frames, level->analysis->lock_frame_count);
    struct callee *callee = &level->callees[index];
    if (strcasestr(name, "unlock"))
        callee->effect = EFFECT_UNLOCKS;
    else if (role == WAIT_ROLE_LOCK || role == WAIT_ROLE_APPLICATION_LOCK)
        callee->effect = EFFECT_LOCKS;
    else if (level->depth < MAX_WRAPPER_DEPTH)
        callee->may_be_wrapper = !level->depth || lock_calls_sounds_like_locking(name);
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static size_t keep_distinct(uint64_t *addresses, size_t count)
{
    if (count)
        qsort(addresses, count, sizeof(*addresses), compare_addresses);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (!distinct || addresses[distinct - 1] != addresses[i])
            addresses[distinct++] = addresses[i];
    }
    return distinct;
}

/* For the next few of the level's functions, since each question is a round trip to the parser. */
static void prefetch_wrappers(const struct level *level, size_t first, size_t count)
{
    uint64_t addresses[CODE_MAX_PREFETCHED];
    size_t wanted = 0;
    for (size_t i = first; i < MIN(count, first + CODE_MAX_PREFETCHED); i++)
        if (level->callees[i].may_be_wrapper)
            addresses[wanted++] = level->addresses.items[i];
    if (level->source->ops->prefetch_calls)
        level->source->ops->prefetch_calls(level->source, addresses, wanted, ARRAY_LENGTH(level->callees->calls));
}

/* Finds the effect of each wanted function. Names are asked for together, since a question reads a whole table. */
static void learn(struct level *level)
{
    struct code_source *source = level->source;
    const uint64_t *addresses = level->addresses.items;
    size_t count = keep_distinct(level->addresses.items, level->addresses.count);
    level->callees = addresses && count ? calloc(count, sizeof(*level->callees)) : NULL;
    if (!level->callees) {
        array_clear(&level->addresses);
        return;
    }
    source->ops->describe(source, addresses, count, judge_name, level);

    struct level below = {level->analysis, source, level->owner, .depth = level->depth + 1};
    for (size_t i = 0; i < count; i++) {
        struct callee *callee = &level->callees[i];
        if (i % CODE_MAX_PREFETCHED == 0)
            prefetch_wrappers(level, i, count);
        size_t calls = callee->may_be_wrapper
                           ? source->ops->list_calls(source, addresses[i], callee->calls, ARRAY_LENGTH(callee->calls))
                           : 0;
        callee->call_count = calls <= MAX_WRAPPER_CALLS ? calls : 0;
        want_callees(&below, callee->calls, callee->call_count);
    }
    learn(&below);

    for (size_t i = 0; i < count; i++) {
        struct callee *callee = &level->callees[i];
        /* A wrapper does only one of the two. */
        struct locking wrapper = sum_up(&below, callee->calls, callee->call_count, 0);
        if ((wrapper.lock_count > 0) != wrapper.unlocks)
            callee->effect = wrapper.unlocks ? EFFECT_UNLOCKS : EFFECT_LOCKS;
        struct code_key key = key_at(level, addresses[i]);
        struct known_callee *known = hash_table_insert(&level->analysis->callees, &key, NULL);
        if (known)
            known->effect = callee->effect;
    }
    free(level->callees);
    array_clear(&level->addresses);
}

static void make_room(struct lock_calls *analysis)
{
    if (analysis->frames.count >= MAX_FRAMES || analysis->callees.count >= MAX_CALLEES)
        forget(analysis);
}

static int compare_sources(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct frame *)left)->source, b = (uintptr_t)((const struct frame *)right)->source;
    return (a > b) - (a < b);
}

static void prefetch_frames(const struct level *level, const struct frame *frames, size_t count)
{
    uint64_t addresses[CODE_MAX_PREFETCHED];
    size_t wanted = 0;
    for (size_t i = 0; i < MIN(count, CODE_MAX_PREFETCHED); i++)
        if (!hash_table_find(&level->analysis->frames, &(struct code_key){level->owner, frames[i].address}))
            addresses[wanted++] = frames[i].address;
    if (level->source->ops->prefetch_calls)
        level->source->ops->prefetch_calls(level->source, addresses, wanted, MAX_CALLS);
}

/* All of `frames` have one source. */
static void prepare_source(struct lock_calls *analysis, const struct frame *frames, size_t count,
                           struct call_site *calls)
{
    struct code_source *source = frames[0].source;
    struct level level = {analysis, source, owner_of(analysis, source), .depth = 0};
    for (size_t i = 0; i < count && analysis->callees.count < MAX_CALLEES; i++) {
        if (i % CODE_MAX_PREFETCHED == 0)
            prefetch_frames(&level, frames + i, count - i);
        if (hash_table_find(&analysis->frames, &(struct code_key){level.owner, frames[i].address}))
            continue;
        size_t call_count = source->ops->list_calls(source, frames[i].address, calls, MAX_CALLS);
        /* The level below has room for the calls of this many. */
        if (level.addresses.count + call_count > MAX_CALLS)
            learn(&level);
        want_callees(&level, calls, call_count);
    }
    learn(&level);
}

void lock_calls_prepare(struct lock_calls *analysis, struct frame *frames, size_t count)
{
    struct call_site *calls = count ? calloc(MAX_CALLS, sizeof(*calls)) : NULL;
    if (!calls)
        return;
    make_room(analysis);
    qsort(frames, count, sizeof(*frames), compare_sources);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && frames[end].source == frames[first].source)
            end++;
        prepare_source(analysis, frames + first, end - first, calls);
    }
    free(calls);
}

struct locking lock_calls_of_frame(struct lock_calls *analysis, struct frame frame)
{
    struct level level = {analysis, frame.source, owner_of(analysis, frame.source), .depth = 0};
    struct code_key key = {level.owner, frame.address};
    struct known_frame *known = hash_table_find(&analysis->frames, &key);
    if (known)
        return known->locking;
    make_room(analysis);

    struct call_site *calls = calloc(MAX_CALLS, sizeof(*calls));
    if (!calls)
        return (struct locking){0};
    size_t count = frame.source->ops->list_calls(frame.source, frame.address, calls, MAX_CALLS);
    want_callees(&level, calls, count);
    learn(&level);
    struct locking locking = sum_up(&level, calls, count, frame.address);
    free(calls);
    /* No calls is also what a file gives that cannot be read for the moment. */
    known = count ? hash_table_insert(&analysis->frames, &key, NULL) : NULL;
    if (known)
        known->locking = locking;
    return locking;
}
