/* The tables are those that each version made for one function, and the lines are what its dis module says. */
#include <string.h>

#include "base/macros.h"
#include "runtime/python/lines.h"
#include "support/test.h"

struct run {
    int32_t start;
    uint32_t line;
};

/* The last run only marks the end. */
static void assert_runs(struct python_lines lines, const struct run *runs, size_t count)
{
    assert_int_equal(python_line_at(&lines, -2), lines.first_line);
    for (size_t i = 0; i + 1 < count; i++) {
        for (int32_t offset = runs[i].start; offset < runs[i + 1].start; offset += 2)
            assert_int_equal(python_line_at(&lines, offset), runs[i].line);
    }
}

static void lines_of_3_9_are_those_of_dis(void **state UNUSED)
{
    static const uint8_t table[] = {0,   1, 2,   1, 2,   127, 0,  127, 0, 47, 6, 128, 0, 128, 0,
                                    211, 8, 127, 0, 127, 0,   48, 12,  1, 10, 1, 8,   1, 10,  1};
    static const struct run runs[] = {{0, 11},   {2, 12},   {4, 313},  {10, 12},  {18, 314},
                                      {30, 315}, {40, 316}, {48, 317}, {58, 318}, {62, 0}};
    assert_runs((struct python_lines){9, 10, table, sizeof(table)}, runs, ARRAY_LENGTH(runs));
}

static void lines_of_3_10_are_those_of_dis(void **state UNUSED)
{
    static const uint8_t table[] = {2, 1,   2, 1,   0,  127, 0, 127, 6, 47,  0, 129, 0,  129, 8, 209,
                                    0, 127, 0, 127, 12, 48,  8, 1,   2, 255, 8, 2,   10, 1,   4, 1};
    static const struct run runs[] = {{0, 11},   {2, 12},   {4, 313},  {10, 12},  {18, 314}, {30, 315},
                                      {38, 314}, {40, 316}, {48, 317}, {58, 318}, {62, 0}};
    assert_runs((struct python_lines){10, 10, table, sizeof(table)}, runs, ARRAY_LENGTH(runs));
}

static void lines_of_3_12_are_those_of_dis(void **state UNUSED)
{
    static const uint8_t table[] = {128, 0,   240, 2,   112, 4,   5,   14,  216, 13,  14,  244, 90,  9,   0,   14,
                                    15,  136, 113, 139, 84,  240, 91,  9,   109, 4,   13,  19,  136, 1,   243, 96,
                                    9,   0,   14,  15,  136, 1,   216, 8,   9,   136, 81,  137, 6,   137, 1,   240,
                                    3,   0,   14,  15,  224, 11,  12,  128, 72,  248, 244, 9,   0,   12,  13,  242,
                                    0,   1,   5,   14,  216, 12,  13,  138, 1,   240, 3,   1,   5,   14,  250};
    static const struct run runs[] = {{0, 10},   {2, 11},   {4, 12},   {6, 313},  {26, 12},
                                      {30, 316}, {40, 317}, {52, 316}, {54, 318}, {58, 0},
                                      {60, 314}, {76, 315}, {84, 314}, {86, 0},   {200, 0}};
    assert_runs((struct python_lines){12, 10, table, sizeof(table)}, runs, ARRAY_LENGTH(runs));
}

static void a_table_that_runs_off_its_end_gives_no_line(void **state UNUSED)
{
    uint8_t table[64];
    memset(table, 0x7f, sizeof(table));
    table[0] = 0xf0; /* the long form, with a step backwards that never ends */
    assert_int_equal(python_line_at(&(struct python_lines){12, 10, table, sizeof(table)}, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_of_3_9_are_those_of_dis),
        cmocka_unit_test(lines_of_3_10_are_those_of_dis),
        cmocka_unit_test(lines_of_3_12_are_those_of_dis),
        cmocka_unit_test(a_table_that_runs_off_its_end_gives_no_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
