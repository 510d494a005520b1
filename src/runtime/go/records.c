#include "runtime/go/records.h"

#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "process/proc_files.h"

#define MAX_DEPTH 1200
#define RECORDS_AT_ONCE 128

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

void go_records_init(struct go_records *records, enum go_record_kind kind, size_t max_bytes)
{
    *records =
        (struct go_records){.kind = kind, .max_bytes = max_bytes, .places = HASH_TABLE_OF(struct place, address)};
}

void go_records_clear(struct go_records *records)
{
    array_clear(&records->list);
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

static void read_new_records(struct go_records *records, const struct go_program *program, uint64_t newest)
{
    struct record_head head;
    for (uint64_t address = newest; address != records->newest && read_head(records, program->tid, address, &head);
         address = head.next) {
        uint64_t stack_address = address + sizeof(head);
        struct go_record record = {.counts_address = stack_address + head.depth * sizeof(uint64_t),
                                   .block_bytes = head.block_bytes};
        records->overflowed |= array_bytes(&records->list) > records->max_bytes / 2;
        if (records->overflowed)
            break;
        record.stack = read_stack(records, program, stack_address, head.depth);
        records->overflowed |= !array_push(&records->list, record);
    }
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

static bool read_counts(struct go_records *records, uint32_t tid)
{
    union counts counts[RECORDS_AT_ONCE];
    size_t bytes = records->kind == GO_RECORD_MUTEX ? sizeof(counts->mutex) : sizeof(counts->memory);
    for (size_t first = 0; first < records->list.count; first += RECORDS_AT_ONCE) {
        struct iovec local[RECORDS_AT_ONCE], remote[RECORDS_AT_ONCE];
        size_t count = MIN(RECORDS_AT_ONCE, records->list.count - first);
        for (size_t i = 0; i < count; i++) {
            local[i] = (struct iovec){&counts[i], bytes};
            remote[i] = (struct iovec){(void *)records->list.items[first + i].counts_address, bytes};
        }
        if (process_vm_readv((pid_t)tid, local, count, remote, count, 0) != (ssize_t)(count * bytes))
            return false;
        for (size_t i = 0; i < count; i++)
            take_counts(records, &records->list.items[first + i], &counts[i]);
    }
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
