/* inject_restless THREADS LIBRARY DEED...: each of that many threads, the first one too, does the deeds in turn without
 * a pause, and aborts at any wrong result. A SIGTERM ends it with status 0, once each has had one more round. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "../alloc/blocks.h"

static const char *library;
static char **deeds;
static atomic_bool is_ending;

static void allocate(void)
{
    unsigned char *blocks[64];
    for (size_t i = 0; i < 64; i++)
        blocks[i] = memset(checked(malloc(1 + i * i * 50)), (int)i, 1 + i * i * 50);
    for (size_t i = 0; i < 64; i++) {
        blocks[i] = checked(realloc(blocks[i], 5000 + i * i * 50));
        REQUIRE(blocks[i][0] == i && blocks[i][i * i * 50] == i);
        free(blocks[i]);
    }
}

static void load(void)
{
    void *handle = checked(dlopen(library, RTLD_NOW));
    ((void (*)(size_t))checked(dlsym(handle, "leak_in_library")))(1);
    REQUIRE(dlclose(handle) == 0);
}

static void spawn(void)
{
    pid_t child = fork();
    if (child == 0) {
        allocate();
        _exit(7);
    }
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void *allocate_in_thread(void *unused)
{
    allocate();
    return unused;
}

static void make_thread(void)
{
    REQUIRE(pthread_join(start_thread("brief", allocate_in_thread, NULL), NULL) == 0);
}

#ifdef __x86_64__
#define EACH_VECTOR(operation) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" operation "\n.endr\n"
#define EACH_REGISTER(operation) ".irp r,rax,rbx,rdx,rsi,r8,r9,r10,r11,r12,r13,r14,r15\n" operation "\n.endr\n"
#define SAVED_REGISTERS "rax", "rbx", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"

/* Spins with known values in the registers, the flags, the vectors and the red zone, and then checks them all. */
__attribute__((target("avx2"))) static NAMED bool keeps_registers(void)
{
    static const uint64_t wanted[4] = {0x0123456789abcdef, 0xfedcba9876543210, 0x1122334455667788, 0x99aabbccddeeff00};
    const void *is_kept = wanted;
    __asm__ volatile(
        EACH_VECTOR("vmovdqu (%0), %%ymm\\n") EACH_REGISTER(
            "mov (%0), %%\\r") "mov %%rax, -8(%%rsp); mov %%rax, -128(%%rsp); mov $200000, %%ecx; stc; "
                               "std\n"
                               "1: dec %%ecx; jnz 1b; jnc 2f\n"
                               "cmp %%rax, -8(%%rsp); jne 2f; cmp %%rax, -128(%%rsp); jne 2f\n"
                               "pushf; pop %%rcx; test $0x400, %%ecx; jz 2f\n" EACH_REGISTER("cmp (%0), %%\\r; jne 2f")
                                   EACH_VECTOR("vpxor (%0), %%ymm\\n, %%ymm\\n; vptest %%ymm\\n, "
                                               "%%ymm\\n; jnz 2f") "jmp 3f\n"
                                                                   "2: xor %0, %0\n"
                                                                   "3: cld; vzeroupper\n"
        : "+D"(is_kept)
        :
        : SAVED_REGISTERS, "memory", "cc");
    return is_kept;
}
#endif

static void compute(void)
{
    errno = EDOM;
#ifdef __x86_64__
    REQUIRE(!__builtin_cpu_supports("avx2") || keeps_registers());
#endif
    REQUIRE(*(volatile int *)&errno == EDOM);
}

/* Its short result is no transfer that was cut short. */
static void take_datagram(void)
{
    static int pair[2];
    char bytes[100];
    REQUIRE(pair[1] || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(send(pair[0], "short", 5, 0) == 5);
    for (int i = 0; i < 2; i++)
        REQUIRE(recv(pair[1], bytes, sizeof(bytes), MSG_WAITALL) == 5);
}

static uint64_t longest_gap_ns;

/* For one thread. */
static void watch_clock(void)
{
    static uint64_t last_ns;
    uint64_t now_ns = wall_ns();
    if (last_ns && now_ns - last_ns > longest_gap_ns)
        longest_gap_ns = now_ns - last_ns;
    last_ns = now_ns;
}

static void on_signal(int number)
{
    if (number == SIGTERM)
        is_ending = true;
}

static __thread volatile sig_atomic_t signals_taken;

static void count_signal(int number __attribute__((unused)))
{
    signals_taken++;
}

static void take_signal(void)
{
    int before = signals_taken;
    REQUIRE(raise(SIGUSR1) == 0 && signals_taken == before + 1);
}

static void *work(void *unused)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } known[] = {{"allocate", allocate}, {"dlopen", load},        {"fork", spawn},        {"thread", make_thread},
                 {"compute", compute},   {"signal", take_signal}, {"clock", watch_clock}, {"datagram", take_datagram}};
    for (bool is_last = false; !is_last;) {
        is_last = is_ending;
        for (char **deed = deeds; *deed; deed++)
            for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++)
                if (strcmp(*deed, known[i].name) == 0)
                    known[i].run();
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[16];
    uint64_t count = number_argument(argc, argv, 1);
    REQUIRE(argc > 3 && count <= 16);
    library = argv[2];
    deeds = argv + 3;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    for (char **deed = deeds; *deed; deed++)
        if (strcmp(*deed, "signal") == 0)
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (uint64_t i = 1; i < count; i++)
        threads[i] = start_thread("worker", work, NULL);
    puts("ready");
    fflush(stdout);
    work(NULL);
    for (uint64_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    print_figure("longest_gap_ns", longest_gap_ns);
    return 0;
}
