#include "runtime/jit/code_index.h"

#include "base/array.h"
#include "base/macros.h"

#define PAGE_SHIFT 14
#define WIDE_PAGE_SHIFT 20
#define MAX_CODE_BYTES (16 * MIB)
/* No sample waits this long to be read. */
#define LINGER_NS (3 * NS_PER_S)

struct placed_code {
    struct jit_code code;
    uint64_t valid_from_ns;
    uint64_t valid_until_ns; /* the earliest that something else may have been put over any of it */
};

struct page {
    uint64_t number;
    ARRAY_OF(struct placed_code) codes; /* oldest first */
};

void code_index_init(struct code_index *index, atomic_size_t *shared_bytes, size_t max_shared_bytes)
{
    *index = (struct code_index){HASH_TABLE_OF(struct page, number), shared_bytes, max_shared_bytes, PAGE_SHIFT};
}

void code_index_widen_pages(struct code_index *index)
{
    index->page_shift = WIDE_PAGE_SHIFT;
}

static size_t page_bytes(const struct page *page)
{
    return page->codes.capacity ? 2 * sizeof(*page) + array_bytes(&page->codes) : 0;
}

void code_index_clear(struct code_index *index)
{
    for (size_t i = 0; i < index->pages.count; i++) {
        struct page *page = hash_table_at(&index->pages, i);
        *index->shared_bytes -= page_bytes(page);
        array_clear(&page->codes);
    }
    hash_table_clear(&index->pages);
}

/* Returns whether the code lies over any other. */
static bool retire_covered(struct page *page, const struct jit_code *code)
{
    bool replaces = false;
    size_t kept = 0;
    for (size_t i = 0; i < page->codes.count; i++) {
        struct placed_code *placed = &page->codes.items[i];
        if (placed->code.start < code->start + code->size && code->start < placed->code.start + placed->code.size) {
            placed->valid_until_ns = MIN(placed->valid_until_ns, code->not_before_ns);
            replaces = true;
        }
        if (placed->valid_until_ns > placed->valid_from_ns &&
            placed->valid_until_ns >= code->not_after_ns - MIN(code->not_after_ns, LINGER_NS))
            page->codes.items[kept++] = *placed;
    }
    page->codes.count = kept;
    return replaces;
}

bool code_index_add(struct code_index *index, const struct jit_code *code)
{
    if (!code->size || code->size > MAX_CODE_BYTES || code->start > INT64_MAX)
        return true;
    bool added = true;
    for (uint64_t number = code->start >> index->page_shift;
         number <= (code->start + code->size - 1) >> index->page_shift; number++) {
        bool has_room = *index->shared_bytes < index->max_shared_bytes;
        struct page *page =
            has_room ? hash_table_insert(&index->pages, &number, NULL) : hash_table_find(&index->pages, &number);
        if (!page) {
            added = false;
            continue;
        }
        size_t bytes = page_bytes(page);
        bool replaces = retire_covered(page, code);
        has_room |= page->codes.count < page->codes.capacity;
        added &= has_room && array_push(&page->codes,
                                        (struct placed_code){*code, replaces ? code->not_after_ns : code->not_before_ns,
                                                             UINT64_MAX});
        *index->shared_bytes += page_bytes(page) - bytes;
    }
    return added;
}

const struct jit_code *code_index_find(const struct code_index *index, uint64_t address, uint64_t time_ns)
{
    uint64_t number = address >> index->page_shift;
    const struct page *page = hash_table_find(&index->pages, &number);
    for (size_t i = page ? page->codes.count : 0; i--;) {
        const struct placed_code *placed = &page->codes.items[i];
        if (address - placed->code.start < placed->code.size && time_ns >= placed->valid_from_ns &&
            time_ns < placed->valid_until_ns)
            return &placed->code;
    }
    return NULL;
}
