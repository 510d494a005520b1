/* hand_made MILLISECONDS: one child after another spins in assembly, in generated code or on a fiber. Prints "CASE
 * PID". */
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "workload.h"

#define ROUNDS 2000000
#define FIBER_WORDS 4096

typedef void piece(uint64_t rounds, void (*callback)(uint64_t));
extern piece frame_in_rax, frame_after_array, realigned_without_rules, with_empty_rules, with_wrong_rules,
    after_a_switch;
void start_fiber(uint64_t *stack, void (*entry)(void));
void fiber_trampoline(uint64_t *stack, void (*entry)(void));
extern const char fiber_finish[];

static uint64_t duration_ns;

NAMED static void callback(uint64_t rounds)
{
    spin((unsigned)rounds);
}

static void (*volatile descend_again)(int);

/* Leaves return addresses all over the stack that the next call will use. */
NAMED static void litter(int depth)
{
    if (depth)
        descend_again(depth - 1);
    KEEP_FRAME();
}

NAMED static void drive(piece *code)
{
    while (thread_cpu_ns() < duration_ns) {
        litter(100);
        code(ROUNDS, callback);
    }
    _exit(0);
}

static piece *generate(const char *start, const char *end)
{
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(code != MAP_FAILED);
    return (piece *)memcpy(code, start, (size_t)(end - start));
}

NAMED static void fiber_entry(void)
{
    drive((piece *)(void (*)(void))callback);
    KEEP_FRAME();
}

static uint64_t *new_stack(void)
{
    uint64_t *words = malloc(FIBER_WORDS * sizeof(*words));
    REQUIRE(words);
    for (size_t i = 0; i < FIBER_WORDS; i++)
        words[i] = (uintptr_t)words;
    return words + FIBER_WORDS - 64;
}

static void run_fiber(uint64_t return_address)
{
    uint64_t *top = new_stack() - 1;
    *top = return_address;
    start_fiber(top, fiber_entry);
}

static void run_context(void)
{
    ucontext_t context;
    REQUIRE(getcontext(&context) == 0);
    context.uc_stack = (stack_t){.ss_sp = new_stack() - (FIBER_WORDS - 64), .ss_size = (FIBER_WORDS - 64) * 8UL};
    context.uc_link = &context;
    makecontext(&context, fiber_entry, 0);
    setcontext(&context);
}

#define CASE(name, call)                     \
    do {                                     \
        pid_t child = fork();                \
        if (!child)                          \
            (call);                          \
        print_figure(name, (uint64_t)child); \
        REQUIRE(wait(NULL) == child);        \
    } while (0)

#define GENERATED(name)                                               \
    do {                                                              \
        extern const char name##_template[], name##_template_end[];   \
        piece *code = generate(name##_template, name##_template_end); \
        CASE(#name, drive(code));                                     \
    } while (0)

int main(int argc, char **argv)
{
    duration_ns = number_argument(argc, argv, 1) * MS;
    descend_again = litter;
    CASE("frame_in_rax", drive(frame_in_rax));
    CASE("frame_after_array", drive(frame_after_array));
    CASE("realigned_without_rules", drive(realigned_without_rules));
    CASE("with_empty_rules", drive(with_empty_rules));
    CASE("with_wrong_rules", drive(with_wrong_rules));
    CASE("after_a_switch", drive(after_a_switch));
    GENERATED(roomy);
    GENERATED(calling);
    GENERATED(threaded);
    GENERATED(framed);
    CASE("zero", run_fiber(0));
    CASE("poison", run_fiber(0xdeadbeefdeadbeef));
    CASE("planted", run_fiber((uintptr_t)fiber_finish));
    CASE("trampoline", fiber_trampoline(new_stack(), fiber_entry));
    CASE("ucontext", run_context());
}
