/* The reader, on a file that is laid out as the kernel lays out a ring. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "engine/bpf/ring.h"
#include "support/test.h"

#define RECORDS 20000
#define MAX_RECORD_BYTES 3000
#define DISCARDED_EVERY 7

struct writer {
    unsigned long *consumer, *producer;
    uint8_t *data;
    size_t data_bytes;
};

static size_t size_of(unsigned number)
{
    return 1 + number * 2654435761U % MAX_RECORD_BYTES;
}

static bool write_record(struct writer *writer, unsigned number)
{
    size_t bytes = size_of(number), room = (BPF_RINGBUF_HDR_SZ + bytes + 7) / 8 * 8, start = *writer->producer;
    if (start + room - *writer->consumer >= writer->data_bytes)
        return false;
    *(uint32_t *)(writer->data + start % writer->data_bytes) =
        (uint32_t)bytes | (number % DISCARDED_EVERY ? 0 : BPF_RINGBUF_DISCARD_BIT);
    for (size_t i = 0; i < bytes; i++)
        writer->data[(start + BPF_RINGBUF_HDR_SZ + i) % writer->data_bytes] = (uint8_t)(number + i);
    *writer->producer += room;
    return true;
}

static void records_come_whole_and_in_order_across_the_wrap_and_spills(void **state UNUSED)
{
    size_t page_bytes = (size_t)getpagesize(), data_bytes = 2 * page_bytes, file_bytes = 2 * page_bytes + data_bytes;
    int fd = memfd_create("ring", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, (off_t)file_bytes), 0);
    uint8_t *file = mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct writer writer = {(unsigned long *)file, (unsigned long *)(file + page_bytes), file + 2 * page_bytes,
                            data_bytes};
    struct ring ring = {0};
    assert_int_equal(ring_map(&ring, fd, data_bytes, NULL), 0);

    unsigned seed = 1, written = 0;
    for (unsigned number = 1; number < RECORDS; number += (number + 1) % DISCARDED_EVERY ? 1 : 2) {
        while (write_record(&writer, written))
            written++;
        if (rand_r(&seed) % 20 == 0)
            ring_spill(&ring, 4 * data_bytes);
        size_t bytes;
        const uint8_t *record = ring_peek(&ring, &bytes);
        assert_non_null(record);
        assert_int_equal(bytes, size_of(number));
        size_t same = 0;
        while (same < bytes && record[same] == (uint8_t)(number + same))
            same++;
        assert_int_equal(same, bytes);
        ring_consume(&ring, bytes);
    }
    ring_unmap(&ring);
    munmap(file, file_bytes);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(records_come_whole_and_in_order_across_the_wrap_and_spills)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
