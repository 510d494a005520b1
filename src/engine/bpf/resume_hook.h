/* The hook that runs in a thread just after it has got a CPU back. No one kind is there on every kernel. */
#pragma once

#include "base/error.h"

enum resume_hook {
    RESUME_BY_TRACEPOINT,
    RESUME_BY_FUNCTION_EXIT,
    RESUME_BY_KPROBE,
};

/* The cheapest that this kernel has. */
enum resume_hook resume_hook_choose(void);

/* For RESUME_BY_KPROBE. Closing the descriptor detaches the program. */
int resume_hook_attach_kprobe(int program_fd, struct error *error);
