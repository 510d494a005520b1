#include "cli/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/spare_threads.h"

#define BIT_OF(capability) (UINT64_C(1) << (capability))

/* `restart` builds the engine again, so whatever a start needs stays. */
static uint64_t needed(const struct options *options)
{
    uint64_t set = BIT_OF(CAP_BPF) | BIT_OF(CAP_PERFMON) | BIT_OF(CAP_SYS_ADMIN) | BIT_OF(CAP_IPC_LOCK) |
                   BIT_OF(CAP_SYSLOG) | BIT_OF(CAP_SYS_PTRACE) | BIT_OF(CAP_CHECKPOINT_RESTORE) |
                   BIT_OF(CAP_DAC_READ_SEARCH) | BIT_OF(CAP_DAC_OVERRIDE);
    /* Each new parser becomes another user, and has to be killed as one. */
    set |= BIT_OF(CAP_SETUID) | BIT_OF(CAP_SETGID) | BIT_OF(CAP_KILL);
    /* A stopped thread waits for as long as its tracer waits for a CPU. */
    if (options->inject)
        set |= BIT_OF(CAP_SYS_NICE);
    if (options->listen)
        set |= BIT_OF(CAP_NET_BIND_SERVICE);
    return set;
}

/* Without CAP_SETPCAP this fails, and no_new_privs has to do. */
static void narrow_bounding_set(uint64_t kept)
{
    for (unsigned capability = 0; capability < 64 && prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++)
        if (!(kept & BIT_OF(capability)))
            prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
}

int privileges_drop(const struct options *options, bool has_command, struct log *log, struct error *error)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets))
        return error_set_errno(error, errno, "cannot read Quartet's capabilities");
    uint64_t kept = needed(options);
    narrow_bounding_set(kept);

    /* Without CAP_SYS_PTRACE, the kernel shows only processes that have no capability which the reader lacks. */
    uint64_t held = sets[0].effective | (uint64_t)sets[1].effective << 32;
    if (!(held & BIT_OF(CAP_SYS_PTRACE))) {
        kept = UINT64_MAX;
        if (!has_command && held & (BIT_OF(CAP_PERFMON) | BIT_OF(CAP_SYS_ADMIN)))
            log_warning(log, "without CAP_SYS_PTRACE, other users' processes lack the stacks of blocked threads, the "
                             "live heap and their runtimes' frames");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++) {
        sets[i].permitted &= (uint32_t)(kept >> 32 * i);
        sets[i].effective &= sets[i].permitted;
        sets[i].inheritable = 0; /* which empties the ambient set too */
    }
    spare_threads_dismiss(); /* which would keep theirs */
    if (syscall(SYS_capset, &header, sets) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return error_set_errno(error, errno, "cannot drop privileges");
    return 0;
}
