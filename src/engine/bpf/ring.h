/* Reads a BPF ring buffer. Unlike libbpf's reader it can stop at a record and leave it. One thread at a time. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct ring {
    unsigned long *consumer;
    const unsigned long *producer; /* the data follows its page, mapped twice so that no record wraps */
    size_t data_bytes;
};

/* `ring` is all zeros. */
int ring_map(struct ring *ring, int map_fd, size_t data_bytes, struct error *error);
void ring_unmap(struct ring *ring);

/* The oldest finished record, or NULL. It stays in place until ring_consume. */
const void *ring_peek(struct ring *ring, size_t *record_bytes);
void ring_consume(struct ring *ring, size_t record_bytes);
