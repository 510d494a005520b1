/* A plug-in with its own operator new, which it must keep. */
#include "blocks.h"

alignas(16) static char pool[256];

void *operator new(size_t)
{
    return pool;
}

void operator delete(void *) noexcept
{
}

void operator delete(void *, size_t) noexcept
{
}

extern "C" void run_plugin()
{
    print_figure("from_own_pool", escape(new int) == pool);
}
