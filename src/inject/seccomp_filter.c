/* Runs classic BPF on values that may be unknown, and takes both ways at a test of one. */
#include "inject/seccomp_filter.h"

#include <linux/seccomp.h>
#include <stdbool.h>

#include "base/macros.h"

#define UNKNOWN (-1) /* any other value has 32 bits */
#define MAX_STEPS 50000
#define MAX_FORKS_DEEP 64

struct machine {
    size_t next;
    int64_t accumulator;
    int64_t index;
    int64_t memory[BPF_MEMWORDS];
};

static int64_t load_data(uint32_t offset, uint32_t architecture, const struct filtered_call *call)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return call->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return architecture;
    if (offset < offsetof(struct seccomp_data, args) || offset >= sizeof(struct seccomp_data))
        return UNKNOWN;
    uint64_t argument = call->arguments[(offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t)];
    return argument == ARGUMENT_UNKNOWN ? UNKNOWN
                                        : (int64_t)(uint32_t)(offset % sizeof(uint64_t) ? argument >> 32 : argument);
}

static int64_t compute(unsigned operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return (uint32_t)((uint64_t)left * right);
    case BPF_DIV:
        return left / right;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << right % 32;
    case BPF_RSH:
        return left >> right % 32;
    default:
        return UNKNOWN;
    }
}

static bool compare(unsigned test, uint32_t left, uint32_t right)
{
    return test == BPF_JEQ   ? left == right
           : test == BPF_JGT ? left > right
           : test == BPF_JGE ? left >= right
                             : left & right;
}

static enum filter_verdict verdict_of(int64_t result)
{
    uint32_t action = (uint32_t)result & SECCOMP_RET_ACTION_FULL;
    if (result != UNKNOWN && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG))
        return FILTER_ALLOWS;
    return action == SECCOMP_RET_ERRNO && result & SECCOMP_RET_DATA ? FILTER_FAILS : FILTER_HARMS;
}

static int64_t load(const struct machine *machine, struct sock_filter instruction, uint32_t architecture,
                    const struct filtered_call *call)
{
    switch (BPF_MODE(instruction.code)) {
    case BPF_ABS:
        return load_data(instruction.k, architecture, call);
    case BPF_IMM:
        return instruction.k;
    case BPF_MEM:
        return machine->memory[instruction.k % BPF_MEMWORDS];
    default:
        return UNKNOWN;
    }
}

enum filter_verdict seccomp_filter_judge(const struct sock_filter *code, size_t length, uint32_t architecture,
                                         const struct filtered_call *call)
{
    struct machine ways[MAX_FORKS_DEEP];
    ways[0] = (struct machine){0};
    size_t count = 1;
    enum filter_verdict worst = FILTER_ALLOWS;
    for (int steps = 0; count; steps++) {
        struct machine *machine = &ways[count - 1];
        if (steps == MAX_STEPS || machine->next >= length || count == MAX_FORKS_DEEP)
            return FILTER_HARMS;
        struct sock_filter instruction = code[machine->next++];
        int64_t operand = BPF_SRC(instruction.code) == BPF_X ? machine->index : instruction.k;
        bool is_known = machine->accumulator != UNKNOWN && operand != UNKNOWN;
        unsigned operation = BPF_OP(instruction.code);
        switch (BPF_CLASS(instruction.code)) {
        case BPF_LD:
            machine->accumulator = load(machine, instruction, architecture, call);
            break;
        case BPF_LDX:
            machine->index = load(machine, instruction, architecture, call);
            break;
        case BPF_ST:
            machine->memory[instruction.k % BPF_MEMWORDS] = machine->accumulator;
            break;
        case BPF_STX:
            machine->memory[instruction.k % BPF_MEMWORDS] = machine->index;
            break;
        case BPF_ALU:
            if (operation == BPF_DIV && operand <= 0) /* a division by 0 ends the filter with "kill" */
                return FILTER_HARMS;
            machine->accumulator =
                is_known ? compute(operation, (uint32_t)machine->accumulator, (uint32_t)operand) : UNKNOWN;
            break;
        case BPF_JMP:
            if (operation == BPF_JA) {
                machine->next += instruction.k;
            } else if (is_known) {
                machine->next += compare(operation, (uint32_t)machine->accumulator, (uint32_t)operand) ? instruction.jt
                                                                                                       : instruction.jf;
            } else {
                ways[count] = *machine;
                ways[count++].next += instruction.jt;
                machine->next += instruction.jf;
            }
            break;
        case BPF_RET:
            worst = MAX(worst, verdict_of(BPF_RVAL(instruction.code) == BPF_A ? machine->accumulator : instruction.k));
            count--;
            break;
        default:
            if (BPF_MISCOP(instruction.code) == BPF_TAX)
                machine->index = machine->accumulator;
            else
                machine->accumulator = machine->index;
            break;
        }
    }
    return worst;
}
