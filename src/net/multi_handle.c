/* Before 8.8, a new multi handle opens a socket pair or a pipe for curl_multi_wakeup, does not mark it close-on-exec,
 * and tells nobody its descriptors. So a library's host would hand them to every program that it starts. Quartet has no
 * use for them, and those releases do without if the call fails. So the handle is made on a thread for which it does
 * fail. The seccomp filter is that thread's alone, and ends with it. */
#include "net/multi_handle.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/macros.h"
#include "base/thread.h"

#define FIRST_VERSION_WITH_CLOEXEC 0x080800

#define REFUSE(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static void *init_without_wakeup(void *api)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE(SYS_socketpair),
        REFUSE(SYS_pipe2),
#ifdef SYS_pipe
        REFUSE(SYS_pipe),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    /* Without seccomp, two idle descriptors are no reason to give up delivery. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0)
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_LENGTH(steps), steps});
    return ((const struct curl_api *)api)->curl_multi_init();
}

CURLM *multi_handle_new(const struct curl_api *api)
{
    if (api->curl_version_info(CURLVERSION_NOW)->version_num >= FIRST_VERSION_WITH_CLOEXEC)
        return api->curl_multi_init();
    pthread_t thread;
    void *multi = NULL;
    if (thread_start(&thread, "quartet-curl", init_without_wakeup, (void *)api, NULL) == 0)
        pthread_join(thread, &multi);
    return multi;
}
