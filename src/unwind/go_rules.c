#include "unwind/go_rules.h"

#include "base/arch/arch.h"
#include "base/arch/x86_flow.h"
#include "elf/go_table.h"

/* The functions that the table's flags do not describe well enough. */
static const struct {
    const char *name;
    enum rule_kind kind;
} specials[] = {
    /* To Go a signal handler's stack ends here, but the kernel's frame follows. */
    {"runtime.sigtramp", RULE_REGISTER},
    {"runtime.sigreturn", RULE_SIGNAL},
    {"runtime.sigreturn__sigaction", RULE_SIGNAL},
    {"runtime.morestack", RULE_GOROUTINE},
    /* These leave their goroutine, which may by now be running on another thread. */
    {"runtime.mcall", RULE_ROOT},
    {"gogo", RULE_ROOT},
    /* A program's first instructions, which nothing has called. */
    {"_rt0_amd64_linux", RULE_ROOT},
    {"_rt0_amd64", RULE_ROOT},
    {"_rt0_arm64_linux", RULE_ROOT},
};

struct go_rules {
    struct go_table *table;
    uint64_t special_starts[ARRAY_LENGTH(specials)];
    uint64_t clone_start;
    uint64_t scheduler_start;
    int32_t goroutine_offset; /* of m.curg, or 0 */
};

/* It moves between releases. runtime.systemstack compares the running goroutine with m.gsignal, and then with it. */
static int32_t find_goroutine_offset(const struct elf_file *file, const struct go_table *table)
{
    uint8_t code[128];
    struct go_function function;
    struct x86_instruction instruction;
    if (elf_file_machine(file) != EM_X86_64 || !go_table_find_function(table, "runtime.systemstack", &function) ||
        elf_file_read_address(file, function.start, code, sizeof(code)) < 0)
        return 0;
    for (size_t at = 0, comparisons = 0; x86_decode(code + at, sizeof(code) - at, &instruction);
         at += instruction.length) {
        if ((instruction.opcode == 0x39 || instruction.opcode == 0x3b) && !instruction.direct &&
            instruction.base == X86_RBX && ++comparisons == 2)
            return instruction.displacement;
    }
    return 0;
}

struct go_rules *go_rules_open(struct elf_file *file)
{
    struct go_table *table = go_table_open(file, NULL);
    struct go_rules *rules = table ? calloc(1, sizeof(*rules)) : NULL;
    if (!rules) {
        go_table_free(table);
        return NULL;
    }
    rules->table = table;
    rules->goroutine_offset = find_goroutine_offset(file, table);
    struct go_function function;
    for (size_t i = 0; i < ARRAY_LENGTH(specials); i++)
        rules->special_starts[i] = go_table_find_function(table, specials[i].name, &function) ? function.start : 0;
    rules->clone_start = go_table_find_function(table, "runtime.clone", &function) ? function.start : 0;
    rules->scheduler_start = go_table_find_function(table, "runtime.schedule", &function) ? function.start : 0;
    return rules;
}

void go_rules_free(struct go_rules *rules)
{
    if (rules)
        go_table_free(rules->table);
    free(rules);
}

struct elf_range go_rules_code(const struct go_rules *rules)
{
    return go_table_code(rules->table);
}

#ifdef ARCH_X86_64

/* Go's frame pointers lead from a system stack back to the goroutine's. */
#define ACROSS_STACKS RULE_FRAME_POINTER

static struct unwind_rule rule_of_step(int32_t sp_delta)
{
    return (struct unwind_rule){.kind = RULE_REGISTER,
                                .base_register = ARCH_STACK_REGISTER,
                                .offset = sp_delta + 8,
                                .return_slot = -1,
                                .frame_slot = sp_delta ? -2 : 0,
                                .flags = sp_delta ? RULE_FRAME_SAVED : 0};
}

#else

/* Here a frame pointer does not give the caller's stack pointer, which the next step needs. */
#define ACROSS_STACKS RULE_UNSUPPORTED

static struct unwind_rule rule_of_step(int32_t sp_delta)
{
    if (sp_delta / 8 > INT16_MAX)
        return (struct unwind_rule){.kind = RULE_UNSUPPORTED};
    return (struct unwind_rule){.kind = RULE_REGISTER,
                                .base_register = ARCH_STACK_REGISTER,
                                .offset = sp_delta,
                                .return_slot = (int16_t)(sp_delta ? -sp_delta / 8 : ARCH_EXTRA_REGISTER),
                                .flags = sp_delta ? 0 : RULE_RETURN_IN_REGISTER};
}

#endif

struct filling {
    const struct go_rules *rules;
    struct unwind_rows *rows;
};

static enum rule_kind kind_of(const struct go_rules *rules, const struct go_function *function)
{
    for (size_t i = 0; i < ARRAY_LENGTH(specials); i++) {
        if (rules->special_starts[i] == function->start)
            return specials[i].kind;
    }
    return function->flags & GO_FUNCTION_TOP_FRAME   ? RULE_ROOT
           : function->flags & GO_FUNCTION_WRITES_SP ? ACROSS_STACKS
                                                     : RULE_REGISTER;
}

static void add_step(void *context, const struct go_function *function, const struct go_step *step)
{
    struct filling *filling = context;
    enum rule_kind kind = kind_of(filling->rules, function);
    bool is_plain = kind == RULE_REGISTER && step->sp_delta >= 0 && step->sp_delta < INT32_MAX - 8;
    /* A handler returns to the trampoline's first byte, and a return address is looked up one byte earlier. */
    uint64_t start = step->start - (kind == RULE_SIGNAL && step->start == function->start);
    struct unwind_rule rule = {.kind = kind == RULE_REGISTER ? RULE_UNSUPPORTED : kind};
    if (kind == RULE_GOROUTINE)
        rule.offset = filling->rules->goroutine_offset;
    /* A new thread begins with its parent's frame pointer. */
    if (function->start == filling->rules->clone_start)
        rule.flags = RULE_ROOT_IN_CHILD;
    if (is_plain)
        rule = rule_of_step(step->sp_delta);
    rule.is_go_scheduler = function->start == filling->rules->scheduler_start;
    unwind_rows_set(filling->rows, start, rule);
    if (step->limit == function->limit)
        unwind_rows_set(filling->rows, step->limit, (struct unwind_rule){.kind = RULE_NONE});
}

void go_rules_set_rows(const struct go_rules *rules, uint64_t start, uint64_t limit, struct unwind_rows *rows)
{
    go_table_visit_steps(rules->table, start, limit + 1, add_step, &(struct filling){rules, rows});
    unwind_rows_set(rows, limit, (struct unwind_rule){.kind = RULE_NONE});
}
