/* The right results for the kinds of input that fuzzing showed to be mishandled. */
#include <stdio.h>

#include "fake_process.h"
#include "process/proc_files.h"
#include "support/test.h"
#include "symbol/readable_name.h"

static void assert_ids_are_found_after_groups(int group_count)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fputs("7 (a) S 1 7 7 0 -1 0 1 0 0 0 3 4 0 0 20 0 1 0 5512 1000\nUid:\t1\t2\t3\t33\nGroups:\t", stream);
    while (group_count--)
        fputs("1 ", stream);
    fputs("\nNSpid:\t4121\t712\n", stream);
    fclose(stream);
    fake_process_set((uint8_t *)text, size);
    struct proc_status status;
    assert_true(proc_read_status(FAKE_PID, &status));
    assert_int_equal(status.own_pid, 712);
    assert_int_equal(status.uid, 33);
    free(text);
}

static void many_groups_neither_hide_nor_cut_the_own_pid(void **state UNUSED)
{
    /* Around where a page ends. */
    for (int count = 1980; count < 2030; count++)
        assert_ids_are_found_after_groups(count);
    assert_ids_are_found_after_groups(65536);
}

static void assert_readable(const char *mangled, const char *expected)
{
    char name[READABLE_NAME_BYTES];
    readable_name(mangled, name);
    assert_string_equal(name, expected);
}

static void a_rust_name_with_countless_lifetimes_stays_mangled(void **state UNUSED)
{
    /* They are in the path of the instantiating crate, which is not printed. */
    assert_readable("_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE", "_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE");
    assert_readable("_RINvC1a1fFG_RL0_hEuE", "a::f::<for<'a> fn(&'a u8)>");
    assert_readable("_RNvNtCs12FGabc_3net10SOCK_DGRAM4open", "net::SOCK_DGRAM::open");
    assert_readable("_RNvNtC3net5DWARF4open", "net::DWARF::open");
}

static void a_cxx_pack_that_expands_without_limit_stays_mangled(void **state UNUSED)
{
    /* P<P<P<int, int>, P<int, int>>, ...>, in which each second argument refers back to the first. */
    enum {
        LEVELS = 35
    };
    char mangled[1024], *end = stpcpy(mangled, "_Z1fIDp");
    for (int i = 0; i < LEVELS; i++)
        end = stpcpy(end, "1PI");
    end = stpcpy(end, "iiESZ_E");
    for (int i = 0; i < LEVELS - 2; i++)
        end += sprintf(end, "S1%c_E", i < 10 ? '0' + i : 'A' + i - 10);
    memcpy(end, "Evv", sizeof("Evv"));
    assert_readable(mangled, mangled);
    assert_readable("_ZN7display4showIJicEEEvDpT_", "display::show<int, char>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_groups_neither_hide_nor_cut_the_own_pid),
        cmocka_unit_test(a_rust_name_with_countless_lifetimes_stays_mangled),
        cmocka_unit_test(a_cxx_pack_that_expands_without_limit_stays_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
