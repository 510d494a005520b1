/*
 * A list has no way to its middle. Following 100,000 links takes as many reads, and breaks off at a task that ends
 * meanwhile. So the list is used only to learn which pages hold tasks, some twenty each. A reading picks pages, and
 * finds their tasks by their shape.
 *
 * Tasks join a list at its end, so the new ones lead back from there without a break. Each reading looks at the last
 * task's page; and wherever a page's tasks have changed, at the pages of their predecessors. That finds every new page,
 * at no cost for tasks that only wait. Pages that are looked at again are rationed, since where tasks come and go
 * quickly that is all of them, and the allocator keeps to the same pages anyway.
 *
 * Pages that have changed lately are picked from apart, since they have the few tasks that serve requests among the
 * many that wait for work. So are the tasks that a census has found to be of a rare kind.
 */
#include "runtime/python/asyncio_pages.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/task_census.h"

#define PAGE_BYTES MEMORY_CACHE_PAGE_BYTES
#define MAX_PAGES 65536
#define OBJECT_ALIGNMENT 16
#define MAX_TASKS_IN_A_PAGE 32
#define RECENT_READINGS 64
#define MAX_RARE 4096
#define PLACES_IN_A_PAGE (PAGE_BYTES / OBJECT_ALIGNMENT)

struct task_page {
    uint64_t address;
    uint32_t digest; /* of its tasks */
    uint8_t task_count;
    bool is_surveyed;   /* by a census */
    uint8_t recent_for; /* this many more readings */
    bool is_queued;
};

struct page_scan {
    bool is_swapped;
    size_t count;
    struct found_task {
        uint64_t address, next, previous, coroutine, name;
    } tasks[MAX_TASKS_IN_A_PAGE];
};

void asyncio_pages_init(struct asyncio_pages *pages)
{
    *pages = (struct asyncio_pages){.known = HASH_TABLE_OF(struct task_page, address), .rare = HASH_SET_OF(uint64_t)};
}

void asyncio_pages_clear(struct asyncio_pages *pages)
{
    hash_table_clear(&pages->known);
    hash_table_clear(&pages->rare);
    array_clear(&pages->unseen);
    array_clear(&pages->suspect);
    asyncio_pages_init(pages);
}

size_t asyncio_pages_bytes(const struct asyncio_pages *pages)
{
    return hash_table_bytes(&pages->known) + hash_table_bytes(&pages->rare) + array_bytes(&pages->unseen) +
           array_bytes(&pages->suspect);
}

static bool is_pointer(uint64_t word)
{
    return word >= PAGE_BYTES && word % 8 == 0 && word >> 56 == 0;
}

/* A task that is done, or freed, has no links. */
static bool is_listed_task(const struct asyncio_reader *reader, const uint64_t *words)
{
    const struct asyncio_layout *layout = reader->layout;
    const uint64_t *members = words + reader->settings->layout.object_extra / 8;
    const uint64_t pending_task = UINT64_C(1) << 32, state_and_kind = (UINT64_C(1) << 40) - 1;
    return (words[layout->future_state / 8] & state_and_kind) == pending_task &&
           is_pointer(members[PYTHON_OBJECT_TYPE / 8]) && is_pointer(members[ASYNCIO_FUTURE_LOOP / 8]) &&
           is_pointer(words[layout->task_coroutine / 8]) && is_pointer(words[layout->task_node / 8]) &&
           is_pointer(words[layout->task_node / 8 + 1]);
}

/* Finds the tasks that begin in the page. */
static void scan_page(struct asyncio_reader *reader, uint64_t page, struct page_scan *scan)
{
    const struct asyncio_layout *layout = reader->layout;
    uint64_t words[(PAGE_BYTES + ASYNCIO_MAX_TASK_BYTES) / 8];
    size_t bytes = process_access_read_resident(reader->pages->access, page, words, sizeof(words));
    scan->is_swapped =
        !bytes && !process_access_read_if_resident(reader->pages->access, &(struct memory_range){page, 1}, 1, words) &&
        errno == ENODATA;
    scan->count = 0;
    for (size_t at = 0; at < PAGE_BYTES && at + layout->task_bytes <= bytes; at += OBJECT_ALIGNMENT) {
        const uint64_t *task = words + at / 8, *node = task + layout->task_node / 8;
        if (is_listed_task(reader, task) && scan->count < MAX_TASKS_IN_A_PAGE)
            scan->tasks[scan->count++] =
                (struct found_task){page + at, node[0] - layout->task_node, node[1] - layout->task_node,
                                    task[layout->task_coroutine / 8], task[layout->task_name / 8]};
    }
}

