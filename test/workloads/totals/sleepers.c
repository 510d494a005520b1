/* sleepers COUNT threads|processes: after a line of input each rests twice for long and twice briefly, and so wakes
 * about once a second. They are spread over the cycle, and sleep for good afterwards. */
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define STACK_BYTES (64 << 10)
#define LONG_NS (1900 * MS)
#define BRIEF_NS (100 * MS)

static struct {
    pthread_barrier_t start;
    sem_t finished;
    _Atomic uint64_t sleepers, long_ns, brief_ns;
} * shared;

INLINED uint64_t rest(uint64_t length_ns)
{
    uint64_t start_ns = wall_ns();
    sleep_ns(length_ns);
    return wall_ns() - start_ns;
}

static NAMED void rest_long(uint64_t length_ns)
{
    shared->long_ns += rest(length_ns);
}

static NAMED void rest_briefly(void)
{
    shared->brief_ns += rest(BRIEF_NS);
}

static void *take_rests(void *unused)
{
    uint64_t phase_ns = shared->sleepers++ * 7919 * MS % LONG_NS;
    pthread_barrier_wait(&shared->start);
    rest_long(phase_ns);
    rest_briefly();
    rest_long(LONG_NS);
    rest_briefly();
    rest_long(LONG_NS - phase_ns);
    sem_post(&shared->finished);
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    unsigned count = (unsigned)number_argument(argc, argv, 1);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared != MAP_FAILED);
    pthread_barrierattr_t across;
    pthread_barrierattr_init(&across);
    pthread_barrierattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->start, &across, count + 1);
    sem_init(&shared->finished, 1, 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (unsigned i = 0; i < count; i++) {
        pthread_t thread;
        if (strcmp(argv[2], "threads") == 0)
            REQUIRE(pthread_create(&thread, &small, take_rests, NULL) == 0);
        else if (fork() == 0)
            take_rests(NULL);
    }
    wait_for_go();
    pthread_barrier_wait(&shared->start);
    for (unsigned i = 0; i < count; i++)
        sem_wait(&shared->finished);
    print_figure("rest_long", shared->long_ns);
    print_figure("rest_briefly", shared->brief_ns);
    puts("done");
    fflush(stdout);
    pause();
    return 0;
}
