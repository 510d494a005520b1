/* hard_to_follow MODE COUNT: what events that belong to threads cope badly with.
 *   crowd    after the go starts COUNT idle threads; after a second go it touches fresh pages
 *   forks    after the go, COUNT children touch a hundred pages each and exit
 *   private  after the go, stops being dumpable and naps until a second go
 *   serve    after the go, its first thread computes and naps COUNT times
 *   leaf     naps COUNT times in a function of the C library that has no frame */
#include <alloca.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "thread_times.h"

static void *idle(void *unused)
{
    pause();
    return unused;
}

NAMED static uint64_t touch(size_t pages)
{
    size_t page_bytes = (size_t)getpagesize();
    char *memory = mmap(NULL, pages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    for (size_t page = 0; page < pages; page++)
        ((volatile char *)memory)[page * page_bytes] = 1;
    return pages * page_bytes;
}

static void gather_crowd(uint64_t count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (uint64_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, &small, idle, NULL) == 0);
    puts("crowded");
    wait_for_go();
    uint64_t bytes = 0;
    for (int i = 0; i < 20; i++) {
        bytes += touch(500);
        sleep_ns(5 * MS);
    }
    print_figure("touch", bytes);
}

static void fork_often(uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (fork() == 0) {
            touch(100);
            _exit(0);
        }
        wait(NULL);
        sleep_ns(MS);
    }
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    print_figure("faults", (uint64_t)usage.ru_minflt);
    print_figure("parent", (uint64_t)getpid());
}

NAMED static uint64_t compute(void)
{
    return burn_ns(10 * MS);
}

NAMED static uint64_t nap(void)
{
    uint64_t start_ns = wall_ns();
    sleep_ns(30 * MS);
    return wall_ns() - start_ns;
}

static void serve(uint64_t count)
{
    uint64_t computed_ns = 0, stolen_ns = 0, napped_ns = 0;
    for (uint64_t i = 0; i < count; i++) {
        struct thread_times before = thread_times_now();
        computed_ns += compute();
        stolen_ns += blocked_ns_between(before, thread_times_now());
        napped_ns += nap();
    }
    print_figure("dumpable", (uint64_t)prctl(PR_GET_DUMPABLE));
    print_figure("compute", computed_ns);
    print_part("compute", "blocked", stolen_ns);
    print_figure("nap", napped_ns);
}

NAMED static void call_leaf(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, 30 * MS}, NULL);
    KEEP_FRAME();
}

NAMED static void above_leaf(void)
{
    volatile char array[200];
    array[0] = 0;
    call_leaf();
    array[1] = array[0];
}

NAMED static void with_alloca(size_t bytes)
{
    volatile char *room = alloca(bytes);
    room[0] = 0;
    above_leaf();
    room[1] = 0;
}

int main(int argc, char **argv)
{
    uint64_t count = number_argument(argc, argv, 2);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one fault for each page, whatever the host's setting */
    wait_for_go();
    if (strcmp(argv[1], "crowd") == 0) {
        gather_crowd(count);
    } else if (strcmp(argv[1], "forks") == 0) {
        fork_often(count);
    } else if (strcmp(argv[1], "private") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 30) == 0)
            continue;
    } else if (strcmp(argv[1], "serve") == 0) {
        serve(count);
    } else {
        for (uint64_t i = 0; i < count; i++)
            with_alloca(100 + i);
    }
    return 0;
}
