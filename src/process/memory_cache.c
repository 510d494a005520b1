#include "process/memory_cache.h"

#include <string.h>

#include "base/clock.h"
#include "base/macros.h"

#define MAX_AGE_NS (NS_PER_MS / 4)

void memory_cache_start(struct memory_cache *cache, struct process_access *access)
{
    cache->access = access;
    memory_cache_forget(cache);
}

void memory_cache_forget(struct memory_cache *cache)
{
    cache->start_ns = clock_monotonic_ns();
    memset(cache->addresses, 0, sizeof(cache->addresses));
}

void memory_cache_expire(struct memory_cache *cache)
{
    if (clock_monotonic_ns() - cache->start_ns > MAX_AGE_NS)
        memory_cache_forget(cache);
}

const uint8_t *memory_cache_view(struct memory_cache *cache, uint64_t address)
{
    uint64_t offset = address % MEMORY_CACHE_PAGE_BYTES, page = address - offset;
    if (!page)
        return NULL;
    size_t slot = (page / MEMORY_CACHE_PAGE_BYTES * 0x9e3779b97f4a7c15ULL >> 32) % MEMORY_CACHE_SLOTS;
    if (cache->addresses[slot] != page)
        cache->addresses[slot] =
            process_access_read(cache->access, page, cache->pages[slot], MEMORY_CACHE_PAGE_BYTES) ? page : 0;
    return cache->addresses[slot] ? cache->pages[slot] + offset : NULL;
}

bool memory_cache_read(struct memory_cache *cache, uint64_t address, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        size_t part = MIN(count - done, MEMORY_CACHE_PAGE_BYTES - (address + done) % MEMORY_CACHE_PAGE_BYTES);
        const uint8_t *view = memory_cache_view(cache, address + done);
        if (!view)
            return false;
        memcpy((uint8_t *)bytes + done, view, part);
        done += part;
    }
    return true;
}

uint64_t memory_cache_number(struct memory_cache *cache, uint64_t address, size_t bytes)
{
    uint64_t number = 0;
    return memory_cache_read(cache, address, &number, MIN(bytes, sizeof(number))) ? number : 0;
}
