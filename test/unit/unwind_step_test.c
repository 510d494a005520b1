/* The step function over this process's own stack, against the C library's backtrace. */
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "engine/live_memory.h"
#include "support/test.h"
#include "unwind/rule_cache.h"

#define MAX_DEPTH 64

static struct unwind_rule rule_for(uint64_t address)
{
    Dl_info info;
    struct link_map *object;
    if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP))
        return (struct unwind_rule){.kind = RULE_UNSUPPORTED};
    struct elf_file *file =
        elf_file_open(open(object->l_name[0] ? object->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC), NULL);
    assert_non_null(file);
    struct unwind_table *table = unwind_table_new(file, 1);
    struct rule_cache *cache = rule_cache_new(MIB);
    struct unwind_rule rule = rule_cache_find(cache, table, address - object->l_addr);
    rule_cache_free(cache);
    unwind_table_free(table);
    elf_file_release(file);
    return rule;
}

static struct unwind_cursor cursor_at(const mcontext_t *saved)
{
    struct unwind_cursor cursor = {.known = 1U << ARCH_STACK_REGISTER | 1U << ARCH_FRAME_REGISTER};
#ifdef ARCH_X86_64
    cursor.pc = (uint64_t)saved->gregs[REG_RIP];
    cursor.registers[ARCH_STACK_REGISTER] = (uint64_t)saved->gregs[REG_RSP];
    cursor.registers[ARCH_FRAME_REGISTER] = (uint64_t)saved->gregs[REG_RBP];
#else
    cursor.pc = saved->pc;
    cursor.registers[ARCH_STACK_REGISTER] = saved->sp;
    cursor.registers[ARCH_FRAME_REGISTER] = saved->regs[ARCH_FRAME_REGISTER];
#endif
    return cursor;
}

static int comparisons;

__attribute__((noinline)) static void compare_with_backtrace(void)
{
    ucontext_t context;
    assert_int_equal(getcontext(&context), 0);
    struct unwind_cursor cursor = cursor_at(&context.uc_mcontext);
    static struct live_memory live;
    static struct process_access *access;
    access = access ? access : process_access_new((uint32_t)getpid());
    live_memory_init(&live, access);
    uint64_t callers[MAX_DEPTH];
    int depth = 0;
    for (;; depth++) {
        struct unwind_rule rule = rule_for(unwind_cursor_address(&cursor));
        enum unwind_status status = unwind_host_step(&cursor, &rule, &live.memory);
        if (status == UNWIND_COMPLETE)
            break;
        assert_int_equal(status, UNWIND_CONTINUE);
        assert_in_range(depth, 0, MAX_DEPTH - 1);
        callers[depth] = cursor.pc;
    }

    /* It begins with this function, and a sanitizer's wrapper. */
    void *expected[MAX_DEPTH + 2];
    int extra = backtrace(expected, ARRAY_LENGTH(expected)) - depth;
    assert_in_range(extra, 1, 2);
    for (int i = 0; i < depth; i++)
        assert_int_equal(callers[i], (uintptr_t)expected[extra + i]);
    comparisons++;
}

__attribute__((noinline)) static void with_realigned_and_growing_frame(size_t bytes)
{
    volatile char aligned[64] __attribute__((aligned(128)));
    volatile char *grown = alloca(bytes);
    aligned[0] = grown[0] = 1;
    compare_with_backtrace();
    grown[0] = aligned[0];
}

static int compare_numbers(const void *left, const void *right)
{
    with_realigned_and_growing_frame((size_t) * (const int *)left * 1000);
    return *(const int *)left - *(const int *)right;
}

static void a_walk_passes_through_libc_and_awkward_frames(void **state UNUSED)
{
    comparisons = 0;
    int numbers[] = {140, 3};
    qsort(numbers, ARRAY_LENGTH(numbers), sizeof(*numbers), compare_numbers);
    assert_true(comparisons > 0);
}

#ifdef ARCH_X86_64 /* on arm64 the trampoline is in the vDSO, which has no file */
/* raise delivers the signal at a safe point, so its handler may allocate. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "report_signal_unsafe=0";
}

static void on_signal(int number UNUSED)
{
    with_realigned_and_growing_frame(16);
}

static void a_walk_passes_through_a_signal_handler(void **state UNUSED)
{
    comparisons = 0;
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL), 0);
    assert_int_equal(raise(SIGUSR1), 0);
    assert_int_equal(comparisons, 1);
}

/* The stub has no return address. Its rule says that its caller resumes at rip + 1 - 20 + 8, which is label 1. */
void call_from_stub(void (*function)(void));
__asm__(".pushsection .text\n"
        "call_from_stub: .cfi_startproc\n"
        "sub $8, %rsp; .cfi_adjust_cfa_offset 8\n"
        "jmp 2f\n"
        "1: add $8, %rsp; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_endproc\n"
        "2: .cfi_startproc simple; .cfi_def_cfa %rsp, 128\n"
        ".cfi_escape 0x16, 16, 14, 0x80, 1, 0x0d, 20, 0, 0, 0, 0x1c, 0x0d, 8, 0, 0, 0, 0x22\n"
        "add $-128, %rsp\n"
        "call *%rdi\n"
        "sub $-128, %rsp\n"
        "jmp 1b; .cfi_endproc\n"
        ".popsection");

static void a_walk_passes_through_a_stub_like_those_of_old_glibcs_locks(void **state UNUSED)
{
    comparisons = 0;
    call_from_stub(compare_with_backtrace);
    assert_int_equal(comparisons, 1);
}
#endif

static bool read_nothing(struct unwind_memory *memory UNUSED, uint64_t address UNUSED, uint64_t *word UNUSED)
{
    return false;
}

static void each_failure_has_its_own_reason(void **state UNUSED)
{
    static const struct {
        struct unwind_rule rule;
        enum unwind_status status;
    } cases[] = {
        {{.kind = RULE_REGISTER, .base_register = ARCH_STACK_REGISTER, .offset = 16}, UNWIND_UNREADABLE_STACK},
        {{.kind = RULE_REGISTER, .base_register = ARCH_STACK_REGISTER, .offset = -16}, UNWIND_BAD_FRAME},
        {{.kind = RULE_REGISTER, .base_register = 0, .offset = 16}, UNWIND_UNSUPPORTED_RULE},
        {{.kind = RULE_NONE}, UNWIND_NO_RULE},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct unwind_cursor cursor = {.pc = 1, .known = 1U << ARCH_STACK_REGISTER | 1U << ARCH_FRAME_REGISTER};
        cursor.registers[ARCH_STACK_REGISTER] = 4096;
        assert_int_equal(unwind_host_step(&cursor, &cases[i].rule, &(struct unwind_memory){.read = read_nothing}),
                         cases[i].status);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_passes_through_libc_and_awkward_frames),
#ifdef ARCH_X86_64
        cmocka_unit_test(a_walk_passes_through_a_signal_handler),
        cmocka_unit_test(a_walk_passes_through_a_stub_like_those_of_old_glibcs_locks),
#endif
        cmocka_unit_test(each_failure_has_its_own_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
