#include "base/thread.h"

#include <signal.h>
#include <sys/eventfd.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *error)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code)
        return error_set_errno(error, code, "cannot start the thread %s", name);
    pthread_setname_np(*thread, name);
    return 0;
}

int wakeup_new(struct error *error)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd >= 0 ? fd : error_set_errno(error, errno, "cannot create an event descriptor");
}

void wakeup_signal(int fd)
{
    eventfd_write(fd, 1);
}

void wakeup_clear(int fd)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}
