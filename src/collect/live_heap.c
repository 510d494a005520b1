#include "collect/live_heap.h"

#include <math.h>

#include "collect/alloc_source.h"
#include "collect/sample_attributes.h"

/* A wrapper script outlives its program by about this at most. */
#define EXIT_TOGETHER_NS (100 * NS_PER_MS)
/* The recording may yet end because of an exit that lies this far before a window's end. */
#define EXIT_NOTICED_NS NS_PER_S
#define MAX_SLOTS (1U << 22)
#define SLOTS_AT_ONCE 512
/* Less is no more than the buffers that a healthy server has in hand. */
#define NOTABLE_UNSAMPLED_BYTES (16 << 20)

struct known_block {
    uint64_t id;
    struct sample_key key; /* in the store */
    uint32_t pid;
    bool is_sum; /* of a pool at the process's exit */
    bool in_own_table;
    bool in_any_table;
    bool doubted; /* events were lost in an earlier window, and no table has been read since */
    int64_t objects;
    int64_t bytes;
    uint64_t allocated_ns;
    uint64_t released_ns; /* or 0 */
};

struct read_program {
    uint32_t pid;
    bool by_events; /* it has ended, so its table could not be read */
    bool is_gone;   /* it ended within the window, and its blocks are only kept for the next */
    struct program *program;
    int64_t overflow[2];
    int64_t unsampled_bytes;
};

/* A process whose events no longer tell of every sampled block. */
struct thinned_process {
    uint32_t pid;
    uint64_t picked_ns; /* the last time */
    uint64_t summed_ns; /* or 0 */
};

struct table_entry {
    uint32_t pid;
    uint32_t source;
    uint64_t id;
    int64_t objects;
    int64_t bytes;
};

struct pool {
    struct pool_key {
        uint32_t pid;
        uint32_t pool;
        uint64_t source;
    } key;
    int64_t objects;
    int64_t bytes;
    int64_t picked_bytes; /* of the picks that have yet to get their share */
};

struct live_heap {
    size_t max_bytes;
    struct sample_set *store; /* its overflow counter also takes failed allocations, and goes to the next report */
    struct hash_table blocks;
    bool distrusted;
    struct hash_table programs;
    ARRAY_OF(struct table_entry) entries;
    struct hash_table pools;
    struct hash_table thinned;
};

struct live_heap *live_heap_new(size_t max_bytes)
{
    struct live_heap *heap = malloc(sizeof(*heap));
    if (!heap)
        return NULL;
    *heap = (struct live_heap){.max_bytes = max_bytes,
                               .store = sample_set_new(max_bytes / 2),
                               .blocks = HASH_TABLE_OF(struct known_block, id),
                               .programs = HASH_TABLE_OF(struct read_program, pid),
                               .pools = HASH_TABLE_OF(struct pool, key),
                               .thinned = HASH_TABLE_OF(struct thinned_process, pid)};
    if (heap->store)
        return heap;
    free(heap);
    return NULL;
}

static void forget_reading(struct live_heap *heap)
{
    for (size_t i = 0; i < heap->programs.count; i++)
        program_release(((struct read_program *)hash_table_at(&heap->programs, i))->program);
    hash_table_clear(&heap->programs);
    array_clear(&heap->entries);
    hash_table_clear(&heap->pools);
}

void live_heap_free(struct live_heap *heap)
{
    if (!heap)
        return;
    forget_reading(heap);
    hash_table_clear(&heap->blocks);
    hash_table_clear(&heap->thinned);
    sample_set_free(heap->store);
    free(heap);
}

static bool has_room(const struct live_heap *heap, size_t share)
{
    return heap->blocks.count < heap->max_bytes / share / (sizeof(struct known_block) * 3 / 2);
}

static struct known_block *add_block(struct live_heap *heap, const struct sample *sample)
{
    const struct alloc_marker_block *sampled = &sample->block.block;
    struct known_block *block = has_room(heap, 1) ? hash_table_insert(&heap->blocks, &sampled->id, NULL) : NULL;
    if (!block) {
        heap->distrusted = true;
        sample_set_counters(heap->store)->overflow += has_room(heap, 1);
        return NULL;
    }
    *block = (struct known_block){.id = sampled->id,
                                  .key = {.thread = sample_set_add_thread(heap->store, &sample->origin.thread),
                                          .stack = sample_set_add_stack(heap->store, sample->stack),
                                          .variant = alloc_source_of_block(sampled)},
                                  .pid = sample->origin.thread.process ? sample->origin.thread.process->pid : 0,
                                  .objects = (int64_t)alloc_marker_objects(sampled),
                                  .bytes = (int64_t)sampled->weight_bytes,
                                  .allocated_ns = sample->time_ns};
    sample_attributes_put(heap->store, &block->key, sample);
    return block;
}

