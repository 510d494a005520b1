#include "base/hash_table.h"

#include <stdlib.h>

#include "support/test.h"

struct entry {
    uint32_t key;
    uint32_t value;
};

static void insert(struct hash_table *table, uint32_t key, uint32_t value)
{
    struct entry *entry = hash_table_insert(table, &key, NULL);
    assert_non_null(entry);
    *entry = (struct entry){key, value};
}

static void random_changes_match_a_plain_array(void **state)
{
    (void)state;
    enum {
        KEYS = 300
    };
    uint32_t expected[KEYS] = {0};
    size_t count = 0;
    unsigned seed = 1;
    struct hash_table table = HASH_TABLE_OF(struct entry, key);
    for (uint32_t step = 1; step <= 50000; step++) {
        uint32_t key = (uint32_t)rand_r(&seed) % KEYS;
        struct entry *entry = hash_table_find(&table, &key);
        assert_int_equal(entry ? entry->value : 0, expected[key]);
        if (entry && rand_r(&seed) % 2) {
            hash_table_remove(&table, entry);
            expected[key] = 0;
            count--;
        } else {
            insert(&table, key, step);
            count += !expected[key];
            expected[key] = step;
        }
        assert_int_equal(table.count, count);
    }
    hash_table_clear(&table);
}

static void a_new_entry_is_zero_even_in_a_reused_place(void **state)
{
    (void)state;
    struct hash_table table = HASH_TABLE_OF(struct entry, key);
    insert(&table, 1, 99);
    hash_table_remove(&table, hash_table_at(&table, 0));

    bool created = false;
    struct entry *entry = hash_table_insert(&table, &(uint32_t){2}, &created);
    assert_true(created);
    assert_int_equal(entry->value, 0);
    assert_ptr_equal(hash_table_insert(&table, &(uint32_t){2}, &created), entry);
    assert_false(created);
    hash_table_clear(&table);
}

static void entries_lie_in_order_of_insertion(void **state)
{
    (void)state;
    struct hash_table table = HASH_TABLE_OF(struct entry, key);
    for (uint32_t i = 0; i < 1000; i++)
        insert(&table, i * 7919, i);
    for (uint32_t i = 0; i < 1000; i++)
        assert_int_equal(hash_table_index(&table, hash_table_find(&table, &(uint32_t){i * 7919})), i);
    assert_in_range(hash_table_bytes(&table), 1000 * sizeof(struct entry), 4000 * sizeof(struct entry));
    hash_table_clear(&table);
}

static void a_backward_walk_may_remove_entries(void **state)
{
    (void)state;
    struct hash_table table = HASH_TABLE_OF(struct entry, key);
    for (uint32_t key = 0; key < 1000; key++)
        insert(&table, key, key);
    for (size_t i = table.count; i-- > 0;) {
        struct entry *entry = hash_table_at(&table, i);
        if (entry->key % 3)
            hash_table_remove(&table, entry);
    }
    for (uint32_t key = 0; key < 1000; key++)
        assert_int_equal(hash_table_find(&table, &key) != NULL, key % 3 == 0);
    hash_table_clear(&table);
}

static void a_cleared_table_is_empty_and_usable(void **state)
{
    (void)state;
    struct hash_table table = HASH_TABLE_OF(struct entry, key);
    insert(&table, 5, 1);
    hash_table_clear(&table);
    assert_null(hash_table_find(&table, &(uint32_t){5}));
    assert_int_equal(hash_table_bytes(&table), 0);
    insert(&table, 5, 2);
    assert_non_null(hash_table_find(&table, &(uint32_t){5}));
    hash_table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_a_plain_array),
        cmocka_unit_test(a_new_entry_is_zero_even_in_a_reused_place),
        cmocka_unit_test(entries_lie_in_order_of_insertion),
        cmocka_unit_test(a_backward_walk_may_remove_entries),
        cmocka_unit_test(a_cleared_table_is_empty_and_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
