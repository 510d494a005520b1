/* Preloaded into Quartet: before its Nth call of ptrace or process_vm_writev, sends KILLER_SIGNAL to KILLER_PID, or
 * SIGKILL to Quartet. N is KILLER_STEP. It first names the call on standard error. With KILLER_LEAVES, it then
 * waits until that process is blocked in a system call of another number. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "workload.h"

static long setting(const char *name, long fallback)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : fallback;
}

static bool has_left_call(long pid)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%ld/syscall", pid);
    FILE *file = fopen(path, "r");
    char line[256] = "";
    REQUIRE(file && fgets(line, sizeof(line), file) && fclose(file) == 0);
    return line[0] != 'r' && strtol(line, NULL, 10) != setting("KILLER_LEAVES", -1);
}

static void step(long request)
{
    static atomic_long steps;
    fprintf(stderr, "step %#lx\n", request);
    if (++steps != setting("KILLER_STEP", 0))
        return;
    kill((pid_t)setting("KILLER_PID", getpid()), (int)setting("KILLER_SIGNAL", SIGKILL));
    while (getenv("KILLER_LEAVES") && !has_left_call(setting("KILLER_PID", 0)))
        usleep(100);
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
