#include "runtime/python/thread_list.h"

#include <time.h>

#include "base/hash_table.h"

#define MAX_THREAD_STACK_BYTES (64 * MIB)
/* A shorter list is cheap enough to read each time. */
#define MANY_THREADS 32
#define KEEP_NS NS_PER_S

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* False after the last. */
static bool read_next(struct runtime_walk *walk, struct python_thread *thread)
{
    if (!python_next_thread(walk))
        return false;
    uint64_t state = python_chain_of(walk)->thread;
    *thread = (struct python_thread){
        state, state ? python_read_word(walk, state + python_settings_of(walk)->layout.thread_id) : 0};
    return true;
}

/* New states go to the front. The second is compared too, since a new one may reuse the first one's addresses. */
static bool is_current(const struct python_thread_list *list, struct runtime_walk *walk)
{
    if (list->threads.count < MANY_THREADS || now_ns() >= list->good_until_ns)
        return false;
    python_start_search(walk);
    for (size_t i = 0; i < 2; i++) {
        struct python_thread thread;
        if (!read_next(walk, &thread) || python_chain_of(walk)->interpreter ||
            thread.state != list->threads.items[i].state || thread.id != list->threads.items[i].id)
            return false;
    }
    return true;
}

/* Until a thread has started, its state has no id, or that of its creator. */
static bool all_have_started(const struct python_thread_list *list)
{
    struct hash_table ids = HASH_SET_OF(uint64_t);
    for (size_t i = 0; i < list->threads.count; i++) {
        if (list->threads.items[i].id)
            hash_table_insert(&ids, &list->threads.items[i].id, NULL);
    }
    bool all_differ = ids.count == list->threads.count;
    hash_table_clear(&ids);
    return all_differ;
}

static void read_list(struct python_thread_list *list, struct runtime_walk *walk)
{
    list->threads.count = 0;
    python_start_search(walk);
    struct python_thread thread;
    for (size_t i = 0; i < PYTHON_MAX_SEARCH_STEPS && read_next(walk, &thread); i++) {
        if (thread.state && !array_push(&list->threads, thread)) {
            list->threads.count = 0; /* Part of the list would give a thread its neighbour's frames. */
            break;
        }
    }
    list->good_until_ns = list->threads.count >= MANY_THREADS && all_have_started(list) ? now_ns() + KEEP_NS : 0;
}

/* A thread's control block is just above its stack. The first thread's stack is above them all, and its state is the
 * oldest, and so the last. */
static uint64_t guess_thread_pointer(const struct python_thread_list *list, uint64_t sp)
{
    uint64_t nearest = UINT64_MAX, oldest = 0;
    for (size_t i = 0; i < list->threads.count; i++) {
        oldest = list->threads.items[i].id;
        nearest = oldest > sp ? MIN(nearest, oldest) : nearest;
    }
    return nearest == UINT64_MAX ? oldest : nearest - sp < MAX_THREAD_STACK_BYTES ? nearest : 0;
}

void python_thread_list_enter(struct python_thread_list *list, struct runtime_walk *walk, uint64_t sp)
{
    if (!is_current(list, walk))
        read_list(list, walk);
    walk->thread_pointer = guess_thread_pointer(list, sp);
    for (size_t i = 0; walk->thread_pointer && i < list->threads.count; i++) {
        const struct python_thread *thread = &list->threads.items[i];
        if (thread->id == walk->thread_pointer && python_enter_thread(walk, thread->state))
            return;
    }
}

void python_thread_list_clear(struct python_thread_list *list)
{
    array_clear(&list->threads);
}
