/* thinning_flood THREADS BUFFERS [seccomp | fork | rare | tidy]: after a line of input, each thread takes and frees
 * that many buffers of 1 MiB as fast as it can. It keeps one in 1,000 of them, and leaks 200 more elsewhere. Exits at
 * the next line.
 *
 * With "seccomp" it may by then make no system call but its own and its allocator's, nor read the time-stamp counter.
 * With "fork" a child does the same work again. With "rare" it keeps one in 20,000, and with "tidy" none. */
#ifndef WITHOUT_SECCOMP
#include <linux/filter.h>
#include <linux/seccomp.h>
#endif
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alloc/blocks.h"

#define KEEP_ONE_IN 1000
#define LEAKS 200
#define LEAK_BYTES MIB
#define MAX_THREADS 16
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static uint64_t buffers;
static uint64_t keep_one_in = KEEP_ONE_IN;

static NAMED void take_buffer(int keeps)
{
    void *buffer = checked(malloc(MIB));
    if (!keeps)
        free(buffer);
    KEEP_FRAME();
}

static NAMED void leak(void)
{
    checked(malloc(LEAK_BYTES));
}

static NAMED void *flood(void *unused)
{
    for (uint64_t i = 1; i <= buffers; i++) {
        take_buffer(i % keep_one_in == 0);
        if (i % (buffers / LEAKS) == 0)
            leak();
    }
    return unused;
}

static void confine(void)
{
#ifndef WITHOUT_SECCOMP
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_read),
        ALLOW(SYS_write),
        ALLOW(SYS_brk),
        ALLOW(SYS_mmap),
        ALLOW(SYS_munmap),
        ALLOW(SYS_exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV); /* only x86 has one */
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof(rules) / sizeof(*rules), rules}) ==
            0);
#endif
}

int main(int argc, char **argv)
{
    uint64_t threads = number_argument(argc, argv, 1);
    buffers = number_argument(argc, argv, 2);
    const char *variant = argc > 3 ? argv[3] : "";
    REQUIRE(threads <= MAX_THREADS && buffers % LEAKS == 0);
    if (!strcmp(variant, "rare"))
        keep_one_in = 20000;
    if (!strcmp(variant, "tidy"))
        keep_one_in = UINT64_MAX;
    pid_t pid = getpid();
    wait_for_go();
    if (!strcmp(variant, "seccomp"))
        confine();
    pthread_t others[MAX_THREADS];
    for (uint64_t i = 1; i < threads; i++)
        others[i] = start_thread("flood", flood, NULL);
    flood(NULL);
    for (uint64_t i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    if (!strcmp(variant, "fork")) {
        pid_t child = fork();
        if (child == 0)
            flood(NULL);
        else
            REQUIRE(waitpid(child, NULL, 0) == child);
        if (child == 0)
            return 0;
        print_figure("child", (uint64_t)child);
    }
    print_figure("pid", (uint64_t)pid);
    print_figure("taken", threads * buffers * MIB);
    print_figure("kept", threads * (buffers / keep_one_in) * MIB);
    print_figure("leaked", threads * LEAKS * LEAK_BYTES);
    wait_for_go();
    return 0;
}
