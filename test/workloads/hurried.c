/* hurried MILLISECONDS [FACTOR]: threads that wait at very different paces, from a line on standard input on. The
 * hurried ones switch thousands of times a second all along. Each prints its own times, and ends. FACTOR lengthens the
 * one long wait and run. */
#include <poll.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "thread_times.h"

static uint64_t start_ns, length_ns, factor;
static pthread_mutex_t printing = PTHREAD_MUTEX_INITIALIZER;

static NAMED void nap(uint64_t duration_ns)
{
    sleep_ns(duration_ns);
    KEEP_FRAME();
}

static NAMED void watch(uint64_t duration_ns)
{
    ppoll(NULL, 0, &(struct timespec){0, (long)duration_ns}, NULL);
    KEEP_FRAME();
}

static NAMED void stall_once(void)
{
    sem_t never;
    sem_init(&never, 0, 0);
    uint64_t end_ns = clock_ns(CLOCK_REALTIME) + factor * 700 * MS;
    sem_timedwait(&never, &(struct timespec){(time_t)(end_ns / (1000 * MS)), (long)(end_ns % (1000 * MS))});
    KEEP_FRAME();
}

static NAMED void crunch_once(void)
{
    burn_ns(factor * 300 * MS);
    KEEP_FRAME();
}

static uint64_t off_cpu_ns(void)
{
    return wall_ns() - thread_cpu_ns();
}

struct pace {
    const char *name;
    uint64_t nap_ns, watch_ns;
    void (*once)(void);
};

static void *run(void *argument)
{
    const struct pace *pace = argument;
    prctl(PR_SET_TIMERSLACK, 1);
    struct thread_times start = thread_times_now();
    uint64_t napped_ns = 0, watched_ns = 0, once_ns = 0;
    while (wall_ns() < start_ns + length_ns) {
        uint64_t before_ns = off_cpu_ns();
        nap(pace->nap_ns);
        uint64_t between_ns = off_cpu_ns();
        watch(pace->watch_ns);
        napped_ns += between_ns - before_ns;
        watched_ns += off_cpu_ns() - between_ns;
        if (pace->once && !once_ns && wall_ns() > start_ns + length_ns / 2) {
            before_ns = wall_ns();
            pace->once();
            once_ns = wall_ns() - before_ns;
        }
    }
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    pthread_mutex_lock(&printing);
    print_part(pace->name, "nap", napped_ns);
    print_part(pace->name, "watch", watched_ns);
    print_part(pace->name, "once", once_ns);
    print_part(pace->name, "switches", (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw));
    print_times_since(pace->name, start);
    pthread_mutex_unlock(&printing);
    return NULL;
}

static void *keep_switching(void *unused)
{
    for (;;)
        nap(MS / 20);
    return unused;
}

/* As a pool's thread without work does. */
static NAMED void *time_out(void *milliseconds)
{
    sem_t never;
    sem_init(&never, 0, 0);
    for (;;) {
        uint64_t end_ns = clock_ns(CLOCK_REALTIME) + (uintptr_t)milliseconds * MS;
        sem_timedwait(&never, &(struct timespec){(time_t)(end_ns / (1000 * MS)), (long)(end_ns % (1000 * MS))});
    }
    return NULL;
}

static void *serve_once(void *unused)
{
    nap(10 * MS);
    return unused;
}

/* As a server with a thread for each request does. */
static void *start_brief_threads(void *unused)
{
    for (;;) {
        pthread_detach(start_thread("brief", serve_once, NULL));
        nap(2 * MS);
    }
    return unused;
}

int main(int argc, char **argv)
{
    static struct pace paces[] = {
        {"hurried", MS / 5, MS * 3 / 5, NULL},
        {"stalled", MS / 5, MS * 3 / 5, stall_once},
        {"crunching", MS, MS, crunch_once},
        {"slow", 600 * MS, 400 * MS, NULL},
    };
    enum {
        COUNT = sizeof(paces) / sizeof(*paces)
    };
    length_ns = number_argument(argc, argv, 1) * MS;
    factor = argc > 2 ? number_argument(argc, argv, 2) : 1;
    start_thread("background", keep_switching, NULL);
    start_thread("polls_often", time_out, (void *)80);
    start_thread("polls_rarely", time_out, (void *)600);
    start_thread("starter", start_brief_threads, NULL);
    wait_for_go();
    start_ns = wall_ns();
    pthread_t threads[COUNT];
    for (int i = 0; i < COUNT; i++)
        threads[i] = start_thread(paces[i].name, run, &paces[i]);
    for (int i = 0; i < COUNT; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    wait_for_go();
}
