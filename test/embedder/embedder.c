/* A host of libquartet.so that does what each line of its input says, and answers each with one line.
 *
 *   cycle N      create, start, stop and free N times      start, stop   one profiler, by steps
 *   limit N      allow only N descriptors; 0 lifts that    fork          a child that lives until the input ends */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <quartet.h>

static int start(struct quartet **quartet, char **settings, struct quartet_error *error)
{
    *quartet = quartet_new();
    for (; settings[0] && settings[1]; settings += 2)
        if (quartet_set(*quartet, settings[0], settings[1], error))
            return -1;
    return quartet_start(*quartet, error);
}

static int stop(struct quartet **quartet, struct quartet_error *error)
{
    int result = quartet_stop(*quartet, error);
    quartet_free(*quartet);
    *quartet = NULL;
    return result;
}

static int limit_descriptors(rlim_t count)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = count ? count : limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit);
}

static int fork_idle_child(struct quartet *quartet)
{
    pid_t child = fork();
    if (child != 0)
        return child < 0;
    quartet_free(quartet);
    poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
    _exit(0);
}

/* The arguments are pairs of an option's name and its value. */
int main(int argc __attribute__((unused)), char **argv)
{
    struct quartet *quartet = NULL;
    for (char line[64]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        struct quartet_error error = {"not the library's failure"};
        unsigned long number = strtoul(line + strcspn(line, " "), NULL, 10);
        int result = 0;
        if (strcmp(line, "start\n") == 0)
            result = start(&quartet, argv + 1, &error);
        else if (strcmp(line, "stop\n") == 0)
            result = stop(&quartet, &error);
        else if (strcmp(line, "fork\n") == 0)
            result = fork_idle_child(quartet);
        else if (strncmp(line, "limit ", 6) == 0)
            result = limit_descriptors(number);
        else
            while (number-- && result == 0)
                result = start(&quartet, argv + 1, &error) || stop(&quartet, &error);
        puts(result ? error.message : "ok");
    }
    quartet_free(quartet);
    return 0;
}
