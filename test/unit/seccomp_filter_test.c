#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"
#include "inject/seccomp_filter.h"
#include "support/test.h"

#ifdef __aarch64__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE AUDIT_ARCH_X86_64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* For getppid alone: fails if (first & 6) + second is 4, and kills if that is more. */
static struct sock_filter code[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 10),
    LOAD(args[0]),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 6),
    BPF_STMT(BPF_ST, 3),
    LOAD(args[1]),
    BPF_STMT(BPF_LDX | BPF_MEM, 3),
    BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 4, 0, 3),
    BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 4, 1, 0),
    RETURN(SECCOMP_RET_ERRNO | 1),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    RETURN(SECCOMP_RET_ALLOW),
};

static enum filter_verdict judge(uint32_t number, uint64_t first, uint64_t second)
{
    return seccomp_filter_judge(code, ARRAY_LENGTH(code), ARCHITECTURE,
                                &(struct filtered_call){number, {first, second}});
}

static enum filter_verdict ask_kernel(uint64_t first, uint64_t second)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_LENGTH(code), code});
        _exit(syscall(SYS_getppid, first, second) < 0 ? FILTER_FAILS : FILTER_ALLOWS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : FILTER_HARMS;
}

static void known_arguments_get_the_kernels_verdict(void **state UNUSED)
{
    for (uint64_t first = 0; first < 10; first++)
        for (uint64_t second = 0; second < 3; second++)
            assert_int_equal(judge(SYS_getppid, first, second), ask_kernel(first, second));
}

static void an_unknown_argument_gets_the_worst_verdict_where_it_is_tested(void **state UNUSED)
{
    assert_int_equal(judge(SYS_getppid, 0, ARGUMENT_UNKNOWN), FILTER_HARMS);
    assert_int_equal(judge(SYS_getpid, 0, ARGUMENT_UNKNOWN), FILTER_ALLOWS);
}

static void only_allowing_logging_and_a_real_error_are_harmless(void **state UNUSED)
{
    const uint32_t harmful[] = {SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP, SECCOMP_RET_TRACE, SECCOMP_RET_USER_NOTIF,
                                SECCOMP_RET_ERRNO};
    struct filtered_call call = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(harmful); i++)
        assert_int_equal(seccomp_filter_judge(&(struct sock_filter)RETURN(harmful[i]), 1, ARCHITECTURE, &call),
                         FILTER_HARMS);
    assert_int_equal(seccomp_filter_judge(&(struct sock_filter)RETURN(SECCOMP_RET_LOG), 1, ARCHITECTURE, &call),
                     FILTER_ALLOWS);
    assert_int_equal(seccomp_filter_judge(code, 2, ARCHITECTURE, &call), FILTER_HARMS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_arguments_get_the_kernels_verdict),
        cmocka_unit_test(an_unknown_argument_gets_the_worst_verdict_where_it_is_tested),
        cmocka_unit_test(only_allowing_logging_and_a_real_error_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
