/* Why the sampler was not injected. */
#pragma once

#include <stdbool.h>

/* clang-format off */
#define PRELOAD_INSTEAD "Start it with LD_PRELOAD=libquartet_alloc.so"

/* A name, whether it may pass by itself, the cause, and the remedy. */
#define REFUSALS(X) \
    X(PROCESSOR, false, "injection works only on x86-64", PRELOAD_INSTEAD) \
    X(ENDED, true, "it has ended, or begun another program", NULL) \
    X(NO_PROBES, false, "Quartet cannot watch a sampler here", "Run Quartet as root with --engine bpf") \
    X(FORBIDDEN, false, "Quartet may not trace it, or read what it maps", "Run Quartet as root, or with CAP_SYS_PTRACE and CAP_SYS_ADMIN") \
    X(OPTED_OUT, true, "its pod has the annotation quartet/inject: \"false\"", NULL) \
    X(OWN, false, "it is Quartet, or a command that Quartet started", PRELOAD_INSTEAD) \
    X(TOO_MANY, true, "too many processes have a sampler of their own already", "Choose fewer with --inject-only") \
    X(32_BIT, false, "it is a 32-bit program", NULL) \
    X(STATIC, false, "it is statically linked", "Link it dynamically") \
    X(GO, false, "it is a Go program, whose heap does not come from malloc", NULL) \
    X(OWN_ALLOCATOR, false, "its allocator is in its executable", "Link the allocator as a shared library") \
    X(LOADER, false, "its loader is neither a known glibc's nor musl's", PRELOAD_INSTEAD) \
    X(UNREAD, true, "Quartet has not yet read its files", NULL) \
    X(OTHER_SAMPLER, false, "it has another sampler, which does not see its allocations", "Restart it") \
    X(TRACED, true, "another tracer, such as a debugger, is attached to it", "Detach that") \
    X(STOPPED, true, "it is stopped", "Let it continue") \
    X(FROZEN, true, "its cgroup is frozen", "Thaw that") \
    X(SECCOMP, false, "its seccomp filter forbids a system call that the injection needs", PRELOAD_INSTEAD) \
    X(SECCOMP_UNREAD, false, "it has a seccomp filter, which might kill it and which Quartet may not read", "Run Quartet with CAP_SYS_ADMIN and under no seccomp filter of its own") \
    X(DISPATCH, false, "it intercepts its own system calls", PRELOAD_INSTEAD) \
    X(SHADOW_STACK, false, "it has a shadow stack", PRELOAD_INSTEAD) \
    X(FILE_LIMIT, false, "its limit on the size of files is too small for the sampler", "Raise that with prlimit --fsize") \
    X(NO_PADDING, false, "its code has no unused room for the injection", PRELOAD_INSTEAD) \
    X(NO_THREAD, true, "none of its threads could be interrupted safely in time", NULL) \
    X(LOADER_BUSY, true, "its loader was busy all the time", NULL) \
    X(NO_ANSWER, true, "the interrupted thread did not get to run in time", NULL) \
    X(NO_DESCRIPTOR, true, "it has no descriptor to spare", NULL) \
    X(NO_MEMORY, true, "it has no memory to spare", NULL) \
    X(NOT_MAPPED, false, "a security policy keeps it from mapping the sampler", PRELOAD_INSTEAD) \
    X(NO_ALLOCATOR, false, "its malloc is not a shared library's, or something else has redirected it", PRELOAD_INSTEAD) \
    X(PROTECTED, false, "it may not change its allocator's symbols", PRELOAD_INSTEAD)
/* clang-format on */

#define REFUSAL_NUMBER(name, ...) REFUSAL_##name,
enum refusal {
    REFUSAL_NONE,
    REFUSALS(REFUSAL_NUMBER)
};

struct refusal_text {
    bool may_pass;
    const char *cause;
    const char *remedy; /* or NULL */
};

const struct refusal_text *refusal_text(enum refusal refusal);
