#include "runtime/go/goroutine_census.h"

#include <unistd.h>

#include "support/swap.h"

#define IN_A_PAGE 8
#define PAGES (GOROUTINE_RUN / IN_A_PAGE)

static void goroutines_in_swap_may_have_ended_and_give_only_a_gap(void **state UNUSED)
{
    size_t page_bytes = (size_t)getpagesize();
    char *pages =
        mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    pass_for_swapped(pages + page_bytes, page_bytes);
    /* All zeros is a dead one. */
    uint64_t list[GOROUTINE_RUN];
    for (size_t i = 0; i < GOROUTINE_RUN; i++)
        list[i] = (uintptr_t)pages + i * page_bytes / IN_A_PAGE;
    struct goroutine_target target = {process_access_new((uint32_t)getpid()), &(struct go_variables){.release = 26}, 0};
    goroutine_pick_list picks = {&(struct goroutine_pick){.weight = 10}, 1, 1};
    struct task_reading reading = {.deadline_ns = UINT64_MAX, .found = sample_set_new(MIB)};
    assert_true(goroutine_census_take(
        &(struct goroutine_census){&target, (uintptr_t)list, GOROUTINE_RUN, &picks, &reading, NULL, NULL}));
    for (size_t i = 0; i < sample_set_row_count(reading.found); i++)
        assert_true(sample_row_is_empty(sample_set_row(reading.found, i)));
    assert_true(reading.has_met_swap);
    sample_set_free(reading.found);
    process_access_release(target.access);
    munmap(pages, PAGES * page_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(goroutines_in_swap_may_have_ended_and_give_only_a_gap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
