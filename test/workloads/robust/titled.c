/* titled ARGUMENT...: after the go, makes its arguments its title and its name, as setproctitle does, and naps in two
 * threads and a child. With "name" as the first, takes the second as its name and leaves the arguments alone. */
#include <string.h>
#include <sys/prctl.h>

#include "workload.h"

static void *nap(void *unused)
{
    for (;;)
        sleep_ns(5 * MS);
    return unused;
}

static void set_title(int argc, char **argv)
{
    char title[256] = "";
    for (int i = 1; i < argc; i++)
        snprintf(title + strlen(title), sizeof(title) - strlen(title), "%s%s", i > 1 ? " " : "", argv[i]);
    size_t room = (size_t)(argv[argc - 1] - argv[0]) + strlen(argv[argc - 1]);
    memset(argv[0], 0, room);
    snprintf(argv[0], room, "%s", title);
    prctl(PR_SET_NAME, title);
}

int main(int argc, char **argv)
{
    wait_for_go();
    if (argc > 2 && strcmp(argv[1], "name") == 0)
        prctl(PR_SET_NAME, argv[2]);
    else
        set_title(argc, argv);
    if (fork()) {
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, nap, NULL) == 0);
        puts("titled");
        fflush(stdout);
    }
    nap(NULL);
}