void live_heap_add(struct live_heap *heap, const struct sample *sample)
{
    add_block(heap, sample);
    const struct process_identity *process = sample->origin.thread.process;
    if (sample->block.action != ALLOC_MARKER_PICKED || !process)
        return;
    struct thinned_process *thinned = hash_table_insert(&heap->thinned, &process->pid, NULL);
    if (thinned)
        thinned->picked_ns = sample->time_ns;
    sample_set_counters(heap->store)->overflow += !thinned;
}

void live_heap_release(struct live_heap *heap, const struct sample *sample)
{
    const struct alloc_marker_block *sampled = &sample->block.block;
    if (!sampled->address && alloc_marker_is_silent(sampled->id)) {
        struct known_block *sum = add_block(heap, sample);
        if (sum) {
            sum->is_sum = true;
            sum->objects = (int64_t)alloc_marker_size(sampled);
            struct thinned_process *thinned = hash_table_find(&heap->thinned, &sum->pid);
            if (thinned)
                thinned->summed_ns = sample->time_ns;
        }
        return;
    }
    struct known_block *block = hash_table_find(&heap->blocks, &sampled->id);
    if (!block || !sample->origin.thread.process || block->pid != sample->origin.thread.process->pid)
        return;
    /* While there is room its stack stays, for a forked child that still has the block. */
    if (has_room(heap, 8) || heap->programs.count)
        block->released_ns = sample->time_ns;
    else
        hash_table_remove(&heap->blocks, block);
}

void live_heap_distrust(struct live_heap *heap)
{
    heap->distrusted = true;
}

static struct pool *find_pool(const struct live_heap *heap, uint32_t pid, uint32_t source, uint64_t id)
{
    return alloc_marker_pool(id) ? hash_table_find(&heap->pools, &(struct pool_key){pid, alloc_marker_pool(id), source})
                                 : NULL;
}

static struct pool *add_to_pool(struct live_heap *heap, uint32_t pid, uint32_t source, uint64_t id, int64_t objects,
                                int64_t bytes)
{
    struct pool *pool = hash_table_insert(&heap->pools, &(struct pool_key){pid, alloc_marker_pool(id), source}, NULL);
    if (pool) {
        pool->objects += objects;
        pool->bytes += bytes;
    }
    return pool;
}

/* Takes from the pool the share of a pick of that weight, so that the last one leaves nothing. */
static void take_share(struct pool *pool, int64_t *objects, int64_t *bytes)
{
    int64_t weight = *bytes;
    double share = weight < pool->picked_bytes ? (double)weight / (double)pool->picked_bytes : 1;
    *objects = llround(share * (double)pool->objects);
    *bytes = llround(share * (double)pool->bytes);
    pool->objects -= *objects;
    pool->bytes -= *bytes;
    pool->picked_bytes -= weight;
}

/* False when there is no room. */
static bool keep_entry(struct live_heap *heap, struct table_entry entry)
{
    if (!alloc_marker_pool(entry.id))
        return array_push(&heap->entries, entry);
    struct pool *pool = add_to_pool(heap, entry.pid, entry.source, entry.id, entry.objects, entry.bytes);
    /* A sampler that never thins makes such an id by chance, and has an event for it. */
    bool has_event = !alloc_marker_is_silent(entry.id) || hash_table_find(&heap->blocks, &entry.id);
    if (pool && has_event && array_push(&heap->entries, entry))
        pool->picked_bytes += entry.bytes;
    return pool;
}

static void add_entry(struct live_heap *heap, struct read_program *reading, const struct alloc_marker_block *slot)
{
    struct table_entry entry = {reading->pid, alloc_source_of_block(slot), slot->id,
                                (int64_t)alloc_marker_objects(slot), (int64_t)slot->weight_bytes};
    bool fits = array_bytes(&heap->entries) + hash_table_bytes(&heap->pools) < heap->max_bytes / 2;
    if (slot->address < ALLOC_MARKER_FIRST_ADDRESS)
        return;
    if (entry.source != ALLOC_SOURCE_MALLOC)
        reading->program->measured_heaps |= ALLOC_SOURCE_BIT(entry.source);
    if (fits && keep_entry(heap, entry))
        return;
    sample_set_counters(heap->store)->overflow += fits;
    reading->overflow[0] += entry.objects;
    reading->overflow[1] += entry.bytes;
}

