/* Threads for jobs that may never return. Each waits a moment for another job before it ends: a thread's start and end
 * are reported like any other on the machine, and thousands in a row would overflow the buffer of those reports. They
 * are shared by the whole process. Thread-safe, and takes no lock, which a host's fork could leave held. */
#pragma once

#include <semaphore.h>

/* Returns a semaphore to post once its thread is free for the next job, or NULL. */
typedef sem_t *spare_thread_job(void *argument);

/* `name` is a constant. -1 if no thread can be had. */
int spare_threads_run(const char *name, spare_thread_job *job, void *argument);
/* Ends those that have no job. */
void spare_threads_dismiss(void);
