/* scripted STEP...: does what its arguments say, in order. Its builds differ only in the name that WORK gives.
 *
 *   work MS, sleep MS    compute, or sleep          wait            say "ready" and wait for a line
 *   load FILE, unload    open or close a plugin     call MS         compute in the plugin
 *   truncate FILE        empty a file               name TEXT       rename the thread
 *   orphan               go on in a child           exec FILE...    become another program */
#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>

#include "thread_times.h"

#ifndef WORK
#define WORK work
#endif
#define TEXT(name) #name
#define NAME_OF(name) TEXT(name)

static void *plugin;
static void (*plugin_run)(uint64_t wanted_ns);

static NAMED uint64_t WORK(uint64_t wanted_ns)
{
    return burn_ns(wanted_ns);
}

/* Returns how many words the step took. */
static NAMED int take_step(char **words)
{
    const char *step = words[0], *argument = words[1];
    if (strcmp(step, "wait") == 0) {
        wait_for_go();
        return 1;
    }
    if (strcmp(step, "unload") == 0) {
        REQUIRE(plugin && dlclose(plugin) == 0);
        return 1;
    }
    if (strcmp(step, "orphan") == 0) {
        if (fork() != 0)
            _exit(0);
        print_figure("orphan", (uint64_t)getpid());
        return 1;
    }

    REQUIRE(argument);
    uint64_t duration_ns = strtoull(argument, NULL, 10) * MS;
    if (strcmp(step, "work") == 0) {
        print_figure(NAME_OF(WORK) ".address", (uintptr_t)WORK);
        struct thread_times start = thread_times_now();
        uint64_t used_ns = WORK(duration_ns);
        print_times_since(NAME_OF(WORK), start);
        print_figure(NAME_OF(WORK), used_ns);
    } else if (strcmp(step, "sleep") == 0) {
        sleep_ns(duration_ns);
    } else if (strcmp(step, "load") == 0) {
        plugin = dlopen(argument, RTLD_NOW);
        REQUIRE(plugin);
        plugin_run = (void (*)(uint64_t))dlsym(plugin, "plugin_run");
    } else if (strcmp(step, "call") == 0) {
        REQUIRE(plugin_run);
        plugin_run(duration_ns);
    } else if (strcmp(step, "truncate") == 0) {
        REQUIRE(truncate(argument, 0) == 0);
    } else if (strcmp(step, "name") == 0) {
        prctl(PR_SET_NAME, argument);
    } else {
        REQUIRE(strcmp(step, "exec") == 0 && execv(argument, words + 1) == 0);
    }
    return 2;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc;)
        i += take_step(argv + i);
    return 0;
}
