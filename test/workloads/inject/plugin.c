/* A library that is loaded after an injection. */
#include "../alloc/blocks.h"

__attribute__((constructor)) static void on_load(void)
{
    free(checked(malloc(1000)));
}

void leak_in_library(size_t size);
void leak_in_library(size_t size)
{
    checked(malloc(size));
}
