#include "deliver/spool_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "support/made_batch.h"

/* Every later release has to read these bytes. They come from the table in docs/delivery.md, not from the writer. */
static const char version_1[] =
    "QRTSPOOL"
    "\x01\x00\x00\x00"                                                                 /* version */
    "\x02\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00\x03\x00\x00\x00" /* sizes */
    "\x07\x00\x00\x00\x00\x00\x00\x00"                                                 /* seq */
    "\x06\x32\x96\x1c\xf2\xca\x86\x18\x06\x08\xa8\x9a\xf5\xca\x86\x18"                 /* start and end */
    "\xe3\x7d\x84\x66\x7b\x97\x9d\xbd"                                                 /* checksums */
    "{}"
    "cpu"
    "lock"
    "off"
    "\x00\x00\x00\x00\x0a\x00\x00\x00\x00\x00\x00\x00\xa7\xda\x15\xea"  /* 0 to 10 were accepted */
    "\x14\x00\x00\x00\x2c\x01\x00\x00\x01\x00\x00\x00\x24\x0b\xd9\xc4"; /* 20 to 300 were refused */

static const char version_2[] =
    "QRTSPOOL"
    "\x02\x00\x00\x00"                                                                 /* version */
    "\x02\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00\x03\x00\x00\x00" /* sizes */
    "\x07\x00\x00\x00\x00\x00\x00\x00"                                                 /* seq */
    "\x06\x32\x96\x1c\xf2\xca\x86\x18\x06\x08\xa8\x9a\xf5\xca\x86\x18"                 /* start and end */
    "\xe3\x7d\x84\x66\x6c\x93\xc8\x07"                                                 /* checksums */
    "{}cpulockoff"
    "\x05\x00\x00\x00\x8c\xee\xd7\x1d" /* the size and the checksum of the times */
    "times"
    "\x00\x00\x00\x00\x0a\x00\x00\x00\x00\x00\x00\x00\xa7\xda\x15\xea"; /* 0 to 10 were accepted */

#define FILE_BYTES (sizeof(version_1) - 1)
#define JOURNAL_OFFSET (FILE_BYTES - 32)

static struct batch *version_1_batch(void)
{
    struct batch *batch = batch_new();
    batch->seq = 7;
    batch->start_ns = 1767323045000000006;
    batch->end_ns = 1767323060000000006;
    batch->manifest = made_blob("{}");
    batch->profiles[PROFILE_CPU] = made_blob("cpu");
    batch->profiles[PROFILE_LOCK] = made_blob("lock");
    batch->profiles[PROFILE_OFFCPU] = made_blob("off");
    return batch;
}

static struct batch *read_bytes(const char *bytes, size_t size, struct progress *progress, struct error *error)
{
    int fd = memfd_create("spool", 0);
    assert_int_equal(file_write_all(fd, bytes, size), 0);
    struct batch *batch = spool_file_read(fd, progress, error);
    close(fd);
    return batch;
}

static void assert_gap(const struct progress *progress, uint32_t from, uint32_t first, uint32_t end)
{
    struct item_range gap = progress_first_gap(progress, (struct item_range){from, 1000});
    assert_int_equal(gap.first, first);
    assert_int_equal(gap.end, end);
}

static void version_1_stays_readable(void **state UNUSED)
{
    struct progress progress = {0};
    struct batch *read = read_bytes(version_1, FILE_BYTES, &progress, NULL);
    struct batch *expected = version_1_batch();
    assert_batches_equal(read, expected);
    assert_gap(&progress, 0, 10, 20);
    assert_gap(&progress, 20, 300, 1000);
    assert_true(progress.any_refused);
    progress_clear(&progress);
    batch_release(expected);
    batch_release(read);
}

static void the_writer_makes_version_1(void **state UNUSED)
{
    int fd = memfd_create("spool", 0);
    struct batch *batch = version_1_batch();
    assert_int_equal(spool_file_write(fd, batch, &(struct progress){0}), 0);
    assert_int_equal(spool_file_bytes(batch), JOURNAL_OFFSET);
    assert_int_equal(spool_file_append(fd, (struct item_range){0, 10}, false), 0);
    assert_int_equal(spool_file_append(fd, (struct item_range){20, 300}, true), 0);
    char written[FILE_BYTES + 1];
    assert_int_equal(pread(fd, written, sizeof(written), 0), FILE_BYTES);
    assert_memory_equal(written, version_1, FILE_BYTES);
    batch_release(batch);
    close(fd);
}

