#include "runtime/go/records.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

/* Ends the walk of a list that is damaged into a circle. */
#define MAX_WALK 2000000
/* A window's end waits for a reading. */
#define LONGEST_WALK_NS (2 * NS_PER_S)
#define RECORDS_PER_CLOCK_READ 256
#define PAGE_BYTES 4096
#define WIDE_BLOCK_BYTES (32 * KIB)
#define CACHED_BLOCKS 29
/* Blocks are wide for as long as each of so many has served a record for every two KiB. */
#define BLOCKS_PER_REVIEW 64
#define DENSE_RECORD_BYTES (2 * KIB)
#define USUAL_RECORD_BYTES 160
/* A leak is few blocks beside the garbage of a long life, and matters more. */
#define LIVE_WEIGHT 256
/* No counter of the runtime's comes near it, and sums of such values cannot overflow. */
#define MAX_VALUE 4e18

/* The runtime's `bucket`. Its stack follows, and then its counts. */
struct record_head {
    uint64_t next_of_hash;
    uint64_t next;
    uint64_t kind;
    uint64_t hash;
    uint64_t block_bytes;
    uint64_t depth;
};

/* An allocation record has four cycles: as of the last garbage collection, and what the next three will add. Each is
 * {allocations, frees}; before Go 1.27, {allocated bytes, freed bytes} follow. */
#define CYCLES 4
#define MAX_CYCLE_WORDS 4

/* One pass over the list. */
struct walk {
    struct go_records *records;
    const struct go_program *program;
    int64_t rate;
    bool keeps_new;
    bool keeps_old; /* those above `lightest_class`, and `lightest_room` of that class */
    size_t lightest_class;
    size_t lightest_room;

    struct go_values rest;
    struct go_values rest_at_old_rate;
    size_t class_sizes[GO_WEIGHT_CLASSES];
    /* Records lie side by side, a dozen to a page, which costs little more to read than one of them. A long list
     * fills whole chunks of the runtime's, and is read several pages at a time. */
    struct memory_range blocks[CACHED_BLOCKS];
    uint8_t *block_copies; /* each of `block_bytes` */
    size_t block_bytes;
    size_t blocks_since_review;
    size_t records_since_review;
};

void go_records_init(struct go_records *records, enum go_record_kind kind, const struct go_variables *variables,
                     struct go_budget *budget)
{
    *records = (struct go_records){
        .kind = kind, .variables = variables, .budget = budget, .kept = HASH_TABLE_OF(struct go_record, address)};
    go_stacks_init(&records->stacks);
}

static void charge(struct go_records *records)
{
    size_t bytes = hash_table_bytes(&records->kept) + hash_table_bytes(&records->stacks.nodes);
    records->budget->used_bytes += bytes - records->charged_bytes;
    records->budget->list_count += (size_t)(bytes > 0) - (size_t)(records->charged_bytes > 0);
    records->charged_bytes = bytes;
}

void go_records_clear(struct go_records *records)
{
    hash_table_clear(&records->kept);
    go_stacks_clear(&records->stacks);
    charge(records);
}

/* A part of what the others leave, so that a later list finds room too, and so that one more growth of the tables
 * still fits. */
static size_t share_bytes(const struct go_records *records)
{
    size_t others_bytes = records->budget->used_bytes - records->charged_bytes;
    return (records->budget->max_bytes - MIN(others_bytes, records->budget->max_bytes)) / 5 * 3;
}

static int64_t rounded(double value)
{
    return llround(fmin(value, MAX_VALUE));
}

static struct go_values estimate(const struct go_records *records, const struct go_record *record,
                                 struct go_counts counts, int64_t rate)
{
    if (record->is_ignored)
        return (struct go_values){0};
    if (records->kind != GO_RECORD_MEMORY) {
        double scale = (double)MAX(rate, 1);
        return (struct go_values){rounded(scale * (double)counts.count), rounded(scale * (double)counts.ticks), 0, 0};
    }
    /* A block is sampled with a chance that grows with its size. */
    double bytes = (double)record->block_bytes;
    double scale = rate <= 1 || !record->block_bytes ? 1 : -1 / expm1(-bytes / (double)rate);
    double count = scale * (double)counts.count, live = scale * (double)counts.live_count;
    return (struct go_values){rounded(count), rounded(count * bytes), rounded(live), rounded(live * bytes)};
}

