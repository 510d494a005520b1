#include "deliver/batch_folder.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "support/made_batch.h"

struct folder {
    char *path;
    int fd;
    char name[BATCH_FOLDER_NAME_BYTES];
    struct error error;
};

static int make_folder(void **state)
{
    struct folder *folder = *state = calloc(1, sizeof(*folder));
    folder->path = test_folder_new();
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY);
    return 0;
}

static int remove_folder(void **state)
{
    struct folder *folder = *state;
    close(folder->fd);
    test_folder_remove(folder->path);
    free(folder);
    return 0;
}

static int write_batch(struct folder *folder, uint64_t seq)
{
    struct batch *batch = made_batch(seq, 5000);
    int result = batch_folder_write(folder->fd, batch, folder->name, sizeof(folder->name), &folder->error);
    batch_release(batch);
    return result;
}

static void a_written_batch_reads_back(void **state)
{
    struct folder *folder = *state;
    assert_int_equal(write_batch(folder, 2), 0);
    assert_listing(folder->path, "20260102T030407Z-000002 ");
    char *path = text_format("%s/%s", folder->path, folder->name);
    assert_listing(path, "batch.json cpu.pb.gz ");
    struct batch *read = batch_folder_read(path, &folder->error);
    struct batch *expected = made_batch(2, 5000);
    assert_batches_equal(read, expected);
    batch_release(expected);
    batch_release(read);
    free(path);
}

/* Every later release has to read this. */
static void a_folder_of_version_1_stays_readable(void **state)
{
    struct folder *folder = *state;
    static const char manifest[] = "{\n \"format_version\": 1,\n \"seq\": 41,\n \"start_ns\": 1767323045000000006,\n"
                                   " \"end_ns\": 1767323060000000006,\n \"profiles\": [\"cpu.pb.gz\", \"alloc.pb.gz\", "
                                   "\"lock.pb.gz\", \"offcpu.pb.gz\"],\n \"counters\": {}\n}\n";
    static const char *const files[] = {"cpu.pb.gz", "alloc.pb.gz", "lock.pb.gz", "offcpu.pb.gz"};
    struct batch *expected = batch_new();
    expected->seq = 41;
    expected->start_ns = 1767323045000000006;
    expected->end_ns = 1767323060000000006;
    expected->manifest = made_blob(manifest);
    made_file(folder->path, "batch.json", manifest, strlen(manifest));
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        made_file(folder->path, files[i], files[i], strlen(files[i]));
        expected->profiles[i] = made_blob(files[i]);
    }
    struct batch *read = batch_folder_read(folder->path, &folder->error);
    assert_batches_equal(read, expected);
    batch_release(read);
    batch_release(expected);
}

static void runs_with_the_same_start_and_seq_do_not_collide(void **state)
{
    struct folder *folder = *state;
    for (int run = 0; run < 3; run++)
        assert_int_equal(write_batch(folder, 0), 0);
    assert_listing(folder->path, "20260102T030405.000000006Z-000000 20260102T030405.000000007Z-000000 "
                                 "20260102T030405Z-000000 ");
}

static void a_failed_write_leaves_nothing(void **state)
{
    struct folder *folder = *state;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    int result = write_batch(folder, 7);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(result, -1);
    assert_string_equal(folder->error.text, "cannot write batch 7: file too large");
    assert_listing(folder->path, "");
}

static void what_a_killed_run_left_is_removed_but_not_what_a_live_one_writes(void **state)
{
    struct folder *folder = *state;
    mkdirat(folder->fd, ".quartet-unfinished-dead", 0700);
    made_file(folder->path, ".quartet-unfinished-dead/cpu.pb.gz", "half", 4);
    int live_fd = file_make_folder(folder->fd, ".quartet-unfinished-live", 0700);
    assert_int_equal(flock(live_fd, LOCK_EX), 0);
    assert_int_equal(batch_folder_prepare(folder->fd, &folder->error), 0);
    assert_listing(folder->path, ".quartet-unfinished-live ");
    close(live_fd);
}

static void pruning_removes_only_old_folders_that_hold_only_a_batch(void **state)
{
    struct folder *folder = *state;
    for (uint64_t seq = 0; seq < 5; seq++)
        assert_int_equal(write_batch(folder, seq), 0);
    made_file(folder->path, "20260102T030406Z-000001/notes.txt", "mine", 4);
    mkdirat(folder->fd, "2020-baseline", 0700);
    made_file(folder->path, "2020-baseline/batch.json", "{}", 2);
    mkdirat(folder->fd, "20200101T000000Z-1", 0700);
    assert_int_equal(symlinkat("2020-baseline", folder->fd, "20200101T000000Z-2"), 0);
    batch_folder_prune(folder->fd, 2, folder->name);
    assert_listing(folder->path, "2020-baseline 20200101T000000Z-1 20200101T000000Z-2 20260102T030406Z-000001 "
                                 "20260102T030408Z-000003 20260102T030409Z-000004 ");
    assert_int_equal(faccessat(folder->fd, "2020-baseline/batch.json", F_OK, 0), 0);
    assert_int_equal(faccessat(folder->fd, "20260102T030406Z-000001/cpu.pb.gz", F_OK, 0), 0);
}

static void the_newest_batch_stays_after_the_clock_stepped_back(void **state)
{
    struct folder *folder = *state;
    assert_int_equal(write_batch(folder, 9), 0);
    assert_int_equal(write_batch(folder, 1), 0);
    batch_folder_prune(folder->fd, 1, folder->name);
    assert_listing(folder->path, "20260102T030406Z-000001 ");
}

#define FOLDER_TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(a_written_batch_reads_back),
        FOLDER_TEST(a_folder_of_version_1_stays_readable),
        FOLDER_TEST(runs_with_the_same_start_and_seq_do_not_collide),
        FOLDER_TEST(a_failed_write_leaves_nothing),
        FOLDER_TEST(what_a_killed_run_left_is_removed_but_not_what_a_live_one_writes),
        FOLDER_TEST(pruning_removes_only_old_folders_that_hold_only_a_batch),
        FOLDER_TEST(the_newest_batch_stays_after_the_clock_stepped_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
