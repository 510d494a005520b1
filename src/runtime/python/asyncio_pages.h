/* Picks tasks at random from the linked lists that CPython keeps them in from 3.14. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "runtime/python/asyncio_loops.h"
#include "runtime/task_reading.h"

typedef ARRAY_OF(uint64_t) page_list;

/* The pages of one process that hold tasks. */
struct asyncio_pages {
    struct hash_table known;
    page_list unseen;
    page_list suspect;      /* seen before, but they may have new tasks */
    struct hash_table rare; /* the addresses of the tasks of which a census found few alike */
    bool is_complete;       /* so a page that is found from now on is new */
    bool has_overflowed;
};

void asyncio_pages_init(struct asyncio_pages *pages);
void asyncio_pages_clear(struct asyncio_pages *pages); /* it stays usable */
size_t asyncio_pages_bytes(const struct asyncio_pages *pages);

struct asyncio_visitor {
    void (*visit)(void *context, uint64_t task, double weight); /* 1 over the chance that the task was picked */
    uint64_t (*signature_of)(void *context, uint64_t task);     /* see task_census_add */
    void *context;
};

/* Visits about as many tasks as the reading's quota. False if time is up. */
bool asyncio_pages_sample(struct asyncio_pages *pages, struct asyncio_reader *reader, const struct asyncio_loops *loops,
                          struct task_reading *reading, const struct asyncio_visitor *visitor);