static int64_t bounded(int64_t value)
{
    return MAX(MIN(value, (int64_t)MAX_VALUE), -(int64_t)MAX_VALUE);
}

static void add_values(struct go_values *sum, struct go_values values, int sign)
{
    sum->count = bounded(sum->count + sign * values.count);
    sum->amount = bounded(sum->amount + sign * values.amount);
    sum->live_count = bounded(sum->live_count + sign * values.live_count);
    sum->live_bytes = bounded(sum->live_bytes + sign * values.live_bytes);
}

/* A record that enters or leaves the rest takes its past along, so that the rest's news stay as they are. */
static void move_to_rest(struct go_records *records, const struct go_record *record, int sign)
{
    struct go_values values = estimate(records, record, record->counts, records->rate);
    add_values(&records->rest, values, sign);
    add_values(&records->rest_reported, values, sign);
}

static bool set_block_bytes(struct walk *walk, size_t block_bytes)
{
    uint8_t *copies = block_bytes == walk->block_bytes ? NULL : malloc(CACHED_BLOCKS * block_bytes);
    if (copies) {
        free(walk->block_copies);
        walk->block_copies = copies;
        walk->block_bytes = block_bytes;
        memset(walk->blocks, 0, sizeof(walk->blocks));
    }
    return walk->block_copies;
}

static void review_blocks(struct walk *walk)
{
    bool is_dense = walk->records_since_review * DENSE_RECORD_BYTES >= BLOCKS_PER_REVIEW * walk->block_bytes;
    set_block_bytes(walk, is_dense ? WIDE_BLOCK_BYTES : PAGE_BYTES);
    walk->blocks_since_review = walk->records_since_review = 0;
}

/* What crosses a block is read in one call: counts from two moments could hold an allocation twice. */
static bool read_memory(struct walk *walk, uint64_t address, void *bytes, size_t count)
{
    struct process_access *access = walk->program->access;
    if (walk->blocks_since_review == BLOCKS_PER_REVIEW)
        review_blocks(walk);
    uint64_t offset = address % walk->block_bytes, start = address - offset;
    size_t slot = start / walk->block_bytes % CACHED_BLOCKS;
    struct memory_range *block = &walk->blocks[slot];
    uint8_t *copy = walk->block_copies + slot * walk->block_bytes;
    if (block->address != start && offset + count <= walk->block_bytes) {
        /* A wide block may have pages that hold no record, and those must not be faulted in. */
        size_t copied_bytes = walk->block_bytes > PAGE_BYTES
                                  ? process_access_read_resident(access, start, copy, walk->block_bytes)
                                  : PAGE_BYTES * (size_t)process_access_read(access, start, copy, PAGE_BYTES);
        *block = (struct memory_range){start, copied_bytes};
        walk->blocks_since_review++;
    }
    if (block->address != start || offset + count > block->bytes)
        return process_access_read(access, address, bytes, count);
    memcpy(bytes, copy + offset, count);
    return true;
}

static bool is_head(const struct go_records *records, const struct record_head *head)
{
    return head->kind == records->kind && head->depth <= GO_MAX_DEPTH && head->next % 8 == 0;
}

static bool read_memory_counts(struct walk *walk, uint64_t address, uint64_t block_bytes, struct go_counts *counts)
{
    struct go_records *records = walk->records;
    size_t cycle_words = records->variables->release < 27 ? 4 : 2;
    uint64_t words[CYCLES * MAX_CYCLE_WORDS];
    if (!read_memory(walk, address, words, CYCLES * cycle_words * sizeof(*words)))
        return false;
    *counts = (struct go_counts){.live_count = words[0] - MIN(words[1], words[0])};
    for (const uint64_t *cycle = words; cycle < words + CYCLES * cycle_words; cycle += cycle_words) {
        counts->count += cycle[0];
        records->has_unknown_layout |= cycle_words == 4 && block_bytes && cycle[2] % block_bytes;
    }
    records->has_collected |= words[0] > 0;
    return true;
}

static bool read_wait_counts(struct walk *walk, uint64_t address, struct go_counts *counts)
{
    struct {
        double count;
        int64_t ticks;
    } wait;
    if (!read_memory(walk, address, &wait, sizeof(wait)))
        return false;
    *counts = (struct go_counts){.count = wait.count > 0 ? (uint64_t)rounded(wait.count) : 0,
                                 .ticks = (uint64_t)MAX(wait.ticks, 0)};
    return true;
}

