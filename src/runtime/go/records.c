#include "runtime/go/records.h"

#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "process/proc_files.h"

#define MAX_DEPTH 1200
#define RECORDS_AT_ONCE 128
/* Ends the walk of a list that is damaged into a circle. */
#define MAX_WALK 2000000

/* The runtime's `bucket`. Its stack follows, and then its counts. */
struct record_head {
    uint64_t next_of_hash;
    uint64_t next;
    uint64_t kind;
    uint64_t hash;
    uint64_t block_bytes;
    uint64_t depth;
};

struct memory_counts {
    uint64_t allocations, frees, allocated_bytes, freed_bytes;
};

union counts {
    /* As of the last garbage collection, and what the next three will add. */
    struct memory_counts memory[4];
    struct {
        double count;
        int64_t ticks;
    } mutex;
};

/* A record has an address for each inlined function too. Naming the first of them brings back the others. */
struct place {
    uint64_t address;
    uint64_t digests[3]; /* of its functions and lines: all, without the innermost, and without two */
};

/* Once the list is full, the records of one block size share an entry under [overflow], and each costs only the
 * address of its counts. */
struct pool {
    uint64_t block_bytes;
    size_t entry;
    ARRAY_OF(uint64_t) counts_addresses;
};

void go_records_init(struct go_records *records, enum go_record_kind kind, size_t max_bytes)
{
    *records = (struct go_records){.kind = kind,
                                   .max_bytes = max_bytes,
                                   .places = HASH_TABLE_OF(struct place, address),
                                   .pools = HASH_TABLE_OF(struct pool, block_bytes)};
}

void go_records_clear(struct go_records *records)
{
    array_clear(&records->list);
    for (size_t i = 0; i < records->pools.count; i++) {
        struct pool *pool = hash_table_at(&records->pools, i);
        array_clear(&pool->counts_addresses);
    }
    hash_table_clear(&records->pools);
    sample_set_free(records->store);
    hash_table_clear(&records->places);
}

static void digest_frames(void *context, size_t index UNUSED, const struct go_frame *frames, size_t count)
{
    struct place *place = context;
    uint64_t digest = 0;
    while (count--) {
        digest =
            XXH3_64bits_withSeed(frames[count].function, strlen(frames[count].function), digest + frames[count].line);
        if (count < ARRAY_LENGTH(place->digests))
            place->digests[count] = digest;
    }
}

static struct place find_place(struct go_records *records, const struct go_program *program, uint64_t address)
{
    bool created;
    struct place *place = hash_table_insert(&records->places, &address, &created);
    if (place && created)
        go_table_describe(program->table, &address, 1, digest_frames, place);
    return place ? *place : (struct place){0};
}

static uint32_t read_stack(struct go_records *records, const struct go_program *program, uint64_t address, size_t depth)
{
    uint64_t returns[MAX_DEPTH];
    struct frame frames[MAX_DEPTH];
    if (!proc_read_memory(program->tid, address, returns, depth * sizeof(*returns)))
        depth = 0;
    size_t count = 0;
    struct place callee = {0};
    for (size_t i = 0; i < depth; i++) {
        uint64_t call = returns[i] - 1 - program->bias;
        struct place place = find_place(records, program, call);
        /* Without any digest it is a mark of the runtime's own, or not Go code. Two allows for an elided wrapper. */
        if (place.digests[0] && place.digests[0] != callee.digests[1] && place.digests[0] != callee.digests[2])
            frames[count++] = (struct frame){program->source, call};
        callee = place;
    }
    return count ? sample_set_add_stack(records->store, (struct stack){frames, count})
                 : sample_set_add_marker(records->store, MARKER_UNKNOWN);
}

static bool read_head(const struct go_records *records, uint32_t tid, uint64_t address, struct record_head *head)
{
    return address && address % 8 == 0 && proc_read_memory(tid, address, head, sizeof(*head)) &&
           head->kind == records->kind && head->depth <= MAX_DEPTH && head->next % 8 == 0;
}