static void queue_page(struct asyncio_pages *pages, uint64_t task, bool even_if_seen)
{
    uint64_t address = task - task % PAGE_BYTES;
    struct task_page *page = hash_table_find(&pages->known, &address);
    if (page) {
        if (even_if_seen && !page->is_queued)
            page->is_queued = array_push(&pages->suspect, address);
    } else if (pages->known.count < MAX_PAGES && array_push(&pages->unseen, address) &&
               (page = hash_table_insert(&pages->known, &address, NULL))) {
        page->is_queued = true;
    } else {
        pages->has_overflowed = true;
    }
}

static void queue_neighbours(struct asyncio_pages *pages, const struct page_scan *scan, bool has_changed)
{
    for (size_t i = 0; i < scan->count; i++) {
        const struct found_task *task = &scan->tasks[i];
        if ((task->previous ^ task->address) >= PAGE_BYTES)
            queue_page(pages, task->previous, has_changed);
        if ((task->next ^ task->address) >= PAGE_BYTES)
            queue_page(pages, task->next, false);
    }
}

static void examine_page(struct asyncio_pages *pages, struct asyncio_reader *reader, uint64_t address, bool from_queue)
{
    struct task_page *page = hash_table_find(&pages->known, &address);
    if (!page)
        return;
    struct page_scan scan;
    scan_page(reader, address, &scan);
    if (scan.is_swapped) {
        /* It holds at least the task that led to it. Those before it in the list are found once it is back. */
        page->task_count = MAX(page->task_count, 1);
        page->is_queued &= !from_queue;
        return;
    }
    uint32_t digest = (uint32_t)XXH3_64bits(scan.tasks, scan.count * sizeof(*scan.tasks));
    bool has_changed = digest != page->digest;
    uint8_t recent_for = has_changed && pages->is_complete ? RECENT_READINGS : page->recent_for;
    *page = (struct task_page){address,           digest,     (uint8_t)scan.count,
                               page->is_surveyed, recent_for, page->is_queued && !from_queue};
    if (!scan.count && !page->is_queued)
        hash_table_remove(&pages->known, page);
    if (has_changed)
        queue_neighbours(pages, &scan, true);
}

static bool find_new_pages(struct asyncio_pages *pages, struct asyncio_reader *reader,
                           const struct asyncio_loops *loops, struct task_reading *reading)
{
    for (size_t i = 0; i < loops->newest_tasks.count; i++) {
        uint64_t task = loops->newest_tasks.items[i];
        queue_page(pages, task, false);
        examine_page(pages, reader, task - task % PAGE_BYTES, false);
    }
    size_t examined = 0;
    while (!task_reading_is_overdue(reading)) {
        if (pages->unseen.count)
            examine_page(pages, reader, pages->unseen.items[--pages->unseen.count], true);
        else if (examined < MIN(pages->suspect.count, reading->quota))
            examine_page(pages, reader, pages->suspect.items[examined++], true);
        else
            break;
    }
    if (examined) {
        pages->suspect.count -= examined;
        memmove(pages->suspect.items, pages->suspect.items + examined, pages->suspect.count * sizeof(uint64_t));
    }
    return !task_reading_is_overdue(reading);
}

struct sampling {
    struct asyncio_pages *pages;
    struct asyncio_reader *reader;
    struct task_reading *reading;
    const struct asyncio_visitor *visitor;
};

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void survey_page(const struct sampling *sampling, struct task_census *census, struct task_page *page)
{
    struct page_scan scan;
    scan_page(sampling->reader, page->address, &scan);
    uint32_t first_place = hash_table_index(&sampling->pages->known, page) * PLACES_IN_A_PAGE;
    for (size_t i = 0; i < scan.count; i++) {
        uint64_t task = scan.tasks[i].address;
        task_census_add(census, first_place + task % PAGE_BYTES / OBJECT_ALIGNMENT,
                        sampling->visitor->signature_of(sampling->visitor->context, task));
    }
    page->is_surveyed = true;
    page->recent_for = 0;
}

/* `addresses` has room for all pages. */
static void take_census(const struct sampling *sampling, uint64_t *addresses)
{
    struct asyncio_pages *pages = sampling->pages;
    size_t count = 0, task_count = 0;
    for (size_t i = 0; i < pages->known.count; i++) {
        const struct task_page *page = hash_table_at(&pages->known, i);
        addresses[count] = page->address;
        count += !page->is_surveyed;
        task_count += page->is_surveyed ? 0 : page->task_count;
    }
    struct task_census census;
    if (!task_census_begin(&census, sampling->reading, task_count))
        return;
    qsort(addresses, count, sizeof(*addresses), compare_addresses);
    for (size_t i = 0; i < count && task_census_goes_on(&census); i++)
        survey_page(sampling, &census, hash_table_find(&pages->known, &addresses[i]));
    for (size_t i = 0; i < census.tasks.count && pages->rare.count < MAX_RARE; i++) {
        struct counted_task task = census.tasks.items[i];
        const struct task_page *page = hash_table_at(&pages->known, task.place / PLACES_IN_A_PAGE);
        uint64_t address = page->address + (uint64_t)(task.place % PLACES_IN_A_PAGE) * OBJECT_ALIGNMENT;
        if (task_census_kind(&census, task)->count < TASK_CENSUS_COMMON)
            hash_table_insert(&pages->rare, &address, NULL);
    }
    task_census_end(&census);
}

