#include "elf/parser/page_cache.h"

#include <string.h>

void page_cache_clear(struct page_cache *cache)
{
    memset(cache->keys, 0, sizeof(cache->keys));
    cache->next = 0;
}

static const uint8_t *find_page(struct page_cache *cache, lent_file_reader *read, const struct elf_file *file,
                                uint64_t start)
{
    for (size_t i = 0; i < PAGE_CACHE_PAGES; i++)
        if (cache->keys[i].file == file && cache->keys[i].start == start)
            return cache->pages[i];
    size_t index = cache->next++ % PAGE_CACHE_PAGES;
    bool is_read = read(file, start, cache->pages[index], MIN(PAGE_CACHE_PAGE_BYTES, file->size - start)) == 0;
    cache->keys[index].file = is_read ? file : NULL;
    cache->keys[index].start = start;
    return is_read ? cache->pages[index] : NULL;
}

int page_cache_read(struct page_cache *cache, lent_file_reader *read, const struct elf_file *file, uint64_t offset,
                    void *bytes, size_t count)
{
    size_t within = offset % PAGE_CACHE_PAGE_BYTES;
    if (!count || count > PAGE_CACHE_PAGE_BYTES - within || !in_file(file, offset, count))
        return read(file, offset, bytes, count);
    const uint8_t *page = find_page(cache, read, file, offset - within);
    if (!page)
        return -1;
    memcpy(bytes, page + within, count);
    return 0;
}
