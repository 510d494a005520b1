/* awkward_stacks CPU_MS: runs each case in a child of its own for that long, and prints the child's pid. */
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static uint64_t case_ns;
static char source[1 << 20], destination[1 << 20];

/* The child ends here, so that all of its time is below the case's chain. */
static NAMED void work(void)
{
    burn_ns(case_ns);
    if (case_ns)
        _exit(0);
}

static NAMED int compare(const void *left, const void *right)
{
    work();
    return left < right;
}

static NAMED void through_qsort(void)
{
    qsort(source, 64, 1, compare);
    KEEP_FRAME();
}

static NAMED void through_memcpy(void)
{
    while (thread_cpu_ns() < case_ns)
        USE(memcpy(destination, source, sizeof(source)));
}

static NAMED void through_plt(void)
{
    while (thread_cpu_ns() < case_ns)
        for (long i = 0; i < 100000; i++)
            USE(labs(i));
}

static NAMED void through_vdso(void)
{
    while (thread_cpu_ns() < case_ns)
        for (int i = 0; i < 10000; i++)
            wall_ns();
}

static NAMED void through_kernel(void)
{
    int fd = open("/dev/zero", O_RDONLY);
    while (thread_cpu_ns() < case_ns)
        REQUIRE(read(fd, destination, sizeof(destination)) > 0);
}

static NAMED void recurse(int levels)
{
    if (levels > 1)
        recurse(levels - 1);
    else
        work();
    KEEP_FRAME();
}

static NAMED void deep(void)
{
    recurse(300);
    KEEP_FRAME();
}

static NAMED void too_deep(void)
{
    recurse(700);
    KEEP_FRAME();
}

static NAMED void large_frame(void)
{
    char array[128 * 1024];
    USE(array);
    work();
    USE(array);
}

static NAMED void with_alloca(void)
{
    char *bytes = alloca(1000 + (size_t)getpid() % 1000);
    USE(bytes);
    work();
    USE(bytes);
}

static NAMED void realigned(void)
{
    _Alignas(64) char aligned[64];
    char *bytes = alloca(1000 + (size_t)getpid() % 1000);
    USE(aligned);
    USE(bytes);
    work();
    USE(bytes);
}

static NAMED void handler(int number)
{
    (void)number;
    work();
    KEEP_FRAME();
}

INLINED void raise_with(int flags)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
    KEEP_FRAME();
}

static NAMED void in_handler(void)
{
    raise_with(0);
}

static NAMED void on_signal_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = destination, .ss_size = sizeof(destination)}, NULL);
    raise_with(SA_ONSTACK);
}

static NAMED __attribute__((noreturn)) void never_returns(void)
{
    work();
    abort();
}

/* The return address of its call is the first byte after the function. */
static NAMED void ends_in_call(void)
{
    never_returns();
}

INLINED void inlined_inner(void)
{
    work(); /* the inner call */
    KEEP_FRAME();
}

static NAMED void with_inlining(void)
{
    inlined_inner(); /* the outer call */
}

#define CASE(function)      \
    {                       \
#function, function \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(through_qsort),  CASE(through_memcpy), CASE(through_plt), CASE(through_vdso),
                 CASE(through_kernel), CASE(deep),           CASE(too_deep),    CASE(large_frame),
                 CASE(with_alloca),    CASE(realigned),      CASE(in_handler),  CASE(on_signal_stack),
                 CASE(ends_in_call),   CASE(with_inlining)};
    case_ns = number_argument(argc, argv, 1) * MS;
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        pid_t child = fork();
        if (child == 0) {
            cases[i].run();
            _exit(0);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
        print_figure(cases[i].name, (uint64_t)child);
    }
    return 0;
}
