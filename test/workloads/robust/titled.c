/* titled ARGUMENT...: after the go, makes its arguments its title and its name, as setproctitle does, and naps in two
 * threads and a child. With "name" as the first, takes the second as its name and leaves the arguments alone.
 * With "count", it is named "worker N" for the Nth of its naps. With $NEXT_TITLE, the first thread goes on to that
 * title once the second has started. */
#include <string.h>
#include <sys/prctl.h>

#include "workload.h"

static void *nap(void *unused)
{
    for (;;)
        sleep_ns(5 * MS);
    return unused;
}

static void set_title(char *place, size_t room, const char *title)
{
    memset(place, 0, room);
    snprintf(place, room, "%s", title);
    prctl(PR_SET_NAME, title);
}

static void set_title_from_arguments(int argc, char **argv, size_t room)
{
    char title[256] = "";
    for (int i = 1; i < argc; i++)
        snprintf(title + strlen(title), sizeof(title) - strlen(title), "%s%s", i > 1 ? " " : "", argv[i]);
    set_title(argv[0], room, title);
}

static void count_naps_in_the_name(void)
{
    for (unsigned count = 0;; count++) {
        char name[32];
        snprintf(name, sizeof(name), "worker %u", count);
        prctl(PR_SET_NAME, name);
        if (!count && puts("ready") > 0)
            fflush(stdout);
        sleep_ns(MS / 2);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "count") == 0)
        count_naps_in_the_name();
    wait_for_go();
    size_t room = (size_t)(argv[argc - 1] - argv[0]) + strlen(argv[argc - 1]);
    if (argc > 2 && strcmp(argv[1], "name") == 0)
        prctl(PR_SET_NAME, argv[2]);
    else
        set_title_from_arguments(argc, argv, room);
    if (fork()) {
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, nap, NULL) == 0);
        const char *next_title = getenv("NEXT_TITLE");
        if (next_title)
            set_title(argv[0], room, next_title);
        puts("titled");
        fflush(stdout);
    }
    nap(NULL);
}
