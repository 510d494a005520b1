#include <unistd.h>

#include "base/macros.h"
#include "runtime/go/records.h"
#include "support/test.h"

#define MOST_RECORDS 5000

/* As the runtime lays out an allocation record with an empty stack. */
static struct {
    uint64_t next_of_hash, next, kind, hash, block_bytes, depth;
    uint64_t allocations, frees, allocated_bytes, freed_bytes, later_cycles[12];
} buckets[MOST_RECORDS];
static uint64_t newest;

/* Record number i has i + 1 allocations. Returns how many the reader has in all. */
static uint64_t grow_and_read(struct go_records *records, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        buckets[i].next = newest;
        buckets[i].kind = GO_RECORD_MEMORY;
        buckets[i].block_bytes = 16 << i % 3;
        buckets[i].allocations = i + 1;
        buckets[i].allocated_bytes = buckets[i].allocations * buckets[i].block_bytes;
        newest = (uintptr_t)&buckets[i];
    }
    uint64_t candidate = (uintptr_t)&newest, sum = 0;
    assert_true(go_records_read(records, &(struct go_program){.tid = (uint32_t)getpid()}, &candidate, 1));
    for (size_t i = 0; i < records->list.count; i++)
        sum += records->list.items[i].values[GO_COUNT];
    return sum;
}

static void records_past_the_limit_keep_their_values(void **state UNUSED)
{
    struct go_records records;
    go_records_init(&records, GO_RECORD_MEMORY, 64 * KIB);
    assert_int_equal(grow_and_read(&records, 0, 2000), 2000 * 2001 / 2);
    assert_int_equal(records.list.items[0].counts_address, (uintptr_t)&buckets[0].allocations);
    assert_int_equal(records.list.items[records.list.count - 1].stack,
                     sample_set_add_marker(records.store, MARKER_OVERFLOW));
    assert_int_equal(grow_and_read(&records, 2000, 4000), 4000 * 4001 / 2);
    assert_false(records.overflowed);
    assert_true(grow_and_read(&records, 4000, MOST_RECORDS) > 4000 * 4001 / 2);
    assert_true(records.overflowed);
    go_records_clear(&records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(records_past_the_limit_keep_their_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
