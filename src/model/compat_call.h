/* A 32-bit program numbers its system calls differently. Shared with BPF code. */
#pragma once

#include <asm/unistd.h>

#include "base/arch/arch.h"
#include "model/futex_call.h"

/* Each call that wait_call.h knows: its number on i386 and on arm32, and a 64-bit call that waits in the same way. */
/* clang-format off */
#define COMPAT_CALLS(CALL)                                                                                   \
    CALL(0, 0, __NR_restart_syscall)                                                                         \
    CALL(240, 240, __NR_futex) CALL(422, 422, __NR_futex)                                                    \
    CALL(449, 449, CALL_FUTEX_WAITV) CALL(455, 455, CALL_FUTEX_WAIT) CALL(420, 420, __NR_semtimedop)         \
    CALL(143, 143, __NR_flock) CALL(55, 55, __NR_fcntl) CALL(221, 221, __NR_fcntl)                           \
    CALL(162, 162, __NR_nanosleep) CALL(267, 265, __NR_clock_nanosleep) CALL(407, 407, __NR_clock_nanosleep) \
    CALL(168, 168, __NR_ppoll) CALL(309, 336, __NR_ppoll) CALL(414, 414, __NR_ppoll)                         \
    CALL(142, 142, __NR_pselect6) CALL(308, 335, __NR_pselect6) CALL(413, 413, __NR_pselect6)                \
    CALL(256, 252, __NR_epoll_pwait) CALL(319, 346, __NR_epoll_pwait) CALL(441, 441, CALL_EPOLL_PWAIT2)      \
    CALL(426, 426, __NR_io_uring_enter)                                                                      \
    CALL(364, 366, __NR_accept4) CALL(362, 283, __NR_connect)                                                \
    CALL(371, 292, __NR_recvfrom) CALL(372, 297, __NR_recvmsg)                                               \
    CALL(337, 365, __NR_recvmmsg) CALL(417, 417, __NR_recvmmsg)                                              \
    CALL(369, 290, __NR_sendto) CALL(370, 296, __NR_sendmsg) CALL(345, 374, __NR_sendmmsg)                   \
    CALL(118, 118, __NR_fsync) CALL(148, 148, __NR_fdatasync) CALL(36, 36, __NR_sync)                        \
    CALL(344, 373, __NR_syncfs) CALL(314, 341, __NR_sync_file_range) CALL(144, 144, __NR_msync)              \
    CALL(324, 352, __NR_fallocate) CALL(247, 245, __NR_io_getevents)                                         \
    CALL(3, 3, __NR_read) CALL(145, 145, __NR_readv) CALL(180, 180, __NR_pread64)                            \
    CALL(333, 361, __NR_preadv) CALL(378, 392, __NR_preadv2)                                                 \
    CALL(4, 4, __NR_write) CALL(146, 146, __NR_writev) CALL(181, 181, __NR_pwrite64)                         \
    CALL(334, 362, __NR_pwritev) CALL(379, 393, __NR_pwritev2)                                               \
    CALL(187, 187, __NR_sendfile) CALL(239, 239, __NR_sendfile) CALL(313, 340, __NR_splice)
/* clang-format on */

/* An entry is one more than the 64-bit number, so that 0 can stand for the calls that are not listed. */
#ifdef ARCH_X86_64
#define COMPAT_ENTRY(on_i386, on_arm, number) [on_i386] = (number) + 1,
/* socketcall, the first select, and ipc */
#define COMPAT_OWN_ENTRIES [102] = __NR_recvfrom + 1, [82] = __NR_pselect6 + 1, [117] = __NR_semop + 1
#define COMPAT_SOCKETCALL 102
#define COMPAT_IPC 117
#else
#define COMPAT_ENTRY(on_i386, on_arm, number) [on_arm] = (number) + 1,
/* accept, send, recv, semop and semtimedop */
#define COMPAT_OWN_ENTRIES                                                                               \
    [285] = __NR_accept + 1, [289] = __NR_sendto + 1, [291] = __NR_recvfrom + 1, [298] = __NR_semop + 1, \
    [312] = __NR_semtimedop + 1
#endif

#define COMPAT_NUMBERS 512
#define COMPAT_OTHER_CALL __NR_wait4

/* Takes the call with the program's own number. A table gives the verifier one path where a switch gives sixty. */
SHARED_INLINE struct wait_call compat_call(struct wait_call call)
{
    static const uint16_t entries[COMPAT_NUMBERS] = {COMPAT_CALLS(COMPAT_ENTRY) COMPAT_OWN_ENTRIES};
    uint64_t index = (uint64_t)call.number;
    __asm__ volatile("" : "+r"(index));
    int64_t entry = call.number < COMPAT_NUMBERS ? entries[index % COMPAT_NUMBERS] : 0;
#ifdef COMPAT_IPC
    enum {
        SEMOP = 1,
        SEMTIMEDOP = 4
    };
    uint16_t operation = (uint16_t)call.arguments[0];
    if (call.number == COMPAT_IPC && operation != SEMOP && operation != SEMTIMEDOP)
        entry = 0;
    if (call.number == COMPAT_SOCKETCALL) /* its descriptor is in memory */
        call.arguments[0] = UINT32_MAX;
#endif
    return (struct wait_call){.number = call.number < 0 ? call.number
                                        : entry         ? entry - 1
                                                        : COMPAT_OTHER_CALL,
                              .arguments = {(uint32_t)call.arguments[0], (uint32_t)call.arguments[1],
                                            (uint32_t)call.arguments[2], (uint32_t)call.arguments[3]},
                              .is_32_bit = true};
}
