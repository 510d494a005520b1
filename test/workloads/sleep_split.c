/* sleep_split ROUNDS: one thread sleeps in three functions, whose single waits differ two-hundredfold in length. */
#include "thread_times.h"

INLINED void sleep_often(const char *name, int count, uint64_t each_ns)
{
    struct thread_times start = thread_times_now();
    for (int i = 0; i < count; i++)
        sleep_ns(each_ns);
    print_times_since(name, start);
    KEEP_FRAME();
}

static NAMED void sleep_long(void)
{
    sleep_often(__func__, 1, 40 * MS);
}

static NAMED void sleep_medium(void)
{
    sleep_often(__func__, 10, 3 * MS);
}

static NAMED void sleep_short(void)
{
    sleep_often(__func__, 100, MS / 5);
}

int main(int argc, char **argv)
{
    uint64_t switches_before = context_switches();
    for (uint64_t round = number_argument(argc, argv, 1); round > 0; round--) {
        sleep_long();
        sleep_medium();
        sleep_short();
    }
    print_figure("switches", context_switches() - switches_before);
    return 0;
}
