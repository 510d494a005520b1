/* bursts COUNT WORK_MS REST_MS [THREADS]: each thread computes and then sleeps, that many times, on one CPU. Prints the
 * first thread's times, and those of its longest burst. */
#include "cpus.h"
#include "thread_times.h"

static uint64_t count, work_ns, rest_ns;

static NAMED uint64_t handle_request(void)
{
    uint64_t used_ns = burn_ns(work_ns);
    KEEP_FRAME();
    return used_ns;
}

static NAMED void *serve(void *prints)
{
    struct thread_times start = thread_times_now();
    uint64_t longest_ns = 0, its_cpu_ns = 0;
    for (uint64_t i = 0; i < count; i++) {
        sleep_ns(rest_ns);
        uint64_t start_ns = wall_ns(), used_ns = handle_request(), length_ns = wall_ns() - start_ns;
        its_cpu_ns = length_ns > longest_ns ? used_ns : its_cpu_ns;
        longest_ns = length_ns > longest_ns ? length_ns : longest_ns;
    }
    sleep_ns(rest_ns);
    if (prints) {
        print_times_since("serve", start);
        print_figure("longest.wall", longest_ns);
        print_figure("longest.cpu", its_cpu_ns);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    count = number_argument(argc, argv, 1);
    work_ns = number_argument(argc, argv, 2) * MS;
    rest_ns = number_argument(argc, argv, 3) * MS;
    int cpus[2] = {0};
    find_cpus(cpus);
    move_to(cpus[0]);
    pthread_t threads[16];
    uint64_t thread_count = argc > 4 ? number_argument(argc, argv, 4) : 1;
    REQUIRE(thread_count <= 16);
    for (uint64_t i = 0; i < thread_count; i++)
        threads[i] = start_thread(i ? "other" : "serve", serve, i ? NULL : &count);
    for (uint64_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
