#include "engine/bpf/kernel_version.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "base/macros.h"
#include "support/test.h"

static void the_version_is_of_the_series_that_uname_gives(void **state UNUSED)
{
    struct utsname system;
    assert_int_equal(uname(&system), 0);
    char *rest;
    unsigned long major = strtoul(system.release, &rest, 10);
    assert_int_equal(kernel_version() >> 8, major << 8 | strtoul(rest + 1, NULL, 10));
}

static void only_kernels_before_the_fix_can_hang(void **state UNUSED)
{
    assert_false(kernel_can_hang_in_a_sample(0));
    assert_true(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 1, 35)));
    assert_false(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 1, 36)));
    assert_false(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 1, 255)));
    assert_true(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 2, 16)));
    assert_true(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 3, 9)));
    assert_false(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 3, 10)));
    assert_false(kernel_can_hang_in_a_sample(KERNEL_VERSION(6, 4, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_is_of_the_series_that_uname_gives),
        cmocka_unit_test(only_kernels_before_the_fix_can_hang),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
