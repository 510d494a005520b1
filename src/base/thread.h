/* Threads that stay out of their host's way, and the descriptor that wakes one. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a thread with every signal blocked, so that a host's handlers never run on it. `name` has at most 15 bytes. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *error);

/* Since Linux 6.12, the calling thread and what it starts are then run sooner after they wake, with no greater share of
 * the CPU. Older kernels ignore the request. */
void thread_ask_for_short_slices(void);

/* A descriptor that is readable from a wakeup_signal until the next wakeup_clear; -1 on failure. */
int wakeup_new(struct error *error);
void wakeup_signal(int fd); /* safe in a signal handler */
void wakeup_clear(int fd);
