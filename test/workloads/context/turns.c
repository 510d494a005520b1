/* Requests that take turns on one thread, in the same functions, so that only their context tells them apart.
 *
 *   turns LIBRARY turns ROUNDS MS    two requests, and work for neither
 *   turns LIBRARY flood COUNT        many brief ones, and a slow one last
 *
 * LIBRARY is the publisher, or "" if that is built in. At the end it stays blocked in one more request. */
#include <dlfcn.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#include "publisher.h"
#include "workload.h"

#define PAGES_PER_MS 40

struct request {
    uint64_t number;
    const char *name;
    uint64_t cpu_ms, sleep_ms;
    uint64_t cpu_ns, wait_ns, lock_ns, pages;
};

static typeof(enter_request) *enter;
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, held;
static uint64_t hold_ms;

static void *hold_table(void *unused)
{
    for (;;) {
        sem_wait(&asked);
        pthread_mutex_lock(&table_mutex);
        sem_post(&held);
        sleep_ns(hold_ms * MS);
        pthread_mutex_unlock(&table_mutex);
    }
    return unused;
}

static void touch(size_t pages)
{
    size_t page_bytes = (size_t)getpagesize();
    char *memory = mmap(NULL, pages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    madvise(memory, pages * page_bytes, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        memory[i * page_bytes] = 1;
    munmap(memory, pages * page_bytes);
}

NAMED static void serve(struct request *request)
{
    enter(request->number, request->name);
    /* Reading the CPU clock is a system call, at which a busy machine preempts, so it lies inside both others. */
    uint64_t start_ns = wall_ns(), start_cpu_ns = thread_cpu_ns();
    hold_ms = request->sleep_ms;
    sem_post(&asked);
    sem_wait(&held);
    uint64_t asked_ns = wall_ns();
    pthread_mutex_lock(&table_mutex);
    request->lock_ns += wall_ns() - asked_ns;
    pthread_mutex_unlock(&table_mutex);
    burn_ns(request->cpu_ms * MS);
    touch(request->cpu_ms * PAGES_PER_MS);
    request->pages += request->cpu_ms * PAGES_PER_MS;
    sleep_ns(request->sleep_ms * MS);
    uint64_t cpu_ns = thread_cpu_ns() - start_cpu_ns;
    request->cpu_ns += cpu_ns;
    request->wait_ns += wall_ns() - start_ns - cpu_ns;
    enter(0, "");
}

static void take_turns(uint64_t rounds, uint64_t ms)
{
    struct request requests[] = {{0xa1, "first", 3 * ms, .sleep_ms = ms},
                                 {0xb1, "second", 2 * ms, .sleep_ms = 2 * ms},
                                 {0, "neither", ms, .sleep_ms = 1}};
    for (uint64_t turn = 0; turn < 3 * rounds; turn++)
        serve(&requests[turn % 3]);
    for (const struct request *request = requests; request->number; request++)
        printf("%1$s_cpu %2$llu\n%1$s_wait %3$llu\n%1$s_lock %4$llu\n%1$s_pages %5$llu\n", request->name,
               (unsigned long long)request->cpu_ns, (unsigned long long)request->wait_ns,
               (unsigned long long)request->lock_ns, (unsigned long long)request->pages);
}

NAMED static void flood(uint64_t count)
{
    uint64_t start_ns = wall_ns(), start_cpu_ns = thread_cpu_ns();
    for (uint64_t i = 0; i < count; i++) {
        enter(0x100 + i, "brief");
        sleep_ns(MS / 10);
    }
    print_figure("flood_wait", wall_ns() - start_ns - (thread_cpu_ns() - start_cpu_ns));
    struct request slow = {0xa1, "slow", 1, .sleep_ms = 100};
    serve(&slow);
    print_figure("slow_wait", slow.wait_ns);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 4);
    void *library = dlopen(argv[1][0] ? argv[1] : NULL, RTLD_NOW);
    REQUIRE(library);
    enter = (typeof(enter))dlsym(library, "enter_request");
    ((typeof(publish_process) *)dlsym(library, "publish_process"))("checkout");
    sem_init(&asked, 0, 0);
    sem_init(&held, 0, 0);
    start_thread("holder", hold_table, NULL);
    wait_for_go();
    if (strcmp(argv[2], "flood") == 0)
        flood(number_argument(argc, argv, 3));
    else
        take_turns(number_argument(argc, argv, 3), number_argument(argc, argv, 4));
    enter(0xc1, "stuck");
    puts("done");
    wait_for_go();
}
