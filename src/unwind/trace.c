/*
 * An epilogue undoes whatever its prologue did, however odd, so the way to a `ret` says where the return address is.
 *
 * Each register holds an expression in the registers at the first address: a sum, with up to two loads. Only what moves
 * a frame about is understood (push, pop, mov, lea, add, sub and leave); any other write makes a register unknown. At a
 * `ret`, the stack pointer's expression is the rule. Both sides of a branch are followed, and calls are passed over.
 *
 * The path after a call that never returns belongs to another function, so a rule is only a proposal.
 */
#include "unwind/trace.h"

#include "base/arch/arch.h"

#ifdef ARCH_X86_64

#include <string.h>

#include "base/arch/x86_flow.h"

#define MAX_INSTRUCTIONS 8192
#define MAX_PENDING_PATHS 32
#define MAX_STORES 24
#define MAX_LOADS 2
#define VISITED_SLOTS 1024

enum {
    REALIGNED = ARCH_REGISTER_COUNT, /* a stack pointer that has been rounded since the first address */
    UNKNOWN
};

/* The base register plus the first offset; then, for each load, the word there plus the next offset. */
struct value {
    uint16_t base;
    uint16_t loads;
    uint32_t offsets[MAX_LOADS + 1];
};

struct store {
    struct value address;
    struct value value;
};

struct path {
    uint64_t pc;
    struct value registers[ARCH_REGISTER_COUNT];
    struct store stores[MAX_STORES];
    size_t store_count;
};

struct tracer {
    struct unwind_code *code;
    struct code_mapping home;
    trace_visitor *visit;
    void *context;
    enum trace_end end;
    size_t instructions;
    uint64_t visited[VISITED_SLOTS]; /* targets of jumps */
    size_t pending_count;
    struct path pending[MAX_PENDING_PATHS];
};

static const struct value unknown = {.base = UNKNOWN};

static struct value plus(struct value value, int64_t bytes)
{
    value.offsets[value.loads] += (uint32_t)bytes;
    return value;
}

/* Whether they differ only by a number, which is then the distance from `from`. */
static bool distance_between(struct value from, struct value to, int32_t *distance)
{
    *distance = (int32_t)(to.offsets[to.loads] - from.offsets[from.loads]);
    from = plus(from, *distance);
    return from.base != UNKNOWN && memcmp(&from, &to, sizeof(from)) == 0;
}

static struct store *find_store(struct path *path, struct value address)
{
    for (size_t i = 0; address.base != UNKNOWN && i < path->store_count; i++) {
        if (memcmp(&path->stores[i].address, &address, sizeof(address)) == 0)
            return &path->stores[i];
    }
    return NULL;
}

static struct value load(struct path *path, struct value address)
{
    const struct store *earlier = find_store(path, address);
    if (earlier)
        return earlier->value;
    if (address.base >= REALIGNED || address.loads == MAX_LOADS)
        return unknown;
    address.loads++;
    return address;
}

static void store(struct path *path, struct value address, struct value value)
{
    int32_t distance;
    struct store *kept = find_store(path, address);
    if (!kept && path->store_count < MAX_STORES && distance_between(path->registers[X86_RSP], address, &distance))
        kept = &path->stores[path->store_count++];
    if (kept)
        *kept = (struct store){address, value};
}

static void push(struct path *path, struct value value)
{
    path->registers[X86_RSP] = plus(path->registers[X86_RSP], -8);
    store(path, path->registers[X86_RSP], value);
}

static struct value pop(struct path *path)
{
    struct value value = load(path, path->registers[X86_RSP]);
    path->registers[X86_RSP] = plus(path->registers[X86_RSP], 8);
    return value;
}

static struct value address_of(const struct path *path, const struct x86_instruction *instruction)
{
    return instruction->indexed || instruction->pc_relative
               ? unknown
               : plus(path->registers[instruction->base], instruction->displacement);
}

static struct value operand_of(struct path *path, const struct x86_instruction *instruction)
{
    return instruction->direct ? path->registers[instruction->base] : load(path, address_of(path, instruction));
}

