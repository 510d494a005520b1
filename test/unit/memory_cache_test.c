#include "process/memory_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/swap.h"

/* Two pages of this process, of which only the first has been used. */
struct world {
    struct memory_cache cache;
    uint64_t *used, *unused;
    size_t page_bytes;
};

static int set_up(void **state)
{
    struct world *world = *state = malloc(sizeof(*world));
    memset(world, 0xa5, sizeof(*world)); /* as memory from malloc may be */
    world->page_bytes = (size_t)getpagesize();
    world->used = mmap(NULL, 2 * world->page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    world->unused = world->used + world->page_bytes / sizeof(uint64_t);
    madvise(world->used, 2 * world->page_bytes, MADV_NOHUGEPAGE);
    *world->used = 17;
    memory_cache_start(&world->cache, process_access_new((uint32_t)getpid()), UINT64_MAX);
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    process_access_release(world->cache.access);
    munmap(world->used, 2 * world->page_bytes);
    free(world);
    return 0;
}

static bool is_resident(void *page)
{
    unsigned char residence;
    assert_int_equal(mincore(page, 1, &residence), 0);
    return residence & 1;
}

static void only_a_constant_brings_a_page_in(void **state)
{
    struct world *world = *state;
    uint64_t word;
    assert_int_equal(memory_cache_number(&world->cache, (uintptr_t)world->used, sizeof(word)), 17);
    assert_false(memory_cache_read(&world->cache, (uintptr_t)world->unused, &word, sizeof(word)));
    assert_false(is_resident(world->unused));
    assert_true(memory_cache_is_whole(&world->cache, 0));
    assert_true(memory_cache_read_constant(&world->cache, (uintptr_t)world->unused, &word, sizeof(word)));
    assert_true(is_resident(world->unused));
}

static void *read_constant_sparing_swap(void *argument)
{
    struct world *world = argument;
    process_access_limit_faults(UINT64_MAX);
    memory_cache_constant(&world->cache, (uintptr_t)world->used, sizeof(uint64_t));
    return NULL;
}

static void a_page_in_swap_is_counted_and_left_there(void **state)
{
    struct world *world = *state;
    pass_for_swapped(world->used, world->page_bytes);
    assert_null(memory_cache_view(&world->cache, (uintptr_t)world->used));
    assert_int_equal(world->cache.swapped_count, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_constant_sparing_swap, world), 0);
    pthread_join(thread, NULL);
    assert_int_equal(world->cache.swapped_count, 2);
}

static void *read_too_late(void *argument)
{
    struct world *world = argument;
    process_access_limit_faults(clock_monotonic_ns() - 1);
    memory_cache_constant(&world->cache, (uintptr_t)world->unused, sizeof(uint64_t));
    return NULL;
}

static void a_thread_past_its_deadline_waits_for_no_page(void **state)
{
    struct world *world = *state;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_too_late, world), 0);
    pthread_join(thread, NULL);
    assert_false(is_resident(world->unused));
}

static void a_loop_within_one_page_ends_after_the_deadline(void **state)
{
    struct world *world = *state;
    assert_non_null(memory_cache_view(&world->cache, (uintptr_t)world->used));
    world->cache.deadline_ns = clock_monotonic_ns() - 1;
    size_t views = 0;
    while (views < 1000 && memory_cache_view(&world->cache, (uintptr_t)world->used))
        views++;
    assert_true(views < 1000);
    assert_false(memory_cache_is_whole(&world->cache, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_a_constant_brings_a_page_in, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_page_in_swap_is_counted_and_left_there, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_thread_past_its_deadline_waits_for_no_page, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_loop_within_one_page_ends_after_the_deadline, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