static bool read_table(struct live_heap *heap, struct read_program *reading)
{
    uint64_t address = program_alloc_state(reading->program);
    struct process_access *access = reading->program->access;
    struct alloc_marker_state state;
    if (!process_access_read(access, address, &state, sizeof(state)))
        return false;
    /* After an exec that the tracker has not heard of yet, this is some other memory. */
    if (state.status != ALLOC_MARKER_ACTIVE || state.slots_used > MAX_SLOTS)
        return false;
    struct alloc_marker_block slots[SLOTS_AT_ONCE];
    for (uint32_t first = 0; first < state.slots_used; first += SLOTS_AT_ONCE) {
        uint32_t count = MIN(SLOTS_AT_ONCE, state.slots_used - first);
        if (!process_access_read(access, state.slots_address + first * sizeof(*slots), slots, count * sizeof(*slots)))
            return false;
        for (uint32_t i = 0; i < count; i++)
            add_entry(heap, reading, &slots[i]);
    }
    return true;
}

bool live_heap_read(struct live_heap *heap, struct program *program, const struct window *window, uint64_t last_exit_ns)
{
    uint64_t end_ns = program->end_ns;
    bool ends_recording = window->ended_by_exit && program->exited && end_ns + EXIT_TOGETHER_NS >= last_exit_ns;
    bool is_gone = end_ns < window->end_ns && !ends_recording;
    if (program->start_ns >= window->end_ns ||
        (is_gone && !(program->exited && end_ns + EXIT_NOTICED_NS >= window->end_ns)))
        return true;
    struct read_program *reading = hash_table_insert(&heap->programs, &program->pid, NULL);
    if (!reading || (reading->program && !reading->is_gone))
        return reading;
    program_release(reading->program);
    reading->is_gone = is_gone;
    reading->program = program_hold(program);
    size_t entries = heap->entries.count, pools = heap->pools.count;
    reading->by_events = end_ns != PROGRAM_RUNNING || !read_table(heap, reading);
    /* Half a table, from a process that ended meanwhile, would count beside its events. */
    while (reading->by_events && heap->pools.count > pools)
        hash_table_remove(&heap->pools, hash_table_at(&heap->pools, heap->pools.count - 1));
    heap->entries.count = reading->by_events ? entries : heap->entries.count;
    return true;
}

static void add_live(struct sample_set *set, struct sample_key key, int64_t objects, int64_t bytes)
{
    int64_t *values = sample_set_values(set, key);
    values[ALLOC_VALUE_LIVE_OBJECTS] += objects;
    values[ALLOC_VALUE_LIVE_BYTES] += bytes;
}

/* Many blocks share a stack, so each key is carried over once. */
struct carried_key {
    struct sample_key from;
    struct sample_key to;
};

static struct sample_key carry(struct hash_table *carried, struct sample_set *set, const struct sample_set *store,
                               struct sample_key key)
{
    bool created;
    struct carried_key *entry = hash_table_insert(carried, &key, &created);
    if (entry && !created)
        return entry->to;
    key = sample_set_import(set, store, key);
    if (entry)
        entry->to = key;
    return key;
}

static void match_entry(struct live_heap *heap, const struct table_entry *entry, struct hash_table *carried,
                        struct sample_set *set)
{
    struct program *program = ((struct read_program *)hash_table_find(&heap->programs, &entry->pid))->program;
    struct known_block *block = hash_table_find(&heap->blocks, &entry->id);
    if (!block && has_room(heap, 1) && (block = hash_table_insert(&heap->blocks, &entry->id, NULL))) {
        block->key = (struct sample_key){.thread = program_add_first_thread(program, heap->store),
                                         .stack = sample_set_add_marker(heap->store, MARKER_BEFORE_ATTACH),
                                         .variant = entry->source};
        block->pid = entry->pid;
        block->objects = entry->objects;
        block->bytes = entry->bytes;
        block->allocated_ns = program->start_ns;
    }
    if (block) {
        block->in_any_table = true;
        block->in_own_table |= block->pid == entry->pid;
    }
    struct pool *pool = find_pool(heap, entry->pid, entry->source, entry->id);
    bool is_own = block && block->pid == entry->pid;
    if (is_own && !pool)
        return;
    struct sample_key key = block ? carry(carried, set, heap->store, block->key)
                                  : (struct sample_key){.stack = sample_set_add_marker(set, MARKER_OVERFLOW)};
    sample_set_counters(set)->overflow += !block && has_room(heap, 1);
    key.variant = entry->source;
    if (!is_own)
        key.thread = program_add_first_thread(program, set);
    int64_t objects = entry->objects, bytes = entry->bytes;
    if (pool)
        take_share(pool, &objects, &bytes);
    add_live(set, key, objects, bytes);
}

