/* Passes for a Ruby of the version that the build names. */
#include <stdio.h>

#ifndef VERSION
#define VERSION "9.0.0"
#define PATCH_LEVEL 0
#endif

const char ruby_version[] = VERSION;
const int ruby_patchlevel = PATCH_LEVEL;

int ruby_run_node(void);

__attribute__((noinline)) int ruby_run_node(void)
{
    puts("ready");
    fflush(stdout);
    for (volatile unsigned long round = 0;; round++) {
    }
}

int main(void)
{
    return ruby_run_node();
}
