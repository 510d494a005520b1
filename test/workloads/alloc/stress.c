/* alloc_stress PLUGIN MS: after a line on standard input, does for that long all that makes the C library allocate
 * while it holds a lock of its own. With 0 it goes on until a second line. Exits with 42. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "blocks.h"

static const char *plugin_path;
static atomic_bool stopping;

static void allocate_keeping_errno(void)
{
    errno = EDOM;
    void *block = checked(realloc(checked(malloc(100)), 3000));
    free(checked(calloc(3, 50)));
    free(block);
    escape(NULL);
    REQUIRE(errno == EDOM);
}

static pthread_key_t exit_key;

static void allocate_at_thread_exit(void *block)
{
    free(block);
    allocate_keeping_errno();
}

static void *short_thread(void *unused)
{
    pthread_attr_t attributes;
    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_destroy(&attributes);
    pthread_setspecific(exit_key, checked(malloc(64)));
    return unused;
}

static void start_and_join(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, short_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static void load_and_unload(void)
{
    void *plugin = dlopen(plugin_path, RTLD_NOW);
    REQUIRE(plugin);
    ((void (*)(void))dlsym(plugin, "run_plugin"))();
    dlclose(plugin);
}

static void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0) {
        allocate_keeping_errno();
        _exit(7);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

struct job {
    const char *name;
    void (*step)(void);
    pthread_t thread;
    atomic_ulong steps;
};

static void *repeat(void *argument)
{
    struct job *job = argument;
    do {
        job->step();
        job->steps++;
    } while (!stopping);
    return NULL;
}

int main(int argc, char **argv)
{
    uint64_t duration_ns = number_argument(argc, argv, 2) * MS;
    plugin_path = argv[1];
    pthread_key_create(&exit_key, allocate_at_thread_exit);
    static struct job jobs[] = {
        {.name = "threads", .step = start_and_join},
        {.name = "loads", .step = load_and_unload},
        {.name = "forks", .step = fork_and_wait},
        {.name = "allocations", .step = allocate_keeping_errno},
    };
    size_t job_count = sizeof(jobs) / sizeof(*jobs);

    wait_for_go();
    for (size_t i = 0; i < job_count; i++)
        jobs[i].thread = start_thread(jobs[i].name, repeat, &jobs[i]);
    if (duration_ns)
        sleep_ns(duration_ns);
    else
        wait_for_go();
    for (size_t i = 0; i < job_count; i++)
        for (unsigned long enough = jobs[i].steps + 20; jobs[i].steps < enough;)
            sleep_ns(MS);
    stopping = 1;
    for (size_t i = 0; i < job_count; i++) {
        pthread_join(jobs[i].thread, NULL);
        print_figure(jobs[i].name, jobs[i].steps);
    }
    return 42;
}