static bool move_stack(struct path *path, const struct x86_instruction *instruction)
{
    uint16_t opcode = instruction->opcode;
    if (x86_is_push(instruction)) {
        push(path, path->registers[instruction->embedded]);
    } else if (x86_is_pop(instruction)) {
        struct value value = pop(path);
        path->registers[instruction->embedded] = value;
    } else if (opcode == 0xc9) {
        path->registers[X86_RSP] = path->registers[X86_RBP];
        path->registers[X86_RBP] = pop(path);
    } else if (x86_is_grouped(instruction, 0xff, 6)) {
        push(path, operand_of(path, instruction));
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c) {
        push(path, unknown);
    } else if (opcode == 0x9d || opcode == 0x8f) {
        pop(path);
    } else {
        return false;
    }
    return true;
}

static bool move_word(struct path *path, const struct x86_instruction *instruction)
{
    uint16_t opcode = instruction->opcode;
    struct value *reg = &path->registers[instruction->reg], *base = &path->registers[instruction->base];
    bool with_number = (opcode == 0x81 || opcode == 0x83) && instruction->direct;
    if (opcode == 0x89 && instruction->direct)
        *base = *reg;
    else if (opcode == 0x89)
        store(path, address_of(path, instruction), *reg);
    else if (opcode == 0x8b)
        *reg = operand_of(path, instruction);
    else if (opcode == 0x8d)
        *reg = address_of(path, instruction);
    else if (with_number && instruction->reg % 8 == 0)
        *base = plus(*base, instruction->immediate);
    else if (with_number && instruction->reg % 8 == 5)
        *base = plus(*base, -(int64_t)instruction->immediate);
    else
        return false;
    return true;
}

static void apply(struct path *path, const struct x86_instruction *instruction)
{
    if (move_stack(path, instruction) || (instruction->wide && move_word(path, instruction)))
        return;
    int written = x86_written_register(instruction);
    if (written >= 0 && (written != X86_RSP || instruction->wide))
        path->registers[written] = unknown;
    if (path->registers[X86_RSP].base == UNKNOWN)
        path->registers[X86_RSP] = (struct value){.base = REALIGNED};
}

static bool find_slot(struct value cfa, struct value saved, int16_t *slot)
{
    int32_t distance;
    if (!saved.loads || saved.offsets[saved.loads])
        return false;
    saved.loads--;
    if (!distance_between(cfa, saved, &distance) || distance % 8 || distance / 8 != (int16_t)(distance / 8))
        return false;
    *slot = (int16_t)(distance / 8);
    return true;
}

/* The path has left its function, for this address and with its registers as the caller will see them. */
static bool to_rule(const struct path *path, struct value return_address, struct unwind_rule *rule)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    struct value cfa = path->registers[X86_RSP];
    if (cfa.base >= REALIGNED || cfa.loads > 1 || cfa.offsets[1] > UINT8_MAX)
        return false;
    *rule = (struct unwind_rule){.kind = cfa.loads ? RULE_INDIRECT : RULE_REGISTER,
                                 .base_register = dwarf_numbers[cfa.base],
                                 .offset = (int32_t)cfa.offsets[0],
                                 .operand = (uint8_t)cfa.offsets[1],
                                 .flags = RULE_INFERRED};
    rule->flags |= find_slot(cfa, path->registers[X86_RBP], &rule->frame_slot) ? RULE_FRAME_SAVED : 0;
    rule->flags |= find_slot(cfa, path->registers[X86_RBX], &rule->extra_slot) ? RULE_EXTRA_SAVED : 0;
    return find_slot(cfa, return_address, &rule->return_slot) && rule->return_slot == -1;
}

static void leave(struct tracer *tracer, const struct path *path, enum trace_exit exit, struct value return_address)
{
    struct unwind_rule rule;
    bool is_enough = to_rule(path, return_address, &rule) && tracer->visit(tracer->context, exit, &rule);
    tracer->end = is_enough ? TRACE_STOPPED : TRACE_OPEN;
}

static void leave_by_pointer(struct tracer *tracer, struct path *path, const struct x86_instruction *jump)
{
    struct unwind_rule rule;
    struct value target = operand_of(path, jump);
    if (to_rule(path, target, &rule))
        leave(tracer, path, TRACE_RETURN, target);
    else
        leave(tracer, path, TRACE_COMPUTED_JUMP, pop(path));
}

/* Generated code may end by jumping into a compiled function, at its start or into the frame that it shares with an
 * interpreter. That function's own rule then says the rest. */
