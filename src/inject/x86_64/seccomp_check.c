#include "inject/x86_64/seccomp_check.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"
#include "inject/seccomp_filter.h"
#include "inject/x86_64/stub.h"

#define ANY ARGUMENT_UNKNOWN
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define READ_EXECUTE (PROT_READ | PROT_EXEC)

enum need {
    NEEDED,
    MAY_FAIL,
    FOR_RESTART,
    FOR_SOCKET_WAIT,
};

/* Every call of stub.c and shim/injected/, but for repeats of the interrupted one. */
static const struct {
    enum need need;
    struct filtered_call call;
} calls[] = {
    {NEEDED, {SYS_rt_sigprocmask, {SIG_SETMASK, ANY, 0, 8, ANY, ANY}}},
    {NEEDED, {SYS_memfd_create, {ANY, MFD_CLOEXEC, ANY, ANY, ANY, ANY}}},
    {NEEDED, {SYS_write, {ANY, ANY, ANY, ANY, ANY, ANY}}},
    {NEEDED, {SYS_mmap, {0, ANY, READ_WRITE, STUB_ANONYMOUS, ANY, 0}}},
    {NEEDED, {SYS_mmap, {ANY, ANY, READ_WRITE, STUB_FIXED, ANY, ANY}}},
    {NEEDED, {SYS_mmap, {ANY, ANY, READ_EXECUTE, STUB_FIXED, ANY, 0}}},
    {NEEDED, {SYS_munmap, {ANY, ANY, ANY, ANY, ANY, ANY}}},
    {NEEDED, {SYS_close, {ANY, ANY, ANY, ANY, ANY, ANY}}},
    {MAY_FAIL, {SYS_madvise, {ANY, ANY, MADV_NOHUGEPAGE}}},
    {NEEDED, {SYS_madvise, {ANY, ANY, MADV_WIPEONFORK}}},
    {NEEDED, {SYS_futex, {ANY, FUTEX_WAKE_PRIVATE, 1}}},
    {NEEDED, {SYS_futex, {ANY, FUTEX_WAKE_OP_PRIVATE, 0, 0, ANY, ANY}}},
    {NEEDED, {SYS_mprotect, {ANY, ANY, READ_WRITE}}},
    {NEEDED, {SYS_mprotect, {ANY, ANY, PROT_READ}}},
    {MAY_FAIL, {SYS_mprotect, {ANY, ANY, READ_EXECUTE | PROT_WRITE}}},
    {MAY_FAIL, {SYS_mprotect, {ANY, ANY, READ_EXECUTE}}},
    {NEEDED, {SYS_rt_sigpending, {ANY, 8}}},
    {NEEDED, {SYS_rt_sigaction, {ANY, 0, ANY, 8}}},
    {FOR_RESTART, {SYS_restart_syscall, {ANY, ANY, ANY, ANY, ANY, ANY}}},
    {FOR_SOCKET_WAIT, {SYS_getsockopt, {ANY, SOL_SOCKET, ANY, ANY, ANY}}},
    {FOR_SOCKET_WAIT, {SYS_ppoll, {ANY, 1, ANY}}},
};

bool seccomp_check_is_possible(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return prctl(PR_GET_SECCOMP) == 0 && syscall(SYS_capget, &header, sets) == 0 &&
           sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

enum refusal seccomp_check(pid_t tid, struct seccomp_findings *findings)
{
    *findings = (struct seccomp_findings){0};
    enum refusal refusal = REFUSAL_NONE;
    struct sock_filter code[BPF_MAXINSNS];
    for (uintptr_t index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
        if (length < 0 && index && errno == ENOENT)
            return refusal;
        if (length < 0) {
            findings->forbids_restart = true;
            return REFUSAL_SECCOMP_UNREAD;
        }
        for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
            enum filter_verdict verdict = seccomp_filter_judge(code, (size_t)length, AUDIT_ARCH_X86_64, &calls[i].call);
            if (verdict == FILTER_ALLOWS || (verdict == FILTER_FAILS && calls[i].need == MAY_FAIL))
                continue;
            if (calls[i].need == FOR_RESTART)
                findings->forbids_restart = true;
            else if (calls[i].need == FOR_SOCKET_WAIT)
                findings->forbids_socket_wait = true;
            else
                refusal = REFUSAL_SECCOMP;
        }
    }
}