/* These two count records. */

static size_t room_in_list(const struct go_records *records)
{
    size_t most = records->max_bytes / 2 / sizeof(struct go_record);
    return most - MIN(most, records->list.count);
}

static size_t room_in_pools(const struct go_records *records)
{
    size_t most_bytes = records->max_bytes / 2;
    return (most_bytes - MIN(most_bytes, records->pooled_bytes)) / sizeof(uint64_t);
}

static bool add_to_pool(struct go_records *records, const struct go_record *record)
{
    if (!room_in_pools(records) || !array_reserve(&records->list, records->list.count + 1))
        return false;
    bool created;
    struct pool *pool = hash_table_insert(&records->pools, &record->block_bytes, &created);
    if (!pool)
        return false;
    if (created) {
        pool->entry = records->list.count++;
        records->list.items[pool->entry] = (struct go_record){
            .block_bytes = record->block_bytes, .stack = sample_set_add_marker(records->store, MARKER_OVERFLOW)};
        records->pooled_bytes += sizeof(*pool) + sizeof(*record);
    }
    records->pooled_bytes += sizeof(uint64_t);
    return array_push(&pool->counts_addresses, record->counts_address);
}

static bool add_record(struct go_records *records, const struct go_program *program, uint64_t address)
{
    struct record_head head;
    if (!read_head(records, program->tid, address, &head))
        return true;
    uint64_t stack_address = address + sizeof(head);
    struct go_record record = {.counts_address = stack_address + head.depth * sizeof(uint64_t),
                               .block_bytes = head.block_bytes};
    if (!room_in_list(records))
        return add_to_pool(records, &record);
    record.stack = read_stack(records, program, stack_address, head.depth);
    return array_push(&records->list, record);
}

/* The oldest come first, since a record that is hit often is made early. */
static void read_new_records(struct go_records *records, const struct go_program *program, uint64_t newest)
{
    ARRAY_OF(uint64_t) ring = {0};
    size_t room = room_in_list(records) + room_in_pools(records), found = 0;
    struct record_head head;
    uint64_t address = newest;
    for (; room && found < MAX_WALK && address != records->newest && read_head(records, program->tid, address, &head);
         address = head.next) {
        if (ring.count == room)
            ring.items[found % room] = address;
        else if (!array_push(&ring, address))
            break;
        found++;
    }
    records->overflowed |=
        found > ring.count || (address != records->newest && read_head(records, program->tid, address, &head));
    for (size_t i = 1; i <= ring.count; i++)
        records->overflowed |= !add_record(records, program, ring.items[(found - i) % ring.count]);
    array_clear(&ring);
    records->newest = newest;
    if (hash_table_bytes(&records->places) > records->max_bytes / 4)
        hash_table_clear(&records->places);
}

/* A read can fall between the two steps in which the runtime moves a count, so the totals never go down. */
static void take_counts(struct go_records *records, struct go_record *record, const union counts *counts)
{
    if (records->kind == GO_RECORD_MUTEX) {
        record->values[GO_COUNT] =
            counts->mutex.count > 0 && counts->mutex.count < 1e18 ? (uint64_t)counts->mutex.count : 0;
        record->values[GO_TICKS] = (uint64_t)MAX(counts->mutex.ticks, 0);
        return;
    }
    struct memory_counts sum = {0};
    for (size_t cycle = 0; cycle < ARRAY_LENGTH(counts->memory); cycle++) {
        sum.allocations += counts->memory[cycle].allocations;
        sum.allocated_bytes += counts->memory[cycle].allocated_bytes;
    }
    if (sum.allocations * record->block_bytes != sum.allocated_bytes) {
        records->has_unknown_layout |= !record->values[GO_COUNT] && sum.allocated_bytes % MAX(record->block_bytes, 1);
        return;
    }
    record->values[GO_COUNT] = MAX(record->values[GO_COUNT], sum.allocations);
    record->values[GO_LIVE_COUNT] =
        counts->memory[0].allocations - MIN(counts->memory[0].frees, counts->memory[0].allocations);
    records->has_collected |= counts->memory[0].allocations > 0;
}