static bool leave_for_other_file(struct tracer *tracer, struct path *path)
{
    if (path->pc - tracer->home.start < tracer->home.limit - tracer->home.start)
        return false;
    struct unwind_rule rule = tracer->code->rule_at(tracer->code, path->pc);
    if (rule.kind != RULE_REGISTER ||
        (rule.base_register != ARCH_STACK_REGISTER && rule.base_register != ARCH_FRAME_REGISTER))
        return false;
    struct value cfa =
        plus(path->registers[rule.base_register == ARCH_STACK_REGISTER ? X86_RSP : X86_RBP], rule.offset);
    if (rule.flags & RULE_FRAME_SAVED)
        path->registers[X86_RBP] = load(path, plus(cfa, rule.frame_slot * 8L));
    if (rule.flags & RULE_EXTRA_SAVED)
        path->registers[X86_RBX] = load(path, plus(cfa, rule.extra_slot * 8L));
    path->registers[X86_RSP] = cfa;
    leave(tracer, path, TRACE_RETURN, load(path, plus(cfa, -8)));
    return true;
}

static bool is_first_visit(struct tracer *tracer, uint64_t target)
{
    uint64_t *slot = &tracer->visited[(target * 0x9e3779b97f4a7c15ULL >> 40) % VISITED_SLOTS];
    bool is_first = *slot != target;
    *slot = target;
    return is_first;
}

/* Goes on at the higher address, since epilogues come last and an unrolled loop can be very long. */
static void branch(struct tracer *tracer, struct path *path, uint64_t target)
{
    if (!is_first_visit(tracer, target))
        return;
    if (tracer->pending_count < MAX_PENDING_PATHS) {
        tracer->pending[tracer->pending_count] = *path;
        tracer->pending[tracer->pending_count++].pc = MIN(path->pc, target);
    } else {
        tracer->end = TRACE_OPEN;
    }
    path->pc = MAX(path->pc, target);
}

/* Returns whether the path goes on. */
static bool advance(struct tracer *tracer, struct path *path)
{
    uint8_t bytes[X86_MAX_LENGTH];
    struct x86_instruction instruction;
    if (++tracer->instructions > MAX_INSTRUCTIONS ||
        !x86_decode(bytes, tracer->code->read(tracer->code, path->pc, bytes, sizeof(bytes)), &instruction)) {
        tracer->end = TRACE_OPEN;
        return false;
    }
    path->pc += instruction.length;
    uint64_t target = path->pc + (uint64_t)(int64_t)instruction.immediate;
    if (x86_is_branch(&instruction)) {
        branch(tracer, path, target);
    } else if (x86_is_jump(&instruction)) {
        path->pc = target;
        return is_first_visit(tracer, target) && !leave_for_other_file(tracer, path);
    } else if (x86_is_return(&instruction)) {
        leave(tracer, path, TRACE_RETURN, pop(path));
    } else if (x86_is_grouped(&instruction, 0xff, 4)) {
        leave_by_pointer(tracer, path, &instruction);
    } else {
        apply(path, &instruction);
    }
    return !x86_ends_flow(&instruction);
}

enum trace_end trace_exits(struct unwind_code *code, uint64_t pc, trace_visitor *visit, void *context)
{
    struct tracer *tracer = malloc(sizeof(*tracer));
    if (!tracer)
        return TRACE_OPEN;
    memset(tracer, 0, offsetof(struct tracer, pending));
    tracer->code = code;
    tracer->visit = visit;
    tracer->context = context;
    tracer->end = code->find(code, pc, &tracer->home) ? TRACE_ENDLESS : TRACE_OPEN;
    struct path path = {.pc = pc};
    for (uint16_t number = 0; number < ARCH_REGISTER_COUNT; number++)
        path.registers[number].base = number;
    for (;;) {
        while (advance(tracer, &path))
            continue;
        if (tracer->end == TRACE_STOPPED || !tracer->pending_count)
            break;
        path = tracer->pending[--tracer->pending_count];
    }
    enum trace_end end = tracer->end;
    free(tracer);
    return end;
}

#else

enum trace_end trace_exits(struct unwind_code *code UNUSED, uint64_t pc UNUSED, trace_visitor *visit UNUSED,
                           void *context UNUSED)
{
    return TRACE_OPEN;
}

#endif