static void visit_task(const struct sampling *sampling, uint64_t address, double weight)
{
    memory_cache_expire(sampling->reader->pages);
    sampling->visitor->visit(sampling->visitor->context, address, weight);
}

/* Whatever task is at such an address by now is picked here, and not from its page. */
static void pick_rare_tasks(const struct sampling *sampling, size_t quota)
{
    struct asyncio_pages *pages = sampling->pages;
    for (size_t i = pages->rare.count; i--;) {
        uint64_t *address = hash_table_at(&pages->rare, i), page = *address - *address % PAGE_BYTES;
        if (!hash_table_find(&pages->known, &page))
            hash_table_remove(&pages->rare, address);
    }
    struct task_picks picks = task_picks_of(pages->rare.count, quota);
    for (size_t i = 0; i < picks.count; i++) {
        const uint64_t *address = hash_table_at(&pages->rare, task_picks_draw(sampling->reading, picks, i));
        visit_task(sampling, *address, picks.weight);
    }
}

/* `addresses` are of pages that had `task_count` tasks when they were last examined. */
static void pick_tasks(const struct sampling *sampling, const uint64_t *addresses, size_t count, size_t task_count,
                       size_t quota)
{
    struct task_reading *reading = sampling->reading;
    struct task_picks picks = task_picks_of(count, quota);
    double share = (double)quota * picks.weight / (double)MAX(task_count, 1);
    for (size_t i = 0; i < picks.count && !task_reading_is_overdue(reading); i++) {
        uint64_t address = addresses[task_picks_draw(reading, picks, i)];
        struct page_scan scan;
        scan_page(sampling->reader, address, &scan);
        if (scan.is_swapped) {
            const struct task_page *page = hash_table_find(&sampling->pages->known, &address);
            task_reading_add_swapped(reading, picks.weight * page->task_count);
            continue;
        }
        queue_neighbours(sampling->pages, &scan, false);
        if (!scan.count)
            queue_page(sampling->pages, address, true);
        struct task_picks tasks = task_picks_of(scan.count, (size_t)lround((double)scan.count * share));
        for (size_t k = 0; k < tasks.count; k++) {
            uint64_t task = scan.tasks[task_picks_draw(reading, tasks, k)].address;
            if (!hash_table_find(&sampling->pages->rare, &task))
                visit_task(sampling, task, picks.weight * tasks.weight);
        }
    }
}

bool asyncio_pages_sample(struct asyncio_pages *pages, struct asyncio_reader *reader, const struct asyncio_loops *loops,
                          struct task_reading *reading, const struct asyncio_visitor *visitor)
{
    if (!find_new_pages(pages, reader, loops, reading))
        return false;
    pages->is_complete = true;
    /* The recent ones from the front, and the others from the back. */
    size_t count = pages->known.count, recent = 0, others = count, recent_tasks = 0, other_tasks = 0;
    uint64_t *addresses = malloc((count + 1) * sizeof(*addresses));
    if (!addresses)
        return false;
    struct sampling sampling = {pages, reader, reading, visitor};
    take_census(&sampling, addresses);
    pick_rare_tasks(&sampling, reading->quota * 3 / 4);
    for (size_t i = 0; i < count; i++) {
        struct task_page *page = hash_table_at(&pages->known, i);
        addresses[page->recent_for ? recent++ : --others] = page->address;
        *(page->recent_for ? &recent_tasks : &other_tasks) += page->task_count;
        page->recent_for -= page->recent_for > 0;
    }
    /* Each gets its proportion of the quota, or half if that is more. */
    size_t quota = pages->rare.count > reading->quota / 2 ? reading->quota / 2 : reading->quota;
    size_t recent_quota = quota * recent_tasks / MAX(recent_tasks + other_tasks, 1);
    size_t other_quota = quota - recent_quota;
    pick_tasks(&sampling, addresses, recent, recent_tasks, MAX(recent_quota, quota / 2));
    pick_tasks(&sampling, addresses + others, count - others, other_tasks, MAX(other_quota, quota / 2));
    free(addresses);
    return !task_reading_is_overdue(reading);
}