static bool was_live(const struct live_heap *heap, const struct known_block *block, uint64_t end_ns)
{
    const struct read_program *reading = hash_table_find(&heap->programs, &block->pid);
    if (!reading || reading->is_gone || block->allocated_ns >= end_ns ||
        block->allocated_ns < reading->program->start_ns)
        return false;
    if (block->released_ns)
        return block->released_ns >= end_ns;
    return block->in_own_table || reading->by_events;
}

/* Those of a pool count by their table, if that could be read. */
static bool counts_by_itself(const struct live_heap *heap, const struct known_block *block, uint64_t end_ns)
{
    return was_live(heap, block, end_ns) &&
           (!alloc_marker_pool(block->id) ||
            ((struct read_program *)hash_table_find(&heap->programs, &block->pid))->by_events);
}

/* A process that was killed gives no sums, and its picks keep their own weights. */
static void make_pools_of_exits(struct live_heap *heap, uint64_t end_ns)
{
    for (size_t i = 0; i < heap->blocks.count; i++) {
        const struct known_block *block = hash_table_at(&heap->blocks, i);
        if (block->is_sum && counts_by_itself(heap, block, end_ns) &&
            !add_to_pool(heap, block->pid, block->key.variant, block->id, block->objects, block->bytes))
            sample_set_counters(heap->store)->overflow++;
    }
    for (size_t i = 0; i < heap->blocks.count; i++) {
        const struct known_block *block = hash_table_at(&heap->blocks, i);
        struct pool *pool = find_pool(heap, block->pid, block->key.variant, block->id);
        if (pool && !block->is_sum && counts_by_itself(heap, block, end_ns))
            pool->picked_bytes += block->bytes;
    }
}

static void report_blocks(struct live_heap *heap, uint64_t end_ns, struct hash_table *carried, struct sample_set *set)
{
    make_pools_of_exits(heap, end_ns);
    for (size_t i = 0; i < heap->blocks.count; i++) {
        const struct known_block *block = hash_table_at(&heap->blocks, i);
        if (block->is_sum || !counts_by_itself(heap, block, end_ns))
            continue;
        struct sample_key key = carry(carried, set, heap->store, block->key);
        /* Its release may be among the lost events, so it is not to be shown as a leak of that stack. */
        if ((heap->distrusted || block->doubted) && !block->in_own_table && !block->released_ns)
            key.stack = sample_set_add_marker(set, MARKER_LOST);
        int64_t objects = block->objects, bytes = block->bytes;
        struct pool *pool = find_pool(heap, block->pid, block->key.variant, block->id);
        if (pool)
            take_share(pool, &objects, &bytes);
        add_live(set, key, objects, bytes);
    }
}

static void add_without_stack(struct sample_set *set, struct program *program, enum alloc_source source,
                              enum marker marker, int64_t objects, int64_t bytes)
{
    if (bytes) {
        struct sample_key key = {.thread = program_add_first_thread(program, set),
                                 .stack = sample_set_add_marker(set, marker),
                                 .variant = source};
        add_live(set, key, objects, bytes);
    }
}

