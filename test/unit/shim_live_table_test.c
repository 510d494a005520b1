/* The table is a global, so each test leaves it empty, and the first two rely on running first. */
#include "shim/live_table.h"

#include <pthread.h>

#include "support/test.h"

#define HEAP UINT64_C(0x7f1200000010)

static bool add(uint64_t address)
{
    return live_table_add(&(struct alloc_marker_block){.address = address, .id = ~address, .size = 1});
}

static bool take_out(uint64_t address)
{
    struct alloc_marker_block *slot = live_table_may_hold(address) ? live_table_detach(address) : NULL;
    if (!slot)
        return false;
    bool intact = slot->address == address && slot->id == ~address;
    live_table_vacate(slot);
    return intact;
}

static uint32_t visible_blocks(void)
{
    const struct alloc_marker_block *slots = (const struct alloc_marker_block *)live_table_state.slots_address;
    uint32_t count = 0;
    for (uint32_t i = 0; i < live_table_state.slots_used; i++)
        count += slots[i].address >= ALLOC_MARKER_FIRST_ADDRESS;
    return count;
}

static int check_empty(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof(live_table_filter); i++)
        if (live_table_filter[i])
            return -1;
    return visible_blocks() ? -1 : 0;
}

static void slots_are_reused_so_that_a_reader_stops_early(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 10000; i++) {
        assert_true(add(HEAP + 48 * i));
        if (i >= 9)
            assert_true(take_out(HEAP + 48 * (i - 9)));
    }
    assert_int_equal(live_table_state.slots_used, 10);
    assert_int_equal(visible_blocks(), 9);
    for (uint64_t i = 10000 - 9; i < 10000; i++)
        assert_true(take_out(HEAP + 48 * i));
}

#define THREADS 4
#define BLOCKS_PER_THREAD 6000 /* together they overflow the index's small tier */

static void *add_and_take_out(void *argument)
{
    uint64_t first = HEAP + 16 * (uintptr_t)argument;
    uintptr_t failures = 0;
    for (int round = 0; round < 3; round++) {
        for (uint64_t i = 0; i < BLOCKS_PER_THREAD; i++)
            failures += !add(first + 16 * THREADS * i);
        for (uint64_t i = 0; i < BLOCKS_PER_THREAD; i++)
            failures += !take_out(first + 16 * THREADS * i);
    }
    return (void *)failures;
}

static void threads_lose_no_block_and_no_slot(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_and_take_out, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failures;
        pthread_join(threads[i], &failures);
        assert_null(failures);
    }
    assert_in_range(live_table_state.slots_used, BLOCKS_PER_THREAD, THREADS * BLOCKS_PER_THREAD);
}

static void a_detached_block_is_visible_and_its_address_can_be_used_again(void **state)
{
    (void)state;
    assert_true(add(HEAP));
    struct alloc_marker_block *slot = live_table_detach(HEAP);
    assert_non_null(slot);
    assert_null(live_table_detach(HEAP));
    assert_true(add(HEAP));
    assert_int_equal(visible_blocks(), 2);
    assert_true(take_out(HEAP));
    assert_true(live_table_reattach(slot));
    assert_true(take_out(HEAP));
    assert_null(live_table_detach(0));
}

/* 65,536 samples stand for 32 GiB at the default interval. */
static void holds_a_large_heap_whatever_the_alignment(void **state)
{
    (void)state;
    for (uint64_t stride = 16; stride <= UINT64_C(1) << 28; stride *= 256) {
        for (uint64_t i = 0; i < 65536; i++)
            assert_true(add(HEAP + stride * i));
        for (uint64_t i = 0; i < 65536; i++)
            assert_true(take_out(HEAP + stride * i));
    }
}

static void a_full_table_refuses_blocks_and_keeps_the_others(void **state)
{
    (void)state;
    uint32_t added = 0, taken = 0;
    for (uint64_t i = 0; i < 2 * LIVE_TABLE_SLOTS; i++)
        added += add(HEAP + 4096 * i);
    assert_int_equal(added, LIVE_TABLE_SLOTS);
    assert_int_equal(visible_blocks(), LIVE_TABLE_SLOTS);
    for (uint64_t i = 0; i < 2 * LIVE_TABLE_SLOTS; i++)
        taken += take_out(HEAP + 4096 * i);
    assert_int_equal(taken, added);
}

static void a_filter_count_never_wraps(void **state)
{
    (void)state;
    uint64_t colliding[300];
    int added = 0;
    for (uint64_t i = 0; i < 300; i++) {
        colliding[i] = HEAP + (i << (4 + 2 * LIVE_TABLE_FILTER_BITS));
        assert_ptr_equal(live_table_filter_count(colliding[i]), live_table_filter_count(HEAP));
        added += add(colliding[i]);
    }
    assert_int_equal(visible_blocks(), added);
    for (int i = 0; i < 300; i++)
        assert_int_equal(take_out(colliding[i]), i < added);
}

static void the_filter_turns_away_most_other_blocks(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 4000; i++)
        assert_true(add(HEAP + 524304 * i));
    int passed = 0;
    for (uint64_t i = 0; i < 100000; i++)
        passed += live_table_may_hold(HEAP + 20976 * i + 32);
    assert_in_range(passed, 0, 600);
    for (uint64_t i = 0; i < 4000; i++)
        assert_true(take_out(HEAP + 524304 * i));
}

static void the_filter_turns_away_most_other_blocks_beside_a_huge_heap(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 40000; i++)
        assert_true(add(HEAP + 524304 * i));
    int passed = 0;
    for (uint64_t i = 0; i < 100000; i++)
        passed += live_table_may_hold(HEAP - 16 - 20976 * i);
    assert_in_range(passed, 0, 600);
    for (uint64_t i = 0; i < 40000; i++) {
        assert_true(live_table_may_hold(HEAP + 524304 * i));
        assert_true(take_out(HEAP + 524304 * i));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(slots_are_reused_so_that_a_reader_stops_early, check_empty),
        cmocka_unit_test_teardown(threads_lose_no_block_and_no_slot, check_empty),
        cmocka_unit_test_teardown(a_detached_block_is_visible_and_its_address_can_be_used_again, check_empty),
        cmocka_unit_test_teardown(holds_a_large_heap_whatever_the_alignment, check_empty),
        cmocka_unit_test_teardown(a_full_table_refuses_blocks_and_keeps_the_others, check_empty),
        cmocka_unit_test_teardown(a_filter_count_never_wraps, check_empty),
        cmocka_unit_test_teardown(the_filter_turns_away_most_other_blocks, check_empty),
        cmocka_unit_test_teardown(the_filter_turns_away_most_other_blocks_beside_a_huge_heap, check_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
