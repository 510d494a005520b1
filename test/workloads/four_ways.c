/* four_ways ROUNDS [MODE]: after the go, a forked child starts a thread that computes, allocates, waits for a mutex and
 * sleeps in turn. The modes `kernel` and `brief` use CPU time in system calls and in short threads instead,
 * `shaped` sleeps below frames of several shapes, `restless` and `restless_renamed` make many switches and wait for a
 * second go, and `stall` has one long task among short ones. */
#include <alloca.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cpus.h"
#include "thread_times.h"

#define BLOCK_BYTES 16384
#define BLOCKS 512

static pthread_mutex_t shared_mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, held;
static uint64_t rounds;

static void *hold(void *unused)
{
    for (uint64_t round = 0; round < rounds; round++) {
        sem_wait(&asked);
        pthread_mutex_lock(&shared_mutex);
        sem_post(&held);
        sleep_ns(6 * MS);
        pthread_mutex_unlock(&shared_mutex);
    }
    return unused;
}

NAMED static uint64_t compute(void)
{
    return burn_ns(6 * MS);
}

NAMED static uint64_t allocate(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        void *block = malloc(BLOCK_BYTES);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
    }
    return (uint64_t)BLOCKS * BLOCK_BYTES;
}

/* These two give their time off the CPU. */
NAMED static uint64_t contend(void)
{
    uint64_t start_ns = wall_ns() - thread_cpu_ns();
    pthread_mutex_lock(&shared_mutex);
    uint64_t waited_ns = wall_ns() - thread_cpu_ns() - start_ns;
    pthread_mutex_unlock(&shared_mutex);
    return waited_ns;
}

NAMED static uint64_t nap(void)
{
    uint64_t start_ns = wall_ns() - thread_cpu_ns();
    sleep_ns(4 * MS);
    return wall_ns() - thread_cpu_ns() - start_ns;
}

static void *work(void *unused)
{
    uint64_t computed_ns = 0, stolen_ns = 0, allocated_bytes = 0, contended_ns = 0, napped_ns = 0;
    struct thread_times start = thread_times_now();
    for (uint64_t round = 0; round < rounds; round++) {
        napped_ns += nap();
        struct thread_times before = thread_times_now();
        computed_ns += compute();
        stolen_ns += blocked_ns_between(before, thread_times_now());
        allocated_bytes += allocate();
        sem_post(&asked);
        sem_wait(&held);
        contended_ns += contend();
    }
    print_times_since("worker", start);
    print_figure("compute", computed_ns);
    print_part("compute", "blocked", stolen_ns);
    print_figure("allocate", allocated_bytes);
    print_figure("contend", contended_ns);
    print_figure("nap", napped_ns);
    return unused;
}

static void take_turns(void)
{
    sem_init(&asked, 0, 0);
    sem_init(&held, 0, 0);
    pthread_t holder = start_thread("holder", hold, NULL);
    pthread_join(start_thread("worker", work, NULL), NULL);
    pthread_join(holder, NULL);
}

static void *read_zeros(void *unused)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    while (thread_cpu_ns() < rounds * 6 * MS)
        REQUIRE(read(fd, zeros, sizeof(zeros)) > 0);
    print_figure("cpu", thread_cpu_ns());
    return unused;
}

static void *live_briefly(void *used_ns)
{
    compute();
    *(uint64_t *)used_ns += thread_cpu_ns();
    return NULL;
}

NAMED static void long_nap(void)
{
    sleep_ns(20 * MS);
}

NAMED static void nap_with_array(void)
{
    volatile char array[3000];
    array[0] = 0;
    sleep_ns(20 * MS + (uint64_t)array[0]);
}

NAMED static void nap_with_alloca(size_t bytes)
{
    volatile char *room = alloca(bytes);
    room[0] = 0;
    sleep_ns(20 * MS + (uint64_t)room[0]);
}

NAMED static void nap_in_shapes(void)
{
    void (*volatile through_pointer)(void) = nap_with_array;
    for (uint64_t round = 0; round < rounds; round++) {
        long_nap(); /* leaves its return addresses where the others' frames will be */
        through_pointer();
        nap_with_alloca(500 + round * 16);
    }
}

static void nap_restlessly(bool with_renames)
{
    prctl(PR_SET_TIMERSLACK, 1);
    prctl(PR_SET_NAME, "restless");
    int cpus[2] = {0};
    find_cpus(cpus);
    struct thread_times start = thread_times_now();
    move_to(cpus[0]);
    /* These take the room of seven switch records, so that the other kind is the last to fit into the buffer. */
    static const char *const names[] = {"one", "two", "three", "restless"};
    for (size_t i = 0; with_renames && i < sizeof(names) / sizeof(*names); i++)
        prctl(PR_SET_NAME, names[i]);
    for (uint64_t round = 0; round < rounds; round++) {
        if (round == rounds - rounds / 10)
            move_to(cpus[1]);
        sleep_ns(20000);
    }
    sleep_ns(300 * MS);
    compute();
    puts("resting");
    wait_for_go();
    sleep_ns(MS);
    print_times_since("restless", start);
}

NAMED static void long_task(void)
{
    uint64_t start_ns = wall_ns();
    burn_ns(150 * MS);
    print_figure("long_task", wall_ns() - start_ns);
}

static void stall_once(void)
{
    for (uint64_t round = 0; round < rounds; round++) {
        sleep_ns(20 * MS);
        if (round == rounds / 2)
            long_task();
        else
            burn_ns(MS);
    }
}

static void run(const char *mode)
{
    uint64_t used_ns = 0;
    if (strcmp(mode, "kernel") == 0) {
        pthread_join(start_thread("worker", read_zeros, NULL), NULL);
    } else if (strcmp(mode, "brief") == 0) {
        for (uint64_t round = 0; round < rounds; round++)
            pthread_join(start_thread("worker", live_briefly, &used_ns), NULL);
        print_figure("cpu", used_ns);
    } else if (strcmp(mode, "shaped") == 0) {
        nap_in_shapes();
    } else if (strcmp(mode, "restless") == 0 || strcmp(mode, "restless_renamed") == 0) {
        nap_restlessly(strcmp(mode, "restless_renamed") == 0);
    } else if (strcmp(mode, "stall") == 0) {
        stall_once();
    } else {
        take_turns();
    }
}

int main(int argc, char **argv)
{
    rounds = number_argument(argc, argv, 1);
    wait_for_go();
    int status = 0;
    if (fork() == 0)
        run(argc > 2 ? argv[2] : "");
    else
        wait(&status);
    return status != 0;
}