/* Block records are also made for channels and the like. Mutex records are also made for the runtime's own locks,
 * which block a thread and so are in the lock profile already. */
static void classify_wait(struct walk *walk, struct go_record *record, const uint64_t *returns, size_t depth)
{
    struct go_place leaf = {0};
    record->function = 0;
    for (size_t i = 0; i < depth && !record->function; i++) {
        struct go_place place = go_stacks_place(&walk->records->stacks, walk->program, returns[i]);
        leaf = leaf.digests[0] ? leaf : place;
        record->function = place.sync_caller;
    }
    record->is_ignored = walk->records->kind == GO_RECORD_BLOCK ? !leaf.is_in_mutex : leaf.is_in_runtime;
}

static size_t weight_class(const struct go_records *records, struct go_counts counts)
{
    uint64_t weight = records->kind == GO_RECORD_MEMORY ? counts.count + LIVE_WEIGHT * counts.live_count : counts.ticks;
    return weight ? 64 - (size_t)__builtin_clzll(weight) : 0;
}

static bool should_keep(struct walk *walk, size_t class, bool is_new)
{
    if (is_new ? !walk->keeps_new : !walk->keeps_old || class < walk->lightest_class)
        return false;
    if (!is_new && class == walk->lightest_class) {
        if (!walk->lightest_room)
            return false;
        walk->lightest_room--;
    }
    return walk->records->charged_bytes < share_bytes(walk->records);
}

static bool visit_record(struct walk *walk, uint64_t address, const struct record_head *head, bool is_new)
{
    struct go_records *records = walk->records;
    bool is_memory = records->kind == GO_RECORD_MEMORY;
    uint64_t returns[GO_MAX_DEPTH];
    size_t stack_bytes = head->depth * sizeof(*returns);
    uint64_t stack_address = address + sizeof(*head), counts_address = stack_address + stack_bytes;
    struct go_record record = {.address = address, .block_bytes = head->block_bytes};
    if (is_memory ? !read_memory_counts(walk, counts_address, head->block_bytes, &record.counts)
                  : !read_wait_counts(walk, counts_address, &record.counts))
        return false;
    size_t class = weight_class(records, record.counts);
    walk->class_sizes[class]++;

    struct go_record *kept = hash_table_find(&records->kept, &address);
    if (kept) {
        /* A read can fall between the two steps in which the runtime moves a count. */
        record.counts.count = MAX(record.counts.count, kept->counts.count);
        kept->counts = record.counts;
        return true;
    }
    bool keeps = should_keep(walk, class, is_new);
    if ((keeps || !is_memory) && !read_memory(walk, stack_address, returns, stack_bytes))
        return false;
    if (!is_memory)
        classify_wait(walk, &record, returns, head->depth);
    if (!keeps || !(kept = hash_table_insert(&records->kept, &address, NULL))) {
        struct go_values values = estimate(records, &record, record.counts, walk->rate);
        add_values(&walk->rest, values, 1);
        add_values(&walk->rest_at_old_rate,
                   is_new || walk->rate == records->rate ? values
                                                         : estimate(records, &record, record.counts, records->rate),
                   1);
        return true;
    }
    if (!record.is_ignored)
        record.stack = go_stacks_add(&records->stacks, walk->program, returns, head->depth);
    if (!is_new) {
        move_to_rest(records, &record, -1);
        record.reported = record.counts;
    }
    *kept = record;
    charge(records);
    return true;
}

/* The address of the list's newest record, or 0. */
static uint64_t find_newest(struct go_records *records, const struct go_program *program)
{
    const struct go_variables *variables = records->variables;
    for (size_t i = 0; i < variables->candidate_count; i++) {
        uint64_t newest;
        struct record_head head;
        if ((!records->head_variable || records->head_variable == variables->candidates[i]) &&
            process_access_read(program->access, variables->candidates[i] + program->bias, &newest, sizeof(newest)) &&
            newest && newest % 8 == 0 && process_access_read(program->access, newest, &head, sizeof(head)) &&
            is_head(records, &head)) {
            records->head_variable = variables->candidates[i];
            return newest;
        }
    }
    return 0;
}

