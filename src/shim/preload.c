/* How the sampler starts when the loader has loaded it. */
#include <sys/auxv.h>
#include <unistd.h>

#include "shim/interval.h"
#include "shim/next_allocator.h"
#include "shim/python_entry_points.h"
#include "shim/sampler.h"

typedef void (*fork_handler)(void);

/* glibc has only the first as a shared symbol, and musl only the second. */
extern int glibc_atfork(fork_handler prepare, fork_handler parent, fork_handler child,
                        void *owner) __asm__("__register_atfork") __attribute__((weak));
extern int musl_atfork(fork_handler prepare, fork_handler parent, fork_handler child) __asm__("pthread_atfork")
    __attribute__((weak));

extern int register_at_exit(void (*handler)(void *), void *argument, void *owner) __asm__("__cxa_atexit")
    __attribute__((weak));

__thread struct sampler_thread own_sampler_thread __attribute__((tls_model("initial-exec")));

static void start_process(void)
{
    if (!next_allocator.found)
        next_allocator_find();
    /* The two halves are the stack canary and the pointer guard; their mixture gives neither away. */
    const uint8_t *kernel_random = (const uint8_t *)getauxval(AT_RANDOM);
    uint64_t seed = 0;
    for (int i = 0; kernel_random && i < 16; i++)
        seed = poisson_scramble(seed + kernel_random[i] + 1);
    sampler_start(interval_from_environment(__environ), seed);
}

bool sampler_start_early(void)
{
    if (__environ)
        start_process();
    return __environ;
}

__attribute__((constructor)) static void on_load(void)
{
    if (live_table_state.status == ALLOC_MARKER_STARTING)
        start_process();
    if (glibc_atfork)
        glibc_atfork(sampler_before_fork, NULL, sampler_after_fork_in_child, NULL);
    else if (musl_atfork)
        musl_atfork(sampler_before_fork, NULL, sampler_after_fork_in_child);
    /* Registered this early, it runs after the program's own handlers and, with glibc, after all destructors. */
    if (sampler_thins() && register_at_exit)
        register_at_exit(sampler_at_exit, NULL, NULL);
    struct python_interface python;
    if (!next_allocator.bypassed && python_find(&python))
        python_wrap_allocators(&python);
}
