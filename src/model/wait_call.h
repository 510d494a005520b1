/* Tells the kind of a wait from the system call that the thread is in. Shared with BPF code. */
#pragma once

#include <asm/unistd.h>

#include "model/futex_call.h"

/* Beyond the engines' kinds: the descriptor in the first argument decides. */
#define WAIT_BY_DESCRIPTOR WAIT_ENGINE_KINDS

/* A futex's value proves nothing, since a condition's counter passes through every one. It only keeps the totals of
 * likely lock waits apart. Proof is an owner (lock_owner.h) or a name on the stack (batch/wait_classifier.h). */
SHARED_INLINE unsigned wait_kind_of_futex(const struct wait_call *call)
{
    struct futex_call futex = futex_call_of(call);
    if (futex.inherits_priority)
        return WAIT_LOCK;
    /* glibc joins a thread this way, on the thread's id, which in a container can be as low as a lock's value. */
    if (futex.command == FUTEX_COMMAND_WAIT_BITSET && !futex.is_private && !(futex.value >> 31))
        return WAIT_CONDITION;
    /* 2 and 3 mean "taken, with waiters" to glibc and Rust. musl, robust mutexes and Rust's rwlock set a high bit for
     * waiters; all bits set is a semaphore or a parked thread. */
    bool is_likely = futex.value == 2 || futex.value == 3 || (futex.value >> 30 && futex.value != ~0U);
    return is_likely ? WAIT_MAYBE_LOCK : WAIT_CONDITION;
}

SHARED_INLINE enum wait_kind wait_kind_of_file(uint32_t mode, bool uninterruptible)
{
    enum {
        TYPE_MASK = 0170000,
        SOCKET = 0140000,
        REGULAR = 0100000,
        BLOCK_DEVICE = 0060000
    };
    uint32_t type = mode & TYPE_MASK;
    if (type == SOCKET)
        return WAIT_NETWORK;
    /* Event and timer descriptors can pass for regular files, but they sleep interruptibly. */
    return (type == REGULAR || type == BLOCK_DEVICE) && uninterruptible ? WAIT_DISK : WAIT_OTHER;
}

SHARED_INLINE enum wait_kind wait_kind_of_fcntl(uint32_t command)
{
    enum {
        SET_LOCK_AND_WAIT = 7,
        SET_LARGE_LOCK_AND_WAIT = 14, /* of 32-bit programs */
        SET_OPEN_FILE_LOCK_AND_WAIT = 38
    };
    return command == SET_LOCK_AND_WAIT || command == SET_LARGE_LOCK_AND_WAIT || command == SET_OPEN_FILE_LOCK_AND_WAIT
               ? WAIT_LOCK
               : WAIT_OTHER;
}

SHARED_INLINE bool wait_call_awaits_room(int64_t number)
{
    return number == __NR_connect || number == __NR_sendto || number == __NR_sendmsg || number == __NR_sendmmsg ||
           number == __NR_write || number == __NR_writev || number == __NR_pwritev2 || number == __NR_sendfile;
}

SHARED_INLINE bool wait_call_is_epoll(int64_t number)
{
#ifdef __NR_epoll_wait
    if (number == __NR_epoll_wait)
        return true;
#endif
    return number == __NR_epoll_pwait || number == CALL_EPOLL_PWAIT2;
}

SHARED_INLINE bool wait_call_is_poll(int64_t number)
{
#ifdef __NR_poll
    if (number == __NR_poll)
        return true;
#endif
    return number == __NR_ppoll;
}

SHARED_INLINE bool wait_call_is_select(int64_t number)
{
#ifdef __NR_select
    if (number == __NR_select)
        return true;
#endif
    return number == __NR_pselect6;
}

/* `kind` is the wait's. */
SHARED_INLINE bool wait_call_reads_input(const struct wait_call *call, uint32_t kind)
{
    return kind == WAIT_OTHER && (call->number == __NR_read || call->number == __NR_readv) &&
           (uint32_t)call->arguments[0] == 0;
}

/* An enum wait_kind, WAIT_MAYBE_LOCK or WAIT_BY_DESCRIPTOR. */
SHARED_INLINE unsigned wait_kind_of_call(const struct wait_call *call)
{
    switch (call->number) {
    case __NR_futex:
        return wait_kind_of_futex(call);
    case CALL_FUTEX_WAITV:
    case CALL_FUTEX_WAIT:
    case __NR_semop:
    case __NR_semtimedop:
        return WAIT_CONDITION;
    case __NR_flock:
        return WAIT_LOCK;
    case __NR_fcntl:
        return wait_kind_of_fcntl((uint32_t)call->arguments[1]);
    case __NR_nanosleep:
    case __NR_clock_nanosleep:
        return WAIT_TIMER;
#ifdef __NR_poll
    case __NR_poll:
#endif
    case __NR_ppoll:
        return (uint32_t)call->arguments[1] ? WAIT_POLL : WAIT_TIMER;
#ifdef __NR_select
    case __NR_select:
#endif
    case __NR_pselect6:
        return (uint32_t)call->arguments[0] ? WAIT_POLL : WAIT_TIMER;
#ifdef __NR_epoll_wait
    case __NR_epoll_wait:
#endif
    case __NR_epoll_pwait:
    case CALL_EPOLL_PWAIT2:
    case __NR_io_uring_enter:
        return WAIT_POLL;
    case __NR_accept:
    case __NR_accept4:
    case __NR_connect:
    case __NR_recvfrom:
    case __NR_recvmsg:
    case __NR_recvmmsg:
    case __NR_sendto:
    case __NR_sendmsg:
    case __NR_sendmmsg:
        return WAIT_NETWORK;
    case __NR_fsync:
    case __NR_fdatasync:
    case __NR_sync:
    case __NR_syncfs:
    case __NR_sync_file_range:
    case __NR_msync:
    case __NR_fallocate:
    case __NR_io_getevents:
        return WAIT_DISK;
    case __NR_read:
    case __NR_readv:
    case __NR_pread64:
    case __NR_preadv:
    case __NR_preadv2:
    case __NR_write:
    case __NR_writev:
    case __NR_pwrite64:
    case __NR_pwritev:
    case __NR_pwritev2:
    case __NR_sendfile:
    case __NR_splice:
        return WAIT_BY_DESCRIPTOR;
    default:
        return WAIT_OTHER;
    }
}
