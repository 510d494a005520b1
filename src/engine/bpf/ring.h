/* Reads a BPF ring buffer. Unlike libbpf's reader it can stop at a record and leave it. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct spilled_records;

struct ring {
    unsigned long *consumer;
    /* The data follows its page. A second mapping would hide the wrap, but count in the resident size again, so the
     * record that wraps is spilled. */
    const unsigned long *producer;
    size_t data_bytes;
    struct spilled_records *first_spill, *last_spill; /* older than what the ring itself holds */
    size_t spilled_bytes;
};

/* `ring` is all zeros. */
int ring_map(struct ring *ring, int map_fd, size_t data_bytes, struct error *error);
void ring_unmap(struct ring *ring);

/* The oldest finished record, or NULL. It stays in place until ring_consume. */
const void *ring_peek(struct ring *ring, size_t *record_bytes);
void ring_consume(struct ring *ring, size_t record_bytes);

/* For a reader that is about to be slow: moves the records to its own memory, unless it has `max_bytes` there already.
 * Only a record that was spilled already stays where ring_peek showed it. */
void ring_spill(struct ring *ring, size_t max_bytes);
/* Whether the record that ring_peek shows has been spilled. */
static inline bool ring_has_spilled(const struct ring *ring)
{
    return ring->first_spill;
}
