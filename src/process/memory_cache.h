/* Reads a process's memory a page at a time, and keeps the last pages. A system call costs more than copying a page, so
 * many small objects that lie together are read several times faster. One thread at a time. */
#pragma once

#include "process/access.h"

#define MEMORY_CACHE_PAGE_BYTES 4096
#define MEMORY_CACHE_SLOTS 64

struct memory_cache {
    struct process_access *access;
    uint64_t start_ns;                      /* no page is older */
    uint64_t addresses[MEMORY_CACHE_SLOTS]; /* 0 for an empty slot */
    _Alignas(uint64_t) uint8_t pages[MEMORY_CACHE_SLOTS][MEMORY_CACHE_PAGE_BYTES];
};

/* Borrows the handle. */
void memory_cache_start(struct memory_cache *cache, struct process_access *access);
void memory_cache_forget(struct memory_cache *cache);
/* Forgets all pages if one may be so old that a running process has often moved on from it. */
void memory_cache_expire(struct memory_cache *cache);

/* As process_access_read. */
bool memory_cache_read(struct memory_cache *cache, uint64_t address, void *bytes, size_t count);
/* A number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t memory_cache_number(struct memory_cache *cache, uint64_t address, size_t bytes);
/* The bytes from the address to the end of its page, until the next call; or NULL. */
const uint8_t *memory_cache_view(struct memory_cache *cache, uint64_t address);
