/* A plug-in whose thread-local storage the loader allocates at each thread's first use. */
static __thread char scratch[8192];

void run_plugin(void)
{
    __asm__ volatile("" ::"r"(scratch) : "memory");
}
