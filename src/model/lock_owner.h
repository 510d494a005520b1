/* Finds the thread that owns a lock, in the memory around the futex that another waits on. Shared with BPF code. */
#pragma once

#include "model/wait_call.h"

/* What a futex call says about the layout of its lock. */
enum lock_shape {
    LOCK_SHAPE_OTHER,
    LOCK_SHAPE_INHERITING, /* the futex is the owner's id, as the kernel demands */
    LOCK_SHAPE_FLAGGED,    /* so it is in robust mutexes, and in musl's that are recursive or check errors */
    LOCK_SHAPE_MUTEX,      /* glibc's */
    LOCK_SHAPE_MUTEX_32,   /* the same in a 32-bit program, which has its kind before its users */
    LOCK_SHAPE_RWLOCK,     /* glibc's, which knows only a writer */
};

SHARED_INLINE enum lock_shape lock_shape_of(const struct wait_call *call)
{
    struct futex_call futex = futex_call_of(call);
    if (futex.inherits_priority)
        return LOCK_SHAPE_INHERITING;
    bool has_bit_set = futex.command == FUTEX_COMMAND_WAIT_BITSET;
    if (futex.command != FUTEX_COMMAND_WAIT && !has_bit_set)
        return LOCK_SHAPE_OTHER;
    if (futex.value >> 31)
        return futex.value == ~0U ? LOCK_SHAPE_OTHER : LOCK_SHAPE_FLAGGED;
    /* Rust waits on 2 as well, but with a bit set and no timeout, and what follows its futex is the user's data. */
    if (futex.value == 2 && (!has_bit_set || futex.has_timeout))
        return call->is_32_bit ? LOCK_SHAPE_MUTEX_32 : LOCK_SHAPE_MUTEX;
    if (call->is_32_bit)
        return LOCK_SHAPE_OTHER;
    return futex.value == 3 && has_bit_set && (futex.uses_wall_clock || futex.has_timeout) ? LOCK_SHAPE_RWLOCK
                                                                                           : LOCK_SHAPE_OTHER;
}

struct lock_words {
    uint32_t before;
    uint32_t futex;
    uint32_t after[4];
};

/* Where to read them. */
#define LOCK_WORDS_ADDRESS(futex_address) ((futex_address) - sizeof(uint32_t))

/* The owner's id in its own PID namespace, or 0. Other things wait like these locks, so the rest has to fit too; and
 * only an id that is a thread's of the same process proves a lock. */
SHARED_INLINE uint32_t lock_owner(enum lock_shape shape, uint64_t futex_address, const struct lock_words *words)
{
    enum {
        ID_MASK = 0x3fffffff,
        HIGHEST_ID = 1 << 22,
        GLIBC_KINDS = 0x3f3,
        GLIBC_RECURSIVE = 1,
        MUSL_KINDS = 0x8f,
        MUSL_OWNED_KINDS = 7
    };
    uint32_t in_futex = words->futex & ID_MASK;
    uint32_t glibc_depth = words->after[0], glibc_owner = words->after[1];
    uint32_t glibc_users = shape == LOCK_SHAPE_MUTEX_32 ? words->after[3] : words->after[2];
    uint32_t glibc_kind = shape == LOCK_SHAPE_MUTEX_32 ? words->after[2] : words->after[3];
    uint32_t owner = 0;
    if (shape == LOCK_SHAPE_INHERITING)
        owner = in_futex;
    if (shape == LOCK_SHAPE_FLAGGED &&
        (glibc_owner == in_futex || (!(words->before & ~MUSL_KINDS) && words->before & MUSL_OWNED_KINDS)))
        owner = in_futex;
    if ((shape == LOCK_SHAPE_MUTEX || shape == LOCK_SHAPE_MUTEX_32) && words->futex == 2 && glibc_users &&
        glibc_users <= HIGHEST_ID && !(glibc_kind & ~GLIBC_KINDS) &&
        (!glibc_depth || (glibc_kind & 3) == GLIBC_RECURSIVE))
        owner = glibc_owner;
    /* Readers wait on its third word and writers on its fourth; two stay zero, and the writer's id is the seventh. */
    if (shape == LOCK_SHAPE_RWLOCK && !words->after[1] && !(futex_address % 8 ? words->after[0] : words->after[2]))
        owner = futex_address % 8 ? words->after[2] : words->after[3];
    return owner <= HIGHEST_ID ? owner : 0;
}
