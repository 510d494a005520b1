#include "runtime/jit/map_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "support/test.h"

static void rewrite(const struct map_file *file, const char *text)
{
    assert_int_equal(pwrite(file->fd, text, strlen(text), 0), strlen(text));
}

static void assert_named(struct map_file *file, uint64_t address, const char *expected)
{
    char name[RUNTIME_NAME_MAX_BYTES];
    const struct jit_code *code = code_index_find(&file->index, address, file->read_ns);
    assert_string_equal(code && map_file_name(file, code, name) ? name : "", expected);
}

static void a_rewritten_map_gives_no_wrong_name(void **state UNUSED)
{
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC)};
    code_index_init(&file.index, &bytes, MIB);
    rewrite(&file, "1000 10 first\n");
    map_file_read(&file, 1);
    assert_named(&file, 0x1000, "first");

    rewrite(&file, "2000 10 other\n1000 10 again\n");
    assert_named(&file, 0x1000, "");
    map_file_read(&file, 2);
    assert_named(&file, 0x1000, "again");
    assert_named(&file, 0x2000, "other");
    code_index_clear(&file.index);
    close(file.fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rewritten_map_gives_no_wrong_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
