/* A 32-bit program, without a C library. Forks a process for each way to wait, named after it, and says "ready". At a
 * line on its input they all end. */
#include <stdint.h>

enum {
    CALL_EXIT = 1,
    CALL_FORK = 2,
    CALL_READ = 3,
    CALL_WRITE = 4,
    CALL_OPEN = 5,
    CALL_WAITPID = 7,
    CALL_GETPID = 20,
    CALL_PAUSE = 29,
    CALL_GETPPID = 64,
    CALL_SOCKETCALL = 102,
    CALL_IPC = 117,
    CALL_NEWSELECT = 142,
    CALL_FLOCK = 143,
    CALL_NANOSLEEP = 162,
    CALL_POLL = 168,
    CALL_PRCTL = 172,
    CALL_FUTEX = 240,
    CALL_CLOCK_NANOSLEEP_TIME64 = 407,
    CALL_PPOLL_TIME64 = 414,
    CALL_FUTEX_TIME64 = 422
};

static long call(long number, long a, long b, long c, long d)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d), "D"(0) : "memory");
    return number;
}

static int is_child(const char *name)
{
    enum {
        SET_PARENT_DEATH_SIGNAL = 1,
        SET_NAME = 15,
        KILL = 9
    };
    long parent = call(CALL_GETPID, 0, 0, 0, 0);
    if (call(CALL_FORK, 0, 0, 0, 0))
        return 0;
    call(CALL_PRCTL, SET_PARENT_DEATH_SIGNAL, KILL, 0, 0);
    if (call(CALL_GETPPID, 0, 0, 0, 0) != parent)
        call(CALL_EXIT, 0, 0, 0, 0);
    call(CALL_PRCTL, SET_NAME, (long)name, 0, 0);
    return 1;
}

#define WAIT(name, ...)              \
    if (is_child(name)) {            \
        __VA_ARGS__;                 \
        call(CALL_EXIT, 1, 0, 0, 0); \
    }

static const int32_t hour[] = {3600, 0}, no_descriptor[] = {-1, 0};
static const int64_t long_hour[] = {3600, 0};
static int32_t sockets[2], word;
static char byte;

void _start(void)
{
    enum {
        SOCKETPAIR = 8,
        RECV = 10,
        SEMOP = 1,
        SEMGET = 2,
        CREATE_READ_WRITE = 0102,
        EXCLUSIVE = 2,
        WAIT_PRIVATE = 128
    };
    call(CALL_SOCKETCALL, SOCKETPAIR, (long)(long[]){1, 1, 0, (long)sockets}, 0, 0);
    call(CALL_FLOCK, call(CALL_OPEN, (long)"held", CREATE_READ_WRITE, 0600, 0), EXCLUSIVE, 0, 0);

    WAIT("nanosleep", call(CALL_NANOSLEEP, (long)hour, 0, 0, 0))
    WAIT("sleep_time64", call(CALL_CLOCK_NANOSLEEP_TIME64, 1, 0, (long)long_hour, 0))
    WAIT("poll", call(CALL_POLL, (long)no_descriptor, 1, -1, 0))
    WAIT("empty_poll", call(CALL_POLL, 0, 0, -1, 0))
    WAIT("ppoll_time64", call(CALL_PPOLL_TIME64, (long)no_descriptor, 1, 0, 0))
    WAIT("select", call(CALL_NEWSELECT, 1, 0, 0, 0))
    WAIT("socketcall", call(CALL_SOCKETCALL, RECV, (long)(long[]){sockets[0], (long)&byte, 1, 0}, 0, 0))
    WAIT("read_socket", call(CALL_READ, sockets[1], (long)&byte, 1, 0))
    WAIT("futex", call(CALL_FUTEX, (long)&word, WAIT_PRIVATE, 0, 0))
    WAIT("futex_time64", call(CALL_FUTEX_TIME64, (long)&word, WAIT_PRIVATE, 0, (long)long_hour))
    WAIT("flock", call(CALL_FLOCK, call(CALL_OPEN, (long)"held", CREATE_READ_WRITE, 0600, 0), EXCLUSIVE, 0, 0))
    WAIT("waitpid", is_child("pause") ? call(CALL_PAUSE, 0, 0, 0, 0) : call(CALL_WAITPID, -1, 0, 0, 0))
    /* The semaphore goes with the IPC namespace that the test provides. */
    WAIT("ipc", __asm__ volatile("int $0x80"
                                 :
                                 : "a"(CALL_IPC), "b"(SEMOP), "c"(call(CALL_IPC, SEMGET, 0, 1, 0600)), "d"(1), "S"(0),
                                   "D"((int16_t[]){0, -1, 0})
                                 : "memory"))

    call(CALL_WRITE, 1, (long)"ready\n", 6, 0);
    call(CALL_READ, 0, (long)&byte, 1, 0);
    call(CALL_EXIT, 0, 0, 0, 0);
}
