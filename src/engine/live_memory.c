#include "engine/live_memory.h"

#include <string.h>

#define NO_PAGE 1

static bool read_word(struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    struct live_memory *live = CONTAINER_OF(memory, struct live_memory, memory);
    uint64_t offset = address % LIVE_PAGE_BYTES;
    if (offset > LIVE_PAGE_BYTES - sizeof(*word))
        return process_access_read(live->access, address, word, sizeof(*word));
    size_t slot = address / LIVE_PAGE_BYTES % ARRAY_LENGTH(live->pages);
    if (live->page_addresses[slot] != address - offset) {
        bool read = process_access_read(live->access, address - offset, live->pages[slot], LIVE_PAGE_BYTES);
        live->page_addresses[slot] = read ? address - offset : NO_PAGE;
        if (!read)
            return false;
    }
    memcpy(word, live->pages[slot] + offset, sizeof(*word));
    return true;
}

void live_memory_init(struct live_memory *live, struct process_access *access)
{
    live->memory.read = read_word;
    live->memory.live = true;
    live->access = access;
    live->page_addresses[0] = live->page_addresses[1] = NO_PAGE;
}
