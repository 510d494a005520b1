/* Whether a thread's seccomp filters let it through the stub and the sampler. */
#pragma once

#include <sys/types.h>

#include "inject/refusal.h"
#include "model/injection.h"

/* The kernel shows filters only to a tracer that has CAP_SYS_ADMIN and no filter itself. */
bool seccomp_check_is_possible(void);

struct seccomp_findings {
    bool forbids_restart; /* restart_syscall, by which the kernel itself resumes some waits */
    bool forbids_socket_wait;
};

/* For a thread that the caller has stopped. */
enum refusal seccomp_check(pid_t tid, struct seccomp_findings *findings);
