/* Where Go's runtime keeps a goroutine's place, the same from 1.18 on. Shared with BPF code. */
#pragma once

/* On x86-64 it has the running goroutine, which may be the thread's own system goroutine. */
#define GO_G_REGISTER 14
/* In that register's place, once a walk has passed the scheduler. */
#define GO_NO_GOROUTINE 1

/* In a runtime.g. The thread's record, a runtime.m, begins with its system goroutine. */
enum {
    GO_G_STACK_LOW = 0,
    GO_G_STACK_TOP = 8,
    GO_G_THREAD = 48,
    GO_G_SAVED_SP = 56,
    GO_G_SAVED_PC = 64,
};
