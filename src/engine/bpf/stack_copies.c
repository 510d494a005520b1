#include "engine/bpf/stack_copies.h"

#include <string.h>

#define MAX_HELD_PAGES (3 * MAX_STACK_PAGES)

static void keep(struct stack_copies *copies, const struct stack_page_record *page)
{
    struct stack_page_record **kept = &copies->kept[page->slot];
    if (!*kept)
        *kept = malloc(sizeof(**kept));
    if (*kept)
        **kept = *page;
}

/* The record that has the page's words, or NULL. A hash alone would let one process forge another's page. */
static const struct stack_page_record *find_whole(struct stack_copies *copies, const struct stack_page_record *page)
{
    if (!page->is_repeat)
        return page;
    const struct stack_page_record *kept = page->slot < STACK_PAGE_SLOTS ? copies->kept[page->slot] : NULL;
    bool is_same = kept && kept->hash == page->hash && kept->address == page->address &&
                   kept->head.thread_serial == page->head.thread_serial;
    return is_same ? kept : NULL;
}

void stack_copies_add(struct stack_copies *copies, const struct stack_page_record *page)
{
    if (!page->is_repeat && page->slot < STACK_PAGE_SLOTS)
        keep(copies, page);
    if (copies->pages.count == MAX_HELD_PAGES) {
        free(copies->pages.items[0]);
        memmove(copies->pages.items, copies->pages.items + 1, --copies->pages.count * sizeof(*copies->pages.items));
    }
    const struct stack_page_record *whole = find_whole(copies, page);
    struct stack_page_record *copy = whole ? malloc(sizeof(*copy)) : NULL;
    if (!copy)
        return;
    *copy = *whole;
    copy->head = page->head;
    if (!array_push(&copies->pages, copy))
        free(copy);
}

static bool belongs(const struct stack_page_record *page, const struct record_head *sample)
{
    return page->head.thread_serial == sample->thread_serial && page->head.time_ns == sample->time_ns;
}

static bool read_word(struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    struct stack_copies *copies = CONTAINER_OF(memory, struct stack_copies, memory);
    for (size_t i = 0; i < copies->pages.count; i++) {
        const struct stack_page_record *page = copies->pages.items[i];
        if (address - page->address <= STACK_PAGE_BYTES - sizeof(*word) && belongs(page, copies->sample)) {
            memcpy(word, (const char *)page->words + (address - page->address), sizeof(*word));
            return true;
        }
    }
    return false;
}

struct unwind_memory *stack_copies_open(struct stack_copies *copies, const struct record_head *sample)
{
    copies->memory.read = read_word;
    copies->sample = sample;
    return &copies->memory;
}

void stack_copies_close(struct stack_copies *copies)
{
    size_t kept = 0;
    for (size_t i = 0; i < copies->pages.count; i++) {
        if (belongs(copies->pages.items[i], copies->sample))
            free(copies->pages.items[i]);
        else
            copies->pages.items[kept++] = copies->pages.items[i];
    }
    copies->pages.count = kept;
    copies->sample = NULL;
}

void stack_copies_clear(struct stack_copies *copies)
{
    for (size_t i = 0; i < copies->pages.count; i++)
        free(copies->pages.items[i]);
    array_clear(&copies->pages);
    for (size_t i = 0; i < STACK_PAGE_SLOTS; i++) {
        free(copies->kept[i]);
        copies->kept[i] = NULL;
    }
}
