/* alloc_host PLUGIN...: a C program that runs each plug-in in a scope of its own, then unloads it. */
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL);
        REQUIRE(plugin);
        void (*run)(void) = (void (*)(void))dlsym(plugin, "run_plugin");
        REQUIRE(run);
        run();
        dlclose(plugin);
    }
    return 0;
}