static bool visit_records(struct walk *walk, uint64_t newest)
{
    struct go_records *records = walk->records;
    bool is_new = true;
    struct record_head head;
    size_t count = 0;
    uint64_t deadline_ns = clock_monotonic_ns() + LONGEST_WALK_NS;
    for (uint64_t address = newest; address; address = head.next) {
        is_new &= address != records->newest;
        walk->records_since_review++;
        records->is_too_long |= ++count > MAX_WALK;
        if (count % RECORDS_PER_CLOCK_READ == 0 && clock_monotonic_ns() > deadline_ns)
            return false;
        if (records->is_too_long || !read_memory(walk, address, &head, sizeof(head)) || !is_head(records, &head) ||
            !visit_record(walk, address, &head, is_new))
            return false;
    }
    return true;
}

static bool run_walk(struct walk *walk)
{
    struct go_records *records = walk->records;
    uint64_t newest = find_newest(records, walk->program);
    if (!newest)
        return !records->newest;
    bool is_whole = set_block_bytes(walk, PAGE_BYTES) && visit_records(walk, newest);
    free(walk->block_copies);
    go_stacks_end_reading(&records->stacks);
    if (!records->newest)
        records->rate = walk->rate;
    if (!is_whole)
        return false;
    /* A new rate gives the past another estimate, which is no news. */
    add_values(&records->rest_reported, walk->rest, 1);
    add_values(&records->rest_reported, walk->rest_at_old_rate, -1);
    records->rest = walk->rest;
    records->rate = walk->rate;
    records->newest = newest;
    memcpy(records->class_sizes, walk->class_sizes, sizeof(records->class_sizes));
    return true;
}

bool go_records_read(struct go_records *records, const struct go_program *program, int64_t rate)
{
    return run_walk(&(struct walk){.records = records, .program = program, .rate = rate, .keeps_new = true});
}

bool go_records_skip_past(struct go_records *records, const struct go_program *program, int64_t rate)
{
    if (!run_walk(&(struct walk){.records = records, .program = program, .rate = rate}))
        return false;
    go_records_mark_reported(records);
    go_records_select(records, program);
    return true;
}

struct go_values go_records_news(const struct go_records *records, const struct go_record *record)
{
    struct go_values all = record ? estimate(records, record, record->counts, records->rate) : records->rest;
    struct go_values past =
        record ? estimate(records, record, record->reported, records->rate) : records->rest_reported;
    bool is_all_live = records->kind == GO_RECORD_MEMORY && !records->has_collected;
    return (struct go_values){MAX(all.count - past.count, 0), MAX(all.amount - past.amount, 0),
                              is_all_live ? all.count : all.live_count, is_all_live ? all.amount : all.live_bytes};
}

void go_records_mark_reported(struct go_records *records)
{
    for (size_t i = 0; i < records->kept.count; i++) {
        struct go_record *record = hash_table_at(&records->kept, i);
        record->reported = record->counts;
    }
    records->rest_reported.count = MAX(records->rest_reported.count, records->rest.count);
    records->rest_reported.amount = MAX(records->rest_reported.amount, records->rest.amount);
}

bool go_records_should_select(const struct go_records *records)
{
    const struct go_budget *budget = records->budget;
    size_t even_share_bytes = budget->max_bytes / MAX((size_t)budget->list_count, 1);
    if (budget->used_bytes > budget->max_bytes / 4 * 3 && records->charged_bytes > even_share_bytes / 2 * 3)
        return true;
    struct go_values rest = go_records_news(records, NULL), kept = {0};
    for (size_t i = 0; (rest.amount || rest.live_bytes) && i < records->kept.count; i++)
        add_values(&kept, go_records_news(records, hash_table_at(&records->kept, i)), 1);
    return rest.amount > kept.amount / 100 || rest.live_bytes > kept.live_bytes / 100;
}

void go_records_select(struct go_records *records, const struct go_program *program)
{
    size_t record_bytes = records->kept.count > 100 ? records->charged_bytes / records->kept.count : USUAL_RECORD_BYTES;
    for (size_t i = 0; i < records->kept.count; i++)
        move_to_rest(records, hash_table_at(&records->kept, i), 1);
    go_records_clear(records);

    struct walk walk = {.records = records,
                        .program = program,
                        .rate = records->rate,
                        .keeps_new = true,
                        .keeps_old = true,
                        .lightest_class = GO_WEIGHT_CLASSES - 1,
                        /* A quarter is left for records to come. */
                        .lightest_room = share_bytes(records) / 4 * 3 / record_bytes};
    while (walk.lightest_class && records->class_sizes[walk.lightest_class] <= walk.lightest_room)
        walk.lightest_room -= records->class_sizes[walk.lightest_class--];
    run_walk(&walk);
}
