/* Preloaded into Quartet: before its Nth call of ptrace or process_vm_writev, sends KILLER_SIGNAL to KILLER_PID, or
 * SIGKILL to Quartet. N is KILLER_STEP. It first names the call on standard error. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

#include "workload.h"

static long setting(const char *name, long fallback)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : fallback;
}

static void step(long request)
{
    static atomic_long steps;
    fprintf(stderr, "step %#lx\n", request);
    if (++steps == setting("KILLER_STEP", 0))
        kill((pid_t)setting("KILLER_PID", getpid()), (int)setting("KILLER_SIGNAL", SIGKILL));
}

typedef long (*call)(long, long, long, long, long, long);

long ptrace(long request, long pid, long address, long data);
long ptrace(long request, long pid, long address, long data)
{
    step(request & 0xffff);
    return ((call)dlsym(RTLD_NEXT, "ptrace"))(request, pid, address, data, 0, 0);
}

long process_vm_writev(long pid, long local, long local_count, long remote, long remote_count, long flags);
long process_vm_writev(long pid, long local, long local_count, long remote, long remote_count, long flags)
{
    step(0);
    return ((call)dlsym(RTLD_NEXT, "process_vm_writev"))(pid, local, local_count, remote, remote_count, flags);
}
