#include "process/memory_access.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"

#define SCOPE_NOBODY 3
#define USE_PTRACE "run Quartet with sudo, or with CAP_SYS_PTRACE"

static const struct coverage_gap hidden_mappings = {
    PROFILES_ALL, COVERAGE_PARTIAL, "its mappings may not be read, so it has no stacks outside the kernel", USE_PTRACE};

/* 0 if the kernel would refuse without Yama too. */
static long refusing_scope(uint32_t pid)
{
    char text[32];
    long scope = file_read_text(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", text, sizeof(text)) > 0
                     ? strtol(text, NULL, 10)
                     : 0;
    /* The files of a process that is not dumpable belong to root. */
    struct stat status;
    snprintf(text, sizeof(text), "/proc/%u/status", pid);
    bool is_anothers = stat(text, &status) == 0 && status.st_uid != geteuid();
    return is_anothers && scope < SCOPE_NOBODY ? 0 : scope;
}

bool memory_access_is_yama(uint32_t pid)
{
    return refusing_scope(pid) > 0;
}

const char *memory_access_remedy(uint32_t pid)
{
    switch (refusing_scope(pid)) {
    case 0:
        return USE_PTRACE;
    case 1:
        return "start it with quartet record -- COMMAND, or run: sudo sysctl kernel.yama.ptrace_scope=0";
    case 2:
        return "run: sudo sysctl kernel.yama.ptrace_scope=0";
    default:
        return "only a reboot with a lower kernel.yama.ptrace_scope changes that";
    }
}

void memory_access_note_refusal(struct program *program)
{
    if (atomic_exchange(&program->memory_is_closed, true))
        return;
    program_add_gap(program, &(struct coverage_gap){PROFILES_ALL, COVERAGE_PARTIAL,
                                                    "its memory may not be read, which it takes to find the stacks of "
                                                    "blocked threads, the live heap and a runtime's frames",
                                                    memory_access_remedy(program->pid)});
}

void memory_access_check(struct program *program)
{
    if (!process_access_is_forbidden(program->access))
        return;
    memory_access_note_refusal(program);
    if (!program->start_ns && !program->space.current.count)
        program_add_gap(program, &hidden_mappings);
}
