/* scheduling MS ROLE...: one thread for each role, named after it, for that long.
 * A hog computes, a napper mostly sleeps, and a fidget wakes thousands of times a second; they share one CPU. A mover
 * sleeps, computes and changes CPU. */
#include "cpus.h"
#include "thread_times.h"

static uint64_t duration_ns;
static int cpus[2];

static void step(const char *role, unsigned count)
{
    if (strcmp(role, "hog") == 0) {
        spin(100000);
    } else if (strcmp(role, "napper") == 0) {
        burn_ns(MS / 10);
        sleep_ns(5 * MS);
    } else if (strcmp(role, "fidget") == 0) {
        for (uint64_t start_ns = wall_ns(); wall_ns() - start_ns < MS / 20;)
            continue;
        sleep_ns(MS / 20);
    } else {
        REQUIRE(strcmp(role, "mover") == 0);
        burn_ns(2 * MS);
        move_to(cpus[count % 2]);
        burn_ns(MS);
        sleep_ns(3 * MS);
    }
}

static NAMED void play(const char *role)
{
    struct thread_times start = thread_times_now();
    for (unsigned count = 0; wall_ns() - start.wall_ns < duration_ns; count++)
        step(role, count);
    print_times_since(role, start);
    KEEP_FRAME();
}

static void *run_role(void *role)
{
    pthread_setname_np(pthread_self(), role);
    move_to(cpus[0]);
    play(role);
    return NULL;
}

int main(int argc, char **argv)
{
    duration_ns = number_argument(argc, argv, 1) * MS;
    find_cpus(cpus);
    for (int i = 2; i < argc; i++)
        start_thread(argv[i], run_role, argv[i]);
    pthread_exit(NULL);
}
