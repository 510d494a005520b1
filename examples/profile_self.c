/* Profiles one part of its own work, and writes the batches into the folder that it is given.
 *
 *   cc profile_self.c -lquartet -o profile_self && sudo ./profile_self profiles */
#include <stdio.h>
#include <time.h>

#include <quartet.h>

static void keep_batch(void *folder, struct quartet_batch *batch)
{
    struct quartet_error error;
    size_t size;
    quartet_batch_profile(batch, "cpu", &size);
    printf("batch %llu has %zu bytes of CPU profile\n", (unsigned long long)quartet_batch_seq(batch), size);
    if (quartet_batch_write(batch, folder, &error))
        fprintf(stderr, "%s\n", error.message);
}

static double thread_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void spin(double seconds)
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

int main(int argc, char **argv)
{
    struct quartet_error error;
    struct quartet *quartet = quartet_new();
    int failed = quartet_set(quartet, "frequency", "499", &error) ||
                 quartet_set(quartet, "start-disabled", "true", &error) ||
                 quartet_on_batch(quartet, keep_batch, argc > 1 ? argv[1] : "quartet-profiles", &error) ||
                 quartet_start(quartet, &error);
    if (!failed) {
        spin(0.2); /* a warm-up, which is left out */
        failed = quartet_enable(quartet, NULL, &error);
    }
    if (!failed) {
        spin(0.5);
        failed = quartet_stop(quartet, &error);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    quartet_free(quartet);
    return failed != 0;
}
