#include "batch/thread_history.h"

#include <math.h>

static int compare_positions(const void *first, const void *second)
{
    const struct history_position *a = first, *b = second;
    if (a->thread_serial != b->thread_serial)
        return a->thread_serial < b->thread_serial ? -1 : 1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void sort(void *entries, size_t count, size_t entry_bytes)
{
    if (count)
        qsort(entries, count, entry_bytes, compare_positions);
}

static bool has_waker(const struct closed_window *closed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        const struct timeline *timeline = closed->sets[kind] ? sample_set_timeline(closed->sets[kind]) : NULL;
        for (size_t i = 0; timeline && i < timeline->waits.count; i++)
            if (timeline->waits.items[i].wake.waker)
                return true;
    }
    return false;
}

static bool add_set(struct thread_history *history, struct sample_set *set, past_stack_list *stacks)
{
    const struct timeline *timeline = sample_set_timeline(set);
    if (!array_reserve(&history->waits, history->waits.count + timeline->waits.count) ||
        !array_reserve(stacks, stacks->count + timeline->stacks.count))
        return false;
    for (size_t i = 0; i < timeline->waits.count; i++) {
        const struct timed_wait *timed = &timeline->waits.items[i];
        history->waits.items[history->waits.count++] = (struct past_wait){{timed->thread_serial, timed->start_ns},
                                                                          set,
                                                                          timed,
                                                                          .kind = WAIT_KIND_COUNT,
                                                                          .is_open = timed->end_ns == WAIT_ONGOING};
    }
    for (size_t i = 0; i < timeline->stacks.count; i++) {
        const struct timed_stack *timed = &timeline->stacks.items[i];
        stacks->items[stacks->count++] =
            (struct past_stack){{timed->thread_serial, timed->time_ns}, set, timed->key.thread, timed->key.stack};
    }
    return true;
}

bool thread_history_init(struct thread_history *history, const struct closed_window *closed)
{
    *history = (struct thread_history){.window = closed->window};
    if (!has_waker(closed))
        return true;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (closed->sets[kind] && kind != PROFILE_ALLOC &&
            !add_set(history, closed->sets[kind], kind == PROFILE_CPU ? &history->cpu_samples : &history->wakes))
            return false;
    if (closed->sets[PROFILE_CPU])
        history->cpu_sample_ns = ldexp((double)NS_PER_S / MAX(closed->window.frequency_hz, 1),
                                       (int)sample_set_timeline(closed->sets[PROFILE_CPU])->stack_halvings);
    sort(history->waits.items, history->waits.count, sizeof(struct past_wait));
    sort(history->cpu_samples.items, history->cpu_samples.count, sizeof(struct past_stack));
    sort(history->wakes.items, history->wakes.count, sizeof(struct past_stack));
    return true;
}

void thread_history_clear(struct thread_history *history)
{
    array_clear(&history->waits);
    array_clear(&history->cpu_samples);
    array_clear(&history->wakes);
}

static size_t seek(const void *entries, size_t count, size_t entry_bytes, struct history_position at)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (compare_positions((const char *)entries + middle * entry_bytes, &at) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

size_t thread_history_seek_wait(const struct thread_history *history, struct history_position at)
{
    return seek(history->waits.items, history->waits.count, sizeof(struct past_wait), at);
}

size_t thread_history_seek_stack(const past_stack_list *stacks, struct history_position at)
{
    return seek(stacks->items, stacks->count, sizeof(struct past_stack), at);
}

/* The last, since a new thread has its parent's name at first. */
static const struct sample_thread *thread_of_stacks(const past_stack_list *stacks, uint64_t thread_serial)
{
    size_t end = thread_history_seek_stack(stacks, (struct history_position){thread_serial + 1, 0});
    const struct past_stack *last = end ? &stacks->items[end - 1] : NULL;
    return last && last->at.thread_serial == thread_serial ? sample_set_thread(last->set, last->thread) : NULL;
}

static const struct sample_thread *thread_of_waits(const struct thread_history *history, uint64_t thread_serial)
{
    size_t end = thread_history_seek_wait(history, (struct history_position){thread_serial + 1, 0});
    const struct past_wait *last = end ? &history->waits.items[end - 1] : NULL;
    return last && last->at.thread_serial == thread_serial ? sample_set_thread(last->set, last->timed->key.thread)
                                                           : NULL;
}

const struct sample_thread *thread_history_find_thread(const struct thread_history *history, uint64_t thread_serial)
{
    return thread_of_stacks(&history->wakes, thread_serial)
               ?: thread_of_waits(history, thread_serial) ?: thread_of_stacks(&history->cpu_samples, thread_serial);
}

bool thread_history_find_pool(const struct thread_history *history, uint64_t thread_serial, struct thread_pool *pool)
{
    const struct sample_thread *thread = thread_history_find_thread(history, thread_serial);
    if (!thread || !thread->process)
        return false;
    pool->pid = thread->process->pid;
    sample_thread_pool_name(thread, pool->name);
    return true;
}