static void every_flipped_bit_and_every_cut_of_the_batch_is_noticed(void **state UNUSED)
{
    struct progress progress = {0};
    struct error error;
    for (size_t bit = 0; bit < 8 * JOURNAL_OFFSET; bit++) {
        char bytes[FILE_BYTES];
        memcpy(bytes, version_1, FILE_BYTES);
        bytes[bit / 8] = (char)(bytes[bit / 8] ^ 1 << bit % 8);
        assert_null(read_bytes(bytes, FILE_BYTES, &progress, &error));
        assert_int_equal(error.code, EBADMSG);
        assert_null(read_bytes(version_1, bit / 8, &progress, &error));
        assert_int_equal(error.code, EBADMSG);
    }
}

static void times_make_version_2_and_come_back_checked(void **state UNUSED)
{
    enum {
        BYTES = sizeof(version_2) - 1,
        JOURNAL = BYTES - 16
    };
    int fd = memfd_create("spool", 0);
    struct batch *batch = version_1_batch();
    batch->times = made_blob("times");
    assert_int_equal(spool_file_write(fd, batch, &(struct progress){0}), 0);
    assert_int_equal(spool_file_bytes(batch), JOURNAL);
    assert_int_equal(spool_file_append(fd, (struct item_range){0, 10}, false), 0);
    char bytes[BYTES + 1];
    assert_int_equal(pread(fd, bytes, sizeof(bytes), 0), BYTES);
    assert_memory_equal(bytes, version_2, BYTES);

    struct progress progress = {0};
    struct batch *read = read_bytes(version_2, BYTES, &progress, NULL);
    assert_batches_equal(read, batch);
    assert_gap(&progress, 0, 10, 1000);
    for (size_t at = JOURNAL_OFFSET; at < JOURNAL; at++) {
        bytes[at] ^= 4;
        assert_null(read_bytes(bytes, BYTES, &progress, NULL));
        assert_null(read_bytes(version_2, at, &progress, NULL));
        bytes[at] ^= 4;
    }
    progress_clear(&progress);
    batch_release(read);
    batch_release(batch);
    close(fd);
}

static void a_torn_record_costs_only_itself(void **state UNUSED)
{
    for (size_t kept = 0; kept < 16; kept++) {
        char bytes[FILE_BYTES];
        memcpy(bytes, version_1, JOURNAL_OFFSET + kept);
        memcpy(bytes + JOURNAL_OFFSET + kept, version_1 + JOURNAL_OFFSET + 16, 16);
        struct progress progress = {0};
        struct batch *batch = read_bytes(bytes, JOURNAL_OFFSET + kept + 16, &progress, NULL);
        assert_non_null(batch);
        assert_gap(&progress, 0, 0, 20);
        assert_gap(&progress, 20, 300, 1000);
        progress_clear(&progress);
        batch_release(batch);
    }
}

static void progress_agrees_with_one_flag_for_each_item(void **state UNUSED)
{
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        struct progress progress = {0};
        bool settled[1000] = {0};
        for (int step = 0; step < 30; step++) {
            uint32_t first = (uint32_t)rand_r(&seed) % 100;
            struct item_range range = {first, first + (uint32_t)rand_r(&seed) % 9};
            assert_true(progress_settle(&progress, range, false));
            memset(settled + range.first, true, range.end - range.first);

            uint32_t from = (uint32_t)rand_r(&seed) % 110;
            struct item_range gap = {from, 0};
            while (settled[gap.first])
                gap.first++;
            for (gap.end = gap.first; gap.end < 1000 && !settled[gap.end];)
                gap.end++;
            assert_gap(&progress, from, gap.first, gap.end);
        }
        progress_clear(&progress);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_stays_readable),
        cmocka_unit_test(the_writer_makes_version_1),
        cmocka_unit_test(every_flipped_bit_and_every_cut_of_the_batch_is_noticed),
        cmocka_unit_test(times_make_version_2_and_come_back_checked),
        cmocka_unit_test(a_torn_record_costs_only_itself),
        cmocka_unit_test(progress_agrees_with_one_flag_for_each_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