static void add_gaps(const struct live_heap *heap, const struct read_program *reading, struct coverage *coverage)
{
    static const struct coverage_gap unsummed = {
        PROFILE_BIT(PROFILE_ALLOC), COVERAGE_PARTIAL,
        "its heap at exit, since it allocated too fast for every block to be reported and ended by a signal or _exit; "
        "that figure can be far too low or too high",
        "End the recording while it still runs, as with --duration"};
    static const struct coverage_gap unsampled = {
        PROFILE_BIT(PROFILE_ALLOC), COVERAGE_PARTIAL,
        "which functions allocated the live blocks under [unsampled]; they are a few among very many from the same "
        "call "
        "of the allocator",
        "Start it with QUARTET_ALLOC_INTERVAL=500KiB: below the default no stack is left out, which slows it"};
    const struct thinned_process *thinned = hash_table_find(&heap->thinned, &reading->pid);
    uint64_t start_ns = reading->program->start_ns;
    struct process_identity *process = program_identity(reading->program);
    if (reading->by_events && !reading->is_gone && thinned && thinned->picked_ns > start_ns &&
        thinned->summed_ns <= start_ns)
        coverage_add(coverage, process, &unsummed);
    if (reading->unsampled_bytes >= NOTABLE_UNSAMPLED_BYTES)
        coverage_add(coverage, process, &unsampled);
    process_identity_release(process);
}

/* No table vouches for such a block, but it is part of the heap at exit if the next window turns out to be the last. */
static bool awaits_last_window(const struct live_heap *heap, const struct known_block *block)
{
    const struct read_program *reading = hash_table_find(&heap->programs, &block->pid);
    return reading && reading->by_events && !block->released_ns;
}

static void evict(struct live_heap *heap, uint64_t end_ns)
{
    struct sample_set *fresh = sample_set_new(heap->max_bytes / 2);
    struct hash_table carried = HASH_TABLE_OF(struct carried_key, from);
    for (size_t i = heap->blocks.count; i--;) {
        struct known_block *block = hash_table_at(&heap->blocks, i);
        bool awaits = awaits_last_window(heap, block);
        block->doubted = awaits && (block->doubted || heap->distrusted);
        if (!block->in_any_table && !awaits && block->allocated_ns < end_ns && block->released_ns < end_ns) {
            hash_table_remove(&heap->blocks, block);
            continue;
        }
        block->in_any_table = block->in_own_table = false;
        if (fresh)
            block->key = carry(&carried, fresh, heap->store, block->key);
    }
    hash_table_clear(&carried);
    for (size_t i = heap->thinned.count; i--;) {
        struct thinned_process *thinned = hash_table_at(&heap->thinned, i);
        if (thinned->picked_ns < end_ns && !hash_table_find(&heap->programs, &thinned->pid))
            hash_table_remove(&heap->thinned, thinned);
    }
    if (fresh) {
        sample_set_free(heap->store);
        heap->store = fresh;
    }
}

static void add_all_live(struct live_heap *heap, const struct window *window, struct sample_set *set)
{
    struct hash_table carried = HASH_TABLE_OF(struct carried_key, from);
    for (size_t i = 0; i < heap->entries.count; i++)
        match_entry(heap, &heap->entries.items[i], &carried, set);
    report_blocks(heap, window->end_ns, &carried, set);
    hash_table_clear(&carried);
    for (size_t i = 0; i < heap->programs.count; i++) {
        const struct read_program *reading = hash_table_at(&heap->programs, i);
        add_without_stack(set, reading->program, ALLOC_SOURCE_MALLOC, MARKER_OVERFLOW, reading->overflow[0],
                          reading->overflow[1]);
    }
    for (size_t i = 0; i < heap->pools.count; i++) {
        const struct pool *pool = hash_table_at(&heap->pools, i);
        struct read_program *reading = hash_table_find(&heap->programs, &pool->key.pid);
        add_without_stack(set, reading->program, pool->key.source, MARKER_UNSAMPLED, pool->objects, pool->bytes);
        reading->unsampled_bytes += pool->bytes;
    }
    for (size_t i = 0; i < heap->programs.count; i++)
        add_gaps(heap, hash_table_at(&heap->programs, i), sample_set_coverage(set));
    sample_set_counters(set)->overflow += sample_set_counters(heap->store)->overflow;
}

void live_heap_report(struct live_heap *heap, const struct window *window, struct sample_set *set)
{
    add_all_live(heap, window, set);
    sample_set_counters(heap->store)->overflow = 0;
    evict(heap, window->end_ns);
    heap->distrusted = false;
    forget_reading(heap);
}

void live_heap_peek(struct live_heap *heap, const struct window *window, struct sample_set *set)
{
    add_all_live(heap, window, set);
    forget_reading(heap);
    for (size_t i = 0; i < heap->blocks.count; i++) {
        struct known_block *block = hash_table_at(&heap->blocks, i);
        block->in_any_table = block->in_own_table = false;
    }
}
