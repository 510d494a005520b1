/* A worker serves short requests, but for three blips of 300 ms: it computes, it waits for another thread, and it makes
 * many short waits. Prints when each began and ended by the wall clock, and the CPU time that it used. */
#include "workload.h"

#define BLIP_NS (300 * MS)

static int requests[2], replies[2];

NAMED static void parse_request(void)
{
    burn_ns(MS / 2);
}

NAMED static void pace_requests(void)
{
    sleep_ns(MS);
}

NAMED static void rebuild_index(void)
{
    for (uint64_t end_ns = wall_ns() + BLIP_NS; wall_ns() < end_ns;)
        spin(100000);
}

NAMED static void await_journal(void)
{
    char byte = 0;
    REQUIRE(write(requests[1], &byte, 1) == 1 && read(replies[0], &byte, 1) == 1);
}

NAMED static void retry_quickly(void)
{
    for (uint64_t end_ns = wall_ns() + BLIP_NS; wall_ns() < end_ns;)
        sleep_ns(MS);
}

NAMED static void *write_journal(void *unused)
{
    for (char byte; read(requests[0], &byte, 1) == 1;) {
        sleep_ns(BLIP_NS);
        REQUIRE(write(replies[1], &byte, 1) == 1);
    }
    return unused;
}

static void serve_for(uint64_t duration_ns)
{
    for (uint64_t end_ns = wall_ns() + duration_ns; wall_ns() < end_ns;) {
        parse_request();
        pace_requests();
    }
}

static void run_blip(const char *name, void (*blip)(void))
{
    serve_for(600 * MS);
    uint64_t start_cpu_ns = thread_cpu_ns(), start_ns = clock_ns(CLOCK_REALTIME);
    blip();
    uint64_t end_ns = clock_ns(CLOCK_REALTIME), cpu_ns = thread_cpu_ns() - start_cpu_ns;
    printf("%s start %llu\n%s end %llu\n%s cpu %llu\n", name, (unsigned long long)start_ns, name,
           (unsigned long long)end_ns, name, (unsigned long long)cpu_ns);
}

static void *work(void *unused)
{
    wait_for_go();
    run_blip("rebuild_index", rebuild_index);
    run_blip("await_journal", await_journal);
    run_blip("retry_quickly", retry_quickly);
    serve_for(600 * MS);
    puts("done");
    fflush(stdout);
    pause();
    return unused;
}

int main(void)
{
    REQUIRE(pipe(requests) == 0 && pipe(replies) == 0);
    start_thread("journal", write_journal, NULL);
    pthread_join(start_thread("worker", work, NULL), NULL);
    return 0;
}
