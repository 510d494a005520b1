/* pthread_locks ROUNDS: contends for each kind of lock, beside threads that idle on a condition or in a join. */
#include <fcntl.h>
#include <sys/file.h>

#include "contention.h"

pthread_mutex_t plain_mutex, timed_mutex, recursive_mutex, robust_mutex, inherit_mutex;
pthread_rwlock_t read_rwlock = PTHREAD_RWLOCK_INITIALIZER, write_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t *heap_mutex;
static int file_fds[2];

static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_has_work = PTHREAD_COND_INITIALIZER;

#define CONTEST(name, hold, release, take, give) \
    static void hold_##name(void)                \
    {                                            \
        REQUIRE((hold) == 0);                    \
    }                                            \
    static void release_##name(void)             \
    {                                            \
        REQUIRE((release) == 0);                 \
    }                                            \
    static NAMED void pass_##name(void)          \
    {                                            \
        REQUIRE((take) == 0 && (give) == 0);     \
    }                                            \
    static const struct contest name##_contest = {#name, hold_##name, release_##name, pass_##name}

#define MUTEX_CONTEST(name, mutex, take) \
    CONTEST(name, pthread_mutex_lock(mutex), pthread_mutex_unlock(mutex), take(mutex), pthread_mutex_unlock(mutex))

#define RWLOCK_CONTEST(name, lock, hold, take) \
    CONTEST(name, hold(lock), pthread_rwlock_unlock(lock), take(lock), pthread_rwlock_unlock(lock))

static int lock_within_an_hour(pthread_mutex_t *mutex)
{
    struct timespec deadline = {time(NULL) + 3600, 0};
    return pthread_mutex_timedlock(mutex, &deadline);
}

MUTEX_CONTEST(plain, &plain_mutex, pthread_mutex_lock);
MUTEX_CONTEST(timed, &timed_mutex, lock_within_an_hour);
MUTEX_CONTEST(recursive, &recursive_mutex, pthread_mutex_lock);
MUTEX_CONTEST(robust, &robust_mutex, pthread_mutex_lock);
MUTEX_CONTEST(inherit, &inherit_mutex, pthread_mutex_lock);
MUTEX_CONTEST(heap, heap_mutex, pthread_mutex_lock);
RWLOCK_CONTEST(reader, &read_rwlock, pthread_rwlock_wrlock, pthread_rwlock_rdlock);
RWLOCK_CONTEST(writer, &write_rwlock, pthread_rwlock_rdlock, pthread_rwlock_wrlock);
CONTEST(file, flock(file_fds[0], LOCK_EX), flock(file_fds[0], LOCK_UN), flock(file_fds[1], LOCK_EX),
        flock(file_fds[1], LOCK_UN));

static void init_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    REQUIRE(set(&attributes, value) == 0 && pthread_mutex_init(mutex, &attributes) == 0);
}

static NAMED void *idle_on_condition(void *unused)
{
    pthread_mutex_lock(&pool_mutex);
    while (pthread_cond_wait(&pool_has_work, &pool_mutex) == 0)
        continue;
    return unused;
}

static NAMED void *idle_in_join(void *unused)
{
    pthread_join(start_thread("condition", idle_on_condition, NULL), NULL);
    return unused;
}

static void wake_one_of_the_pool(void)
{
    pthread_cond_signal(&pool_has_work);
}

int main(int argc, char **argv)
{
    heap_mutex = malloc(sizeof(*heap_mutex));
    init_mutex(heap_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL);
    init_mutex(&plain_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL);
    init_mutex(&timed_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL);
    init_mutex(&recursive_mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    init_mutex(&robust_mutex, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    init_mutex(&inherit_mutex, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    char path[] = "lock-XXXXXX";
    file_fds[0] = mkstemp(path);
    file_fds[1] = open(path, O_RDONLY);
    unlink(path);

    for (int i = 0; i < 3; i++)
        start_thread("join", idle_in_join, NULL);
    const struct contest contests[] = {plain_contest,  timed_contest,   recursive_contest,
                                       robust_contest, inherit_contest, heap_contest,
                                       reader_contest, writer_contest,  file_contest};
    run_contests(contests, sizeof(contests) / sizeof(contests[0]), number_argument(argc, argv, 1),
                 wake_one_of_the_pool);
    return 0;
}
