#include "base/array.h"

#include "support/test.h"

static void items_survive_growth(void **state)
{
    (void)state;
    ARRAY_OF(uint64_t) array = {0};
    for (uint64_t i = 0; i < 10000; i++)
        assert_true(array_push(&array, i * i));
    assert_int_equal(array.count, 10000);
    for (size_t i = 0; i < array.count; i++)
        assert_int_equal(array.items[i], i * i);
    assert_in_range(array_bytes(&array), 80000, 160000);
    array_clear(&array);
    assert_int_equal(array_bytes(&array), 0);
}

static void reserved_room_keeps_items_in_place(void **state)
{
    (void)state;
    ARRAY_OF(int) array = {0};
    assert_true(array_reserve(&array, 100));
    uintptr_t address = (uintptr_t)array.items;
    for (int i = 0; i < 100; i++)
        assert_true(array_push(&array, i));
    assert_int_equal((uintptr_t)array.items, address);
    array_clear(&array);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_survive_growth),
        cmocka_unit_test(reserved_room_keeps_items_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
