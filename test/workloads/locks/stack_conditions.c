/* Preloaded, gives a glibc program what matters of musl's conditions: a waiter sleeps on a word of its own stack that
 * holds 2, under pthread_cond_timedwait. A condition is used with its mutex held, as the GIL's are. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int pthread_mutex_lock(void *mutex);
int pthread_mutex_unlock(void *mutex);

struct waiter {
    struct waiter *next;
    unsigned word;
};

static struct waiter **waiters_of(void *condition)
{
    return (struct waiter **)condition;
}

int pthread_cond_init(void *condition, const void *attributes)
{
    (void)attributes;
    *waiters_of(condition) = NULL;
    return 0;
}

/* The deadline is on the monotonic clock. */
static int wait_until(void *condition, void *mutex, const struct timespec *deadline)
{
    struct waiter self = {NULL, 2}, **link = waiters_of(condition);
    while (*link)
        link = &(*link)->next;
    *link = &self;
    pthread_mutex_unlock(mutex);
    syscall(SYS_futex, &self.word, FUTEX_WAIT_BITSET_PRIVATE, 2, deadline, NULL, FUTEX_BITSET_MATCH_ANY);
    pthread_mutex_lock(mutex);
    for (link = waiters_of(condition); *link; link = &(*link)->next) {
        if (*link == &self) {
            *link = self.next;
            return deadline ? ETIMEDOUT : 0;
        }
    }
    return 0;
}

int pthread_cond_timedwait(void *condition, void *mutex, const struct timespec *deadline)
{
    int status = wait_until(condition, mutex, deadline);
    __asm__ volatile("" ::: "memory");
    return status;
}

int pthread_cond_wait(void *condition, void *mutex)
{
    return pthread_cond_timedwait(condition, mutex, &(struct timespec){.tv_sec = 1L << 32});
}

int pthread_cond_signal(void *condition)
{
    struct waiter *first = *waiters_of(condition);
    if (first) {
        *waiters_of(condition) = first->next;
        first->word = 0;
        syscall(SYS_futex, &first->word, FUTEX_WAKE_PRIVATE, 1);
    }
    return 0;
}

int pthread_cond_destroy(void *condition)
{
    (void)condition;
    return 0;
}
