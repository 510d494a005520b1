#include "collect/heap_samples.h"

#include "support/test.h"

static void a_class_has_the_name_that_its_source_gives_it(void **state UNUSED)
{
    static const char *const names[][2] = {
        {"java/lang/String", "java.lang.String"},
        {"Basket", "Basket"},
        {"List", "List"},
        {"[B", "byte[]"},
        {"[[J", "long[][]"},
        {"[LBasket;", "Basket[]"},
        {"[[Ljava/util/Map$Entry;", "java.util.Map$Entry[][]"},
        {"Shop$$Lambda+0x00007f0001002a00", "Shop$$Lambda"},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        char name[64];
        heap_samples_name_class(names[i][0], name, sizeof(name));
        assert_string_equal(name, names[i][1]);
    }
}

static void a_name_that_does_not_fit_is_cut(void **state UNUSED)
{
    char name[8];
    heap_samples_name_class("[[[[[[I", name, sizeof(name));
    assert_string_equal(name, "int[][]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_class_has_the_name_that_its_source_gives_it),
        cmocka_unit_test(a_name_that_does_not_fit_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
