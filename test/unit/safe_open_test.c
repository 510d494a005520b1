#include "elf/safe_open.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/stall_guard.h"
#include "elf/safe_file.h"
#include "support/test.h"

static void a_file_that_is_swapped_after_it_was_found_is_still_the_one_opened(void **state UNUSED)
{
    char *folder = test_folder_new();
    int root_fd = open(folder, O_PATH);
    int writer = openat(root_fd, "file", O_CREAT | O_WRONLY, 0600);
    assert_int_equal(file_write_all(writer, "first", 6), 0);
    int path_fd = safe_find_in_root(root_fd, "/file");
    assert_int_equal(mkfifoat(root_fd, "fifo", 0600) || renameat(root_fd, "fifo", root_fd, "file"), 0);

    int fd = safe_open_found(path_fd, "/file", NULL);
    for (int may_stall = 0; may_stall < 2; may_stall++) {
        char text[7] = "";
        assert_int_equal(safe_file_read(fd, may_stall, text, 6, 0), 0);
        assert_string_equal(text, "first");
        assert_int_equal(safe_file_read(fd, may_stall, text, 7, 0), -1);
        assert_int_equal(errno, ENODATA);
    }
    safe_file_close(&fd);
    close(writer);
    close(root_fd);
    test_folder_remove(folder);
}

static void the_kernels_own_files_are_refused_though_they_look_regular(void **state UNUSED)
{
    struct error error;
    int root_fd = open("/", O_PATH);
    assert_int_equal(safe_open_in_root(root_fd, "/proc/version", &error), -1);
    assert_int_equal(error.code, EINVAL);
    close(root_fd);
}

static void a_file_in_memory_cannot_stall(void **state UNUSED)
{
    int fd = memfd_create("file", MFD_CLOEXEC);
    assert_false(safe_file_may_stall(fd));
    close(fd);
}

struct reading {
    struct guarded_call call;
    int fd;
};

static void read_byte(struct guarded_call *call)
{
    char byte;
    if (read(((struct reading *)call)->fd, &byte, 1) < 0)
        abort();
}

static bool read_guarded(int fd, uint64_t server)
{
    struct reading *reading = malloc(sizeof(*reading));
    assert_non_null(reading);
    *reading = (struct reading){{.run = read_byte, .server = server}, fd};
    bool has_run = stall_guard_run(&reading->call);
    if (has_run)
        free(reading);
    return has_run;
}

static void a_server_is_left_alone_until_it_has_answered(void **state UNUSED)
{
    int silent[2];
    int ready_fd = open("/dev/zero", O_RDONLY);
    assert_int_equal(pipe(silent), 0);
    assert_false(read_guarded(silent[0], 1));
    assert_int_equal(errno, ETIMEDOUT);
    assert_false(read_guarded(ready_fd, 1));
    assert_true(read_guarded(ready_fd, 2));

    close(silent[1]);
    while (!read_guarded(ready_fd, 1))
        usleep(1000);
    close(silent[0]);
    close(ready_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_is_swapped_after_it_was_found_is_still_the_one_opened),
        cmocka_unit_test(the_kernels_own_files_are_refused_though_they_look_regular),
        cmocka_unit_test(a_file_in_memory_cannot_stall),
        cmocka_unit_test(a_server_is_left_alone_until_it_has_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
