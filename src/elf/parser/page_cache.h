/* The pages that one request has read lately. Hash tables and indexes are read a word at a time, and each read would
 * be a system call, or a round trip where the parent reads. Not thread-safe. */
#pragma once

#include "elf/file/state.h"

#define PAGE_CACHE_PAGES 8
#define PAGE_CACHE_PAGE_BYTES (2 * KIB)

/* All zeros is empty. */
struct page_cache {
    struct {
        const struct elf_file *file;
        uint64_t start;
    } keys[PAGE_CACHE_PAGES];
    size_t next;
    uint8_t pages[PAGE_CACHE_PAGES][PAGE_CACHE_PAGE_BYTES];
};

void page_cache_clear(struct page_cache *cache);

/* Gives what `read` would. */
int page_cache_read(struct page_cache *cache, lent_file_reader *read, const struct elf_file *file, uint64_t offset,
                    void *bytes, size_t count);
