/* The sampled waits, CPU samples and wake-ups of one window, by thread and time. One thread at a time. */
#pragma once

#include "model/sample_set.h"
#include "model/thread_names.h"
#include "model/timeline.h"
#include "model/window.h"

/* Both kinds of entry begin with this, and are sorted by it. */
struct history_position {
    uint64_t thread_serial;
    uint64_t time_ns;
};

struct past_stack {
    struct history_position at;
    const struct sample_set *set;
    uint32_t thread;
    uint32_t stack;
};

/* A process, and the name that the threads of one of its pools have in common. */
struct thread_pool {
    uint32_t pid;
    char name[THREAD_NAME_BYTES];
};

/* A thread as it woke another. */
struct waker {
    struct history_position at;    /* the serial is 0 if there is none */
    const struct past_stack *wake; /* its own stack or a like wake-up's; NULL if neither was taken */
    struct thread_pool pool;
};

struct past_wait {
    struct history_position at; /* of its start */
    const struct sample_set *set;
    const struct timed_wait *timed;
    /* For batch/wakers.c to set. */
    uint32_t site; /* its stack without the kernel's frames */
    uint32_t kind; /* an enum wait_kind, or WAIT_KIND_COUNT until it is needed */
    bool is_open;  /* it, or a lock's wait that continues it, had not ended with the window */
    struct waker waker;
    struct waker releaser;
    uint32_t waker_part; /* set by batch/waker_labels.c: the part of its row that it is in, or 0 */
};

typedef ARRAY_OF(struct past_stack) past_stack_list;

struct thread_history {
    struct window window;
    double cpu_sample_ns; /* what each stands for */
    ARRAY_OF(struct past_wait) waits;
    past_stack_list cpu_samples;
    past_stack_list wakes;
};

/* It stays empty if no wait has a waker. False when out of memory; clear it either way. */
bool thread_history_init(struct thread_history *history, const struct closed_window *closed);
void thread_history_clear(struct thread_history *history);

/* The index of the first entry at or after the position, which may be another thread's or the end. */
size_t thread_history_seek_wait(const struct thread_history *history, struct history_position at);
size_t thread_history_seek_stack(const past_stack_list *stacks, struct history_position at);

/* NULL and false for a thread of which the window has no sample. */
const struct sample_thread *thread_history_find_thread(const struct thread_history *history, uint64_t thread_serial);
bool thread_history_find_pool(const struct thread_history *history, uint64_t thread_serial, struct thread_pool *pool);
