#include "engine/bpf/ring.h"

#include <linux/bpf.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int ring_map(struct ring *ring, int map_fd, size_t data_bytes, struct error *error)
{
    size_t page_bytes = (size_t)getpagesize();
    void *consumer = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
    void *producer = mmap(NULL, page_bytes + 2 * data_bytes, PROT_READ, MAP_SHARED, map_fd, (off_t)page_bytes);
    *ring =
        (struct ring){consumer == MAP_FAILED ? NULL : consumer, producer == MAP_FAILED ? NULL : producer, data_bytes};
    return ring->consumer && ring->producer ? 0 : error_set_errno(error, errno, "cannot map a sample buffer");
}

void ring_unmap(struct ring *ring)
{
    size_t page_bytes = (size_t)getpagesize();
    if (ring->consumer)
        munmap(ring->consumer, page_bytes);
    if (ring->producer)
        munmap((void *)ring->producer, page_bytes + 2 * ring->data_bytes);
    *ring = (struct ring){0};
}

const void *ring_peek(struct ring *ring, size_t *record_bytes)
{
    const char *data = (const char *)ring->producer + getpagesize();
    while (*ring->consumer != __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE)) {
        const char *header = data + (*ring->consumer & (ring->data_bytes - 1));
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        *record_bytes = length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
        if (!(length & BPF_RINGBUF_DISCARD_BIT))
            return header + BPF_RINGBUF_HDR_SZ;
        ring_consume(ring, *record_bytes);
    }
    return NULL;
}

void ring_consume(struct ring *ring, size_t record_bytes)
{
    __atomic_store_n(ring->consumer, *ring->consumer + (BPF_RINGBUF_HDR_SZ + record_bytes + 7) / 8 * 8,
                     __ATOMIC_RELEASE);
}
