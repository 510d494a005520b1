#include "engine/bpf/ring.h"

#include <linux/bpf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

/* After the first, a spill waits until the ring is fuller than one part in this many. */
#define SPILL_PARTS 16

/* As they lay in the ring, with their headers. */
struct spilled_records {
    struct spilled_records *next;
    size_t size;
    size_t consumed;
    char bytes[];
};

static void drop_first_spill(struct ring *ring)
{
    struct spilled_records *spill = ring->first_spill;
    ring->first_spill = spill->next;
    ring->spilled_bytes -= spill->size;
    free(spill);
}

int ring_map(struct ring *ring, int map_fd, size_t data_bytes, struct error *error)
{
    size_t page_bytes = (size_t)getpagesize();
    void *consumer = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
    void *producer = mmap(NULL, page_bytes + data_bytes, PROT_READ, MAP_SHARED, map_fd, (off_t)page_bytes);
    *ring = (struct ring){.consumer = consumer == MAP_FAILED ? NULL : consumer,
                          .producer = producer == MAP_FAILED ? NULL : producer,
                          .data_bytes = data_bytes};
    return ring->consumer && ring->producer ? 0 : error_set_errno(error, errno, "cannot map a sample buffer");
}

void ring_unmap(struct ring *ring)
{
    size_t page_bytes = (size_t)getpagesize();
    while (ring->first_spill)
        drop_first_spill(ring);
    if (ring->consumer)
        munmap(ring->consumer, page_bytes);
    if (ring->producer)
        munmap((void *)ring->producer, page_bytes + ring->data_bytes);
    *ring = (struct ring){0};
}

static size_t room_for(size_t record_bytes)
{
    return (BPF_RINGBUF_HDR_SZ + record_bytes + 7) / 8 * 8;
}

static const char *header_at(const struct ring *ring, unsigned long position)
{
    return (const char *)ring->producer + getpagesize() + (position & (ring->data_bytes - 1));
}

static uint32_t length_at(const char *header)
{
    return __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
}

static size_t bytes_to_end(const struct ring *ring, unsigned long position)
{
    return ring->data_bytes - (position & (ring->data_bytes - 1));
}

/* Moves the oldest `size` bytes out of the ring. */
static bool spill_bytes(struct ring *ring, size_t size)
{
    struct spilled_records *spill = malloc(sizeof(*spill) + size);
    if (!spill)
        return false;
    *spill = (struct spilled_records){.size = size};
    unsigned long start = *ring->consumer;
    size_t unwrapped = MIN(size, bytes_to_end(ring, start));
    memcpy(spill->bytes, header_at(ring, start), unwrapped);
    memcpy(spill->bytes + unwrapped, header_at(ring, 0), size - unwrapped);
    __atomic_store_n(ring->consumer, start + size, __ATOMIC_RELEASE);
    *(ring->first_spill ? &ring->last_spill->next : &ring->first_spill) = spill;
    ring->last_spill = spill;
    ring->spilled_bytes += size;
    return true;
}

const void *ring_peek(struct ring *ring, size_t *record_bytes)
{
    while (ring->first_spill || *ring->consumer != __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE)) {
        const struct spilled_records *spill = ring->first_spill;
        const char *header = spill ? spill->bytes + spill->consumed : header_at(ring, *ring->consumer);
        uint32_t length = length_at(header);
        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        *record_bytes = length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
        if (length & BPF_RINGBUF_DISCARD_BIT)
            ring_consume(ring, *record_bytes);
        else if (spill || room_for(*record_bytes) <= bytes_to_end(ring, *ring->consumer))
            return header + BPF_RINGBUF_HDR_SZ;
        else if (!spill_bytes(ring, room_for(*record_bytes)))
            break;
    }
    return NULL;
}

void ring_consume(struct ring *ring, size_t record_bytes)
{
    if (!ring->first_spill)
        __atomic_store_n(ring->consumer, *ring->consumer + room_for(record_bytes), __ATOMIC_RELEASE);
    else if ((ring->first_spill->consumed += room_for(record_bytes)) == ring->first_spill->size)
        drop_first_spill(ring);
}

void ring_spill(struct ring *ring, size_t max_bytes)
{
    unsigned long start = *ring->consumer, end = start, limit = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
    if ((ring->first_spill && limit - start < ring->data_bytes / SPILL_PARTS) || ring->spilled_bytes >= max_bytes)
        return;
    while (end != limit && !(length_at(header_at(ring, end)) & BPF_RINGBUF_BUSY_BIT))
        end += room_for(length_at(header_at(ring, end)) & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
    if (end != start)
        spill_bytes(ring, end - start);
}
