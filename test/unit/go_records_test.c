#include <unistd.h>

#include "base/macros.h"
#include "runtime/go/records.h"
#include "support/test.h"

#define MOST_RECORDS 5000
#define HEAD_WORDS 6

/* A list of allocation records with empty stacks, side by side as the runtime lays them out. */
struct made_list {
    uint64_t words[MOST_RECORDS * (HEAD_WORDS + 16)];
    size_t cycle_words;
    size_t count;
    uint64_t newest;
    struct go_variables variables;
    struct go_program program;
    struct go_records records;
};

static struct made_list *list_new(unsigned release, size_t cycle_words, struct go_budget *budget)
{
    struct made_list *list = calloc(1, sizeof(*list));
    assert_non_null(list);
    list->cycle_words = cycle_words;
    list->variables =
        (struct go_variables){.release = release, .candidates = {(uintptr_t)&list->newest}, .candidate_count = 1};
    list->program.tid = (uint32_t)getpid();
    list->program.access = process_access_new(list->program.tid);
    go_records_init(&list->records, GO_RECORD_MEMORY, &list->variables, budget);
    return list;
}

static void list_free(struct made_list *list)
{
    go_records_clear(&list->records);
    process_access_release(list->program.access);
    free(list);
}

static uint64_t *record_at(struct made_list *list, size_t index)
{
    return list->words + index * (HEAD_WORDS + 4 * list->cycle_words);
}

static void count_blocks(struct made_list *list, size_t index, size_t cycle, uint64_t allocations, uint64_t frees)
{
    uint64_t *record = record_at(list, index), *counts = record + HEAD_WORDS + cycle * list->cycle_words;
    counts[0] += allocations;
    counts[1] += frees;
    if (list->cycle_words == 4) {
        counts[2] += allocations * record[4];
        counts[3] += frees * record[4];
    }
}

/* Each gets one block of 48 bytes, since freed. */
static void add_records(struct made_list *list, size_t count)
{
    while (count--) {
        uint64_t *record = record_at(list, list->count);
        record[1] = list->newest;
        record[2] = GO_RECORD_MEMORY;
        record[4] = 48;
        count_blocks(list, list->count++, 0, 1, 1);
        list->newest = (uintptr_t)record;
    }
}

static struct go_values read_window(struct made_list *list, int64_t rate)
{
    struct go_records *records = &list->records;
    assert_true(go_records_read(records, &list->program, rate));
    struct go_values sum = go_records_news(records, NULL);
    for (size_t i = 0; i < records->kept.count; i++) {
        struct go_values news = go_records_news(records, hash_table_at(&records->kept, i));
        sum.count += news.count;
        sum.amount += news.amount;
        sum.live_bytes += news.live_bytes;
    }
    bool selects = go_records_should_select(records);
    go_records_mark_reported(records);
    if (selects)
        go_records_select(records, &list->program);
    return sum;
}

static void each_release_is_read_by_its_own_layout(void **state UNUSED)
{
    const unsigned cycle_words[][2] = {{18, 4}, {26, 4}, {27, 2}};
    for (size_t i = 0; i < ARRAY_LENGTH(cycle_words); i++) {
        struct go_budget budget = {.max_bytes = MIB};
        struct made_list *list = list_new(cycle_words[i][0], cycle_words[i][1], &budget);
        add_records(list, 3);
        count_blocks(list, 1, 0, 1000, 300);
        count_blocks(list, 1, 1, 200, 7);
        count_blocks(list, 1, 2, 30, 0);
        count_blocks(list, 1, 3, 4, 0);
        struct go_values sum = read_window(list, 1);
        assert_int_equal(sum.count, 1237);
        assert_int_equal(sum.amount, 1237 * 48);
        assert_int_equal(sum.live_bytes, 700 * 48);
        assert_false(list->records.has_unknown_layout);
        list_free(list);
    }
}

static void only_checked_releases_are_known(void **state UNUSED)
{
    assert_int_equal(go_release_of("go1.18"), 18);
    assert_int_equal(go_release_of("go1.21.5 X:boringcrypto"), 21);
    assert_int_equal(go_release_of("go1.27.0"), 27);
    const char *unknown[] = {"go1.17.13",         "go1.28.0",       "go1.270", "go2.20",
                             "go1.27-devel_0123", "devel go1.24-0", "go1.",    ""};
    for (size_t i = 0; i < ARRAY_LENGTH(unknown); i++)
        assert_int_equal(go_release_of(unknown[i]), 0);
}

static void all_programs_share_one_budget_and_lose_no_value(void **state UNUSED)
{
    struct go_budget budget = {.max_bytes = 256 * KIB};
    struct made_list *lists[12];
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        lists[i] = list_new(27, 2, &budget);
        add_records(lists[i], MOST_RECORDS);
        assert_int_equal(read_window(lists[i], 1).count, MOST_RECORDS);
    }
    for (size_t window = 0; window < 4; window++) {
        size_t bytes = 0;
        for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
            for (size_t record = 0; record < MOST_RECORDS; record++)
                count_blocks(lists[i], record, 1, 2, 0);
            assert_int_equal(read_window(lists[i], 1).amount, 2 * MOST_RECORDS * 48);
        }
        for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
            bytes += hash_table_bytes(&lists[i]->records.kept);
        assert_in_range(bytes, 1, budget.max_bytes);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        assert_in_range(lists[i]->records.kept.count, 50, MOST_RECORDS);
        list_free(lists[i]);
    }
    assert_int_equal(budget.used_bytes, 0);
}

static void a_record_that_grows_heavy_gets_its_stack_back(void **state UNUSED)
{
    struct go_budget budget = {.max_bytes = 32 * KIB};
    struct made_list *list = list_new(26, 4, &budget);
    add_records(list, MOST_RECORDS);
    assert_true(go_records_skip_past(&list->records, &list->program, 1));
    uint64_t address = (uintptr_t)record_at(list, 2000);
    assert_null(hash_table_find(&list->records.kept, &address));
    for (int window = 0; window < 2; window++) {
        count_blocks(list, 2000, 2, 900, 0);
        assert_int_equal(read_window(list, 1).count, 900);
        assert_non_null(hash_table_find(&list->records.kept, &address));
    }
    assert_int_equal(read_window(list, 4096).count, 0);
    list_free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_release_is_read_by_its_own_layout),
        cmocka_unit_test(only_checked_releases_are_known),
        cmocka_unit_test(all_programs_share_one_budget_and_lose_no_value),
        cmocka_unit_test(a_record_that_grows_heavy_gets_its_stack_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
