/* Gives each sampled wait of a window the thread that ended it and, if it was for a lock, the one that held that. One
 * thread at a time. */
#pragma once

#include "batch/own_functions.h"
#include "batch/thread_history.h"
#include "batch/wait_classifier.h"

struct wakers {
    struct wait_classifier *classifier;
    struct own_functions functions;
    struct hash_table kinds;
    struct hash_table deliveries;
    struct thread_history history;
};

/* False when out of memory; clear it either way. */
bool wakers_init(struct wakers *wakers, const struct closed_window *closed, struct wait_classifier *classifier);
void wakers_clear(struct wakers *wakers);

/* A stack without the kernel's frames, which differ between a wait that has ended and one that has not. */
uint32_t wakers_site_of(const struct sample_set *set, uint32_t stack);

enum wait_kind wakers_kind_of(struct wakers *wakers, struct past_wait *wait);

/* The thread that was waited for: a lock's releaser, and otherwise the waker. */
struct waker wakers_awaited(struct wakers *wakers, struct past_wait *wait);
