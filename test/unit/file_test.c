#include "base/file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/test.h"

static void a_read_past_the_end_fails_instead_of_coming_short(void **state)
{
    (void)state;
    int fd = memfd_create("file", MFD_CLOEXEC);
    char bytes[4];
    assert_int_equal(file_write_all(fd, "abcdef", 6), 0);
    assert_int_equal(file_read_at(fd, bytes, 4, 2), 0);
    assert_memory_equal(bytes, "cdef", 4);
    assert_int_equal(file_read_at(fd, bytes, 4, 3), -1);
    file_close(&fd);
    assert_int_equal(errno, ENODATA);
    assert_int_equal(fd, -1);
}

static void text_is_cut_to_its_buffer(void **state)
{
    (void)state;
    char text[6];
    assert_int_equal(file_read_text(AT_FDCWD, "/proc/self/status", text, sizeof(text)), 5);
    assert_string_equal(text, "Name:");
    assert_int_equal(file_read_text(AT_FDCWD, "/proc/self/absent", text, sizeof(text)), -1);
    assert_int_equal(errno, ENOENT);
}

static void a_fifo_in_place_of_a_file_does_not_block(void **state)
{
    (void)state;
    char *folder = test_folder_new();
    int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    char text[8];
    assert_int_equal(mkfifoat(folder_fd, "fifo", 0600), 0);
    assert_int_equal(file_read_text(folder_fd, "fifo", text, sizeof(text)), 0);
    file_close(&folder_fd);
    test_folder_remove(folder);
}

static void a_full_disk_is_reported(void **state)
{
    (void)state;
    int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(file_write_all(fd, "x", 1), -1);
    assert_int_equal(errno, ENOSPC);
    file_close(&fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_past_the_end_fails_instead_of_coming_short),
        cmocka_unit_test(text_is_cut_to_its_buffer),
        cmocka_unit_test(a_fifo_in_place_of_a_file_does_not_block),
        cmocka_unit_test(a_full_disk_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