static bool fetch_counts(const struct go_records *records, uint32_t tid, const uint64_t *addresses, size_t count,
                         union counts *counts)
{
    size_t bytes = records->kind == GO_RECORD_MUTEX ? sizeof(counts->mutex) : sizeof(counts->memory);
    struct iovec local[RECORDS_AT_ONCE], remote[RECORDS_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        local[i] = (struct iovec){&counts[i], bytes};
        remote[i] = (struct iovec){(void *)addresses[i], bytes};
    }
    return process_vm_readv((pid_t)tid, local, count, remote, count, 0) == (ssize_t)(count * bytes);
}

static void add_counts(enum go_record_kind kind, uint64_t block_bytes, union counts *sum, const union counts *counts)
{
    if (kind == GO_RECORD_MUTEX) {
        sum->mutex.count += counts->mutex.count;
        sum->mutex.ticks += MIN(MAX(counts->mutex.ticks, 0), INT64_MAX - sum->mutex.ticks);
        return;
    }
    for (size_t cycle = 0; cycle < ARRAY_LENGTH(sum->memory); cycle++) {
        sum->memory[cycle].allocations += counts->memory[cycle].allocations;
        sum->memory[cycle].frees += counts->memory[cycle].frees;
        /* Derived, so that one record that is caught between two steps does not hold up the whole pool. */
        sum->memory[cycle].allocated_bytes = sum->memory[cycle].allocations * block_bytes;
    }
}

static bool read_pool(struct go_records *records, uint32_t tid, const struct pool *pool)
{
    union counts counts[RECORDS_AT_ONCE], sum = {0};
    for (size_t first = 0; first < pool->counts_addresses.count; first += RECORDS_AT_ONCE) {
        size_t count = MIN(RECORDS_AT_ONCE, pool->counts_addresses.count - first);
        if (!fetch_counts(records, tid, pool->counts_addresses.items + first, count, counts))
            return false;
        for (size_t i = 0; i < count; i++)
            add_counts(records->kind, pool->block_bytes, &sum, &counts[i]);
    }
    take_counts(records, &records->list.items[pool->entry], &sum);
    return true;
}

static bool read_counts(struct go_records *records, uint32_t tid)
{
    size_t single_count = records->list.count - records->pools.count; /* the pools' entries come last */
    for (size_t first = 0; first < single_count; first += RECORDS_AT_ONCE) {
        union counts counts[RECORDS_AT_ONCE];
        uint64_t addresses[RECORDS_AT_ONCE];
        size_t count = MIN(RECORDS_AT_ONCE, single_count - first);
        for (size_t i = 0; i < count; i++)
            addresses[i] = records->list.items[first + i].counts_address;
        if (!fetch_counts(records, tid, addresses, count, counts))
            return false;
        for (size_t i = 0; i < count; i++)
            take_counts(records, &records->list.items[first + i], &counts[i]);
    }
    for (size_t i = 0; i < records->pools.count; i++)
        if (!read_pool(records, tid, hash_table_at(&records->pools, i)))
            return false;
    return true;
}

bool go_records_read(struct go_records *records, const struct go_program *program, const uint64_t *candidates,
                     size_t candidate_count)
{
    bool readable = false;
    for (size_t i = 0; i < candidate_count; i++) {
        uint64_t newest;
        struct record_head head;
        if (!proc_read_memory(program->tid, candidates[i] + program->bias, &newest, sizeof(newest)))
            continue;
        readable = true;
        if (!read_head(records, program->tid, newest, &head))
            continue;
        if (!records->store && !(records->store = sample_set_new(records->max_bytes)))
            return false;
        read_new_records(records, program, newest);
        break;
    }
    return readable && read_counts(records, program->tid);
}
