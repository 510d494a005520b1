/* One thread that takes Quartet's signals: it passes them to a launched command, turns them into descriptors to wait
 * on, and reaps the command. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Each of the first three stays readable once it is. */
struct signal_watch {
    int stop_fd;   /* end the recording */
    int cancel_fd; /* and do not wait for its delivery */
    int exited_fd; /* the command has ended; wait_status is then set */
    _Atomic int wait_status;
    _Atomic bool is_flushing; /* set by the owner; a second interrupt then cancels while the command lives too */
    _Atomic unsigned interrupts;

    int signal_fd;
    int quit_fd;
    pid_t command_pid; /* 0 without one, and once it has been reaped */
    pthread_t thread;
};

/* Call it while there is only one thread. The signals stay blocked afterwards. The watch must stay where it is. */
int signal_watch_start(struct signal_watch *watch, pid_t command_pid, struct error *error);
void signal_watch_stop(struct signal_watch *watch);
