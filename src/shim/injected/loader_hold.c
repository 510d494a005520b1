/*
 * glibc   dlopen and dlclose hold dl_load_lock throughout, so whoever has it sees only whole objects, and none goes. A
 *         forked child resets this lock. It does not reset that of dl_iterate_phdr, which would also have to be waited
 *         for, and which lets in objects that are being relocated.
 * musl    never unloads an object whose dlopen has succeeded. So each that is listed while the loader's state is
 *         consistent is there for good.
 */
#include "shim/injected/loader_hold.h"

#include <linux/futex.h>

#include "shim/injected/system_call.h"
#include "shim/loaded_objects.h"

/* Some 100 microseconds. */
#define LOCK_TRIES 4000

/* The start of a pthread_mutex_t. */
struct recursive_mutex {
    uint32_t word; /* 0 free, 1 taken, 2 taken and waited for */
    uint32_t count;
};

static const volatile struct r_debug *debug;
static struct recursive_mutex *lock;
static const struct link_map *last;

static bool try_lock(void)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        uint32_t word = __atomic_load_n(&lock->word, __ATOMIC_RELAXED);
        if (!word && __atomic_compare_exchange_n(&lock->word, &word, 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return true;
        __builtin_ia32_pause();
    }
    return false;
}

void loader_release(void)
{
    if (lock && __atomic_exchange_n(&lock->word, 0, __ATOMIC_RELEASE) > 1)
        system_call(SYS_futex, (uintptr_t)&lock->word, FUTEX_WAKE_PRIVATE, 1);
}

bool loader_hold_catch_up(void)
{
    for (;;) {
        const struct link_map *next = __atomic_load_n(&last->l_next, __ATOMIC_ACQUIRE);
        /* A dlopen that has failed meanwhile is consistent again, but has taken its link back. */
        if (debug->r_state != RT_CONSISTENT || next != __atomic_load_n(&last->l_next, __ATOMIC_ACQUIRE) ||
            debug->r_state != RT_CONSISTENT)
            return false;
        if (!next)
            return true;
        last = next;
    }
}

bool loader_hold(const struct injection_request *request)
{
    debug = (const struct r_debug *)request->debug;
    lock = (struct recursive_mutex *)request->loader_lock;
    if (lock && !try_lock())
        return false;
    last = debug->r_map;
    /* Before glibc 2.34, a program without libpthread only counts. */
    if (last && !(lock && lock->count) && loader_hold_catch_up())
        return true;
    loader_release();
    return false;
}

const struct link_map *loaded_objects_first(void)
{
    return debug->r_map;
}

const struct link_map *loaded_objects_next(const struct link_map *object)
{
    return object == last ? NULL : object->l_next;
}
